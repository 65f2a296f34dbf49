"""Notices that a journal has been moved, copied or restored, so that its backlog is sent once.

A copy leaves the backlog to its original for as long as that exists, and takes back what the original no longer has.
Whatever a file that is not the original sends is in doubt first, so a destination that can be asked is asked.
"""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from hermes_observability.journal.database import FILE_NAME, Journal, dumps
from hermes_observability.journal.errors import JournalError
from hermes_observability.model.spans import Json

_LOCATION, _COPIED = "location", "copied"  # in the table `state`
_LONG_AGO = 1  # as `sent_ns`: in doubt, and past the time that a backend may take to list a span
_THESE = "(outbox, span) IN (SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(:rows))"
_RECOUNT = "UPDATE outboxes SET recorded = recorded + :sign * (SELECT count(*) FROM {} AND outbox = outboxes.id)"
# For each [outbox, span, span_id] that this journal has too: whether it still waits here.
_STILL_WAITING = """SELECT json_extract(value, '$[0]'), spans.id,
    EXISTS (SELECT 1 FROM waiting WHERE outbox = json_extract(value, '$[0]') AND span = spans.id)
  FROM json_each(?) CROSS JOIN spans ON spans.id = json_extract(value, '$[1]')
  WHERE span_id = json_extract(value, '$[2]')"""

_Key = tuple[int, int]  # an outbox and a span


def note_location(journal: Journal) -> None:
    """Call it before anything is sent or closed. It writes only if the file is not where it was."""
    journal.opening()
    here = {"folder": os.fsencode(journal.directory.resolve()).hex(), "inode": journal.path.stat().st_ino}
    if here.items() <= (journal.get_state(_LOCATION) or {}).items():
        return
    with journal.write() as connection:
        was: Json = {"lineage": os.urandom(8).hex(), **here} | (journal.get_state(_LOCATION) or {})
        journal.set_state(_LOCATION, was | here)
        if _is_relative(journal, _folder(was["folder"])):
            _note_copied(journal)
            _leave_to_original(connection, was["folder"])
        elif was["inode"] != here["inode"]:
            connection.execute("UPDATE waiting SET sent_ns = ifnull(sent_ns, ?)", (_LONG_AGO,))
    settle_inherited(journal)


def settle_inherited(journal: Journal) -> None:
    """Forget the spans that the original has sent, and take back those that it does not have."""
    query = "SELECT outbox, span, span_id FROM inherited LEFT JOIN spans ON spans.id = span WHERE original = ?"
    for original in _originals(journal):
        with journal.read() as connection:
            rows = connection.execute(query, (original,)).fetchall()
        try:
            there = _waiting_in(_folder(original), rows) if _is_relative(journal, _folder(original)) else {}
        except JournalError:
            continue  # it exists, and may be readable next time
        over = [(outbox, span) for outbox, span, span_id in rows if not (span_id and there.get((outbox, span)))]
        if over:
            with journal.write() as connection:
                _take_back(connection, [key for key in over if key not in there])
                connection.execute(f"DELETE FROM inherited WHERE {_THESE}", {"rows": dumps(over)})


def inherited_spans(journal: Journal) -> dict[Path, int]:
    """How many spans are left to each original, by its folder."""
    return {_folder(original): count for original, count in _originals(journal).items()}


def are_related(one: Journal, other: Journal) -> bool:
    """Whether they were once the same file."""
    lineages = [(journal.get_state(_LOCATION) or {}).get("lineage") for journal in (one, other)]
    return lineages[0] is not None and lineages[0] == lineages[1]


def last_copied_turn(copy: Journal, original: Journal) -> int | None:
    """The row of the last turn that the one has from the other. None if it is not known to be its copy."""
    copied, id = copy.get_state(_COPIED) or {}, original.get_state("totals")["id"]
    return int(copied["last_turn"]) if copied.get("of") == id else None


def is_untouched_copy(copy: Journal, original: Journal) -> bool:
    """Whether no writer has been in the copy yet, so that it has nothing of its own."""
    folder = (copy.get_state(_LOCATION) or {}).get("folder")
    is_elsewhere = folder and _folder(folder) == original.directory.resolve() != copy.directory.resolve()
    return bool(is_elsewhere) and are_related(copy, original)


def _note_copied(journal: Journal) -> None:
    with journal.write() as connection:
        (last,) = connection.execute("SELECT ifnull(max(id), 0) FROM turns").fetchone()
        journal.set_state(_COPIED, {"of": journal.get_state("totals")["id"], "last_turn": last})
        connection.execute("DELETE FROM copied_history")
        connection.execute("INSERT INTO copied_history SELECT * FROM spend_history")


def _originals(journal: Journal) -> dict[str, int]:
    with journal.read() as connection:
        return dict(connection.execute("SELECT original, count(DISTINCT span) FROM inherited GROUP BY original"))


def _folder(stored: str) -> Path:
    """Paths are stored in hexadecimal, as they need not be valid Unicode. A garbled one leads to no journal."""
    try:
        return Path(os.fsdecode(bytes.fromhex(stored).replace(b"\0", b"?")))
    except ValueError:
        return Path(os.devnull)


def _is_relative(journal: Journal, folder: Path) -> bool:
    """Whether that folder has another file that was once the same as this one. One that is unreadable may be."""
    try:
        if (folder / FILE_NAME).samefile(journal.path):
            return False
        with Journal(folder, read_only=True) as other:
            lineage = (other.get_state(_LOCATION) or {}).get("lineage")
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        return True
    except JournalError as error:
        return error.reason not in ("missing", "corrupt")
    return bool(lineage == journal.get_state(_LOCATION)["lineage"])


def _leave_to_original(connection: sqlite3.Connection, original: str) -> None:
    connection.execute("REPLACE INTO inherited SELECT outbox, span, with_content, ? FROM waiting", (original,))
    connection.execute(_RECOUNT.format("waiting WHERE 1"), {"sign": -1})
    connection.execute("DELETE FROM waiting")
    connection.execute("UPDATE outboxes SET attempt_ns = NULL, failing_since_ns = NULL, hold_ns = NULL, unflushed = 0")
    # The original also finishes the turns that were running, and reports their sessions' late side calls.
    connection.execute("UPDATE turns SET routes = '{}' WHERE id IN (SELECT turn FROM spans WHERE owner IS NOT NULL)")
    connection.execute("DELETE FROM ledger_marks")
    # Two journals that pushed metrics under one id would overwrite each other's series.
    renamed = "UPDATE state SET value = json_set(value, '$.id', ?) WHERE key = 'totals'"
    connection.execute(renamed, (os.urandom(6).hex(),))


def _waiting_in(folder: Path, rows: Sequence[object]) -> dict[_Key, bool]:
    with Journal(folder, read_only=True) as original, original.read() as connection:
        found = connection.execute(_STILL_WAITING, (json.dumps(rows),))
        return {(outbox, span): bool(waits) for outbox, span, waits in found}


def _take_back(connection: sqlite3.Connection, keys: Sequence[_Key]) -> None:
    names = {"rows": dumps(keys), "sign": 1, "sent": _LONG_AGO}
    chosen = f"""inherited WHERE {_THESE} AND span IN (SELECT id FROM spans)
      AND NOT EXISTS (SELECT 1 FROM waiting WHERE outbox = inherited.outbox AND span = inherited.span)"""
    connection.execute(_RECOUNT.format(chosen), names)
    connection.execute(f"INSERT INTO waiting SELECT outbox, span, with_content, :sent FROM {chosen}", names)
