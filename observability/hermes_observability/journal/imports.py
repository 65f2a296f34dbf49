"""What an import asks of the journal, so that it doubles nothing."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hermes_observability.journal.content import session_key
from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Span, Usage

_TURNS = """SELECT root_id, start_ns, end_ns, id IN (SELECT turn FROM imported),
  EXISTS (SELECT 1 FROM spans WHERE turn = turns.id AND owner IS NOT NULL)
  FROM turns WHERE session_id = ? ORDER BY start_ns"""


def _attribute(name: str, otherwise: str) -> str:
    return f"""ifnull(json_extract(attributes, '$."{name}"'), {otherwise})"""


_TOKENS = attr.INPUT_TOKENS, attr.OUTPUT_TOKENS, attr.CACHE_READ_TOKENS, attr.CACHE_WRITE_TOKENS, attr.REASONING_TOKENS
# Hermes's ledger has a background review as a side task, if at all.
_COUNTED = f"""SELECT {_attribute(attr.RAW_SESSION_ID, "session_id")},
  {_attribute(attr.SIDE_TASK, "iif(turns.kind = 'background_review', turns.kind, '')")},
  {_attribute(attr.REQUEST_MODEL, "''")},
  sum({_attribute(attr.CALL_COUNT, f"{_attribute(attr.INPUT_TOKENS, 'NULL')} IS NOT NULL")}),
  {", ".join(f"sum({_attribute(name, '0')})" for name in _TOKENS)}
  FROM turns JOIN spans ON turn = turns.id WHERE session_id = ? AND spans.kind = 'model' AND json_valid(attributes)
  GROUP BY 1, 2, 3"""


@dataclass(frozen=True, slots=True)
class Counted:
    """The model calls that the journal has for one of Hermes's sessions, a task and a model."""

    session: str
    task: str
    model: str
    calls: int
    usage: Usage


@dataclass(frozen=True, slots=True)
class Known:
    """What the journal has, or has had, of one session. Times are Unix nanoseconds."""

    imported: frozenset[str] = frozenset()  # turns' ids
    recorded: Sequence[tuple[int, int]] = ()  # the start and end of each turn that was traced live
    removed: tuple[int, int] | None = None
    running: bool = False
    counted: Sequence[Counted] = field(default=())


def known_of(journal: Journal, session_id: str) -> Known:
    with journal.read() as connection:
        turns = connection.execute(_TURNS, (session_id,)).fetchall()
        query = "SELECT first_ns, last_ns FROM removed_turns WHERE session = ?"
        removed = connection.execute(query, (session_key(session_id),)).fetchone()
        counted = [
            Counted(session, task, model, calls, Usage(prompt - read - written, output, read, written, reasoning))
            for session, task, model, calls, prompt, output, read, written, reasoning in connection.execute(
                _COUNTED, (session_id,)
            )
        ]
    return Known(
        frozenset(root for root, _, _, imported, _ in turns if imported),
        [(start, end or start) for _, start, end, imported, _ in turns if not imported],
        removed,
        any(running for *_, running in turns),
        counted,
    )


def record_imported(journal: Journal, spans: Sequence[Span]) -> None:
    """Store whole turns in one transaction. They wait for no destination."""
    with journal.rewrite() as connection:
        Writer(journal).record(spans)
        connection.execute(
            "INSERT OR IGNORE INTO imported SELECT id, ? FROM turns WHERE root_id IN (SELECT value FROM json_each(?))",
            (time.time_ns(), dumps(list({span.root_id for span in spans}))),
        )


def note_removed(connection: sqlite3.Connection, turns: Mapping[str, str]) -> None:
    """Call it before these turns are deleted. `turns["turns"]` is a JSON list of their row ids."""
    query = """SELECT session_id, min(start_ns), max(ifnull(end_ns, start_ns)) FROM turns
               WHERE id IN (SELECT value FROM json_each(:turns)) GROUP BY session_id"""
    connection.executemany(
        """INSERT INTO removed_turns VALUES (?, ?, ?) ON CONFLICT (session)
           DO UPDATE SET first_ns = min(first_ns, excluded.first_ns), last_ns = max(last_ns, excluded.last_ns)""",
        [(session_key(session), first, last) for session, first, last in connection.execute(query, turns).fetchall()],
    )
