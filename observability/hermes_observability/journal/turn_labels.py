"""Copies onto each span what its turn is known by, for a backend that hands nothing down from a trace's root."""

from __future__ import annotations

import json
import math
import sqlite3
from dataclasses import replace

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import AttributeValue, Span

_TURN = "(SELECT id FROM turns WHERE root_id = ?)"
_VERSION = f"SELECT version FROM prompt_versions WHERE turn = {_TURN}"
# The spans that name a skill or an MCP server; a tool with the start of the model call that asked for it.
_USES = f"""SELECT kind, attributes, ifnull((
    SELECT max(start_ns) FROM spans AS call WHERE call.turn = spans.turn AND call.parent_id = spans.parent_id
    AND call.kind = 'model' AND call.start_ns <= spans.start_ns AND NOT instr(call.attributes, '"{attr.SIDE_TASK}"')
  ), start_ns)
  FROM spans WHERE turn = {_TURN} AND kind IN ('turn', 'tool') AND json_valid(attributes)
  AND (instr(attributes, '"hermes.skill') OR instr(attributes, '"{attr.MCP_SERVER}"'))"""


class TurnLabels:
    """The prompt version, skills and MCP servers of the turns in one snapshot of the journal.

    A skill or a server counts from the model call that asked for it. The calls before it may have been sent already.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._turns: dict[str, tuple[str | None, dict[tuple[str, str], int]]] = {}

    def labelled(self, span: Span) -> Span:
        if span.root_id not in self._turns:
            self._turns[span.root_id] = self._version(span.root_id), self._first_uses(span.root_id)
        version, uses = self._turns[span.root_id]
        labels: dict[str, AttributeValue] = {attr.PROMPT_VERSION: version} if version else {}
        used = sorted(key for key, since_ns in uses.items() if since_ns < (span.end_ns or math.inf))
        for attribute in (attr.SKILLS, attr.MCP_SERVERS):
            if names := [name for kind, name in used if kind == attribute]:
                labels[attribute] = list(dict.fromkeys([*span.texts(attribute), *names]))
        return replace(span, attributes={**span.attributes, **labels}) if labels else span

    def _version(self, root_id: str) -> str | None:
        return next((version for (version,) in self._connection.execute(_VERSION, (root_id,))), None)

    def _first_uses(self, root_id: str) -> dict[tuple[str, str], int]:
        """By attribute and name."""
        uses: dict[tuple[str, str], int] = {}
        of_turn: list[str] = []
        for kind, text, since_ns in self._connection.execute(_USES, (root_id,)):
            own = json.loads(text)
            of_turn += own.get(attr.SKILLS, []) if kind == "turn" else []
            for key in ((attr.SKILLS, own.get(attr.SKILL)), (attr.MCP_SERVERS, own.get(attr.MCP_SERVER))):
                if key[1]:
                    uses[key] = min(since_ns, uses.get(key, since_ns))
        # A skill that no tool loaded was there from the start.
        return {(attr.SKILLS, skill): 0 for skill in of_turn} | uses
