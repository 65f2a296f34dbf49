"""Scores that were given in a backend, and conditions on a turn's scores."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Span, score_word

_CONDITION = re.compile(r"([^<=>]*[^<=>\s])\s*(<=|>=|<|>|=)\s*([^<=>\s].*)")
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)")


@dataclass(frozen=True, slots=True)
class RemoteScore:
    """A score as a backend lists it."""

    id: str
    trace_id: str | None  # None for the score of a session or an experiment
    span_id: str | None  # None for the score of a whole trace
    name: str
    value: float | None
    label: str | None  # a category, "true" or "false"
    comment: str
    source: str
    changed_ns: int


class ScoreCondition(NamedTuple):
    """A test of a turn's latest score of one name, such as `helpfulness<0.5` or `tone=rude`."""

    name: str
    operator: str
    value: float | str


def score_condition(text: str) -> ScoreCondition | None:
    """None unless the text is one. Only numbers have an order."""
    if not (found := _CONDITION.fullmatch(text.strip())):
        return None
    name, operator, value = found.groups()
    if _NUMBER.fullmatch(value):
        return ScoreCondition(name, operator, float(value))
    return ScoreCondition(name, operator, value) if operator == "=" else None


def score_text(score: Span) -> str:
    """A score's value for people: "good" or "bad" if it was given here, else its name with its label or number."""
    value = score.number(attr.SCORE_VALUE)
    if attr.SCORE_SOURCE not in score.attributes:
        return score_word(value or 0) or ""
    shown = score.text(attr.SCORE_LABEL) or ("" if value is None else f"{value:g}")
    return f"{score.text(attr.SCORE_NAME)} {shown}".strip()
