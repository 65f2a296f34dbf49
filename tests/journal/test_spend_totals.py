"""`spend_totals` is only a shortcut: a report from it equals one from the rows of each turn."""

import random

import pytest

from hermes_observability.journal import spend
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.retention import prune, purge
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Outcome, Usage
from support.commands import ago
from support.spans import model_span

START = ago(3 * 3600)
COSTS = [
    {attr.COST_STATUS: "estimated", attr.COST: 0.1, attr.CACHE_SAVINGS: 0.03},
    {attr.COST_STATUS: "included", attr.COST: 0.0, attr.LIST_COST: 0.7},
    {attr.COST_STATUS: "unknown"},
    {},
]


def random_calls(dice):
    for number in range(300):
        cost, turn = dice.choice(COSTS), number // 5
        attributes = cost | {attr.REQUEST_MODEL: dice.choice("ab"), attr.SESSION_ID: str(turn % 4)}
        usage, outcome = Usage(dice.randint(1, 99), 5, 7) if cost else None, dice.choice(list(Outcome))
        at = turn * 150 + dice.randint(0, 1000)
        yield model_span(number, usage, turn=turn, start_ns=START, at=at, outcome=outcome, attributes=attributes)


@pytest.mark.parametrize(
    "change",
    [
        lambda journal: None,
        lambda journal: prune(journal, 1.5 / 24, 1000),
        lambda journal: purge(journal, TurnFilter(session="1")),
        lambda journal: purge(journal, TurnFilter(until_ns=2**62)),
    ],
    ids=["recorded", "pruned", "purged", "emptied"],
)
def test_the_totals_give_the_same_sums_for_any_period(journal, writer, change):
    dice = random.Random(1)
    writer.record(list(random_calls(dice)))
    change(journal)
    for _ in range(40):
        since, until = sorted(START + dice.randint(0, 10_000) * 10**9 for _ in range(2))
        limits = {"since_ns": dice.choice([None, since]), "until_ns": dice.choice([None, until, since + 10**9])}
        where = limits | {"model": dice.choice([None, "a"])}
        for columns in (["start_s"], ["spend.model", "cost_status"]):
            quick = dict(spend.sums(journal, columns, TurnFilter(**where)))
            by_turns = dict(spend.sums(journal, columns, TurnFilter(**where, platform="cli")))
            assert quick == {key: pytest.approx(sums) for key, sums in by_turns.items()}
