"""Flags: what went wrong in a turn, whatever its outcome. Each is stored as a score, so it goes where its turn went."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from hermes_observability._util.units import duration
from hermes_observability.model import attributes as attr
from hermes_observability.model.ids import span_id
from hermes_observability.model.spans import AttributeValue, Content, Kind, Outcome, Span

UNRESOLVED_FAILURE = "unresolved_failure"
EXPECTATION_MISSED = "expectation_missed"
UNDELIVERED = "undelivered"
LOOP = "loop"
FALLBACK = "fallback"
SIDE_TASK_FAILED = "side_task_failed"
#: The gravest first.
FLAGS = (UNRESOLVED_FAILURE, EXPECTATION_MISSED, UNDELIVERED, LOOP, FALLBACK, SIDE_TASK_FAILED)
#: With one of these, a cron job's run is not a good one.
FAILING_FLAGS = (UNRESOLVED_FAILURE, EXPECTATION_MISSED, UNDELIVERED)

_MOST_STEPS = 50


@dataclass(frozen=True, slots=True)
class Flag:
    """One flag of a turn, with its evidence."""

    name: str
    reason: str  # one or more sentences, which quote no content
    steps: Sequence[str] = ()  # span ids; the one to look at comes first

    def span(self, turn: Span, error: str = "") -> Span:
        """The score that raises it on a turn that has ended. Its id is the same whoever raises it."""
        attributes: dict[str, AttributeValue] = {k: v for k, v in turn.attributes.items() if k in attr.SHARED}
        attributes |= {attr.SCORE_NAME: self.name, attr.SCORE_VALUE: 1.0, attr.SCORE_TURN_START: turn.start_ns // 10**6}
        attributes |= {attr.SCORE_FLAG: self.name, attr.SCORE_REASON: self.reason}
        attributes[attr.SCORE_STEPS] = list(self.steps[:_MOST_STEPS]) or [turn.root_id]
        return replace(
            turn,
            span_id=span_id(turn.root_id, "flag", self.name),
            parent_id=turn.root_id,
            kind=Kind.SCORE,
            name=f"flag {self.name}",
            start_ns=turn.end_ns or turn.start_ns,
            end_ns=turn.end_ns or turn.start_ns,
            outcome=Outcome.OK,
            attributes=attributes,
            content=Content(input=error) if error else Content(),
        )


def flags_in(spans: Iterable[Span]) -> list[Flag]:
    """Those that a turn's spans raise, the gravest first."""
    found = {
        name: Flag(name, span.text(attr.SCORE_REASON) or "", tuple(span.texts(attr.SCORE_STEPS)))
        for span in spans
        if (name := span.text(attr.SCORE_FLAG))
    }
    return [found[name] for name in gravest_first(found)]


def gravest_first(names: Collection[str]) -> list[str]:
    """A name that only a newer version knows comes last."""
    return [name for name in FLAGS if name in names] + sorted(set(names).difference(FLAGS))


def flag_attributes(flags: Sequence[Flag]) -> dict[str, AttributeValue]:
    """What a turn's own span says of the flags that it has when it ends."""
    return {attr.TOTAL_FLAGS: len(flags), **({attr.FLAGS: [flag.name for flag in flags]} if flags else {})}


def is_good_run(outcome: str | None, flags: Collection[str]) -> bool:
    """Whether a run of a cron job got its work done."""
    return outcome == Outcome.OK and not any(name in flags for name in FAILING_FLAGS)


def too_long(seconds: float, limit: float | None) -> str:
    """Why a run of that length misses its job's longest time. Empty if it does not."""
    return f"It took {duration(seconds)}, and may take {duration(limit)}." if limit and seconds > limit else ""
