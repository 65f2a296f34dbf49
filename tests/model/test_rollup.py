from hermes_observability.model import attributes as attr
from hermes_observability.model.rollup import summarise
from hermes_observability.model.spans import Kind, Usage
from support.spans import make_span, model_span


def test_a_side_call_counts_in_a_turns_totals_but_not_in_its_phases():
    title = model_span("title", Usage(10, 5), at=2, seconds=3, attributes={attr.SIDE_TASK: "title_generation"})
    totals = summarise(make_span(kind=Kind.TURN, seconds=10), [model_span("own", Usage(100, 1), seconds=2), title])
    assert (totals[attr.TOTAL_MODEL_CALLS], totals[attr.TOTAL_TOKENS]) == (2, 116)
    assert (totals[attr.TIME_MODEL], totals[attr.TIME_OTHER]) == (2, 8)
