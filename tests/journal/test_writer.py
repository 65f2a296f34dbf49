"""What goes in comes out, once, in space that grows with what is new."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hermes_observability.journal.database import Journal
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.queries import TurnFilter, list_turns
from hermes_observability.journal.retention import purge, used_bytes
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome
from support.delivery import Memory, balanced, conversation, noise, opened, same, stored
from support.spans import TURN_COST, TURN_TOKENS, make_span, many_spans, model_span, sample_turn, score_span

texts = st.builds(lambda text, times: text * times, st.text(max_size=5), st.sampled_from([1, 40, 200]))
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(-1e300, 1e300) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)
messages = st.fixed_dictionaries({"role": st.sampled_from(["user", "tool"]), "content": st.none() | texts})


def test_a_turn_comes_back_as_it_was_with_its_sums(journal, writer):
    writer.record(sample_turn())
    assert stored(journal) == same(sample_turn())
    (turn,) = list_turns(journal)
    assert (turn.model_calls, turn.tool_calls, turn.failures, turn.unpriced_calls) == (4, 1, 1, 1)
    assert (turn.tokens, turn.cost_usd, turn.outcome) == (TURN_TOKENS, pytest.approx(TURN_COST), "ok")


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 6), st.lists(messages, max_size=3), values), max_size=5))
def test_any_content_comes_back_however_the_history_is_rewritten(tmp_path_factory, steps):
    with Journal(tmp_path_factory.mktemp("journal")) as journal:
        writer, history, spans = Writer(journal), [], []
        for number, (kept, new, value) in enumerate(steps):
            history = history[:kept] + new
            content = {"messages": history, "output": value, **({"reply": new[0]} if new else {})}
            spans.append(model_span(number, content=content))
            writer.record(spans[-1:])
        assert stored(journal) == same(spans)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_long_conversation_takes_space_in_proportion_to_its_length(journal, writer, restarts):
    spans, sizes = conversation(120, chars=1000), [used_bytes(journal)]
    for half in (spans[:120], spans[120:]):
        for start in range(0, 120, 10):
            (Writer(journal) if restarts else writer).record(half[start : start + 10])
        sizes.append(used_bytes(journal))
    assert sizes[2] - sizes[1] < 1.3 * (sizes[1] - sizes[0])  # copies would take three times as much
    assert sizes[2] - sizes[0] < 4 * 120 * 2000


def test_a_finished_span_is_never_changed_counted_or_queued_again(journal, writer):
    outboxes, spans = bind(journal, [Memory().spec()]), sample_turn()
    writer.record(list(map(opened, spans)), outboxes)
    assert balanced(journal)[0].recorded == 0
    writer.record(spans, outboxes)
    writer.record([replace(span, outcome=Outcome.INCOMPLETE) for span in spans], outboxes)
    writer.record(list(map(opened, spans)), outboxes)
    assert stored(journal) == same(spans)
    assert (balanced(journal)[0].waiting, list_turns(journal)[0].tokens) == (9, TURN_TOKENS)


def test_a_batch_may_be_empty_or_larger_than_a_statement(journal, writer):
    writer.record([])
    writer.record(many_spans(3100, chars=130, per_turn=1))
    assert len(stored(journal)) == 3100


def test_content_is_stored_again_after_an_enclosing_transaction_fails(journal, writer):
    spans = conversation(2)
    with pytest.raises(KeyError), journal.write():
        writer.record(spans)
        raise KeyError
    writer.record(spans)
    assert stored(journal) == same(spans)


def test_a_late_span_that_names_another_session_is_read_and_purged_with_its_turn(journal, writer):
    writer.record([make_span(kind=Kind.TURN)])
    late = replace(score_span(comment=noise(1, 200)), attributes={})
    writer.record([late])
    assert stored(journal)[1].content == late.content
    purge(journal, TurnFilter(session="session-1"))
    with journal.read() as connection:
        assert connection.execute("SELECT count(*) FROM content").fetchone() == (0,)


def test_damaged_content_costs_the_span_its_content_and_says_so(journal, writer):
    writer.record(many_spans(1, chars=1000))
    with journal.write() as connection:
        connection.execute("UPDATE content SET data = x'0102'")
    (span,) = stored(journal)
    assert (span.content, span.text(attr.DROPPED)) == ({}, "unreadable")
