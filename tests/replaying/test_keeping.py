"""What becomes of a replay: in the journal, the reports, the viewer and Langfuse."""

import json
from contextlib import closing

import pytest

from hermes_observability.demo.script import call, fail, say
from hermes_observability.journal.database import Journal
from hermes_observability.journal.retention import prune
from hermes_observability.viewer.pages import page_at
from support.backends import Status
from support.conversations import cron
from support.hermes_history import HermesHistory
from support.secret_samples import SECRETS

CALL_USD = (1000 * 1 + 10 * 4) / 1e6
TURN_USD = 3 * (1000 * 2 + 10 * 10) / 1e6


def on_disk(home):
    return b"".join(path.read_bytes() for path in home.data.rglob("*") if path.is_file())


def costs(rig, *args):
    return rig.home.run("costs", "--json", *args).json


def test_costs_has_it_marked_and_the_job_does_not(rig):
    rig.record(shared=cron("digest"))
    rig.replay()
    for by, key, row in (
        ("model", "model", "cheap"),
        ("cron-job", "cron_job", "(replay)"),
        ("session",) * 2 + ("(replay)",),
    ):
        found = costs(rig, "--by", by)
        assert {each[key]: each["cost_usd"] for each in found["rows"]}[row] == pytest.approx(3 * CALL_USD)
        assert found["total"]["cost_usd"] == pytest.approx(TURN_USD + found["replays"]["cost_usd"])
    assert "Replays are a part of this: $0.0031" in rig.home.run("costs").out
    assert costs(rig, "--cron-job", "digest")["total"]["cost_usd"] == pytest.approx(TURN_USD)


def test_no_report_on_the_agents_work_changes(rig):
    job = {"id": "job1", "name": "digest", "enabled": True, "schedule": {"kind": "interval", "minutes": 1440}}
    (rig.home.path / "cron").mkdir()
    (rig.home.path / "cron" / "jobs.json").write_text(json.dumps({"jobs": [job]}))
    rig.record(shared=cron("digest"))
    rig.model.replies["cheap"][:2] = [call("nothing"), fail(500)]
    period = ("--since", "2020-01-01", "--until", "2100-01-01")

    def reports():
        commands = [("jobs",), ("list",), ("show",), ("errors", *period), ("context", "last"), ("changes", *period)]
        return [rig.home.run(*command, "--json").json for command in commands]

    before = reports()
    assert rig.results() == ["invalid_call", "failed", "same"]
    assert reports() == before and "digest" in json.dumps(before[0])


def test_secrets_in_replies_and_errors_are_masked_before_they_are_kept(rig):
    rig.configure({"BACKUP_TOKEN": SECRETS[0]})
    rig.record()
    rig.model.replies["cheap"] = [
        call("terminal", command=f"login {SECRETS[0]}"),
        fail(400, f"Refused {SECRETS[0]}"),
        say(f"password={SECRETS[1]}"),
    ]
    out = rig.replay("--json").out
    assert out.count("[masked:") == 3
    assert [secret for secret in SECRETS if secret in out or secret.encode() in on_disk(rig.home)] == []


def test_a_secret_that_the_conversation_has_shown_is_masked_in_a_reply(rig):
    with closing(HermesHistory(rig.home.path)) as history:
        history.start("session-turn")
        history.turn("session-turn", "Read app.conf.", f"DB_PASSWORD={SECRETS[0]}")
    rig.record()
    rig.model.replies["cheap"] = [say(f"It is {SECRETS[0]}.")]
    assert "It is [masked:password]." in rig.replay("--json").out
    assert SECRETS[0].encode() not in on_disk(rig.home)


@pytest.mark.parametrize(
    ("args", "usd"),
    [
        (["--containing", "marmalade"], 3 * CALL_USD),
        (["--session", "session-turn"], 3 * CALL_USD),
        (["--session", "session-turn", "--sums"], None),
    ],
)
def test_a_purge_takes_the_replies_and_leaves_the_sums_unless_told(rig, args, usd):
    rig.record()
    rig.model.replies["cheap"][2] = say("It is full of marmalade.")
    rig.replay()
    assert b"marmalade" in on_disk(rig.home)
    assert rig.home.run("purge", "--yes", *args).code == 0
    assert b"marmalade" not in on_disk(rig.home) and "Nothing has been replayed" in rig.home.run("replay", "--show").err
    assert (costs(rig)["replays"] or {}).get("cost_usd") == pytest.approx(usd)


def test_it_expires_turn_by_turn(rig):
    rig.record("old", days=40)
    new = rig.record("new")
    rig.replay("-n", "2")
    with Journal(rig.home.data) as journal:
        prune(journal, days=30, megabytes=100)
    assert [turn["turn"] for turn in rig.home.run("replay", "--show", "--json").json["turns"]] == [new]
    assert costs(rig)["replays"]["calls"] == 6


def test_the_viewer_opens_it_at_the_first_difference(rig):
    turn = rig.record()
    assert page_at(rig.home.path, f"/replay/{turn}")[0] == 404
    assert "#/replay/" not in page_at(rig.home.path, f"/trace/{turn}")[1]
    earlier = rig.replay("--json").json["replay"]
    rig.model.replies["cheap"][1:] = [call("read_file", path="<img src=x>"), say("<script>alert(1)</script>")]
    latest = rig.replay("--json").json["replay"]
    assert f"#/replay/{turn}" in page_at(rig.home.path, f"/trace/{turn}")[1]
    status, html = page_at(rig.home.path, f"/replay/{turn}")
    folded, shown = html.split("1 earlier step")[1].split('<div class="pair differs">')
    assert (status, "df" in folded, "notes.txt" in shown, "All is well." in shown) == (200, True, True, True)
    assert latest in html and "<img" not in html and "<script" not in html
    assert "3 of 3 steps the same" in page_at(rig.home.path, f"/replay/{turn}?id={earlier}")[1]


def test_langfuse_gets_a_run_once_and_after_an_outage(rig, langfuse):
    rig.configure(langfuse.env())
    rig.record()
    rig.model.replies["cheap"][:2] = [call("terminal", command="du"), fail(500)]
    langfuse.fault = Status(401)
    ran = rig.replay("--baseline", "--dataset", "cases", "--json")
    langfuse.fault = None
    assert f"--show {ran.json['replay']}" in ran.err and langfuse.items == {}
    for _ in range(2):
        assert "Sent 2 runs" in rig.home.run("replay", "--show", "--dataset", "cases").err
    expected = [item["expectedOutput"]["content"] for item in langfuse.items.values()]
    assert expected == [None, None, "All is well."] and len(rig.requests) == 6
    scores = {score["body"]["traceId"]: score["body"]["value"] for score in langfuse.scores.values()}
    runs = {}
    for span in langfuse.spans:
        fields = {name.removeprefix("langfuse.experiment."): value for name, value in span.attributes.items()}
        assert (fields["dataset.id"], fields["item.root_observation_id"]) == (
            langfuse.datasets["cases"]["id"],
            span.span_id,
        )
        runs.setdefault(fields["name"].split()[0], []).append((fields["item.id"], scores.get(span.trace_id)))
    assert runs == {
        "cheap": list(zip(langfuse.items, [0, None, 1], strict=True)),
        "baseline": [(id, 1) for id in langfuse.items],
    }
    assert len(langfuse.run_items) == 6
