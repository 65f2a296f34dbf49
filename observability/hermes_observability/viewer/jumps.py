"""What a chart says of a prompt that is much larger than the one before."""

from collections.abc import Callable, Mapping

from hermes_observability.viewer.rendering import compact
from hermes_observability.viewer.text import excerpt

_LEAST = 200  # tokens
_NAMED = 12  # the largest jumps of a chart; each costs the reading of a whole request


def jump_notes(growth: Mapping[str, int], cause: Callable[[str], str | None]) -> dict[str, str]:
    """By the span id of a call. `growth` is in tokens, and `cause` names the tool call that added most."""
    jumps = sorted((span for span in growth if growth[span] >= _LEAST), key=lambda span: -growth[span])
    causes = {span: cause(span) for span in jumps[:_NAMED]}
    return {span: f"+{compact(growth[span])} after {excerpt(tool, 60)}" for span, tool in causes.items() if tool}
