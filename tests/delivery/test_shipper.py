"""The delivery loop, with faults that no real destination can be made to have."""

import shutil
import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest

from hermes_observability._util.guard import log
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.processes import ProcessLock
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import DELIVERED, Result, Unavailable, Verdict
from hermes_observability.model.spans import Kind
from hermes_observability.worker.delivery.shipper import StepResult
from hermes_observability.worker.delivery.timing import Timing
from support.delivery import Line, Memory, balanced, ids, opened
from support.spans import make_span, many_spans

DOWN = Result(Verdict.RETRY, "It is down.", "Start it.")


@pytest.fixture
def memory():
    return Memory()


@pytest.fixture
def line(tmp_path, memory):
    with closing(Line(tmp_path / "data", memory.spec())) as line:
        yield line


def test_a_backlog_goes_in_order_in_bounded_batches(line, memory):
    spans = line.record(many_spans(2100, chars=10))
    line.drain()
    assert [len(batch) for batch in memory.batches] == [1000, 1000, 100]
    assert [span.span_id for span in memory.spans] == [span.span_id for span in spans]


def test_back_off_doubles_up_to_its_limit(line, memory):
    line.record(many_spans(1))
    memory.answer, shipper = lambda spans: DOWN, line.new_shipper(timing=Timing(1000, 4000))
    for most in (1000, 2000, 4000, 4000):
        assert shipper.step(at_once=True) is StepResult.FAILING
        assert 0.7 * most < shipper.due_in <= most
    assert shipper.step() is StepResult.FAILING and len(memory.batches) == 4


def test_retry_after_is_capped_and_outlives_no_clock_change(line, memory):
    line.record(many_spans(1))
    memory.answer = lambda spans: replace(DOWN, retry_after=1e12)
    line.shipper.step()
    assert 3400 < line.shipper.due_in <= 3600
    with line.journal.write() as connection:
        connection.execute("UPDATE outboxes SET hold_ns = ?", (time.time_ns() + 365 * 86_400 * 10**9,))
    memory.answer = lambda spans: None
    assert line.new_shipper().step() is StepResult.SENT


def test_over_a_slow_link_batches_shrink_until_they_get_through(line, memory):
    spans = line.record(many_spans(600))
    memory.answer = lambda spans: Result(Verdict.IN_DOUBT, "It timed out.") if len(spans) > 120 else None
    line.drain()
    assert ids(memory.spans) == ids(spans)


def test_a_span_that_fits_only_without_content_says_so(line, memory):
    line.record(many_spans(1))
    memory.answer = lambda spans: Result(Verdict.TOO_LARGE) if spans[0].content else None
    line.drain()
    assert [(span.content, span.attributes[attr.CUT]) for span in memory.spans] == [({}, ["output"])]


def test_a_backend_that_starts_refusing_everything_in_mid_search_loses_nothing(line, memory):
    line.record(many_spans(64))
    memory.answer = lambda spans: None if len(memory.batches) == 2 else Result(Verdict.REJECTED)
    assert line.shipper.step() is StepResult.FAILING
    assert (line.stats.delivered, line.stats.waiting, line.stats.lost) == (32, 32, {})


def test_whole_turns_wait_for_their_open_spans_and_are_never_split(line, memory):
    memory.whole_turns, memory.batch_bytes = True, 1
    writer, root = Writer(line.journal, ProcessLock(line.journal).id), make_span(kind=Kind.TURN, turn="turn-0")
    writer.record([opened(root), *many_spans(6, per_turn=2)], line.outboxes)
    assert [line.shipper.step() for _ in range(3)] == [StepResult.SENT, StepResult.SENT, StepResult.IDLE]
    writer.record([root])
    line.drain()
    assert [len(batch) for batch in memory.batches] == [2, 2, 3]


def test_a_hung_destination_holds_up_neither_recording_nor_the_others(line, memory, tmp_path):
    entered, release, other = threading.Event(), threading.Event(), Memory()
    memory.answer = lambda spans: entered.set() or (release.wait(120) and None)
    with closing(Line(tmp_path / "data", other.spec("other"))) as second:
        second.outboxes |= line.outboxes
        second.record(many_spans(1))
        thread = threading.Thread(target=line.shipper.step)
        thread.start()
        assert entered.wait(120)
        second.record(many_spans(1, prefix="later"))
        assert (second.drain().delivered, line.new_shipper().step(), memory.spans) == (2, StepResult.BUSY, [])
        release.set()
        thread.join()


