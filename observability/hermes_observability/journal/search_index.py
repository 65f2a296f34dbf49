"""The index that tells which turns may hold a search's words.

FTS5 holds each turn's distinct words without their positions, which keeps the index small. Beside it, a byte for each
word in order rules out most turns that have a phrase's words but not the phrase. A turn that is not indexed yet is
always a candidate, so a search is right however far the index is behind.
"""

from __future__ import annotations

import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat

from hermes_observability._util.guard import log
from hermes_observability._util.progress import Progress
from hermes_observability.journal.content import ContentReader
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.searched_text import SearchedText, searched_texts
from hermes_observability.model.words import PREFIX_CHARS, Term, fold

#: Fewer turns than this are read through faster than it pays to index them.
SMALL_BACKLOG = 50
#: What the migrations make of the index. All of it can be built again from the turns.
INDEX_TABLES = ("unindexed", "indexed_turns")

_BATCH_SECONDS = 0.2
_MERGE_PAGES = 200  # a step of merging holds the write lock
_REMOVALS = "search_removals"  # since the index was last rewritten
_REWRITTEN_AT = "search_rewritten_at"
_REWRITE_SECONDS = 3600

_CREATE = """CREATE VIRTUAL TABLE IF NOT EXISTS words
  USING fts5(text, content='', detail=none, columnsize=0, tokenize=ascii)"""
_CREATE_VOCABULARY = "CREATE VIRTUAL TABLE IF NOT EXISTS words_vocabulary USING fts5vocab(words, row)"
_STORE = "INSERT INTO indexed_turns (turn, pairs, words, word_order) VALUES (?, x'ff', ?, ?)"
_WORD_ORDER = (
    "(SELECT word_order FROM indexed_turns WHERE turn = turns.id AND turn NOT IN (SELECT turn FROM unindexed))"
)
_ENDED = """SELECT turn, changes FROM unindexed WHERE turn < ?
  AND NOT EXISTS (SELECT 1 FROM spans WHERE spans.turn = unindexed.turn AND owner IS NOT NULL)
  ORDER BY turn DESC LIMIT 500"""
_GONE = "NOT EXISTS (SELECT 1 FROM turns WHERE id = unindexed.turn)"
_EMPTIED = "SELECT turn FROM unindexed WHERE emptied LIMIT 200"


def candidates(
    journal: Journal, terms: Sequence[Term], where: TurnFilter
) -> Iterator[tuple[str, int, list[SearchedText]]]:
    """The id, start and texts of each turn that fits the filter and may hold every term, newest first."""
    reader = ContentReader()
    with journal.read() as connection:
        for turn in _candidate_rows(connection, terms, where):
            root_id, start_ns = connection.execute(
                "SELECT root_id, start_ns FROM turns WHERE id = ?", (turn,)
            ).fetchone()
            yield root_id, start_ns, list(searched_texts(connection, reader, turn))


def _candidate_rows(connection: sqlite3.Connection, terms: Sequence[Term], where: TurnFilter) -> Iterator[int]:
    condition, parameters = where.sql()
    some, wanted, phrases = "SELECT turn FROM unindexed", "", list[list[bytes]]()
    if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'words_vocabulary'").fetchall():
        some += " UNION ALL SELECT rowid FROM words WHERE words MATCH :words"
        longer = _words_containing(connection, {term.words[0] for term in terms if term.is_infix})
        firsts = [(term, _first_words(term, longer)) for term in terms]
        wanted = " AND ".join(_expression(term, words) for term, words in firsts)
        phrases = [
            list({_word_order([word, *term.words[1:]]) for word in words}) for term, words in firsts if term.words[1:]
        ]
    # With the `+`, SQLite walks the turns by time, and so can stop at the first hits.
    query = f"""SELECT turns.id, {_WORD_ORDER if phrases else "NULL"} FROM turns
                WHERE +turns.id IN ({some}) AND {condition} ORDER BY turns.start_ns DESC"""
    for turn, order in connection.execute(query, {**parameters, "words": wanted}):
        if order is None or all(any(form in order for form in forms) for forms in phrases):
            yield turn


def _words_containing(connection: sqlite3.Connection, parts: set[str]) -> list[str]:
    """The indexed words that have one of these in them. It reads through the whole index."""
    query = "SELECT term FROM words_vocabulary WHERE " + " OR ".join(["instr(term, ?)"] * len(parts))
    return [word for (word,) in connection.execute(query, list(parts))] if parts else []


def _first_words(term: Term, longer: Sequence[str]) -> list[str]:
    """A term's first word, and the longer ones in which it may stand."""
    return [term.words[0], *(word for word in longer if term.is_infix and term.words[0] in word)]


def _expression(term: Term, first_words: Sequence[str]) -> str:
    """FTS5's query for the turns that have all of a term's words."""
    typed = [f'"{word}"' for word in term.words]
    typed[-1] += "*" * term.is_prefix
    first = " OR ".join([typed[0], *(f'"{word}"' for word in first_words[1:])])
    return " AND ".join([f"({first})", *typed[1:]])


