"""A replay beside the turns that it was made from: agreement, tokens, time and cost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby, pairwise

from hermes_observability._util.times import iso_time
from hermes_observability._util.units import counted, duration, number
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import find_turn
from hermes_observability.journal.replays import replays_of as replays_of
from hermes_observability.journal.replays import stored_replay
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.model.amount import Amount
from hermes_observability.model.replay import Match, ReplayCall, Trial, Workload
from hermes_observability.model.spans import Kind, Message, Span
from hermes_observability.model.spend import Spend, spend_of
from hermes_observability.reports.turns import Turn, read_turns

ALONE = (
    "Each step was judged alone, from the original's history, so a whole run could still go another way. "
    "Answers are not graded."
)


@dataclass(frozen=True)
class ReplayedStep:
    """A recorded model call, and the same request asked again."""

    number: int
    original: Span
    attempt: ReplayCall
    baseline: ReplayCall | None  # the original model, asked again
    agent: Span | None  # the turn or subagent that made the call

    @property
    def match(self) -> Match:
        return self.attempt.match

    @property
    def subagent(self) -> str | None:
        """The goal of the subagent that made the call. None for the turn's own calls."""
        return str(self.agent.content.get("input", "")) if self.agent and self.agent.kind is Kind.SUBAGENT else None

    @property
    def recorded(self) -> Message | None:
        return self.original.content.get("reply")

    @property
    def reply(self) -> Message | None:
        return self.attempt.call.content.get("reply") if self.attempt.call else None

    @property
    def error(self) -> str | None:
        return self.attempt.call.error if self.attempt.call else None

    @property
    def is_answer(self) -> bool:
        """Whether the original answered here."""
        return self.recorded is not None and not self.recorded.get("tool_calls")

    def json(self) -> dict[str, object]:
        return {
            "step": self.number,
            "span": self.original.id,
            "subagent": self.subagent,
            "result": self.match,
            "baseline_result": self.baseline and self.baseline.match,
            "notes": list(self.attempt.notes),
            "error": self.error,
            "original": self.recorded,
            "reply": self.reply,
        }


@dataclass(frozen=True)
class Agreement:
    """How many attempts had each result."""

    counts: Counter[Match]

    @classmethod
    def of(cls, attempts: Iterable[ReplayCall]) -> Agreement:
        return cls(Counter(attempt.match for attempt in attempts))

    @property
    def compared(self) -> int:
        return sum(count for match, count in self.counts.items() if match.compared)

    def __str__(self) -> str:
        same = self.counts[Match.SAME]
        text = f"{same} of {counted(self.compared, 'step')} the same ({same * 100 // (self.compared or 1)}%)"
        rest = [f"{self.counts[each]} {each.label}" for each in (Match.FAILED, Match.NOT_SENT) if self.counts[each]]
        return ", ".join([text if self.compared else "no step compared", *rest])

    def json(self) -> dict[str, object]:
        same = self.counts[Match.SAME]
        return {
            "steps": self.counts.total(),
            "same_steps": same,
            "different_steps": self.compared - same,
            "failed_steps": self.counts[Match.FAILED],
            "unsent_steps": self.counts[Match.NOT_SENT],
            "agreement": same / self.compared if self.compared else None,
        }


@dataclass(frozen=True)
class Figures:
    """One side's sums over the steps that were compared."""

    spend: Spend
    seconds: float
    cost: Amount  # for the replay, with as much of each prompt cached as the original had
    monthly: Amount = Amount(None)  # noqa: RUF009 (it is frozen)

    @classmethod
    def of(cls, calls: Sequence[Span]) -> Figures:
        return cls(spend := spend_of(calls), sum(call.seconds or 0 for call in calls), spend.cost)

    def json(self) -> dict[str, object]:
        figures = {name: self.spend.figures()[name] for name in ("prompt_tokens", "output_tokens")}
        return figures | {"seconds": round(self.seconds, 3), **self.cost.json("cost"), **self.monthly.json("monthly")}


@dataclass(frozen=True)
class ReplayedTurn:
    """The steps of one turn in a replay."""

    turn: Turn
    steps: Sequence[ReplayedStep]

    @property
    def agreement(self) -> Agreement:
        return Agreement.of(step.attempt for step in self.steps)

    @property
    def first_difference(self) -> int | None:
        return next((step.number for step in self.steps if step.match.differs), None)

    def json(self) -> dict[str, object]:
        return {
            "turn": self.turn.id,
            **self.agreement.json(),
            **_paid(step.attempt for step in self.steps).json("cost"),
            "first_difference": self.first_difference,
            "details": [step.json() for step in self.steps],
        }


