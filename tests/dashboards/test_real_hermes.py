"""Real Hermes, pushing to VictoriaMetrics while Prometheus scrapes `hermes-trace metrics --listen`."""

import json
import socket
import time

import pytest

from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import MODEL_NAME, Reply, Usage, fail, say
from hermes_observability.journal.database import Journal
from hermes_observability.metrics.snapshot import take_snapshot
from hermes_observability.metrics.text import families
from support.environments import ROOT
from support.panels import METRIC_PANELS, shown
from support.sandbox import Sandbox, free_port, listening, wait_until
from support.servers import Prometheus, VictoriaMetrics

pytestmark = pytest.mark.slow

NEW_MODEL = "second-model"
SCRIPT = {
    "First task.": [say("Done.", usage=Usage(cost=0.5))],
    "Second task.": [
        fail(429, "Rate limit reached", headers={"Retry-After": "1"}),
        Reply(tools=[("terminal", {"command": "cp no-such-file copy"})], usage=Usage(cost=0.3)),
        say("Done.", usage=Usage(cost=0.4)),
    ],
}
OVERDUE_JOB = {
    "id": "a1",
    "name": "backup",
    "prompt": "Back up.",
    "schedule": {"kind": "interval", "minutes": 60},
    "next_run_at": "2020-01-01T00:00:00+00:00",
}
# These are as old as the last report, which a scrape makes and a push cannot.
DEPEND_ON_THE_WAY_OUT = {("health", "Last report"), ("health", "Hosts")}


def reached(store, turns):
    wait_until(lambda: store.query(f"sum(last_over_time(hermes_turns_total[1h])) == {turns}"), f"{turns} turns")
    time.sleep(1)  # ranges are in whole seconds
    return int(time.time())


@pytest.fixture(scope="module")
def run():
    """The stores, the journal's last state, and the moments after the first and the second run."""
    port = free_port()
    with VictoriaMetrics() as pushed, Prometheus([f"127.0.0.1:{port}"]) as scraping, ScriptedModel(SCRIPT) as model:
        destination = {"type": "otlp", "endpoint": pushed.otlp_url, "signals": ["metrics"]}
        settings = {"destinations": {"store": destination}, "exit_wait_seconds": 30, "budget": {"monthly_usd": 2}}
        with Sandbox(model, settings=settings) as box:
            (box.home / "cron").mkdir(exist_ok=True)
            (box.home / "cron" / "jobs.json").write_text(json.dumps({"jobs": [OVERDUE_JOB]}))
            box.start("metrics", "--listen", str(port), program="hermes-trace")
            box.wait_for(lambda: listening(port), "the metrics server")
            moments = []
            for turns, args in enumerate([["First task."], ["Second task.", "--model", NEW_MODEL]], 1):
                assert box.oneshot(*args).returncode == 0, box.text()
                moments.append(max(reached(store, turns) for store in (pushed, scraping)))
            with Journal(box.data, read_only=True) as journal:
                snapshot = take_snapshot(journal, "default")
            yield {"prometheus": scraping, "victoria-metrics": pushed}, snapshot, *moments


@pytest.fixture(params=["prometheus", "victoria-metrics"])
def store(request, run):
    return run[0][request.param]


@pytest.mark.parametrize(
    ("key", "expected"),
    {
        ("overview", "Cost"): {"": 1.2},
        ("cost", "Models"): {MODEL_NAME: 0.5, NEW_MODEL: 0.7},
        ("cost", "Cost over time"): {MODEL_NAME: 0.5, NEW_MODEL: 0.7},
        ("cost", "Tokens over time"): {"input": 1200, "cache_read": 1800, "output": 90, "reasoning": 60},
        ("cost", "Budgets"): {f"monthly_usd {socket.gethostname()}": 0.6},
        ("overview", "Turns"): {"ok": 2},
        ("latency", "Failed model calls"): {"rate_limit": 1},
        ("overview", "Failing tools"): {"terminal": 1},
        ("overview", "Flags"): {"unresolved_failure": 1},
        ("jobs", "Overdue"): {"": 1},
        ("health", "Lost"): {"": 0},
    }.items(),
    ids=str,
)
def test_two_one_shot_runs_add_up(store, run, key, expected):
    assert shown(store, key, run[-1], seconds=3600)[0] == pytest.approx(expected)


def test_a_range_that_begins_between_the_runs_has_only_the_second(store, run):
    *_, between, end = run
    assert shown(store, ("overview", "Cost"), end, seconds=end - between) == [pytest.approx({"": 0.7})]


@pytest.mark.parametrize("key", sorted(METRIC_PANELS.keys() - DEPEND_ON_THE_WAY_OUT), ids=": ".join)
def test_both_stores_show_the_same(run, key):
    scraped, pushed = (shown(store, key, run[-1], seconds=3600) for store in run[0].values())
    assert pushed == [pytest.approx(each) for each in scraped]


def test_both_ways_out_give_the_same_names_and_labels(store, run):
    def identity(name, labels):
        theirs = ("__name__", "job", "instance", "service_name", "service_instance_id", "host_name")
        return name, *sorted(pair for pair in labels.items() if pair[0] not in theirs)

    found = store.get("/api/v1/series", **{"match[]": '{journal!=""}'}).json()["data"]
    ours = {identity(sample.name, sample.labels) for _, samples in families(run[1]) for sample in samples}
    assert {identity(labels["__name__"], labels) for labels in found} == ours


def test_the_query_in_the_docs_gives_the_total(store, run):
    query = (ROOT / "docs" / "metrics.md").read_text().split("```promql")[1].split("```")[0]
    assert [float(each["value"][1]) for each in store.query(query, time=run[-1])] == [pytest.approx(1.2)]
