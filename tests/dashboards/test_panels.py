"""Every panel's queries on real Prometheus and VictoriaMetrics, over days of reports that are few and far apart."""

import json
import re
import time
from contextlib import contextmanager
from random import Random
from urllib.parse import parse_qs, quote, urlsplit

import httpx
import pytest

from hermes_observability.config.profile import load_profile
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.losses import JOURNAL, count_loss
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.metrics.encoding import encode
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.model.metrics import JOURNAL_SIZE
from hermes_observability.model.spans import Kind, Outcome, Usage
from hermes_observability.pricing.repricing import reprice
from support import backfill
from support.panels import METRIC_PANELS, ask, shown
from support.replay import configure
from support.servers import VictoriaMetrics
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
        step("child", Kind.SUBAGENT, 5, leaf),
        step("flag", Kind.SCORE, 0, {attr.SCORE_FLAG: "undelivered"}, at=30),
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
    backfill.began(journal, NOW - ago)


def report(journal, host, profile, ago, spans, outboxes=None):
    return backfill.report(journal, host, profile, NOW - ago, spans, outboxes)


def with_limits(taken):
    """The day of `user_daily_usd` has ended since."""
    later = NOW + DAY
    limits = {"daily_usd": (5, 4, later), "monthly_tokens": (1000, 250, later), "user_daily_usd": (1, 1, NOW - 600)}
    return backfill.with_limits(taken, limits)


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """`desk` spent $5 three days ago under another name, then $0.50 and, on a new model, $0.70. `server` is new."""
    with Journal(tmp_path_factory.mktemp("desk")) as desk, Journal(tmp_path_factory.mktemp("server")) as server:
        began(desk, 3 * DAY)
        began(server, 3100)
        cached = Usage(input=100, output=50, cache_read=300, reasoning=20)
        old = short_run("old", 3 * DAY, "alpha", 5.0, cached, "billed")
        saved = {attr.CACHE_SAVINGS: 0.1, attr.CACHE_PREMIUM: 0.03}  # 0.13 before the premium
        measured = {attr.FIXED_TOKENS: 300, attr.FIRST_CHUNK: 0.5}
        jobs = {"digest": ("failing", NOW + 600), "backup": ("overdue", NOW - DAY), "sync": ("ok", NOW - 600)}
        jobs |= {"report": ("new", NOW + DAY), "later": ("paused", None)}
        first = short_run("first", 7000, "alpha", 0.5, cached, "billed", more=saved | measured)
        outboxes = bind(server, [DestinationSpec("tempo", "otlp", "http://tempo", "", connect=None)])
        with server.write() as connection:
            connection.execute("UPDATE outboxes SET delivered = 40, sampled_out = 5, failing_since_ns = 1")
            count_loss(connection, JOURNAL, "events_dropped", 3)
        return [
            report(desk, "old-name", "default", 3 * DAY, old),
            report(desk, "desk", "default", 7000, first),
            report(desk, "desk", "default", 3500, short_run("second", 3500, "beta", 0.7, Usage(100, 50))),
            with_limits(backfill.with_jobs(report(server, "server", "work", 1800, cron_runs(), outboxes), jobs)),
        ]


@pytest.fixture(scope="module")
def veteran(tmp_path_factory):
    """A journal that had spent $300 in 20 days when it first reported, then $0.50 and, on a new model, $0.70."""
    with Journal(tmp_path_factory.mktemp("veteran")) as journal:
        began(journal, 20 * DAY)
        runs = [(9000, "alpha", 300.0), (7000, "alpha", 0.5), (3500, "beta", 0.7)]
        return [report(journal, "desk", "default", ago, short_run(ago, ago, *run, None)) for ago, *run in runs]


