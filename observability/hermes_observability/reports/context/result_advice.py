"""Advice: a tool whose large results are sent again with every later call."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from hermes_observability._util.units import counted
from hermes_observability.hermes.home import dig
from hermes_observability.model.spans import Json
from hermes_observability.reports.context.advice import ENOUGH_TURNS, Advice, joined
from hermes_observability.reports.context.pieces import EXCESS, RESULT_CHARS, Piece
from hermes_observability.reports.context.survey import Survey

#: Where config.yaml limits a tool's result, and what the agent gets of a longer one.
_LIMITS = {
    "terminal": ("tool_output.max_bytes", "The agent sees only the start and the end of a longer output."),
    "read_file": ("file_read_max_chars", "The agent reads a longer file a page at a time, which may take more calls."),
    "web_extract": ("web.extract_char_limit", "The agent sees only the start and the end of a longer page."),
}
_NO_LIMIT = "", "Hermes has no limit for {}, so you have to ask it for less."
_LEAST_SHARE = 0.02  # of all prompt tokens


def advise(found: Survey) -> Iterator[Advice]:
    if items := list(_tools(found)):
        title = f"Limit the results of {counted(len(items), 'tool')} to {RESULT_CHARS:,} characters"
        yield joined(items, title, found.tokens_per_call(items))


def _tools(found: Survey) -> Iterator[Advice]:
    prompt_tokens = sum(spend.usage.prompt for spend in found.agents.values())
    excess = {piece for tally in found.tallies.values() for piece in tally.tokens if piece.detail == EXCESS}
    for piece in sorted(excess):
        tallies = {scope: tally for scope, tally in found.tallies.items() if tally.tokens.get(piece)}
        tokens = sum(tally.tokens[piece] for tally in tallies.values())
        setting, loses = _LIMITS.get(piece.name, _NO_LIMIT)
        limit = dig(found.profile.config, *setting.split("."))
        if tokens < prompt_tokens * _LEAST_SHARE or (isinstance(limit, int) and 0 < limit <= RESULT_CHARS):
            continue
        turns = [found.used[scope].turns for scope in tallies]
        if max(turns) < ENOUGH_TURNS:
            continue
        whole = tokens + sum(tally.tokens.get(Piece(piece.kind, piece.name), 0) for tally in found.tallies.values())
        _, example = max(tally.largest[piece] for tally in tallies.values())
        change = ("config", "set", setting, str(RESULT_CHARS)) if setting else ("trace", "show", example)
        yield Advice(
            kind="large_results",
            title=f"Limit the results of {piece.name} to {RESULT_CHARS:,} characters",
            evidence=[
                f"The results of {piece.name} were {whole / prompt_tokens:.0%} of all prompt tokens, because each "
                f"later call sends them again. {tokens / whole:.0%} of that lay past the limit."
            ],
            saves_tokens_per_call=round(tokens / sum(found.agents[scope].calls for scope in tallies)),
            savings=[found.trimming(scope, tally.tokens[piece], tally.usd[piece]) for scope, tally in tallies.items()],
            turns=sum(turns),
            loses=loses.format(piece.name),
            command=found.command(*change),
            config=_nested(setting, RESULT_CHARS) if setting else None,
            example=example,
        )


def _nested(path: str, value: object) -> Json:
    return reduce(lambda inner, key: {key: inner}, reversed(path.split(".")), value)
