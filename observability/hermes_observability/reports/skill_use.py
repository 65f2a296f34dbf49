"""The turns that loaded a skill before it was changed, against those after. It claims no cause."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from hermes_observability._util.units import counted
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter, list_turns
from hermes_observability.model.amount import Amount
from hermes_observability.reports.turns import Turn, read_turns

FEWEST = 5  # turns on each side, below which no figure is given
MOST = 50  # the nearest to the change


@dataclass(frozen=True, slots=True)
class SkillUse:
    """The figures of the turns on one side. Calls, cost and failed steps are for a turn, on average."""

    model_calls: float
    tool_calls: float
    cost: Amount
    failed_steps: float
    failed_turns: int
    flagged_turns: int


@dataclass(frozen=True, slots=True)
class SkillComparison:
    """How many turns each side has, and their figures, which are None if either side has too few."""

    turns_before: int
    turns_after: int
    before: SkillUse | None = None
    after: SkillUse | None = None

    @property
    def note(self) -> str:
        sides = f"{counted(self.turns_before, 'turn')} before this change and {self.turns_after:,} after"
        if self.before:
            return f"Compared: {sides}. Their tasks differ, so this shows no cause."
        return f"Loaded in {sides}: too few to compare, which takes {FEWEST} on each side."

    def rows(self) -> list[tuple[str, str, str]]:
        """Each figure's name, and its value before and after."""
        if not (self.before and self.after):
            return []
        before, after = _shown(self.before, self.turns_before), _shown(self.after, self.turns_after)
        return [(name, before[name], after[name]) for name in before]

    def json(self) -> dict[str, object]:
        def side(turns: int, use: SkillUse | None) -> dict[str, object]:
            figures = {name: value for name, value in asdict(use).items() if name != "cost"} if use else {}
            return {"turns": turns, **figures, **(use.cost.json("cost") if use else {})}

        return {"before": side(self.turns_before, self.before), "after": side(self.turns_after, self.after)}


def compare_skill(journal: Journal, skill: str, changed_ns: int, changed_in: str) -> SkillComparison:
    """It leaves out the turn that made the change, running turns, and background reviews, which read it to edit it."""

    def side(where: TurnFilter, sort: str) -> list[Turn]:
        turns = read_turns(journal, list_turns(journal, where, sort=sort, limit=2 * MOST))
        users = (turn for turn in turns if turn.id != changed_in and turn.kind != "background_review")
        return [turn for turn in users if turn.end][:MOST]

    before = side(TurnFilter(until_ns=changed_ns, skill=skill), "newest")
    after = side(TurnFilter(since_ns=changed_ns, skill=skill), "oldest")
    if min(len(before), len(after)) < FEWEST:
        return SkillComparison(len(before), len(after))
    return SkillComparison(len(before), len(after), _use(before), _use(after))


def _use(turns: Sequence[Turn]) -> SkillUse:
    count = len(turns)
    return SkillUse(
        model_calls=sum(turn.model_calls for turn in turns) / count,
        tool_calls=sum(turn.tool_calls for turn in turns) / count,
        cost=Amount.sum(turn.spend.cost for turn in turns) * (1 / count),
        failed_steps=sum(turn.failures for turn in turns) / count,
        failed_turns=sum(turn.failed for turn in turns),
        flagged_turns=sum(bool(turn.flags) for turn in turns),
    )


def _shown(use: SkillUse, turns: int) -> dict[str, str]:
    return {
        "Model calls a turn": f"{use.model_calls:.1f}",
        "Tool calls a turn": f"{use.tool_calls:.1f}",
        "Cost a turn": str(use.cost),
        "Failed steps a turn": f"{use.failed_steps:.1f}",
        "Failed turns": f"{use.failed_turns} of {turns}",
        "Flagged turns": f"{use.flagged_turns} of {turns}",
    }