@pytest.fixture(scope="module", params=["prometheus", "victoria-metrics"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def store(kind, reports):
    with holding(kind, reports) as server:
        yield server


@contextmanager
def holding(kind, reports):
    with backfill.Backfilled(backfill.samples(reports)) if kind == "prometheus" else VictoriaMetrics() as server:
        for each in reports if isinstance(server, VictoriaMetrics) else ():
            # With no leading zero, which is the harder case: each new series has a single sample.
            options = {"headers": {"content-type": "application/x-protobuf"}, "trust_env": False, "timeout": 60}
            httpx.post(f"{server.otlp_url}/v1/metrics", content=encode(each, {}, 10**9), **options).raise_for_status()
        server.query("1")
        yield server


def one(value):
    return [{"": value}]


def rows(names, *columns):
    """A table's results, from each column's values. None is an empty cell."""
    return [{name: value for name, value in zip(names, column, strict=True) if value is not None} for column in columns]


def ms(ago):
    return 1000 * (NOW - ago)


SERVER, MODELS = "server / work", ("alpha", "beta", "gamma")
JOBS = [f"{name} {SERVER}" for name in ("digest", "backup", "sync", "report", "later")]
BY_MODEL = {"alpha": 0.5, "beta": 0.95, "gamma": 0.05}
PHASES = {"model": 8, "tools": 10, "retry_wait": 3, "approval": 6, "other": 41}
EXPECTED = {
    ("overview", "Jobs in trouble"): one(2),
    ("overview", "Failed turns"): one(1),
    ("overview", "Flags raised"): one(1),
    ("overview", "Cost"): one(1.5),
    ("overview", "Against usual"): one(1.5 / (5 / 2)),
    ("overview", "Unpriced calls"): one(1),
    ("overview", "Needs attention"): [
        {
            f"{SERVER} {problem}": times
            for problem, times in {"02 digest": 0, "03 backup": 0, "04 tempo": 0, "05 cron": 1}.items()
        }
        | {f"{SERVER} 07 undelivered": 1, f"{SERVER} 08 jwt": 1, f"{SERVER} 09 journal": 3}
    ],
    ("overview", "Cost by day"): [BY_MODEL],
    ("overview", "Turns"): [{"ok": 3, "error": 1}],
    ("overview", "Cost over time"): [BY_MODEL],
    ("overview", "Flags"): [{"undelivered": 1}],
    ("overview", "Failing tools"): rows(["terminal"], [1], [1]),
    ("jobs", "Failing"): one(1),
    ("jobs", "Overdue"): one(1),
    ("jobs", "Runs"): one(2),
    ("jobs", "Failed runs"): one(1),
    ("jobs", "Cost"): one(0.3),
    ("jobs", "Unpriced, any turn"): one(1),
    ("jobs", "Jobs now"): [
        *rows(JOBS, [4, 3, 2, 1, 0]),
        *rows(JOBS[:1], [ms(2000)], [ms(3000)]),
        *rows(JOBS[:4], [ms(-600), ms(DAY), ms(600), ms(-DAY)]),
    ],
    ("jobs", "Flags"): [{"undelivered": 1}],
    ("jobs", "Flagged runs"): [{"digest undelivered": 1}],
    ("jobs", "Runs by job"): rows(JOBS[:1], [0.3], [2], [1], [0.15], [30]),
    ("jobs", "Cost over time"): [{"digest": 0.3}],
    ("cost", "Cost"): one(1.5),
    ("cost", "Against usual"): one(1.5 / (5 / 2)),
    ("cost", "Month at this rate"): one(6.5 / 3 * 30),
    ("cost", "Saved by caching"): one(0.1),
    ("cost", "Tokens"): one(1100),
    ("cost", "Unpriced calls"): one(1),
    ("cost", "Cost over time"): [BY_MODEL],
    ("cost", "Budgets"): rows(
        [f"daily_usd {SERVER}", f"monthly_tokens {SERVER}"],
        [0.8, 0.25],
        [4, None],
        [5, None],
        [None, 250],
        [None, 1000],
    ),
    ("cost", "Models"): rows(
        MODELS,
        BY_MODEL.values(),
        [1, 0, 0],
        [2, 2, 3],
        [None, None, 1],
        [450, 250, 400],
        [0.75, 0, 0],
        [0.75, None, None],
    ),
    ("cost", "By platform"): [{"cli": 1.2, "cron": 0.3}],
    ("cost", "By cron job"): [{"digest": 0.3}],
    ("cost", "By kind of work"): [{"Main agent": 1.2, "leaf": 0.25, "title_generation": 0.05}],
    ("cost", "Tokens over time"): [{"input": 700, "cache_read": 300, "output": 80, "reasoning": 20}],
    ("cost", "By host"): rows(["desk", SERVER], [1.2, 0.3], [2, 2], [0.6, 0.15]),
    ("latency", "Typical turn"): one(5),
    ("latency", "Slow turn"): one(38),
    ("latency", "First token"): one(0.5),
    ("latency", "Lost to retries"): one(3),
    ("latency", "Model failures"): one(1 / 7),
    ("latency", "Tool failures"): one(0.5),
    ("latency", "Where the time goes"): [{phase: seconds / 60 for phase, seconds in PHASES.items()}],
    ("latency", "Turn time"): one(25) + one(38.5),
    ("latency", "Models"): rows(MODELS, [2, 2, 3], [0.5, 0, 0], [2, 2, 2]),
    ("latency", "Tools"): rows(["terminal", "read_file"], [8, 0.5], [1, 1], [1, 0], [8, 0.5]),
    ("latency", "Failed model calls"): [{"rate_limit": 1}],
    ("latency", "Model call time"): [dict.fromkeys(MODELS, 2)],
    ("latency", "Approvals"): [{"once": 1}],
    ("latency", "Subagents"): rows(["leaf"], [1], [0], [5]),
    ("health", "Last report"): one(ms(1800)),
    ("health", "Cannot send"): one(1),
    ("health", "Spans waiting"): one(12),
    ("health", "Longest wait"): one(1222),
    ("health", "Lost"): one(3),
    ("health", "Secrets seen"): one(1),
    ("health", "Destinations"): rows([f"tempo {SERVER}"], [1], [12], [1222], [40], [5]),
    ("health", "Spans sent"): [{"tempo": 40}],
    ("health", "Backlog"): [{"tempo": 12}],
    ("health", "Secrets by kind"): [{"jwt": 1}],
    ("health", "Losses"): [{"journal events_dropped": 3}],
}


def approx(results):
    return [pytest.approx(each, rel=1e-12, abs=1e-6) for each in results]


@pytest.mark.parametrize("key", [key for key in METRIC_PANELS if key != ("health", "Hosts")], ids=": ".join)
def test_a_panel_shows_the_right_values(store, key):
    assert shown(store, key, NOW) == approx(EXPECTED[key])


def test_each_journal_is_listed_once_under_its_latest_name(store, reports):
    sizes = [total.value for each in reports[-2:] for total in each.totals if total.metric is JOURNAL_SIZE]
    assert shown(store, ("health", "Hosts"), NOW) == approx(rows(["desk", SERVER], [ms(3500), ms(1800)], sizes))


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


def assert_graph_and_tile_agree(store, ranges, **options):
    for end, seconds in ranges:
        graph, tile = (
            sum(shown(store, ("cost", title), end, seconds=seconds, **options)[0].values())
            for title in ("Cost over time", "Cost")
        )
        assert graph == pytest.approx(tile), f"{seconds} s up to {NOW - end} s ago"


@pytest.mark.parametrize(
    "options",
    [{}, {"utc_offset": 19_800}, {"utc_offset": -25_200, "host": "desk"}, {"utc_offset": 7200, "lookback": "1h"}],
    ids=str,
)
def test_a_graph_adds_up_to_its_tile_however_grafana_rounds_the_range(store, reports, options):
    """Each range begins or ends just beside a report, so that the step which it cuts has spending on the other side."""
    edges = [each.at_ns // 10**9 + beside for each in reports for beside in (-0.5, 0.5)]
    lengths = [900, 6 * 3600, DAY, 7 * DAY, 26 * DAY, 30 * DAY, 90 * DAY, 365 * DAY]
    ranges = [(end, length) for edge in edges for length in lengths for end in (edge, edge + length)]
    assert_graph_and_tile_agree(store, Random(str(options)).sample(ranges, 40), **options)


def test_what_an_old_journal_brings_is_not_counted_as_new(kind, veteran):
    with holding(kind, veteran) as store:
        for title in ("Models", "Cost over time"):
            assert shown(store, ("cost", title), NOW)[:1] == approx([{"alpha": 0.5, "beta": 0.7}])
        assert shown(store, ("cost", "Against usual"), NOW) == [{}]
        assert_graph_and_tile_agree(store, [(NOW - 9000, 600), (NOW - 6000, 3500), (NOW, 8000), (NOW, 21 * DAY)])
        assert shown(store, ("cost", "Month at this rate"), NOW) == approx(one(36))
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
        for title in ("Models", "Cost over time"):
            assert shown(store, ("cost", title), NOW)[:1] == approx([{"alpha": 2, "beta": 0.5}])


def test_jobs_are_as_last_reported_and_overdue_once_their_host_is_silent(kind, tmp_path):
    before = {"removed": ("failing", None), "mended": ("failing", NOW), "hourly": ("ok", NOW - 9000)}
    after = {"mended": ("ok", NOW + 600), "hourly": ("ok", NOW - 5000), "resting": ("paused", NOW - 5000)}
    with Journal(tmp_path) as journal:
        began(journal, DAY)
        reports = [
            backfill.with_jobs(report(journal, "desk", "default", ago, []), jobs)
            for ago, jobs in [(9500, before), (7000, after)]
        ]
    with holding(kind, reports) as store:
        assert shown(store, ("overview", "Needs attention"), NOW - 9400) == [
            {"desk 02 removed": 0, "desk 02 mended": 0}
        ]
        assert shown(store, ("overview", "Needs attention"), NOW - 6000) == [{}]
        assert shown(store, ("overview", "Needs attention"), NOW) == [{"desk 03 hourly": 0}]
        assert shown(store, ("jobs", "Jobs now"), NOW)[0] == {"hourly desk": 3, "mended desk": 2, "resting desk": 0}


def linked_searches(store, key):
    """The TraceQL that each row's link opens, with the row's labels put in as Grafana does."""
    panel, found = METRIC_PANELS[key], []
    settings = [each for override in panel["fieldConfig"]["overrides"] for each in override["properties"]]
    ((link,),) = (each["value"] for each in settings if each["id"] == "links")
    for labels, _ in ask(store, panel["targets"][0], NOW - DAY, NOW, 60):
        url = link["url"]
        for name, value in labels.items():
            url = url.replace(f"${{__data.fields.{name}:percentencode}}", quote(value, safe=""))
        found.append(json.loads(parse_qs(urlsplit(url).query)["panes"][0])["a"]["queries"][0]["query"])
    return found


def test_a_link_finds_its_own_row_whatever_the_name(kind, tmp_path):
    names = ["R&D (daily)", 'Say "hi" twice', 'Say "bye" twice', "C:\\Notes\\a\\b\\c\\d", "`ls`", 'x = `y"']
    with Journal(tmp_path) as journal:
        taken = report(journal, 'Al\'s "PC"', "default", 600, [])
    with holding(kind, [backfill.with_jobs(taken, dict.fromkeys(names, ("failing", None)))]) as store:
        for key in ("jobs", "Jobs now"), ("overview", "Needs attention"):
            matches = []
            for search in linked_searches(store, key):
                assert re.fullmatch(r"\{ \S+ =~? `[^`]*`( && \S+ =~ `[^`]*`)? \} with \(most_recent=true\)", search)
                operator, value = re.search(rf"span.{attr.CRON_JOB_NAME} (=~?) `(.*?)`", search).groups()
                pattern = re.sub(r"\\Q(.*?)\\E", lambda part: re.escape(part[1]), value)
                matches.append([n for n in names if (n == value if operator == "=" else re.fullmatch(pattern, n))])
            assert sorted(matches) == [[name] for name in sorted(names)]


def test_a_spent_budget_needs_attention_until_its_day_ends(kind, tmp_path):
    limits = {"jobs.a.b.daily_usd": (1, 1.5, NOW - 60), "jobs.a.b.daily_tokens": (10, 9, NOW - 60)}
    limits |= {"daily_usd": (0, 0, NOW - 60), "daily_tokens": (0, 5, NOW - 60)}
    spent = ["desk 06 a.b: daily cost", "desk 06 daily_usd", "desk 06 daily_tokens"]
    with Journal(tmp_path) as journal:
        taken = backfill.with_limits(report(journal, "desk", "default", 600, []), limits)
    with holding(kind, [taken]) as store:
        used = shown(store, ("cost", "Budgets"), NOW - 120)[0]
        assert used == {
            "a.b: daily cost desk": 1.5,
            "a.b: daily tokens desk": 0.9,
            "daily_usd desk": 1,
            "daily_tokens desk": 1,
        }
        assert shown(store, ("overview", "Needs attention"), NOW - 120) == [dict.fromkeys(spent, 0)]
        assert shown(store, ("overview", "Needs attention"), NOW) == [{}]


def test_a_host_that_was_always_on_needs_attention_when_it_stops(kind, tmp_path):
    with Journal(tmp_path) as journal:
        reports = [report(journal, "server", "default", ago, []) for ago in range(7 * 3600, 1200, -540)]
    with holding(kind, reports) as store:
        assert shown(store, ("overview", "Needs attention"), NOW - 1200) == [{}]
        assert shown(store, ("overview", "Needs attention"), NOW) == [{"server 01 host": 0}]


def test_silence_needs_attention(store):
    assert shown(store, ("overview", "Needs attention"), NOW, host="nobody") == [{"00 host": 0}]
    assert shown(store, ("overview", "Cost"), NOW, host="nobody") == [{}]


def test_the_longest_queries_are_not_refused_with_twenty_hosts_chosen(store):
    hosts = "|".join(["desk", "old-name", *(f"build-host-{number}" for number in range(18))])
    assert shown(store, ("overview", "Needs attention"), NOW, host=f"({hosts})") == [{}]
    assert shown(store, ("overview", "Against usual"), NOW, host=f"({hosts})") == approx(one(1.2 / (5 / 2)))


def test_nothing_lost_is_zero_only_while_some_host_reports(store):
    assert shown(store, ("health", "Lost"), NOW, host="desk") == one(0)
    assert shown(store, ("health", "Lost"), NOW, seconds=600) == [{}]
