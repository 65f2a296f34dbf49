"""Two turns side by side: what they were given, where their steps part, and what each took."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

from hermes_observability._util.prefix import common_prefix
from hermes_observability._util.terminal import one_line
from hermes_observability._util.units import counted, duration, number
from hermes_observability.journal.database import Journal
from hermes_observability.journal.fields import FieldReader
from hermes_observability.journal.queries import NoSuchTurn, TurnFilter, TurnRow, list_turns
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.model.error_kinds import error_line
from hermes_observability.model.flags import is_good_run
from hermes_observability.model.spans import Kind, Outcome, Span
from hermes_observability.model.spend import spend_of
from hermes_observability.reports.cost_text import price
from hermes_observability.reports.findings import Field, grouped, listed, model_name, tool_name
from hermes_observability.reports.steps import gist, step_numbers
from hermes_observability.reports.turns import Turn, read_turns

_EXCERPT = 160
_RUNS_SEARCHED = 200
# Hermes writes these into every session's system prompt anew.
_SESSION_LINES = re.compile(r"^(?:Conversation started|Session ID): .*$", re.M)


@dataclass(frozen=True, slots=True)
class Difference:
    """Something about the whole turn that differs. Of a long text, the excerpts begin where the two part."""

    what: str
    a: str
    b: str


@dataclass(frozen=True, slots=True)
class DiffStep:
    """A model call, a tool call, an approval or a subagent."""

    span_id: str
    kind: str
    label: str
    depth: int  # 0 for the turn's own steps
    outcome: str
    seconds: float | None
    cost_usd: float | None
    result: str  # its error, or an excerpt of what it gave
    price: str  # of a model call, such as "$0.0312+" or "unknown"; else empty


@dataclass(frozen=True, slots=True)
class StepPair:
    """The same step in both turns, or a step that only one of them has."""

    a: DiffStep | None
    b: DiffStep | None
    #: Of `only_a`, `only_b`, `model`, `arguments`, `outcome` and `result`. Time and cost always differ a little.
    differs: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Diff:
    """How turn `b` differs from turn `a`."""

    a: Turn
    b: Turn
    changes: Sequence[Difference]
    steps: Sequence[StepPair]
    notes: Sequence[str]  # what cannot be known
    has_content: bool  # if not, steps that seem equal may differ in their arguments and results

    @property
    def parts_at(self) -> int | None:
        """The index of the first pair of steps that differs."""
        return next((index for index, pair in enumerate(self.steps) if pair.differs), None)

    @property
    def summary(self) -> str:
        if self.parts_at is None and not self.has_content:
            return "The turns called the same models and tools. Whether with the same arguments and results is unknown."
        if self.parts_at is None:
            return "The turns took the same steps."
        pair = self.steps[self.parts_at]
        if pair.a and pair.b:
            how = f"{pair.b.label} differs in its {listed(pair.differs)}"
        else:
            how = next(f"only {name} has {step.label}" for name, step in (("A", pair.a), ("B", pair.b)) if step)
        return f"The turns part at step {self.parts_at + 1}{'' if self.has_content else ' or before'}: {how}."

    def json(self) -> dict[str, object]:
        """As `hermes trace diff --json` prints it."""
        return {
            "a": self.a.json(),
            "b": self.b.json(),
            "summary": self.summary,
            "parts_at": self.parts_at,
            "has_content": self.has_content,
            "changes": [asdict(change) for change in self.changes],
            "steps": [asdict(pair) for pair in self.steps],
            "notes": list(self.notes),
        }


class Side:
    """One of the two turns, with all that the comparison reads of it. Make it inside a snapshot of its journal."""

    def __init__(self, journal: Journal, row: TurnRow) -> None:
        (self.turn,) = read_turns(journal, [row])
        spans = SpanReader(journal).of_turn(row.root_id)
        self._children, self._numbers = grouped(spans, lambda span: span.parent_id), step_numbers(spans)
        self.steps = list(self._below(row.root_id, 0))
        with journal.read() as connection:
            field = FieldReader(connection).field
            self.inputs = {span.id: _text(field(span, "input")) for span in spans}
            self.gists = {span.id: gist(field(span, "input")) for _, span in self.steps}
            self.results = {span.id: _result(span, field) for span in spans}
            first = next((span for _, span in self.steps if span.kind is Kind.MODEL), None)
            self.messages = (first and field(first, "messages")) or []
            self.tools = {tool["function"]["name"]: tool for tool in (first and field(first, "tools")) or ()}
        dropped = any(attr.DROPPED in span.attributes for _, span in self.steps if span.kind is Kind.TOOL)
        self.has_content = any(self.inputs.values()) and not dropped
        self.models = listed(list(dict.fromkeys(model_name(span) for _, span in self.steps if span.kind is Kind.MODEL)))

    def _below(self, parent: str, depth: int) -> Iterator[tuple[int, Span]]:
        """In the order of their start, but tools that ran together by name, since their order is chance."""
        kinds = (Kind.MODEL, Kind.TOOL, Kind.APPROVAL, Kind.SUBAGENT)
        own = [span for span in self._children.get(parent, ()) if span.kind in kinds]
        calls, places = 0, {}
        for span in own:
            calls += span.kind is Kind.MODEL
            places[span.id] = calls, span.kind is not Kind.MODEL, span.name
        for span in sorted(own, key=lambda span: places[span.id]):
            if attr.SIDE_TASK not in span.attributes:
                yield depth, span
                yield from self._below(span.id, depth + 1)

    def step(self, index: int, other_result: str) -> DiffStep:
        depth, span = self.steps[index]
        name = {Kind.MODEL: "model call", Kind.SUBAGENT: "subagent"}.get(span.kind)
        label = f"{name} {self._numbers[span.id]}" if name else tool_name(span)
        label = one_line(f"{label} {self.gists[span.id]}", 100)
        result = _excerpt(self.results[span.id], other_result)
        outcome, spend = span.outcome or ("abandoned" if self.turn.abandoned else "running"), spend_of([span])
        cost = price(spend) if spend.priced_calls or spend.unpriced_calls else ""
        return DiffStep(span.id, span.kind, label, depth, outcome, span.seconds, span.cost_usd, result, cost)

    def keys(self, *, exact: bool) -> list[tuple[object, ...]]:
        """What must be equal for two steps to be paired. A model call is known by the step that it led to."""
        keys: list[tuple[object, ...]] = []
        for depth, span in reversed(self.steps):
            if span.kind is not Kind.MODEL:
                keys.append((depth, span.name, exact and self.inputs[span.id]))
            else:
                led_to = keys[-1] if keys and span.outcome is Outcome.OK else span.outcome
                keys.append((depth, span.kind, exact and hash(led_to)))
        return keys[::-1]


def compare(a: Side, b: Side) -> Diff:
    pairs = [_pair(a, b, *indexes) for indexes in _aligned(a, b)]
    return Diff(a.turn, b.turn, list(_changes(a, b)), pairs, list(_notes(a, b)), a.has_content and b.has_content)


def last_good_run(journal: Journal, run: TurnRow) -> TurnRow:
    """The job's latest earlier run that ended well and is not scored bad: if possible, with no failed step."""
    if not run.cron_job:
        raise NoSuchTurn(f"{run.root_id} is not a run of a cron job. Give the ids of two turns.")
    where = TurnFilter(until_ns=run.start_ns, cron_job=run.cron_job, kind=run.kind, outcome="ok")
    good = [
        row
        for row in list_turns(journal, where, limit=_RUNS_SEARCHED)
        if row.score != 0 and is_good_run(row.outcome, row.flag_names)
    ]
    if not good:
        raise NoSuchTurn(f"The journal has no good run of {run.cron_job} before this one. Give the ids of two turns.")
    return next((row for row in good if not row.failures), good[0])


