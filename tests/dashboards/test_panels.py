"""Every panel's queries on real Prometheus and VictoriaMetrics, over days of reports that are few and far apart."""

import subprocess
import time
from contextlib import contextmanager
from unittest import mock

import httpx
import pytest

from hermes_observability.config.profile import load_profile
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.losses import JOURNAL, count_loss
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.processes import ProcessLock
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.writer import Writer
from hermes_observability.metrics import snapshot
from hermes_observability.metrics.encoding import encode
from hermes_observability.metrics.text import prometheus_text
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.model.spans import Kind, Origin, Outcome, Usage
from hermes_observability.pricing.repricing import reprice
from support.environments import program
from support.panels import METRIC_PANELS, shown
from support.replay import configure
from support.servers import Prometheus, VictoriaMetrics
from support.spans import make_span, model_span

pytestmark = pytest.mark.slow

NOW = int(time.time()) // 3600 * 3600 - 3600
DAY = 86_400


def call(key, model, cost, usage, status="estimated", more=None, **fields):
    known = {attr.REQUEST_MODEL: model, attr.COST_STATUS: status, **({attr.COST: cost} if cost else {})}
    return model_span(key, usage, seconds=2, attributes=known | fields.pop("attributes", {}) | (more or {}), **fields)


def short_run(name, ago, *priced, **more):
    where = {"turn": name, "start_ns": (NOW - ago - 4) * 10**9}
    phases = {attr.TIME_MODEL: 2, attr.TIME_OTHER: 2}
    return [call("chat", *priced, **more, **where), make_span(kind=Kind.TURN, seconds=4, attributes=phases, **where)]


def cron_runs():
    """A busy run that ended well 3,000 s ago, and one that failed 2,000 s ago."""
    job = {attr.PLATFORM: "cron", attr.TURN_KIND: "cron", attr.CRON_JOB_NAME: "digest"}
    where = {"turn": "good", "start_ns": (NOW - 3030) * 10**9}
    leaf, limited = {attr.SUBAGENT_ROLE: "leaf"}, {attr.FAILURE_REASON: "rate_limit", attr.REQUEST_MODEL: "alpha"}
    side = {attr.SIDE_TASK: "title_generation", attr.CALL_COUNT: 2, attr.APPROXIMATE: True}
    phases = {attr.TIME_MODEL: 4, attr.TIME_TOOLS: 10, attr.TIME_RETRY_WAIT: 3, attr.TIME_APPROVAL: 6}

    def step(key, kind, seconds, attributes, **fields):
        return make_span(key, kind, seconds=seconds, attributes=job | attributes, **where | fields)

    return [
        step("shell", Kind.TOOL, 8, {attr.TOOL_NAME: "terminal", attr.MASKED: ["jwt@output"]}, outcome=Outcome.ERROR),
        step("read", Kind.TOOL, 0.5, {attr.TOOL_NAME: "read_file"}),
        step("refused", Kind.MODEL, 2, limited, outcome=Outcome.ERROR),
        step("wait", Kind.RETRY_WAIT, 3, {attr.REQUEST_MODEL: "alpha"}),
        step("approval", Kind.APPROVAL, 6, {attr.APPROVAL_TOOL: "terminal", attr.APPROVAL_CHOICE: "once"}),
        step("child", Kind.SUBAGENT, 5, {}),
        call("inner", "beta", 0.25, Usage(100), more=job | leaf, **where),
        call("titles", "gamma", 0.05, Usage(100), more=job | side, **where),
        call("unpriced", "gamma", None, Usage(300), "unknown", more=job, **where),
        step("root", Kind.TURN, 30, {**phases, attr.TIME_OTHER: 7}),
        step(
            "root",
            Kind.TURN,
            30,
            {attr.TIME_OTHER: 30},
            turn="bad",
            start_ns=(NOW - 2030) * 10**9,
            outcome=Outcome.ERROR,
        ),
    ]


def began(journal, ago):
    journal.set_state("totals", journal.get_state("totals") | {"start_s": NOW - ago})