def test_a_missing_package_keeps_the_spans_and_names_the_fix(line, memory):
    def connect(state):
        raise Unavailable("grpcio is missing.", "Install it.")

    line.record(many_spans(1))
    assert line.new_shipper(replace(line.spec, connect=connect)).step() is StepResult.FAILING
    assert (line.stats.error_fix, line.drain().delivered) == ("Install it.", 1)


@pytest.mark.parametrize("method", ["send", "arrived", "close"])
def test_a_destination_that_raises_is_reported_and_loses_nothing(line, memory, internal_errors, method):
    memory.can_confirm, memory.answer = True, lambda spans: Result(Verdict.IN_DOUBT)
    line.record(many_spans(2))
    setattr(memory, method, lambda *spans: 1 / 0)
    for _ in range(2):
        line.shipper.step(at_once=True)
    line.shipper.close()
    assert len(internal_errors) == 1
    delattr(memory, method)
    memory.answer = lambda spans: None
    assert line.drain().delivered == len(memory.spans) == 2


def test_content_that_cannot_be_cut_holds_up_nothing(line, memory, internal_errors):
    line.record([make_span(content={"messages": [{"content": "no role"}] * 2}), *many_spans(1)])
    line.drain()
    assert [span.text(attr.DROPPED) for span in memory.spans] == ["unreadable", None] and internal_errors


def test_a_flush_does_not_make_a_failing_destination_look_well(line, memory):
    line.record(many_spans(1))
    line.drain()
    line.record(many_spans(1, prefix="later"))
    memory.answer = lambda spans: DOWN
    line.shipper.step()
    line.shipper.flush()
    assert line.stats.failing_since_ns


def test_a_destination_whose_flush_fails_is_failing_until_one_works(tmp_path, caplog):
    results = [DOWN, DOWN, DELIVERED]

    class Deferring(Memory):
        def flush(self):
            return results.pop(0)

    with closing(Line(tmp_path, Deferring().spec())) as line:
        for number in range(2):
            line.record(many_spans(1, prefix=number))
            assert line.drain().failing_since_ns
        line.new_shipper().flush()
        line.shipper.flush()  # nothing is owed, or it would find no result
        assert (line.stats.failing_since_ns, len(caplog.records)) == (None, 2)


def test_a_failure_is_logged_before_exit_can_see_it_and_stop_waiting(tmp_path, monkeypatch):
    class Down(Memory):
        def send(self, spans):
            return DOWN

    with closing(Line(tmp_path, Down().spec())) as line, Journal(line.journal.directory, read_only=True) as other:
        seen = []
        monkeypatch.setattr(log, "warning", lambda *_: seen.append(Outbox(other, line.id).state().failing))
        line.record(many_spans(1))
        line.shipper.step()
        assert (seen, Outbox(other, line.id).state().failing) == ([False], True)


def test_a_shipper_never_takes_another_destinations_outbox_in_a_new_journal(line, memory):
    line.shipper.step()
    shutil.rmtree(line.journal.directory)
    Writer(line.journal).record(many_spans(2), bound := bind(line.journal, [Memory().spec("other")]))
    assert list(bound) == [line.id]
    with pytest.raises(JournalError) as raised:
        line.shipper.step()
    assert (raised.value.reason, memory.spans) == ("replaced", [])


def test_a_reply_strikes_nothing_off_in_a_journal_that_was_replaced_in_mid_send(line, memory):
    def replace_journal(spans):
        shutil.rmtree(line.journal.directory)
        line.record(many_spans(2, prefix="new"))

    line.record(many_spans(2))
    memory.answer = replace_journal
    with pytest.raises(JournalError, match="replaced"):
        line.shipper.step()
    assert [(entry.waiting, entry.delivered) for entry in balanced(line.journal)] == [(2, 0)]


def test_a_caller_can_ask_for_smaller_batches_than_the_destination_takes(line, memory):
    line.record(many_spans(4, chars=10_000))
    line.shipper.batch_bytes = 1
    line.drain()
    assert [len(batch) for batch in memory.batches] == [1, 1, 1, 1]
