"""A session as a conversation, with what each turn cost and how its context grew."""

from collections.abc import Iterator, Mapping, Sequence

from hermes_observability.model.amount import Amount
from hermes_observability.reports.details import Details
from hermes_observability.reports.requests import RequestSize
from hermes_observability.viewer.charts import Chart, Column, dollars, groups
from hermes_observability.viewer.jumps import jump_notes
from hermes_observability.viewer.rendering import address, compact
from hermes_observability.viewer.turns import PAGE


def session_page(details: Details, session_id: str, page: int | None) -> dict[str, object]:
    """Without a `page`, all its turns. The charts cover all of them on every page."""
    offset = (page - 1) * PAGE if page else 0
    found, contents, costs, sizes = details.session(session_id, limit=PAGE if page else 0, offset=offset)
    numbers = {root_id: number for number, root_id in enumerate(costs, 1)}
    return {
        "session": found,
        "session_id": found.id,
        "turns": list(zip(found.turns, contents, strict=True)),
        "errors": {turn.id: details.error(turn.id) for turn in found.turns if turn.failed},
        "numbers": numbers,
        "page": page or 1,
        "more": offset + len(found.turns) < found.turn_count,
        "contexts": {size.turn: size.tokens for size in sizes},
        "context": sizes[-1].tokens if sizes else None,
        "cuts": {size.turn: size for size in sizes if size.cut},
        "cost_chart": Chart(list(_costs(costs)), {"cost": "c0"}, dollars),
        "context_chart": Chart(list(_contexts(details, sizes, numbers)), {"cached": "c1", "not cached": "c0"}, compact),
    }


def _costs(costs: Mapping[str, Amount]) -> Iterator[Column]:
    ids = list(costs)
    for group in groups(len(ids)):
        top = max(group, key=lambda index: costs[ids[index]].known_usd)
        cost = costs[ids[top]]
        note = f"the most expensive of turns {group[0] + 1} to {group[-1] + 1}" if len(group) > 1 else ""
        if not all(costs[ids[index]].exact for index in group):
            note = ", ".join(filter(None, [note, "not counting calls without a price"]))
        yield Column(f"Turn {top + 1}", f"/trace/{ids[top]}", {} if cost.usd is None else {"cost": cost.usd}, note)


def _contexts(details: Details, sizes: Sequence[RequestSize], numbers: Mapping[str, int]) -> Iterator[Column]:
    """Of neighbours, the first request after a cut stands for all.

    Otherwise they are as tall as their largest, and named for the one at which the context grew most.
    """
    growth = [size.tokens - before for size, before in zip(sizes, [0, *(size.tokens for size in sizes)], strict=False)]
    named = {
        next((index for index in group if sizes[index].cut), max(group, key=growth.__getitem__)): group
        for group in groups(len(sizes))
    }
    turns, grown = {size.span: size.turn for size in sizes}, {sizes[index].span: growth[index] for index in named}
    jumps = jump_notes(grown, lambda span: details.largest_addition(turns[span], span))
    for index, group in named.items():
        turn, span, _, _, cut = sizes[index]
        shown = sizes[index] if cut else max((sizes[index] for index in group), key=lambda size: size.tokens)
        label = f"Turn {numbers[turn]}" if len(numbers) > 1 else f"Request {index + 1}"
        values = {"cached": shown.cached_tokens, "not cached": shown.tokens - shown.cached_tokens}
        note = f"after the history was {cut}" if cut else jumps.get(span, "")
        yield Column(label, address(f"/trace/{turn}", span=span), values, note, marked=bool(cut))
