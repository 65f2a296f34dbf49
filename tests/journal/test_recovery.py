import os

import pytest

from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.processes import ProcessLock, alive, remove_dead_locks
from hermes_observability.journal.queries import list_turns
from hermes_observability.journal.recovery import recover
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Origin, Outcome, Usage
from support.delivery import Memory, balanced, opened, stored
from support.spans import START_NS, make_span, model_span

ROOT = opened(make_span(kind=Kind.TURN, content={"input": "Build it"}))
CALL = model_span(usage=Usage(100, 10))
TOOL = opened(make_span(at=1, attributes={attr.TOOL_NAME: "terminal"}, content={"input": {"command": "make"}}))


@pytest.fixture
def process_lock(journal):
    process_lock = ProcessLock(journal)
    process_lock.announce(Origin("/project", {"host.name": "theirs"}), {})
    yield process_lock
    process_lock.leave()


def test_a_living_process_keeps_its_open_spans_and_its_lock(journal, process_lock):
    Writer(journal, process_lock.id).record([ROOT, TOOL])
    remove_dead_locks(journal)
    assert alive(journal.directory, process_lock.id) and recover(journal) == 0


@pytest.mark.parametrize("lock_removed", [False, True])
def test_a_killed_turn_is_closed_once_and_shows_the_tool_that_was_running(journal, process_lock, lock_removed):
    Writer(journal, process_lock.id).record([ROOT, CALL, TOOL], bind(journal, [Memory().spec("theirs")]))
    process_lock.beat(START_NS + 30 * 10**9)
    process_lock.leave()
    bind(journal, [Memory().spec("ours")])
    if lock_removed:
        os.utime(next(journal.directory.glob("locks/process-*")), (0, 0))
        remove_dead_locks(journal)
        assert not list(journal.directory.glob("locks/process-*"))
    assert (recover(journal), recover(journal)) == (2, 0)
    root, call, tool = stored(journal)
    assert [span.outcome for span in (root, call, tool)] == [Outcome.INCOMPLETE, Outcome.OK, Outcome.INCOMPLETE]
    assert (tool.content, tool.seconds, tool.text(attr.ERROR_TYPE)) == (TOOL.content, 29, "process_died")
    assert (root.seconds, root.count(attr.TOTAL_TOKENS), root.origin.directory) == (30, 110, "/project")
    assert {entry.name: entry.waiting for entry in balanced(journal)} == {"theirs": 3, "ours": 0}
    assert root.origin.process == process_lock.id
    assert list_turns(journal)[0].outcome == "incomplete"


def test_a_turn_with_no_step_running_ends_with_its_last_step(journal, process_lock):
    Writer(journal, process_lock.id).record([ROOT, CALL])
    process_lock.beat(START_NS + 3000 * 10**9)
    process_lock.leave()
    recover(journal)
    assert stored(journal)[0].end_ns == CALL.end_ns