def backlog(journal: Journal) -> int:
    """How many turns wait to be indexed."""
    with journal.read() as connection:
        return int(connection.execute("SELECT count(*) FROM unindexed").fetchone()[0])


def update_index(journal: Journal) -> Iterator[int]:
    """Index the turns that have ended, newest first, giving each batch's size. The caller may stop at any batch."""
    before, reader = 2**63 - 1, ContentReader()
    while True:
        batch, deadline = [], time.monotonic() + _BATCH_SECONDS
        with journal.read() as connection:
            for turn, changes in connection.execute(_ENDED, (before,)).fetchall():
                batch.append((turn, changes, _entry(found.text for found in searched_texts(connection, reader, turn))))
                if time.monotonic() > deadline:
                    break
        if not batch:
            return
        with journal.rewrite() as connection:
            connection.execute(_CREATE)
            connection.execute(_CREATE_VOCABULARY)
            for turn, changes, (text, *entry) in reversed(batch):  # FTS5 flushes whenever a row id goes down
                # One that has changed or was purged since we read it stays in the queue.
                if connection.execute("DELETE FROM unindexed WHERE (turn, changes) = (?, ?)", (turn, changes)).rowcount:
                    _remove(journal, connection, turn)
                    if text:
                        connection.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (turn, text))
                        connection.execute(_STORE, (turn, *entry))
        before = batch[-1][0]
        yield len(batch)


def index_backlog(journal: Journal, progress: Progress) -> None:
    """Index all the turns that have ended."""
    with progress("Indexing turns", backlog(journal)) as advance:
        for count in update_index(journal):
            advance(count)


def remove_deleted(journal: Journal) -> None:
    """Take turns that are gone, or have lost their content, out of the index."""
    while True:
        with journal.read() as connection:
            turns = connection.execute(_EMPTIED).fetchall()
        if not turns:
            return
        with journal.write() as connection:
            for (turn,) in turns:
                _remove(journal, connection, turn)
            connection.executemany(f"DELETE FROM unindexed WHERE turn = ? AND {_GONE}", turns)
            connection.executemany("UPDATE unindexed SET emptied = 0 WHERE turn = ?", turns)


def wipe_removed(journal: Journal, *, now: bool) -> bool:
    """Rewrite the index, until which FTS5 keeps removed words in the file. Unless `now`, at most once an hour.

    Whether it did.
    """
    remove_deleted(journal)  # those of an older process too
    due = now or not 0 <= time.time() - (journal.get_state(_REWRITTEN_AT) or 0) < _REWRITE_SECONDS
    if not (due and (removals := journal.get_state(_REMOVALS))):
        return False
    _rewrite(journal)
    with journal.write():
        journal.set_state(_REMOVALS, max(0, journal.get_state(_REMOVALS) - removals))
        journal.set_state(_REWRITTEN_AT, time.time())
    return True


def _rewrite(journal: Journal) -> None:
    """FTS5's `optimize`, in steps. A negative size begins to merge all segments into one, and a positive goes on."""
    for pages in chain([-_MERGE_PAGES], repeat(_MERGE_PAGES)):
        with journal.write() as connection:
            connection.execute(_CREATE)  # a journal that was carried over has none yet
            before = connection.total_changes
            connection.execute("INSERT INTO words (words, rank) VALUES ('merge', ?)", (pages,))
            if connection.total_changes - before < 2:  # FTS5's sign that nothing was left to do
                return
        time.sleep(0.005)  # longer than a waiting writer naps


def _remove(journal: Journal, connection: sqlite3.Connection, turn: int) -> None:
    for (packed,) in connection.execute("SELECT words FROM indexed_turns WHERE turn = ?", (turn,)).fetchall():
        try:
            text = zlib.decompress(packed).decode()
        except (zlib.error, TypeError):  # without its words, a turn can only go with the whole index
            log.warning("The search index of %s was damaged, and is built anew.", journal.path)
            connection.execute("INSERT INTO words (words) VALUES ('delete-all')")
            connection.execute("DELETE FROM indexed_turns")
            connection.execute("INSERT OR IGNORE INTO unindexed (turn) SELECT id FROM turns")
        else:
            connection.execute("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", (turn, text))
            connection.execute("DELETE FROM indexed_turns WHERE turn = ?", (turn,))
        journal.set_state(_REMOVALS, (journal.get_state(_REMOVALS) or 0) + 1)


def _entry(texts: Iterable[str]) -> tuple[str, bytes, bytes]:
    """A turn's distinct words, the same compressed, and the order of all its words."""
    words = " ".join(map(fold, texts)).split()
    distinct = list(set(words))
    codes, text = dict(zip(distinct, _word_order(distinct), strict=True)), " ".join(distinct)
    return text, zlib.compress(text.encode(), 1), bytes(map(codes.__getitem__, words))


def _word_order(words: Iterable[str]) -> bytes:
    """A hash of one byte for each. Only a word's start counts, since a typed word may be a prefix."""
    return bytes([zlib.crc32(word[:PREFIX_CHARS].encode()) & 255 for word in words])
