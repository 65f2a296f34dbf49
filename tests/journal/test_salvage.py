"""A corrupt journal costs no more than its damaged pages held, and that is counted."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.losses import recording_losses
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.queries import TurnFilter, list_turns
from hermes_observability.journal.retention import prune, purge
from hermes_observability.journal.schema import MIGRATIONS, table_columns
from hermes_observability.journal.search_index import update_index
from hermes_observability.journal.spend import history, sums
from hermes_observability.journal.writer import Writer
from hermes_observability.reports.search import search
from support.delivery import Memory, balanced, conversation, stored
from support.journal_fixture import FOLDER

SPANS = [span for session in range(70) for span in conversation(6, f"s{session}", chars=130)]
SENT = 100


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    with Journal(tmp_path_factory.mktemp("sound")) as journal:
        (id,) = outboxes = bind(journal, [Memory().spec()])
        Writer(journal).record(SPANS, outboxes)
        with journal.read() as connection:
            sent = list(Outbox(journal, id).due(connection, SENT, content=False, whole_turns=False))
        Outbox(journal, id).acknowledge(sent)
        list(update_index(journal))
    return journal.path


@pytest.fixture
def journal(sound, tmp_path):
    shutil.copy(sound, tmp_path)
    with Journal(tmp_path) as journal:
        yield journal


def zero(path, *names, leaves):
    """Overwrite some of a table's or an index's leaves. Gives the number of rows that they held."""
    with closing(sqlite3.connect(path)) as connection:
        query = "SELECT pageno, ncell FROM dbstat WHERE name = ? AND pagetype = 'leaf' ORDER BY path"
        found = [connection.execute(query, (name,)).fetchall() for name in names]
    with path.open("r+b") as file:
        for page, _ in (damaged := [pages[place] for pages in found for place in leaves]):
            file.seek((page - 1) * 4096)
            file.write(bytes(4096))
    return sum(rows for _, rows in damaged)


def repair(journal):
    with pytest.raises(JournalError, match="all that could be read"):
        journal.verify()
    journal.verify()


def figures(journal):
    spent = [spend for read in (sums, history) for _, spend in read(journal, ["provider"], TurnFilter())]
    with journal.read() as connection:
        waiting = connection.execute("SELECT span, with_content FROM waiting").fetchall()
    return sum(spend.calls for spend in spent), sum(spend.prompt_tokens for spend in spent), waiting


@pytest.mark.parametrize(
    "name", ["indexed_turns", "words_data", "turns_by_time", "spend", "spend_totals", "waiting", "turns", "format"]
)
def test_what_can_be_derived_or_found_elsewhere_is_not_lost(journal, name):
    before, counts = figures(journal), [(turn.root_id, turn.tokens) for turn in list_turns(journal)]
    journal.close()
    zero(journal.path, name, leaves=[0])
    repair(journal)
    assert (figures(journal), [(turn.root_id, turn.tokens) for turn in list_turns(journal)]) == (before, counts)
    assert [span.content for span in stored(journal)] == [span.content for span in SPANS]
    assert (balanced(journal)[0].lost, recording_losses(journal)) == ({}, {})
    list(update_index(journal))
    assert len(list(search(journal, SPANS[1].content["input"]))) == 1


@pytest.mark.parametrize("leaves", [[0], [-1], [30], [20, 21, 23, 40]])
def test_only_the_spans_on_damaged_pages_are_lost_and_they_are_counted(journal, leaves):
    calls, tokens, waiting = figures(journal)
    journal.close()
    gone = zero(journal.path, "spans", leaves=leaves)
    repair(journal)
    kept, (stats,) = stored(journal), balanced(journal)
    assert len(kept) == len(SPANS) - gone and recording_losses(journal) == {"corrupt": gone}
    assert stats.lost == ({} if leaves == [0] else {"corrupt": gone})  # the first were sent
    assert figures(journal)[:2] == (calls, tokens) and stats.waiting + sum(stats.lost.values()) == len(waiting)


def test_all_the_other_tables_may_be_damaged_and_the_backlog_stays(journal):
    with Journal(journal.directory, read_only=True) as reader, reader.read() as connection:
        tables = table_columns(connection).keys() - {"spans", "words", "words_vocabulary", "outboxes", "waiting"}
    zero(journal.path, *tables, "outboxes", leaves=[-1])
    repair(journal)
    assert balanced(journal)[0].waiting == len(SPANS) - SENT == len(stored(journal)) - SENT


def test_a_page_in_the_wrong_place_reads_without_an_error_and_its_spans_are_counted(journal):
    with closing(sqlite3.connect(journal.path)) as connection:
        query = "SELECT pageno, ncell FROM dbstat WHERE name = 'spans' AND pagetype = 'leaf' LIMIT 2"
        (source, _), (target, gone) = connection.execute(query).fetchall()
    with journal.path.open("r+b") as file:
        os.pwrite(file.fileno(), os.pread(file.fileno(), 4096, (source - 1) * 4096), (target - 1) * 4096)
    repair(journal)
    assert recording_losses(journal) == {"corrupt": gone}


def test_a_garbled_note_is_dropped_and_a_purge_works_in_the_new_file(journal):
    prune(journal, 30, 1000)
    with journal.write() as connection:
        connection.execute("UPDATE state SET value = '{x' WHERE key IN ('location', 'totals')")
        journal.set_state("search_removals", 1)
    pytest.raises(JournalError, prune, journal, 30, 1000)
    assert purge(journal, TurnFilter(session="s1")).turns == 6 and journal.get_state("totals")["id"]


def test_a_file_that_was_cut_short_keeps_what_it_still_holds(journal):
    os.truncate(journal.path, journal.path.stat().st_size * 9 // 10)
    repair(journal)
    assert len(stored(journal)) == len(SPANS)


def test_what_only_a_reader_comes_across_is_repaired_by_the_next_writer(journal):
    journal.opening()
    journal.close()
    zero(journal.path, "spans", leaves=[3])
    with Journal(journal.directory, read_only=True) as reader:
        pytest.raises(JournalError, stored, reader)
        pytest.raises(JournalError, journal.opening)
        assert len(stored(reader)) > 800


@pytest.mark.parametrize("number", [1, 2])
def test_a_journal_of_an_older_format_is_carried_over_too(tmp_path, number):
    for name in ("sound", "damaged"):
        (tmp_path / name).mkdir()
        shutil.copy(FOLDER / f"{number}.db", tmp_path / name / "journal.db")
    zero(tmp_path / "damaged" / "journal.db", "spend", leaves=[0])
    with Journal(tmp_path / "sound") as sound, Journal(tmp_path / "damaged") as damaged:
        repair(damaged)
        assert (stored(damaged), figures(damaged)) == (stored(sound), figures(sound))


def test_a_corrupt_journal_of_a_newer_format_is_left_to_that_version(journal):
    with Journal(journal.directory, migrations=(*MIGRATIONS, "CREATE TABLE later (x)")) as newer:
        newer.opening()
    zero(journal.path, "spans", leaves=[0])
    with pytest.raises(JournalError, match="newer"):
        journal.verify()
    assert not journal.set_aside_files()
