"""What a column says when it stands for several calls."""

from hermes_observability.api import open_journal
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Usage
from hermes_observability.viewer.context import turn_context
from hermes_observability.viewer.session import session_page
from support.commands import Home
from support.spans import make_span, model_span

#: The prompt tokens of 129 calls. The 75th, which shares its column with the next, is the one that grows.
SIZES = [(12_000 if call < 74 else 72_000) + call for call in range(129)]


def first_tall(chart):
    return next(column for column in chart.columns if sum(column.values.values()) > 70_000)


def test_a_sessions_chart_blames_the_turn_in_which_the_context_grew():
    home = Home()
    calls = [model_span(n, Usage(size), turn=(n + 1) // 2, at=n) for n, size in enumerate(SIZES)]
    home.record([*calls, *(make_span(kind=Kind.TURN, turn=turn, at=2 * turn - 1) for turn in range(65))])
    with open_journal(home.path) as journal, journal.details("last") as details:
        column = first_tall(session_page(details, "session-1", 1)["context_chart"])
    assert (column.label, column.link) == ("Turn 38", f"/trace/{calls[74].root_id}?span={calls[74].id}")
    assert sum(column.values.values()) == calls[75].usage.prompt


def test_a_turns_chart_blames_the_call_at_which_the_context_grew():
    home = Home()
    calls = [model_span(n, Usage(size), at=n) for n, size in enumerate(SIZES)]
    home.record([*calls, make_span(kind=Kind.TURN, seconds=130)])
    with open_journal(home.path) as reader:
        column = first_tall(turn_context(reader, "last")["chart"])
    assert (column.label, column.link.endswith(calls[74].id)) == ("Call 75", True)


def test_a_turns_bar_says_when_it_leaves_calls_out():
    home, paid = Home(), {attr.COST_STATUS: "estimated", attr.COST: 1.0}
    home.record([model_span("paid", Usage(10), turn=turn, at=turn, attributes=paid) for turn in (0, 1)])
    home.record([model_span("local", Usage(10), turn=1, at=2, attributes={attr.COST_STATUS: "unknown"})])
    with open_journal(home.path) as journal, journal.details("last") as details:
        columns = session_page(details, "session-1", 1)["cost_chart"].columns
    assert [column.note for column in columns] == ["", "not counting calls without a price"]