def report(journal, host, profile, ago, spans, outboxes=None):
    process_lock = ProcessLock(journal)
    process_lock.announce(Origin(resource={"host.name": host}), {})
    Writer(journal).record(spans, outboxes)
    process_lock.leave()
    with mock.patch.object(snapshot, "time", time_ns=lambda: (NOW - ago) * 10**9):
        return snapshot.take_snapshot(journal, profile)


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """`desk` spent $5 three days ago under another name, then $0.50 and, on a new model, $0.70. `server` is new."""
    with Journal(tmp_path_factory.mktemp("desk")) as desk, Journal(tmp_path_factory.mktemp("server")) as server:
        began(desk, 3 * DAY)
        began(server, 3100)
        cached = Usage(input=100, output=50, cache_read=300, reasoning=20)
        old = short_run("old", 3 * DAY, "alpha", 5.0, cached, "billed")
        saved = {attr.CACHE_SAVINGS: 0.1, attr.CACHE_PREMIUM: 0.03}  # 0.13 before the premium
        first = short_run("first", 7000, "alpha", 0.5, cached, "billed", more=saved | {attr.FIXED_TOKENS: 300})
        outboxes = bind(server, [DestinationSpec("tempo", "otlp", "http://tempo", "", connect=None)])
        with server.write() as connection:
            connection.execute("UPDATE outboxes SET delivered = 40, sampled_out = 5, failing_since_ns = 1")
            count_loss(connection, JOURNAL, "events_dropped", 3)
        return [
            report(desk, "old-name", "default", 3 * DAY, old),
            report(desk, "desk", "default", 7000, first),
            report(desk, "desk", "default", 3500, short_run("second", 3500, "beta", 0.7, Usage(100, 50))),
            report(server, "server", "work", 1800, cron_runs(), outboxes),
        ]


@pytest.fixture(scope="module")
def veteran(tmp_path_factory):
    """A journal that had spent $300 in 20 days when it first reported, then $0.50 and, on a new model, $0.70."""
    with Journal(tmp_path_factory.mktemp("veteran")) as journal:
        began(journal, 20 * DAY)
        runs = [(9000, "alpha", 300.0), (7000, "alpha", 0.5), (3500, "beta", 0.7)]
        return [report(journal, "desk", "default", ago, short_run(ago, ago, *run, None)) for ago, *run in runs]


class Backfilled(Prometheus):
    def __init__(self, reports):
        super().__init__()
        self.reports = reports

    def command(self):
        samples = [
            f"{line} {each.at_ns // 10**9}\n"
            for each in self.reports
            for line in prometheus_text(each).decode().splitlines()
            if not line.startswith("#")
        ]
        (self.folder / "samples").write_text("".join(samples) + "# EOF\n")
        backfill = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "samples", "data"]
        subprocess.run(backfill, cwd=self.folder, check=True, capture_output=True)
        return super().command()


