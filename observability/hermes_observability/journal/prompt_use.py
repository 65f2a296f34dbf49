"""The queries behind `context`: how large the chosen turns' prompts were, and the requests of some of them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.queries import SELECT_TURNS, TurnFilter, TurnRow
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.model.amount import Amount
from hermes_observability.model.spans import Content, Json, Span, Usage

_ANSWERED = f"""spans.kind = 'model' AND json_valid(attributes)
  AND json_extract(attributes, '$."{attr.SIDE_TASK}"') IS NULL
  AND json_extract(attributes, '$."{attr.INPUT_TOKENS}"') > 0"""
_PREVIOUS = f"""WHERE spans.turn = (
    SELECT id FROM turns WHERE session_id = ? AND start_ns < ? AND kind IS NOT 'background_review'
    AND conversation IS ? ORDER BY start_ns DESC LIMIT 1)
  AND {_ANSWERED} AND parent_id = root_id ORDER BY spans.start_ns DESC LIMIT 1"""
_SCOPE = "ifnull(platform, ''), ifnull(cron_job, '')"


class Scope(NamedTuple):
    """A platform, or one cron job: the turns that are given the same tools. '' stands for none."""

    platform: str
    cron_job: str


class ScopeSpend(NamedTuple):
    """The sums of one scope's calls that gave their usage. Side tasks are also told apart by model."""

    scope: Scope
    side_task: str
    model: str
    provider: str
    calls: int
    usage: Usage
    cost_usd: float
    unpriced_calls: int  # with no cost, or covered by a subscription
    may_be_more: bool  # the provider may have charged more for some
    may_be_less: bool

    @property
    def cost(self) -> Amount:
        if self.unpriced_calls and self.unpriced_calls >= self.calls:
            return Amount(None)
        return Amount(self.cost_usd, bool(self.unpriced_calls or self.may_be_more), bool(self.may_be_less))


def spend_by_scope(journal: Journal, where: TurnFilter) -> list[ScopeSpend]:
    condition, parameters = where.sql()
    query = f"""SELECT {_SCOPE}, side_task, iif(side_task = '', '', spend.model), iif(side_task = '', '', provider),
        sum(calls - failed_calls - calls_without_usage), sum(prompt_tokens - cache_read_tokens - cache_write_tokens),
        sum(output_tokens), sum(cache_read_tokens), sum(cache_write_tokens), total(spend.cost_usd),
        sum(iif(cost_status IN ('unknown', 'included', ''), calls - failed_calls, 0)),
        max(cost_status = 'lower_bound'), max(cost_status = 'upper_bound')
      FROM turns CROSS JOIN spend ON turn = turns.id WHERE {condition} AND prompt_tokens > 0 GROUP BY 1, 2, 3, 4, 5"""
    with journal.read() as connection:
        return [
            ScopeSpend(Scope(platform, job), task, model, provider, calls, Usage(*tokens), cost, unpriced, more, less)
            for platform, job, task, model, provider, calls, *tokens, cost, unpriced, more, less in connection.execute(
                query, parameters
            )
        ]


def turn_sizes(journal: Journal, where: TurnFilter) -> dict[Scope, tuple[list[int], list[int]]]:
    """For each scope, the rows of its turns that used tokens, oldest first, and the tokens of each."""
    condition, parameters = where.sql()
    query = f"""SELECT {_SCOPE}, json_group_array(id), json_group_array(tokens) FROM (
      SELECT id, platform, cron_job, tokens FROM turns WHERE {condition} AND tokens > 0 ORDER BY start_ns
    ) GROUP BY 1, 2"""
    with journal.read() as connection:
        rows = connection.execute(query, parameters)
        return {Scope(platform, job): (json.loads(ids), json.loads(sizes)) for platform, job, ids, sizes in rows}


def turns_of(journal: Journal, rows: Sequence[int]) -> list[TurnRow]:
    """The oldest first."""
    query = f"{SELECT_TURNS} WHERE id IN (SELECT value FROM json_each(?)) ORDER BY start_ns"
    with journal.read() as connection:
        return [TurnRow(*row) for row in connection.execute(query, (dumps(rows),))]


class ToolsUsed(NamedTuple):
    """All the turns of a scope that the journal holds, and the tools that any of them called."""

    turns: int
    tools: frozenset[str]


def tools_used(journal: Journal) -> dict[Scope, ToolsUsed]:
    query = f"""SELECT {_SCOPE}, sum(first), json_group_array(DISTINCT tool) FROM (
        SELECT platform, cron_job, count(*) AS first, '' AS tool FROM turns GROUP BY 1, 2
        UNION ALL SELECT DISTINCT platform, cron_job, 0, tool FROM turns CROSS JOIN tool_use ON turn = turns.id
      ) GROUP BY 1, 2"""
    with journal.read() as connection:
        rows = connection.execute(query)
        return {Scope(*scope): ToolsUsed(turns, frozenset(json.loads(tools)) - {""}) for *scope, turns, tools in rows}


def models_used(journal: Journal, provider: str) -> list[str]:
    """The provider's models that have answered."""
    query = "SELECT DISTINCT model FROM spend WHERE provider = ? AND prompt_tokens > 0"
    with journal.read() as connection:
        return [model for (model,) in connection.execute(query, (provider,))]


class Opening(NamedTuple):
    """The first call of a session whose first prompt was a few words."""

    model: str
    prompt: str
    fixed: int  # the estimate of its system prompt and tools
    tokens: int  # as reported


