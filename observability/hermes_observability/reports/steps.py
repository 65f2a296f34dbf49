"""How a turn's steps are told apart. Findings and waterfalls use the same numbers and the same short descriptions."""

from collections import Counter
from collections.abc import Iterable

from hermes_observability._util.jsonable import as_text
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Span

_TELLING_ARGUMENTS = ("command", "query", "pattern", "url", "path", "goal", "name", "code")


def step_numbers(spans: Iterable[Span]) -> dict[str, int]:
    """By span id, the N of "subagent N" and of "model call N".

    Subagents count through the turn, and calls within their agent. Retries share a number, and side calls have none.
    """
    numbers: dict[str, int] = {}
    seen: Counter[tuple[Kind, str | None]] = Counter()
    for span in sorted(spans, key=lambda span: (span.start_ns, span.span_id)):
        if span.kind is Kind.SUBAGENT or (span.kind is Kind.MODEL and attr.SIDE_TASK not in span.attributes):
            is_call = span.kind is Kind.MODEL
            among = span.kind, span.parent_id if is_call else None
            seen[among] += 1
            numbers[span.span_id] = (is_call and span.count(attr.CALL_NUMBER)) or seen[among]
    return numbers


def gist(arguments: object) -> str:
    """The part of a step's input that says what it did, such as a command, a path or the goals of a delegation."""
    if not isinstance(arguments, dict):
        return as_text(arguments) if arguments else ""
    if isinstance(tasks := arguments.get("tasks"), list) and (goals := " · ".join(filter(None, map(_goal, tasks)))):
        return goals
    if telling := next(filter(None, map(arguments.get, _TELLING_ARGUMENTS)), None):
        return as_text(telling)
    return ", ".join(f"{name}: {as_text(value)}" for name, value in arguments.items())


def _goal(task: object) -> str:
    return as_text(task.get("goal", "") if isinstance(task, dict) else task)
