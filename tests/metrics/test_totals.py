import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hermes_observability.journal import totals
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.losses import collect_notes, leave_note
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.retention import prune
from hermes_observability.journal.writer import Writer
from hermes_observability.metrics.encoding import encode
from hermes_observability.metrics.snapshot import take_snapshot
from hermes_observability.metrics.text import prometheus_text
from hermes_observability.model import attributes as attr
from hermes_observability.model import metrics as m
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.model.spans import Kind, Outcome, Usage
from support.environments import ROOT
from support.replay import recorded, replay_into
from support.sandbox import wait_until
from support.spans import START_NS, TURN_COST, TURN_TOKENS, make_span, model_span, sample_turn

HOUR = 3600


@pytest.fixture
def journal(tmp_path):
    with Journal(tmp_path / "data") as opened:
        yield opened


def series(journal, metric):
    return [total for total in take_snapshot(journal, "default").totals if total.metric is metric]


def by(journal, metric, label=None):
    found = {}
    for total in series(journal, metric):
        key = label and total.labels.get(label.name)
        found[key] = found.get(key, 0) + total.value
    return found if label else sum(found.values())


def test_a_turn_is_counted_once_however_often_it_is_recorded(journal):
    spans = sample_turn()
    Writer(journal).record([replace(span, end_ns=None, outcome=None) for span in spans])
    assert by(journal, m.TURNS) == 0
    Writer(journal).record(spans)
    Writer(journal).record(spans)
    assert by(journal, m.MODEL_CALLS, m.OUTCOME) == {"ok": 3, "error": 1}
    assert by(journal, m.COST) == pytest.approx(TURN_COST)
    assert by(journal, m.TOKENS) == TURN_TOKENS
    once = m.TURNS, m.TOOL_CALLS, m.SUBAGENTS, m.APPROVALS, m.RETRIES, m.UNPRICED_CALLS
    assert [by(journal, metric) for metric in once] == [1] * 6
    assert by(journal, m.GEN_AI_DURATION, m.ERROR_TYPE) == {None: 3, "rate_limit": 1}
    assert by(journal, m.GEN_AI_FIRST_CHUNK) == 0.25


def test_token_types_do_not_overlap_but_the_standard_histogram_is_inclusive(journal):
    Writer(journal).record([model_span(usage=Usage(input=1, output=50, cache_read=600, cache_write=100, reasoning=30))])
    expected = {"input": 1, "output": 20, "cache_read": 600, "cache_write": 100, "reasoning": 30}
    assert by(journal, m.TOKENS, m.TOKEN_TYPE) == expected
    assert by(journal, m.GEN_AI_TOKENS, m.GEN_AI_TOKEN_TYPE) == {"input": 701, "output": 50}


def test_an_unknown_cost_or_usage_is_absent(journal):
    Writer(journal).record([model_span(attributes={attr.COST_STATUS: "unknown"})])
    assert series(journal, m.COST) == series(journal, m.TOKENS) == series(journal, m.GEN_AI_TOKENS) == []


def test_a_ledger_span_counts_for_its_calls_and_has_no_duration(journal):
    ledger = {attr.CALL_COUNT: 3, attr.APPROXIMATE: True, attr.SIDE_TASK: "compression", attr.COST: 0.3}
    Writer(journal).record([model_span(usage=Usage(30, 3), attributes=ledger)])
    assert by(journal, m.MODEL_CALLS) == 3
    assert by(journal, m.COST, m.SIDE_TASK) == {"compression": 0.3}
    assert [(total.value, total.buckets[:3]) for total in series(journal, m.GEN_AI_TOKENS)] == [
        (30, (0, 0, 3)),
        (3, (3, 0, 0)),
    ]
    assert series(journal, m.MODEL_DURATION) == series(journal, m.GEN_AI_DURATION) == []


def test_a_bucket_includes_its_bound(journal):
    Writer(journal).record([make_span(seconds, seconds=seconds) for seconds in (0.05, 0.051, 601)])
    assert series(journal, m.TOOL_DURATION)[0].buckets == (1, 1, *[0] * 9, 1)


