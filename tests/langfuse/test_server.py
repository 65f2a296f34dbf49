"""Facts about Langfuse that the product relies on, checked through its public API alone.

They hold the stand-in to those facts. To check a real Langfuse 4 instead, name a project that may get test data in
TEST_LANGFUSE_BASE_URL, TEST_LANGFUSE_PUBLIC_KEY and TEST_LANGFUSE_SECRET_KEY.
"""

import os
import time
from dataclasses import replace
from uuid import uuid4

import httpx
import pytest

from hermes_observability.langfuse.mapping import timestamp
from hermes_observability.langfuse.target import DATASET_ITEMS, DATASETS, INGESTION, OBSERVATIONS, PROJECTS, SCORES
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome, Usage
from support.commands import ago
from support.spans import TURN_COST, TURN_TOKENS, make_span, model_span, sample_turn

NAMES = ("BASE_URL", "PUBLIC_KEY", "SECRET_KEY")
REAL = any(f"TEST_LANGFUSE_{name}" in os.environ for name in NAMES)
PAUSE = 4 if REAL else 0  # Cloud's free plan allows 30 requests a minute


@pytest.fixture
def server(home, request):
    """An HTTP client for the server that the home sends to."""
    if REAL:
        env = {f"HERMES_LANGFUSE_{name}": os.environ[f"TEST_LANGFUSE_{name}"] for name in NAMES}
    else:
        env = request.getfixturevalue("langfuse").env()
    home.configure(env)
    url, *keys = (env[f"HERMES_LANGFUSE_{name}"] for name in NAMES)
    with httpx.Client(base_url=url, auth=tuple(keys), timeout=30, trust_env=False) as client:
        client.keys = keys
        yield client


def listed(server, path, done, **query):
    """The rows, once `done` holds for them. A real server takes some seconds."""
    for _ in range(30):
        time.sleep(PAUSE)
        if done(rows := server.get(path, params=query).raise_for_status().json()["data"]):
            return rows
    pytest.fail(f"{path} still lists {rows}")


def shipped(home, server, spans, **query):
    home.record(spans)
    assert home.run("ship").code == 0
    return listed(server, OBSERVATIONS, lambda rows: len(rows) == len(spans), traceId=spans[0].trace_id, **query)


def test_only_the_secret_key_is_checked(server):
    public, secret = server.keys
    assert [server.get(PROJECTS, auth=keys).status_code for keys in (("x", secret), (public, "x"))] == [200, 401]


def test_a_turn_arrives_with_its_names_sums_and_version(home, server):
    first, *rest = sample_turn(uuid4().hex, ago(60))
    spans = [replace(first, attributes={**first.attributes, attr.PROMPT_VERSION: "abc"}), *rest]
    rows = shipped(home, server, spans, fields="core,basic,usage")
    assert [row["startTime"] for row in rows] == sorted((row["startTime"] for row in rows), reverse=True)
    assert {"cli turn", "subagent", "terminal"} <= {row["name"] for row in rows}
    assert {row["version"] for row in rows} == {"abc"}
    assert sum(row["usageDetails"].get("total", 0) for row in rows) == TURN_TOKENS
    assert sum(row["costDetails"].get("total", 0) for row in rows) == pytest.approx(TURN_COST)
    roots = listed(server, OBSERVATIONS, bool, traceId=first.trace_id, isRootObservation="true")
    assert [row["name"] for row in roots] == ["cli turn"]
    verified = home.run("ship", "--verify", "--since", "1h", "--json").json["verified"]["langfuse"]
    assert verified == {"checked": 9, "missing": 0, "unconfirmed": 0, "failure": None}


def test_it_prices_a_model_that_it_knows(home, server):
    known = {attr.REQUEST_MODEL: "gpt-4o"}
    call = model_span(turn=uuid4().hex, start_ns=ago(60), usage=Usage(1000, 10), attributes=known)
    assert shipped(home, server, [call], fields="core,usage")[0]["costDetails"]["total"] > 0


def test_a_page_exists_for_any_trace(server):
    project = server.get(PROJECTS).json()["data"][0]["id"]
    assert server.get(f"/project/{project}/traces/{uuid4().hex}").status_code == 200


def test_our_latest_score_replaces_the_others_and_only_theirs_is_pulled(home, server):
    root = make_span(kind=Kind.TURN, turn=uuid4().hex, start_ns=ago(60))
    shipped(home, server, [root])
    for words in (["bad", "Wrong"], ["good", "Right"], ["bad"]):
        home.run("score", root.id, *words)
        assert home.run("ship").code == 0
        time.sleep(PAUSE)
    theirs = {"id": uuid4().hex, "traceId": root.trace_id, "name": "tone", "value": 0.25, "comment": "Curt"}
    event = {"id": uuid4().hex, "type": "score-create", "timestamp": timestamp(time.time_ns()), "body": theirs}
    assert server.post(INGESTION, json={"batch": [event]}).json()["errors"] == []

    def settled(rows):
        found = sorted((row["name"], row["value"], row["comment"] or "") for row in rows)
        return found == [("feedback", 0, ""), ("tone", 0.25, "Curt")]

    listed(server, SCORES, settled, traceId=root.trace_id, fields="details")
    verified = home.run("ship", "--verify", "--since", "1h", "--json").json["verified"]["langfuse"]
    assert (verified["missing"], verified["unconfirmed"], verified["failure"]) == (0, 0, None)
    assert home.run("score", "--pull", "--since", "10m", "--json").json[0]["names"] == {"tone": 1}


def test_an_archived_item_stays_archived(home, server):
    name = f"hermes-test/{uuid4().hex}"
    turn = make_span(kind=Kind.TURN, turn=name, start_ns=ago(60), outcome=Outcome.ERROR, content={"input": "Go"})
    shipped(home, server, [turn])
    export = ("export", "--format", "langfuse-dataset", "--dataset", name, "--json")
    assert home.run(*export).json["added"] == 1
    (id,) = next((home.data / "datasets").iterdir()).read_text().split()
    server.post(DATASET_ITEMS, json={"id": id, "datasetName": name, "status": "ARCHIVED"}).raise_for_status()
    assert (home.run(*export).json["added"], server.get(f"{DATASET_ITEMS}/{id}").json()["status"]) == (0, "ARCHIVED")


def test_it_fails_on_a_percent_sign_in_a_datasets_name(server):
    assert server.get(f"{DATASETS}/50%25%20off").status_code == 500