def _aligned(a: Side, b: Side) -> Iterator[tuple[int | None, int | None]]:
    """First the steps that are equal, then among the rest those of the same name."""
    loose_a, loose_b = a.keys(exact=False), b.keys(exact=False)
    for _, a0, a1, b0, b1 in SequenceMatcher(None, a.keys(exact=True), b.keys(exact=True)).get_opcodes():
        if loose_a[a0:a1] == loose_b[b0:b1]:
            yield from zip(range(a0, a1), range(b0, b1), strict=True)
            continue
        for tag, i0, i1, j0, j1 in SequenceMatcher(None, loose_a[a0:a1], loose_b[b0:b1]).get_opcodes():
            left, right = range(a0 + i0, a0 + i1), range(b0 + j0, b0 + j1)
            if tag == "equal":
                yield from zip(left, right, strict=True)
            else:
                yield from (*zip_longest(left, ()), *zip_longest((), right))


def _pair(a: Side, b: Side, left: int | None, right: int | None) -> StepPair:
    if left is None or right is None:
        only_a, only_b = (None if index is None else side.step(index, "") for side, index in ((a, left), (b, right)))
        return StepPair(only_a, only_b, ("only_a" if only_a else "only_b",))
    one, other = a.steps[left][1], b.steps[right][1]
    result_a, result_b = a.results[one.id], b.results[other.id]
    aspects = {
        "model": one.kind is Kind.MODEL and model_name(one) != model_name(other),
        "arguments": _differ(a.inputs[one.id], b.inputs[other.id]),
        "outcome": one.outcome != other.outcome,
        "result": _differ(result_a, result_b),
    }
    return StepPair(a.step(left, result_b), b.step(right, result_a), tuple(filter(aspects.get, aspects)))