@pytest.fixture(scope="module", params=["prometheus", "victoria-metrics"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def store(kind, reports):
    with holding(kind, reports) as server:
        yield server


@contextmanager
def holding(kind, reports):
    with Backfilled(reports) if kind == "prometheus" else VictoriaMetrics() as server:
        for each in reports if isinstance(server, VictoriaMetrics) else ():
            # With no leading zero, which is the harder case: each new series has a single sample.
            options = {"headers": {"content-type": "application/x-protobuf"}, "trust_env": False, "timeout": 60}
            httpx.post(f"{server.otlp_url}/v1/metrics", content=encode(each, {}, 10**9), **options).raise_for_status()
        server.query("1")
        yield server


def one(value):
    return [{"": value}]


JOB, TEMPO = "digest server work", "tempo server work"
BY_MODEL = {"alpha": 0.5, "beta": 0.95, "gamma": 0.05}
EXPECTED = {
    ("overview", "Cost"): one(1.5),
    ("overview", "Calls without a price"): one(1),
    ("overview", "Turns"): one(4),
    ("overview", "Failed turns"): one(0.25),
    ("overview", "Turn time, p95"): one(38),
    ("overview", "Tokens"): one(1100),
    ("overview", "Turns by outcome"): [{"ok": 3, "error": 1}],
    ("overview", "Cost over time"): [BY_MODEL],
    ("overview", "Turns by platform"): [{"cli": 2, "cron": 2}],
    ("overview", "Failed model calls"): [{"rate_limit": 1}],
    ("overview", "Failed tool calls"): [{"terminal": 1}],
    ("overview", "Subagents"): [{"ok": 1}],
    ("overview", "Recurring errors"): [{}, {}, {}],
    ("overview", "Failed cron runs"): [{"digest": 1}],
    ("overview", "Cron jobs"): [{JOB: value} for value in (3000, 2000, 2, 1, 30, 0.3)],
    ("cost", "Cost"): one(1.5),
    ("cost", "Last 24 hours"): one(1.5),
    ("cost", "Month, projected"): one(6.5 / 3 * 30),
    ("cost", "Cache savings"): one(0.1),
    ("cost", "Cache hits"): one(0.3),
    ("cost", "Calls without a price"): one(1),
    ("cost", "Cost over time"): [BY_MODEL],
    ("cost", "Tokens by type"): [{"input": 700, "cache_read": 300, "output": 80, "reasoning": 20}],
    ("cost", "Cost by model"): [BY_MODEL],
    ("cost", "Cost by platform"): [{"cli": 1.2, "cron": 0.3}],
    ("cost", "Cost by cron job"): [{"digest": 0.3}],
    ("cost", "Cost by subagent"): [{"main agent": 1.25, "leaf": 0.25}],
    ("cost", "Cost by side call"): [{"title_generation": 0.05}],
    ("cost", "Cost by source"): [{"billed": 0.5, "estimated": 1.0}],
    ("cost", "Fixed prompt overhead"): [{"alpha": 0.75}],
    ("cost", "Fixed prompt tokens by platform"): [{"cli": 300}],
    ("cost", "Models without a price"): [{"gamma": 1}],
    ("cost", "Models"): [
        BY_MODEL,
        {},
        {"alpha": 2, "beta": 2, "gamma": 3},
        {"gamma": 1},
        {"alpha": 450, "beta": 250, "gamma": 400},
        {"alpha": 0.1},
    ],
    ("cost", "Hosts and profiles"): [
        {"desk default": desk, "server work": server} for desk, server in [(1.2, 0.3), (2, 2), (0.6, 0.15)]
    ],
    ("latency", "Time by phase"): [{"model": 8, "tools": 10, "retry_wait": 3, "approval": 6, "other": 41}],
    ("latency", "Phases over time"): [{"model": 8, "tools": 10, "retry_wait": 3, "approval": 6, "other": 41}],
    ("latency", "Turn time"): one(25) + one(38.5),
    ("latency", "Model call time, p95"): [dict.fromkeys(BY_MODEL, 2.425)],
    ("latency", "Model calls"): [
        {"alpha": 2, "beta": 2, "gamma": 3},
        {"alpha": 0.5, "beta": 0, "gamma": 0},
        {"alpha": 1},
        dict.fromkeys(BY_MODEL, 2),
    ],
    ("latency", "Slowest tools"): [{"terminal": 8, "read_file": 0.5}],
    ("latency", "Most failing tools"): [{"terminal": 1}],
    ("latency", "All tools"): [
        {"terminal": terminal, "read_file": read} for terminal, read in [(8, 0.5), (1, 1), (1, 0), (9.75, 0.9625)]
    ],
    ("latency", "Retries"): [{"unknown": 1}],
    ("latency", "Approvals"): [{"ok": 1}, {"ok": 6}],
    ("latency", "Subagent time"): [{"unknown": 5}],
    ("health", "Last report, ago"): one(1800),
    ("health", "Spans waiting"): one(11),
    ("health", "Longest wait"): one(1222),
    ("health", "Failing destinations"): one(1),
    ("health", "Lost"): one(3),
    ("health", "Secrets masked"): one(1),
    ("health", "Spans delivered"): [{"tempo": 40}],
    ("health", "Backlog"): [{"tempo": 11}],
    ("health", "Lag"): [{"tempo": 1222}],
    ("health", "Destinations"): [{TEMPO: value} for value in (11, 1222, 1, 40, 5)],
    ("health", "Losses"): [{"events_dropped": 3}],
    ("health", "Secrets by kind"): [{"jwt": 1}],
}


def approx(results):
    return [pytest.approx(each) for each in results]


@pytest.mark.parametrize("key", [key for key in METRIC_PANELS if key != ("health", "Journals")], ids=": ".join)
def test_a_panel_shows_the_right_values(store, key):
    assert shown(store, key, NOW) == approx(EXPECTED[key])


def test_each_journal_is_listed_once_under_its_latest_name(store, reports):
    desk, server = (each.totals[-2].value for each in reports[-2:])
    assert shown(store, ("health", "Journals"), NOW) == approx(
        [{"desk default": 3500, "server work": 1800}, {"desk default": desk, "server work": server}]
    )


@pytest.mark.parametrize(
    ("options", "dollars"),
    [
        ({"host": "desk"}, 1.2),
        ({"profile": "work"}, 0.3),
        ({"host": "(desk|server)"}, 1.5),
        ({"host": "desk", "seconds": 3600}, 0.7),
        ({"seconds": 7 * DAY}, 6.5),
    ],
)
def test_the_cost_follows_the_filters_and_the_range(store, options, dollars):
    assert shown(store, ("overview", "Cost"), NOW, **options) == approx(one(dollars))


def test_what_an_old_journal_brings_is_not_counted_as_new(kind, veteran):
    with holding(kind, veteran) as store:
        for title in ("Cost by model", "Cost over time"):
            assert shown(store, ("cost", title), NOW) == approx([{"alpha": 0.5, "beta": 0.7}])
        assert shown(store, ("cost", "Month, projected"), NOW) == approx(one(36))
        assert shown(store, ("cost", "Cost"), NOW, seconds=21 * DAY) == approx(one(301.2))


def test_what_repricing_takes_off_is_subtracted(kind, tmp_path):
    configure(tmp_path, {"prices": {"alpha": {"input": 2, "output": 0}}})
    runs = [*short_run("a", 900, "alpha", 60.0, Usage(10**6)), *short_run("b", 900, "beta", 0.5, Usage(9), "billed")]
    with Journal(data_directory(tmp_path)) as journal:
        began(journal, 1000)
        reports = [report(journal, "desk", "default", 800, runs)]
        assert list(reprice(load_profile(tmp_path), journal, TurnFilter()))
        reports.append(report(journal, "desk", "default", 400, []))
    with holding(kind, reports) as store:
        assert shown(store, ("overview", "Cost"), NOW) == shown(store, ("cost", "Cost"), NOW) == approx(one(2.5))
        assert shown(store, ("cost", "Models"), NOW)[:2] == approx([{"alpha": 2, "beta": 0.5}, {"alpha": 58}])


def test_an_error_recurs_when_a_tool_fails_again_on_any_host(kind, tmp_path):
    reports = []
    for host, outcomes in {"desk": ["error", "ok"], "server": ["timeout", "error"], "laptop": ["ok"]}.items():
        where = {"turn": host, "start_ns": (NOW - 900) * 10**9, "attributes": {attr.TOOL_NAME: "browser"}}
        spans = [make_span(f"tool-{n}", outcome=Outcome(outcome), **where) for n, outcome in enumerate(outcomes)]
        with Journal(tmp_path / host) as journal:
            began(journal, 1000)
            reports.append(report(journal, host, "default", 800, spans))
    with holding(kind, reports) as store:
        assert shown(store, ("overview", "Recurring errors"), NOW) == approx([{"browser": n} for n in (3, 0.6, 2)])


def test_nothing_lost_is_zero_only_while_some_host_reports(store):
    assert shown(store, ("health", "Lost"), NOW, host="desk") == one(0)
    assert shown(store, ("health", "Lost"), NOW, seconds=600) == [{}]