def test_labels_overflow_and_admitted_values_stay(journal):
    def calls(turn, numbers):
        return [model_span(n, turn=turn, attributes={attr.REQUEST_MODEL: f"model-{n}"}) for n in numbers]

    Writer(journal).record(calls("first", range(m.MODEL.limit + 5)))
    Writer(journal).record(calls("second", [999, 0]))
    counts = by(journal, m.MODEL_CALLS, m.MODEL)
    assert (len(counts), counts[m.OVERFLOW], counts["model-0"]) == (m.MODEL.limit + 1, 6, 2)


def test_two_writers_share_a_labels_limit(journal):
    writers = Writer(journal), Writer(journal)
    for number in range(m.MODEL.limit + 4):
        writers[number % 2].record([model_span(number, attributes={attr.REQUEST_MODEL: f"model-{number}"})])
    counts = by(journal, m.MODEL_CALLS, m.MODEL)
    assert (len(counts), counts[m.OVERFLOW]) == (m.MODEL.limit + 1, 4)


def test_no_label_holds_a_session_a_user_or_content(journal):
    for number in range(50):
        private = {attr.SESSION_ID: f"private-{number}", attr.USER_ID: f"private-{number}"}
        invented = {attr.TOOL_NAME: f"tell private-{number} the password"}
        spans = [*sample_turn(f"private-{number}"), make_span("odd", turn=f"private-{number}", attributes=invented)]
        Writer(journal).record([replace(span, attributes=span.attributes | private) for span in spans])
        if number == 0:
            first = len(take_snapshot(journal, "default").totals)
    snapshot = take_snapshot(journal, "default")
    assert len(snapshot.totals) == first
    assert b"private" not in prometheus_text(snapshot)


def test_sampling_and_a_restart_change_nothing(journal):
    outboxes = bind(journal, [DestinationSpec("none", "otlp", "http://a", "", connect=None, sample_rate=0)])
    Writer(journal).record(sample_turn(), outboxes)
    identity = take_snapshot(journal, "default").identity
    with Journal(journal.directory, read_only=True) as again:
        assert take_snapshot(again, "default").identity == identity
        assert (by(again, m.TOKENS), by(again, m.SAMPLED_OUT), by(again, m.BACKLOG)) == (TURN_TOKENS, 9, 0)


def test_pruning_lowers_no_counter(journal):
    Writer(journal).record(sample_turn(start_ns=10**18), bind(journal, [DestinationSpec("a", "otlp", "a", "", None)]))
    prune(journal, days=1, megabytes=0.001)
    with journal.read() as connection:
        assert connection.execute("SELECT count(*) FROM spans").fetchone() == (0,)
    assert (by(journal, m.TOKENS), by(journal, m.LOSSES, m.LOSS)["size_cap"]) == (TURN_TOKENS, 9)


def test_a_new_journal_starts_new_series(journal, tmp_path):
    with Journal(tmp_path / "other") as other:
        assert take_snapshot(other, "default").identity != take_snapshot(journal, "default").identity


def test_noted_losses_show_before_they_are_in_the_journal(journal):
    journal.opening()
    leave_note(journal.directory, {"unwritten": 4})
    assert (by(journal, m.PENDING_LOSSES), by(journal, m.LOSSES)) == (4, 0)
    collect_notes(journal)
    assert (by(journal, m.PENDING_LOSSES), by(journal, m.LOSSES)) == (0, 4)


def test_concurrent_processes_add_up_and_no_reader_sees_a_fall(journal):
    script = (
        "import sys, pathlib; from support.spans import sample_turn;"
        "from hermes_observability.journal.database import Journal;"
        "from hermes_observability.journal.writer import Writer;"
        "writer = Writer(Journal(pathlib.Path(sys.argv[1]), patience=120));"
        "[writer.record(sample_turn(f'{sys.argv[2]}-{n}')) for n in range(20)]"
    )
    seen = [by(journal, m.TOKENS)]
    command = [sys.executable, "-c", script, journal.directory]
    writers = [subprocess.Popen([*command, name], cwd=ROOT / "tests") for name in "abc"]
    wait_until(lambda: seen.append(by(journal, m.TOKENS)) or None not in [w.poll() for w in writers], "the writers")
    assert seen == sorted(seen)
    assert by(journal, m.TOKENS) == 60 * TURN_TOKENS