@dataclass(frozen=True)
class Replay:
    """A report of `hermes trace replay`."""

    id: str
    start_ns: int
    trial: Trial
    workload: Workload
    turns: Sequence[ReplayedTurn]
    stopped: str | None = None  # why some calls were not sent; the journal does not keep it

    @property
    def steps(self) -> list[ReplayedStep]:
        return [step for turn in self.turns for step in turn.steps]

    @property
    def attempts(self) -> list[ReplayCall]:
        return [attempt for step in self.steps for attempt in (step.attempt, step.baseline) if attempt]

    @property
    def agreement(self) -> Agreement:
        return Agreement.of(step.attempt for step in self.steps)

    @property
    def baseline(self) -> Agreement | None:
        """How often the original model agreed with itself, if it was asked."""
        attempts = [step.baseline for step in self.steps if step.baseline]
        return Agreement.of(attempts) if attempts else None

    @property
    def complete(self) -> bool:
        return all(attempt.match.compared for attempt in self.attempts)

    @property
    def cost(self) -> Amount:
        """What the replay itself cost, with its baseline."""
        return _paid(self.attempts)

    def sides(self) -> tuple[Figures, Figures] | None:
        """The original's figures and the replay's. None if no step was compared."""
        if not (steps := [step for step in self.steps if step.match.compared]):
            return None
        original = Figures.of([step.original for step in steps])
        replayed = Figures.of([step.attempt.call for step in steps if step.attempt.call])
        replayed = replace(replayed, cost=Amount.sum(Amount(step.attempt.cached_usd) for step in steps))
        if not (self.workload.tokens_a_month and original.spend.tokens):
            return original, replayed
        times = self.workload.tokens_a_month / original.spend.tokens
        return replace(original, monthly=original.cost * times), replace(replayed, monthly=replayed.cost * times)

    def table(self) -> list[tuple[str, ...]]:
        """Rows of a label, the original's figure and the replay's."""
        if not (sides := self.sides()):
            return []
        return [
            ("Prompt tokens", *(number(side.spend.prompt_tokens or None) for side in sides)),
            ("Reply tokens", *(number(side.spend.output_tokens or None) for side in sides)),
            ("Time", *(duration(side.seconds) for side in sides)),
            ("Cost", *(str(side.cost) for side in sides)),
            ("A month", *(str(side.monthly) for side in sides)),
        ]

    def notes(self) -> Iterator[str]:
        if self.baseline:
            yield f"The original model, asked again: {self.baseline}."
        elif self.trial != Trial() and any(step.match.differs for step in self.steps):
            yield "A model also differs from itself. `--baseline` shows how often."
        calls = [step.attempt.call for step in self.steps if step.attempt.call]
        renamed = [call for call in calls if call.text(attr.RESPONSE_MODEL) != call.text(attr.REQUEST_MODEL)]
        if others := sorted({name for call in renamed if (name := call.text(attr.RESPONSE_MODEL))}):
            yield f"The provider says that the replies came from {', '.join(others)}."
        if any(attr.USAGE_INCOMPLETE in call.attributes for call in calls):
            yield "Hermes left cached tokens out of the replay's count. The table's cost is for the whole prompts."
        if self.agreement.compared:
            yield ALONE
        if (sides := self.sides()) and any(side.cost.usd is not None for side in sides):
            yield (
                "The cost assumes as much of each prompt cached as the original had. "
                f"A month is at the present rate of {self.workload.name}."
            )
        if any(later.start_ns < (call.end_ns or 0) for call, later in pairwise(calls)):
            yield "Some calls ran at once, so their time includes any wait for each other."
        yield "What this replay cost is unknown." if self.cost.usd is None else f"This replay cost {self.cost}."

    def json(self) -> dict[str, object]:
        sides = self.sides()
        return {
            "replay": self.id,
            "start": iso_time(self.start_ns),
            **asdict(self.trial),
            **self.agreement.json(),
            **self.cost.json("cost"),
            "baseline": self.baseline and self.baseline.json(),
            "original": sides and sides[0].json(),
            "replayed": sides and sides[1].json(),
            "stopped": self.stopped,
            "notes": list(self.notes()),
            "turns": [turn.json() for turn in self.turns],
        }


def read_replay(journal: Journal, typed: str) -> Replay | None:
    """By `last`, or by the start of its id."""
    with journal.read():
        prefix = typed.strip().lower()
        if not (stored := stored_replay(journal, "" if prefix == "last" else prefix)):
            return None
        baselines = {(each.turn, each.original): each for each in stored.attempts if each.baseline}
        turns = []
        for id, attempts in groupby((each for each in stored.attempts if not each.baseline), lambda each: each.turn):
            spans = {span.id: span for span in SpanReader(journal).of_turn(id, content=True)}
            steps = [
                ReplayedStep(position, call, each, baselines.get((id, call.id)), spans.get(call.parent_id or ""))
                for position, each in enumerate(attempts, 1)
                if (call := spans.get(each.original))
            ]
            turns.append(ReplayedTurn(read_turns(journal, [find_turn(journal, id)])[0], steps))
    return Replay(stored.id, stored.start_ns, stored.trial, stored.workload, turns)


def _paid(attempts: Iterable[ReplayCall]) -> Amount:
    return spend_of(attempt.call for attempt in attempts if attempt.call).cost
