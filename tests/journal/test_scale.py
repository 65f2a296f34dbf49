"""Routine work must not grow with the journal or the backlog. It is counted in SQLite's instructions, not timed.

No statistics are ever gathered, so SQLite plans these queries the same way at any size.
"""

from contextlib import closing

import pytest

from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.processes import ProcessLock
from hermes_observability.journal.queries import find_turn, list_turns
from hermes_observability.journal.recovery import recover
from hermes_observability.journal.retention import prune
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.journal.writer import Writer
from hermes_observability.model.destination import Result, Verdict
from hermes_observability.model.spans import Kind, Origin
from hermes_observability.worker.delivery.shipper import StepResult
from support.delivery import Line, Memory, conversation, opened
from support.spans import make_span, many_spans, sample_turn


def record(line, memory):
    writer = Writer(line.journal, "this-process")
    writer.record(list(map(opened, sample_turn())), line.outboxes)
    writer.record(sample_turn(), line.outboxes)


def start_and_recover(line, memory):
    dead = ProcessLock(line.journal)
    dead.announce(Origin(), {})
    Writer(line.journal, dead.id).record([opened(make_span(kind=Kind.TURN, turn="killed"))], line.outboxes)
    dead.leave()
    bind(line.journal, [line.spec])
    assert recover(line.journal) == 1


def send(line, memory):
    line.shipper.step()
    line.shipper.flush()


def send_whole_turns(line, memory):
    memory.whole_turns = True
    line.shipper.step()
    memory.whole_turns = False


def look_for_poison(line, memory):
    memory.answer = lambda spans: Result(Verdict.REJECTED)
    assert line.shipper.step() is StepResult.FAILING


def settle_doubts(line, memory):
    for memory.can_confirm in (True, False):
        for result in (Result(Verdict.IN_DOUBT), None):
            memory.answer = lambda spans, result=result: result
            line.shipper.step(at_once=True)


def show(line, memory):
    SpanReader(line.journal).of_turn(find_turn(line.journal, "last").root_id, content=True)
    find_turn(line.journal, list_turns(line.journal, limit=20)[0].root_id[:8])


def expire_a_turn(line, memory):
    Writer(line.journal).record(conversation(1, "old", days_ago=20_000), line.outboxes)
    prune(line.journal, 19_000, 1000)


WORK = [record, start_and_recover, show, expire_a_turn, send, send_whole_turns, look_for_poison, settle_doubts]


def instructions(folder, spans):
    memory, counts = Memory(), dict.fromkeys(WORK, 0)
    memory.batch_bytes, work = 20_000, WORK[0]

    def count():
        counts[work] += 10

    with closing(Line(folder, memory.spec())) as line:
        line.record(many_spans(spans, chars=130, per_turn=2))
        for journal in (line.journal, line.shipper.outbox.journal):
            with journal.read() as connection:
                connection.set_progress_handler(count, 10)
        for work in WORK:
            counts[work] = 0
            work(line, memory)
        return dict(counts)


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    return [instructions(tmp_path_factory.mktemp("journal"), spans) for spans in (1500, 15_000)]


@pytest.mark.parametrize("work", WORK)
def test_work_does_not_grow_with_the_journal(counts, work):
    small, large = (count[work] for count in counts)
    assert small > 0 and large - small < 2000  # a scan of the added turns alone would take ten times that