def cron_run(journal, hours, outcome=Outcome.OK):
    job = {attr.TURN_KIND: "cron", attr.CRON_JOB_ID: "job"}
    Writer(journal).record([make_span(kind=Kind.TURN, turn=hours, at=hours * HOUR, outcome=outcome, attributes=job)])
    return START_NS / 1e9 + hours * HOUR + 1


def test_a_cron_jobs_times_survive_failures_and_late_spans(journal):
    good, bad = cron_run(journal, 1), cron_run(journal, 2, Outcome.ERROR)
    cron_run(journal, 0)
    assert [by(journal, metric) for metric in (m.CRON_LAST_SUCCESS, m.CRON_LAST_RUN, m.CRON_GAP)] == [good, bad, HOUR]


def test_a_weekday_jobs_gap_covers_the_weekend_and_an_outage_fades(journal):
    for day in (4, 7, 8, 9, 10, 11):
        cron_run(journal, 24 * day)
    assert 2 * by(journal, m.CRON_GAP) > 72 * HOUR
    for day in range(12, 32):
        cron_run(journal, 24 * day)
    assert by(journal, m.CRON_GAP) == 24 * HOUR


def test_a_commit_with_no_new_label_value_costs_one_statement(journal):
    statements, running = [], totals.Totals()
    with journal.write() as connection:
        running.add(connection, sample_turn())
        connection.set_trace_callback(statements.append)
        running.add(connection, sample_turn("another"))
        connection.set_trace_callback(None)
    assert len(statements) == 1


ODD = st.one_of(
    st.floats(),
    st.integers(),
    st.just(10**400),
    st.booleans(),
    st.text(st.characters(), max_size=5),
    st.sampled_from(["\ud800", 'a"\\\n\0', "x" * 5000]),
    st.lists(st.text(max_size=5), max_size=2),
)


@settings(max_examples=60)
@given(st.lists(ODD, min_size=len(attr.CATALOGUE), max_size=len(attr.CATALOGUE)), st.integers(-10, 10))
def test_odd_values_fail_no_commit_and_no_export(tmp_path_factory, values, seconds):
    odd = {attribute.name: value for attribute, value in zip(attr.CATALOGUE, values, strict=True)}
    with Journal(tmp_path_factory.getbasetemp() / "odd") as journal:
        with journal.write() as connection:
            totals.Totals().add(connection, [make_span(kind=kind, seconds=seconds, attributes=odd) for kind in Kind])
        snapshot = take_snapshot(journal, "default")
    assert all(0 <= total.value < 1e20 for total in snapshot.totals)
    assert prometheus_text(snapshot)
    assert encode(snapshot, {}, 0)


def test_recordings_of_real_hermes_add_up_as_their_spans_do(tmp_path):
    names = (
        "cron",
        "subagent_parallel",
        "retry_429",
        "approval_manual",
        "failing_tool",
        "sigterm_in_tool",
        "billed_cost",
    )
    replay_into(tmp_path, *names)
    spans = recorded(tmp_path)
    counters = {
        Kind.TURN: m.TURNS,
        Kind.MODEL: m.MODEL_CALLS,
        Kind.TOOL: m.TOOL_CALLS,
        Kind.SUBAGENT: m.SUBAGENTS,
        Kind.APPROVAL: m.APPROVALS,
        Kind.RETRY_WAIT: m.RETRIES,
    }
    with Journal(data_directory(tmp_path), read_only=True) as journal:
        for kind, metric in counters.items():
            assert by(journal, metric, m.OUTCOME) == Counter(s.outcome for s in spans if s.kind is kind) != {}
        assert by(journal, m.TOKENS) == sum(span.usage.total for span in spans if span.usage)
        assert by(journal, m.COST) == pytest.approx(sum(span.cost_usd or 0 for span in spans))
        assert by(journal, m.COST, m.SUBAGENT).keys() == {None, "leaf"}
        assert by(journal, m.PHASE_TIME) == pytest.approx(by(journal, m.TURN_DURATION), abs=0.001)
        assert len(series(journal, m.CRON_LAST_SUCCESS)) == 1
