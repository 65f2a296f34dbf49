"""`context`, `errors` and `diff` for the agent's tool, cut short because its answer goes into every later prompt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

from hermes_observability.config.profile import Profile
from hermes_observability.reports.context.report import Context
from hermes_observability.reports.diff import Diff, StepPair
from hermes_observability.reports.errors import WITHOUT_MESSAGES, ErrorGroup

_LISTED = 10
_PART = ("kind", "name", "tokens")
_ADVICE = (
    *("title", "evidence", "loses", "saves_tokens_per_call", "saves_usd_per_month", "few_turns"),
    *("command", "config", "needs_both", "replay"),
)
_ERROR = ("source", "name", "type", "example_message", "count", "wasted_seconds", "example_turn")


def context(report: Context) -> dict[str, object]:
    return {
        "summary": report.summary,
        "prompt_tokens": report.prompt_tokens,
        "parts": [_some(part, _PART) | part.cost.json("cost") for part in report.parts[:_LISTED]],
        "tokens_of_other_parts": sum(part.tokens for part in report.parts[_LISTED:]),
        "advice": [_some(advice, _ADVICE) for advice in report.best_advice],
        "total_saving": asdict(report.total_saving),
        "notes": [
            *report.notes,
            *["Tell the user the advice and what it loses. Apply it only if they ask you to."] * bool(report.advice),
        ],
    }


def errors(groups: Sequence[ErrorGroup], profile: Profile) -> dict[str, object]:
    return {
        "errors": [_some(group, _ERROR) | group.wasted.json("wasted") for group in groups[:_LISTED]],
        "rarer_errors_left_out": len(groups[_LISTED:]),
        "notes": [WITHOUT_MESSAGES] * (profile.settings.capture == "metadata"),
    }


def diff(found: Diff) -> dict[str, object]:
    different = [pair for pair in found.steps if pair.differs]
    return {
        "a": found.a.id,
        "b": found.b.id,
        "summary": found.summary,
        "changes": list(map(asdict, found.changes)),
        "different_steps": list(map(_pair, different[:_LISTED])),
        "later_steps_left_out": len(different[_LISTED:]),
        "notes": found.notes,
    }


def _pair(pair: StepPair) -> dict[str, object]:
    sides = {name: _some(step, ("label", "outcome", "result")) for name, step in (("a", pair.a), ("b", pair.b)) if step}
    return {**sides, "differs": pair.differs}


def _some(record: object, names: tuple[str, ...]) -> dict[str, object]:
    return {name: getattr(record, name) for name in names}