def short_openings(journal: Journal) -> list[Opening]:
    """Those among the latest turns."""
    values = ", ".join(f"""json_extract(attributes, '$."{name}"')""" for name in (attr.FIXED_TOKENS, attr.INPUT_TOKENS))
    query = f"""SELECT json_extract(attributes, '$."{attr.REQUEST_MODEL}"'), prompt, {values}
      FROM (SELECT id, root_id FROM turns ORDER BY start_ns DESC LIMIT 300) AS turns
      CROSS JOIN turn_texts ON turn_texts.turn = turns.id AND length(prompt) <= 300
      CROSS JOIN spans ON spans.turn = turns.id AND parent_id = root_id
      WHERE {_ANSWERED} AND json_extract(attributes, '$."{attr.MESSAGE_COUNT}"') = 2"""
    with journal.read() as connection:
        return [Opening(*row) for row in connection.execute(query) if row[2]]


def first_turn_ns(journal: Journal) -> int | None:
    with journal.read() as connection:
        start_ns: int | None = connection.execute("SELECT min(start_ns) FROM turns").fetchone()[0]
    return start_ns


def previous_call(journal: Journal, turn: TurnRow, *, content: bool = False) -> Span | None:
    """The last answered call of the turn before, whose cache the turn's first call could use."""
    if turn.kind == "background_review":  # another agent with other tools, though in the same session
        return None
    place = turn.session_id, turn.start_ns, turn.conversation
    with journal.read() as connection:
        return next(
            (span for _, span in SpanReader(journal).select(connection, _PREVIOUS, place, content=content)), None
        )


def different_runs(journal: Journal, turns: Sequence[int]) -> bool:
    """False if the turns all ended well, with the same answer and the same arguments and results of tools.

    Content is stored under its hash, so the references are compared in its place. Turns without content differ.
    """
    query = """SELECT name, outcome, json_extract(content, '$.output'),
        iif(kind = 'tool', json_extract(content, '$.input'), '')
      FROM spans WHERE turn = ? AND kind IN ('turn', 'tool') AND json_valid(content) ORDER BY kind DESC, 1, 3, 4"""
    with journal.read() as connection:
        runs = (connection.execute(query, (turn,)).fetchall() for turn in turns)
        first = next(runs)
        return not first or first[0][1] != "ok" or any(run != first for run in runs)


def imported_turns(journal: Journal, rows: Sequence[int]) -> set[int]:
    query = """SELECT turn FROM json_each(?) AS row CROSS JOIN turns ON turns.id = row.value
      CROSS JOIN spans ON turn = turns.id AND span_id = root_id
      WHERE instr(attributes || shared, '"hermes.imported":true')"""
    with journal.read() as connection:
        return {turn for (turn,) in connection.execute(query, (dumps(rows),))}


def earlier_turns(journal: Journal, turn: TurnRow, limit: int) -> list[int]:
    """The rows of the turns before it in its session, the nearest first."""
    query = "SELECT id FROM turns WHERE session_id = ? AND start_ns < ? ORDER BY start_ns DESC LIMIT ?"
    with journal.read() as connection:
        return [row for (row,) in connection.execute(query, (turn.session_id, turn.start_ns, limit))]


class RequestReader:
    """A reader of turns' requests. Equal lists of tools are one object, whichever session they are in."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._content = journal, ContentReader()
        self._tools: dict[str, Json] = {}

    def said(self, session: str, turn: int) -> Iterator[tuple[str, Content]]:
        """What a turn added to its conversation: the prompt, the replies, and the results with their tools' names."""
        query = f"""SELECT iif(kind = 'tool', json_extract(attributes, '$."{attr.TOOL_NAME}"'), ''),
            json_remove(content, iif(kind = 'turn', '$.output', '$.input'), '$.messages', '$.tools')
          FROM spans WHERE turn = ?1 AND json_valid(content) AND json_valid(attributes)
            AND (kind = 'turn' OR kind IN ('model', 'tool') AND parent_id = (SELECT root_id FROM turns WHERE id = ?1))
            AND json_extract(attributes, '$."{attr.SIDE_TASK}"') IS NULL"""
        with self._journal.read() as connection:
            for tool, references in connection.execute(query, (turn,)).fetchall():
                with suppress(*DAMAGED):
                    yield tool or "", self._content.read(connection, session, references)

    def calls(self, turn: TurnRow) -> Iterator[Span]:
        """The turn's answered calls in order, without side calls. Each has `messages` and `tools` if they are kept."""
        references = """SELECT id, json_remove(content, '$.reply', '$.parameters', '$.tools'),
          json_quote(json_extract(content, '$.tools'))
          FROM spans WHERE turn = ? AND kind = 'model' AND json_valid(content)"""
        clause = f"WHERE turn = ? AND {_ANSWERED} ORDER BY spans.start_ns, spans.id"
        with self._journal.read() as connection:
            kept = {row: rest for row, *rest in connection.execute(references, (turn.id,))}
            for row, span in SpanReader(self._journal).select(connection, clause, (turn.id,), content=False):
                if row in kept:
                    messages, tools = kept[row]
                    with suppress(*DAMAGED):  # its tokens then count as not recorded
                        content = self._content.read(connection, turn.session_id, messages)
                        if tools != "null" and tools not in self._tools:
                            read = self._content.read(connection, turn.session_id, f'{{"tools": {tools}}}')
                            self._tools[tools] = read["tools"]
                        content["tools"] = self._tools.get(tools, ())
                        span = replace(span, content=content)
                yield span
