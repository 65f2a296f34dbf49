"""Which destination gets which spans."""

import pytest

from hermes_observability.journal.outboxes import bind, enqueue, history, move
from hermes_observability.journal.processes import ProcessLock
from hermes_observability.journal.writer import Writer
from hermes_observability.model.destination import Result, Verdict
from hermes_observability.model.spans import Kind, Origin
from support.delivery import Line, Memory, balanced, ids, opened
from support.spans import START_NS, make_span, many_spans, score_span


@pytest.fixture
def line(journal):
    """Opens a line to a new destination, which is its `got`."""
    lines = []

    def open_line(name="cloud", **options):
        memory = Memory()
        lines.append(Line(journal.directory, memory.spec(name, **options)))
        lines[-1].got = memory
        return lines[-1]

    yield open_line
    for each in lines:
        each.close()


def test_a_new_destination_gets_no_earlier_turn_and_late_spans_go_where_their_turn_went(line):
    first = line("first")
    first.record([make_span(kind=Kind.TURN)])
    second = line("second")
    second.record([score_span()])
    assert (first.stats.waiting, second.stats.recorded) == (2, 0)


def test_sampling_takes_whole_turns_and_counts_the_rest(line):
    half = line(sample_rate=0.5)
    half.record(many_spans(200, per_turn=5))
    stats = half.drain()
    assert stats.delivered == 5 * len({span.trace_id for span in half.got.spans}) == 200 - stats.sampled_out
    assert 50 < stats.delivered < 150


def test_an_outbox_that_never_delivered_follows_its_name_with_its_running_turns(line, writer):
    mistyped, root = line(address="mistyped"), make_span(kind=Kind.TURN, turn="running")
    writer.record([opened(root), *many_spans(3)], mistyped.outboxes)
    right = line(address="right")
    writer.record([root], mistyped.outboxes)
    assert (right.drain().delivered, mistyped.stats.recorded) == (4, 0)


def test_it_stays_while_another_process_uses_it(journal):
    theirs = ProcessLock(journal)
    theirs.announce(Origin(), {})
    Writer(journal).record(many_spans(3), bind(journal, [Memory().spec(address="theirs")], theirs.id))
    bind(journal, [Memory().spec(address="ours")])
    assert [entry.waiting for entry in balanced(journal)] == [3, 0]
    theirs.leave()
    bind(journal, [Memory().spec(address="ours")])
    assert [entry.waiting for entry in balanced(journal)] == [0, 3]


def test_one_that_has_delivered_is_stranded_until_it_is_moved(line, journal):
    old = line(address="old")
    old.record(many_spans(1, prefix="sent"))
    old.drain()
    waiting = old.record(many_spans(3))
    new = line(address="new")
    assert (old.stats.waiting, old.stats.belongs_to(new.spec), new.stats.recorded) == (3, False, 0)
    assert (move(journal, old.id, old.id), move(journal, old.id, new.id)) == (0, 3)
    new.drain()
    assert ids(new.got.spans) == ids(waiting) and old.stats.recorded == 1


def test_a_move_skips_the_turns_that_the_target_has_had_and_gives_them_no_more_content(line, journal, writer):
    old, new = line("old"), line("new", capture="metadata")
    writer.record([make_span(kind=Kind.TURN)], old.outboxes | new.outboxes)
    new.drain()
    move(journal, old.id, new.id)
    writer.record([score_span()])
    widened = line("new")
    widened.drain()
    assert [(span.kind, span.content) for span in widened.got.spans] == [(Kind.SCORE, {})]


@pytest.mark.parametrize("captures", [("metadata", "full"), ("full", "metadata")])
@pytest.mark.parametrize("moved", [False, True])
def test_content_goes_only_if_allowed_both_when_queued_and_when_sent(line, captures, moved):
    line(address="first", capture=captures[0]).record(many_spans(2))
    later = line(address="second" if moved else "first", capture=captures[1])
    later.drain()
    assert [span.content for span in later.got.spans] == [{}, {}]


def test_spans_that_followed_a_name_to_a_metadata_destination_stay_without_content(line):
    line(address="first").record(many_spans(2))
    line(address="second", capture="metadata")
    widened = line(address="second")
    widened.drain()
    assert [span.content for span in widened.got.spans] == [{}, {}]


def test_a_moved_span_in_doubt_is_looked_up_at_its_new_address(line):
    old = line(address="one name of the server")
    spans, old.got.answer = old.record(many_spans(3)), lambda spans: Result(Verdict.IN_DOUBT)
    old.shipper.step()
    new = line(address="another name of it")
    new.got.can_confirm, new.got.spans = True, spans[:2]
    assert new.stats.in_doubt == 3 and new.drain().delivered == 3
    assert [ids(batch) for batch in new.got.batches] == [ids(spans[2:])]


def test_history_tells_new_turns_from_those_that_would_go_twice(line, journal, writer):
    target, root = line(), make_span(kind=Kind.TURN, turn="running", at=30)
    writer.record(many_spans(2, prefix="too early") + many_spans(240, per_turn=2, at=10) + [opened(root)])
    target.record(many_spans(2, prefix="had", at=20))
    found = history(journal, target.id, target.spec, START_NS + 1)
    assert (len(found.new), len(found.had)) == (121, 1)
    assert (enqueue(journal, target.id, found.new), enqueue(journal, target.id, found.had)) == (240, 0)
    writer.record([root])
    assert target.drain().delivered == len(ids(target.got.spans)) == 243
    assert not history(journal, target.id, target.spec, START_NS + 1).new
