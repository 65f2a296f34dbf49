"""One span, opened. Of a model call's request it shows what the call before did not have."""

from hermes_observability._util.units import duration
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Span
from hermes_observability.model.spend import spend_of
from hermes_observability.reports.cost_text import price
from hermes_observability.reports.requests import ComparedRequest

MESSAGES = 30
_DROPPED = {
    "pressure": "Its content was left out, because the queue in memory was full.",
    "unreadable": "Some of its content was left out, because it could not be read or masked.",
    "exit": "Its content was left out, because Hermes's exit could not wait for it.",
    "retention": "Its content was removed to keep the journal within `retention.megabytes`.",
}
_ERRORS = {
    "unknown_tool": "The model called a tool that Hermes had not offered it, so nothing ran.",
    "invalid_arguments": "The model's arguments were not JSON, so nothing ran.",
}
_PRICES = (
    ("Input", "input", attr.COST_INPUT),
    ("Cache read", "cache_read", attr.COST_CACHE_READ),
    ("Cache write", "cache_write", attr.COST_CACHE_WRITE),
    ("Output", "output", attr.COST_OUTPUT),
)


def span_page(span: Span, request: ComparedRequest | None) -> dict[str, object]:
    usage, dropped = span.usage, span.text(attr.DROPPED)
    return {
        "span": span,
        "error": span.error or _error(span),
        "facts": _facts(span),
        "request": request,
        "prices": [(name, getattr(usage, part), span.number(cost)) for name, part, cost in _PRICES] if usage else [],
        "price": price(spend_of([span])) if usage else "",
        "dropped": dropped and _DROPPED.get(dropped, f"Its content was left out: {dropped}."),
    }


def _error(span: Span) -> str | None:
    """For a step that failed without a message."""
    if not (span.outcome and span.outcome.failed):
        return None
    reason = span.text(attr.FAILURE_REASON) or span.text(attr.ERROR_TYPE) or span.text(attr.END_REASON) or span.outcome
    if code := span.count(attr.EXIT_CODE):
        return f"The command ended with exit code {code}."
    return _ERRORS.get(reason) or f"{reason.replace('_', ' ').capitalize()}."


def _facts(span: Span) -> list[str]:
    """The line under a step's name."""
    attempt, first_chunk = span.count(attr.ATTEMPT), span.number(attr.FIRST_CHUNK)
    status, choice = span.count(attr.STATUS_CODE), span.text(attr.APPROVAL_CHOICE)
    facts = [
        "time approximate" if attr.APPROXIMATE in span.attributes else span.end_ns and duration(span.seconds),
        span.kind is Kind.MODEL and span.text(attr.REQUEST_MODEL),
        span.text(attr.PROVIDER),
        (span.text(attr.SIDE_TASK) or "").replace("_", " "),
        attempt > 1 and f"attempt {attempt}",
        first_chunk and f"first token after {duration(first_chunk)}",
        status and f"HTTP {status}",
        attr.EXIT_CODE in span.attributes and f"exit code {span.count(attr.EXIT_CODE)}",
        choice and f"answer: {choice}",
        span.text(attr.APPROVAL_RULE),
        span.text(attr.FAILURE_REASON) or span.text(attr.ERROR_TYPE) or span.text(attr.END_REASON),
    ]
    return [str(fact) for fact in facts if fact]
