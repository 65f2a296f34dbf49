"""Advice: a tool whose large results are sent again with every later call."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from hermes_observability.hermes.commands import hermes_command
from hermes_observability.hermes.home import dig
from hermes_observability.model.spans import Json
from hermes_observability.reports.context.pieces import EXCESS, RESULT_CHARS, Piece
from hermes_observability.reports.context.report import Advice
from hermes_observability.reports.context.survey import Survey

#: Where config.yaml limits a tool's result, and what the agent gets of a longer one.
_LIMITS = {
    "terminal": ("tool_output.max_bytes", "Hermes keeps the start and the end of a longer output."),
    "read_file": ("file_read_max_chars", "The agent reads a longer file a page at a time, which may take more calls."),
    "web_extract": ("web.extract_char_limit", "Hermes keeps the start and the end of a longer page."),
}
_LEAST_SHARE = 0.02  # of all prompt tokens


def advise(found: Survey) -> Iterator[Advice]:
    tallies = list(found.tallies.values())
    prompt_tokens = sum(spend.usage.prompt for spend in found.agents.values())
    calls = sum(spend.calls for spend in found.agents.values())
    for piece in sorted({piece for tally in tallies for piece in tally.tokens if piece.detail == EXCESS}):
        tokens = sum(tally.tokens.get(piece, 0) for tally in tallies)
        setting, effect = _LIMITS.get(piece.name, ("", "Hermes has no limit for this tool: ask it for less."))
        limit = dig(found.profile.config, *setting.split("."))
        if tokens < prompt_tokens * _LEAST_SHARE or (isinstance(limit, int) and 0 < limit <= RESULT_CHARS):
            continue
        whole = tokens + sum(tally.tokens.get(Piece(piece.kind, piece.name), 0) for tally in tallies)
        _, example = max(tally.largest[piece] for tally in tallies if piece in tally.largest)
        change = ("config", "set", setting, str(RESULT_CHARS)) if setting else ("trace", "show", example)
        yield Advice(
            kind="large_results",
            title=f"Limit the results of {piece.name} to {RESULT_CHARS:,} characters",
            evidence=[
                f"Its results were {whole / prompt_tokens:.0%} of all prompt tokens, because each later call sends "
                f"them again. {tokens / whole:.0%} of that lay past the limit.",
                effect,
            ],
            saves_tokens_per_call=round(tokens / calls),
            saves_tokens_per_month=round(tokens * found.monthly),
            saves_usd_per_month=round(sum(tally.usd.get(piece, 0) for tally in tallies) * found.monthly, 6) or None,
            turns=sum(tally.turns_with[piece] for tally in tallies),
            command=hermes_command(found.home, *change),
            config=_nested(setting, RESULT_CHARS) if setting else None,
            example=example,
        )


def _nested(path: str, value: Json) -> Json:
    return reduce(lambda inner, key: {key: inner}, reversed(path.split(".")), value)
