"""What an import asks of the journal, so that it doubles nothing."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterable, Mapping, Sequence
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
_COUNTED = f"""SELECT session_id, {_attribute(attr.RAW_SESSION_ID, "session_id")},
  {_attribute(attr.SIDE_TASK, "iif(turns.kind = 'background_review', turns.kind, '')")},
  {_attribute(attr.REQUEST_MODEL, "''")},
  sum({_attribute(attr.CALL_COUNT, f"{_attribute(attr.INPUT_TOKENS, 'NULL')} IS NOT NULL")}),
  {", ".join(f"sum({_attribute(name, '0')})" for name in _TOKENS)}
  FROM turns JOIN spans ON turn = turns.id WHERE {{}} AND spans.kind = 'model' AND json_valid(attributes)
  GROUP BY 1, 2, 3, 4"""
_CHOSEN = "turns.id IN (SELECT value FROM json_each(:turns))"
_AMOUNTS = "calls", "prompt_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens"
_FORGET_USAGE = f"""INSERT INTO forgotten_usage VALUES (?,?,?,?,?,?,?,?,?,?)
  ON CONFLICT DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in _AMOUNTS)}"""


@dataclass(frozen=True, slots=True)
class Counted:
    """The model calls that the journal has, or has had, for one of Hermes's sessions, a task and a model."""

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
    removed: tuple[int, int] | None = None  # what an older version removed, without noting its usage
    running: bool = False
    counted: Sequence[Counted] = field(default=())
    forgotten_ids: frozenset[str] = frozenset()  # as `imported` and `recorded`, for the turns that are gone
    forgotten_times: Sequence[tuple[int, int]] = ()
    purges: Mapping[tuple[str, bool], int] = field(default_factory=dict)  # `until_ns`, by `root_id` and `keeps_sums`

    def purged_keeping_sums(self, root_id: str, start_ns: float) -> bool | None:
        """Whether the purges that cover a turn all left its sums. None if no purge covers it."""
        covering = ((id, keeps) for id in ("", root_id) for keeps in (False, True))
        return min((key[1] for key in covering if start_ns < self.purges.get(key, 0)), default=None)


def known_of(journal: Journal, session_id: str, own_sessions: Iterable[str] = ()) -> Known:
    """`own_sessions` are all of Hermes's ids in the conversation, of which a removed turn leaves only hashes."""
    key, names = (session_key(session_id),), {session_key(name): name for name in own_sessions}
    with journal.read() as connection:
        turns = connection.execute(_TURNS, (session_id,)).fetchall()
        removed = connection.execute("SELECT first_ns, last_ns FROM removed_turns WHERE session = ?", key).fetchone()
        query = "SELECT root_id, start_ns, end_ns FROM forgotten_turns WHERE session = ? ORDER BY start_ns"
        forgotten = connection.execute(query, key).fetchall()
        query = "SELECT root_id, keeps_sums, max(until_ns) FROM purges WHERE session IN (0, ?) GROUP BY 1, 2"
        purges = {(root, bool(keeps_sums)): until for root, keeps_sums, until in connection.execute(query, key)}
        usage = [row for _, *row in connection.execute(_COUNTED.format("session_id = ?"), (session_id,))]
        gone = connection.execute("SELECT * FROM forgotten_usage WHERE session = ?", key)
        usage += [[names.get(own, ""), *row] for _, own, *row in gone]
    return Known(
        frozenset(root for root, _, _, imported, _ in turns if imported),
        [(start, end or start) for _, start, end, imported, _ in turns if not imported],
        removed,
        any(running for *_, running in turns),
        [
            Counted(session, task, model, calls, Usage(prompt - read - written, output, read, written, reasoning))
            for session, task, model, calls, prompt, output, read, written, reasoning in usage
        ],
        frozenset(root for root, _, _ in forgotten if root),
        [(start, end) for root, start, end in forgotten if not root],
        purges,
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
    """Call it before these turns' spans are deleted. `turns["turns"]` is a JSON list of their row ids."""
    query = f"""SELECT session_id, start_ns, iif(id IN (SELECT turn FROM imported), root_id, ''),
                ifnull(end_ns, start_ns) FROM turns WHERE {_CHOSEN}"""
    times = [(session_key(session), *row) for session, *row in connection.execute(query, turns)]
    connection.executemany("REPLACE INTO forgotten_turns VALUES (?,?,?,?)", times)
    counted = connection.execute(_COUNTED.format(_CHOSEN), turns)
    usage = [(session_key(session), session_key(str(own)), *row) for session, own, *row in counted]
    connection.executemany(_FORGET_USAGE, usage)
