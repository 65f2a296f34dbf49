"""Turns and spans as the rows of `export --format sqlite`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC
from pathlib import Path

from hermes_observability._util.jsonable import as_text
from hermes_observability._util.progress import Progress
from hermes_observability._util.times import times_json
from hermes_observability.journal.plain_tables import Row, write_tables
from hermes_observability.model import attributes as attr
from hermes_observability.model.cron_prompt import job_prompt
from hermes_observability.model.spans import Content, Kind, Span
from hermes_observability.model.spend import spend_of
from hermes_observability.reports.turns import Turn

_FIGURES = ("tokens", "prompt_tokens", "output_tokens", "cache_read_tokens", "cost_usd")


def write_database(path: Path, turns: Sequence[Turn], spans: Iterable[Sequence[Span]], progress: Progress) -> None:
    """Fill an empty file with the turns and each one's spans. Raises OSError."""

    def rows() -> Iterator[tuple[Row, list[Row]]]:
        with progress("Exporting turns", len(turns)) as advance:
            for turn, its_spans in zip(turns, spans, strict=True):
                yield _rows(turn, its_spans)
                advance(1)

    write_tables(path, rows())


def _rows(turn: Turn, spans: Sequence[Span]) -> tuple[Row, list[Row]]:
    """The texts come from the spans alone, so they are whole, and absent where the spans have no content."""
    content = next((span.content for span in spans if span.kind is Kind.TURN), Content())
    prompt = _text(content.get("input"))
    texts = {"prompt": job_prompt(prompt) if prompt and turn.kind == "cron" else prompt}
    row = turn.json() | _times(turn) | texts | {"answer": _text(content.get("output"))}
    return row, [_span_row(span, turn) for span in spans]


def _span_row(span: Span, turn: Turn) -> Row:
    is_call, content = span.kind is Kind.MODEL, span.content
    figures = spend_of([span]).figures() if is_call else {}
    return {
        "id": span.id,
        "turn_id": turn.id,
        "profile": turn.profile,
        "parent_id": span.parent_id,
        "kind": span.kind.value,
        "name": span.name,
        **_times(span),
        "outcome": str(span.outcome),
        "tool": span.text(attr.TOOL_NAME),
        "model": span.text(attr.REQUEST_MODEL) if is_call else None,
        "provider": span.text(attr.PROVIDER) if is_call else None,
        "side_task": span.text(attr.SIDE_TASK),
        **{name: figures.get(name) for name in _FIGURES},
        "cost_status": span.text(attr.COST_STATUS),
        "error_type": span.text(attr.ERROR_TYPE),
        "error": _text(span.error),
        "input": _text(content.get("input")),
        "output": _text(content["reply"].get("content") if "reply" in content else content.get("output")),
        "attributes": _text(dict(span.attributes)),
    }


def _times(of: Turn | Span) -> dict[str, object]:
    times = times_json(of.start_ns, of.end_ns, of.seconds, UTC)
    return {"start_time": times["start"], "end_time": times["end"], "seconds": times["seconds"]}


def _text(value: object) -> str | None:
    return None if value is None else as_text(value)