def _changes(a: Side, b: Side) -> Iterator[Difference]:
    texts = {
        "prompt": (a.inputs.get(a.turn.id, ""), b.inputs.get(b.turn.id, "")),
        "system prompt": (_system(a), _system(b)),
    }
    yield from (Difference(what, _excerpt(x, y), _excerpt(y, x)) for what, (x, y) in texts.items() if _differ(x, y))
    if a.messages and b.messages:
        if a.tools != b.tools:
            yield Difference("tools offered", _tools(a, b), _tools(b, a))
        if len(a.messages) != len(b.messages):
            yield Difference("first request", counted(len(a.messages), "message"), counted(len(b.messages), "message"))
    figures = zip(_figures(a).items(), _figures(b).values(), strict=True)
    yield from (Difference(what, x, y) for (what, x), y in figures if x != y)
    x, y = a.results.get(a.turn.id, ""), b.results.get(b.turn.id, "")
    if x != y and a.inputs.get(a.turn.id) and b.inputs.get(b.turn.id):
        yield Difference("answer", _excerpt(x, y), _excerpt(y, x))


def _figures(side: Side) -> dict[str, str]:
    turn = side.turn
    return {
        "model": side.models,
        "outcome": turn.state,
        "model calls": number(turn.model_calls),
        "tool calls": number(turn.tool_calls),
        "failed steps": number(turn.failures),
        "time": duration(turn.seconds),
        "tokens": number(turn.tokens) + turn.spend.tokens_mark,
        "cost": turn.price,
    }


def _notes(a: Side, b: Side) -> Iterator[str]:
    for name, side in (("A", a), ("B", b)):
        if not any(side.inputs.values()):
            yield f"{name} has no content, as under `capture: metadata`: prompts, arguments and results are unknown."
        elif not side.messages:
            yield f"{name} has no recorded request: its system prompt and the tools offered are unknown."


def _system(side: Side) -> str:
    system = (message["content"] or "" for message in side.messages[:1] if message["role"] == "system")
    return _SESSION_LINES.sub("", next(system, ""))


def _tools(side: Side, other: Side) -> str:
    own = [name for name in side.tools if name not in other.tools]
    redefined = [name for name, tool in side.tools.items() if other.tools.get(name, tool) != tool]
    details = [f"with {listed(own)}" if own else "", f"its own wording of {listed(redefined)}" if redefined else ""]
    return one_line(", ".join(filter(None, [f"{len(side.tools)} tools", *details])), _EXCERPT)


def _result(span: Span, field: Field) -> str:
    if error := field(span, "error"):
        return error_line(error)
    return _text(field(span, "output"))


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _differ(one: str, other: str) -> bool:
    """What was not recorded is not a difference."""
    return bool(one and other) and one != other


def _excerpt(text: str, other: str) -> str:
    same = common_prefix(text, other) if _differ(text, other) else 0
    start = same - 20 if same > 40 else 0
    return one_line(("…" if start else "") + text[start:], _EXCERPT)
