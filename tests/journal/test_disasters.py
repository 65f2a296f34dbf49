"""The file and the disk: full, read-only, locked, corrupt, deleted, crowded, and of another version."""

import os
import resource
import shutil
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.imports import record_imported
from hermes_observability.journal.locks import FileLock
from hermes_observability.journal.losses import collect_notes, leave_note, recording_losses
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.processes import ProcessLock
from hermes_observability.journal.queries import list_turns
from hermes_observability.journal.schema import MIGRATIONS
from hermes_observability.journal.writer import Writer
from hermes_observability.model.spans import Origin
from support.delivery import Line, Memory, balanced, conversation, same, stored
from support.spans import many_spans

ADDING = (*MIGRATIONS, "ALTER TABLE turns ADD COLUMN mood TEXT; CREATE TABLE later (x)")
BREAKING = (*MIGRATIONS, f"UPDATE format SET needs = {len(MIGRATIONS) + 1}")


@contextmanager
def failing(*reasons):
    with pytest.raises(JournalError) as raised:
        yield
    assert raised.value.reason in reasons and raised.value.problem.fix


@contextmanager
def page_limit(journal):
    """SQLite then fails as it does on a full disk."""
    with journal.exclusive() as connection:
        connection.execute("PRAGMA max_page_count = 1")
    yield "disk_full"
    connection.execute("PRAGMA max_page_count = 1000000")


@contextmanager
def file_size_limit(journal):
    """The operating system refuses the write, in mid-commit."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path(f"{journal.path}-wal").stat().st_size + 10_000, limits[1]))
    try:
        yield "disk_error"
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def damage_table(journal, table):
    with journal.exclusive() as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
    journal.close()
    overwrite(journal.path, (page - 1) * 4096, b"\xff" * 4096)


@pytest.mark.parametrize("full", [page_limit, file_size_limit])
def test_a_full_disk_harms_nothing_and_the_same_spans_can_be_recorded_later(journal, writer, full):
    outboxes, spans = bind(journal, [Memory().spec()]), conversation(20, chars=20_000)
    writer.record(spans[:2], outboxes)
    with full(journal) as reason:
        with failing(reason):
            writer.record(spans[2:], outboxes)
        assert stored(journal) == same(spans[:2])
    writer.record(spans[2:], outboxes)
    assert stored(journal) == same(spans) and balanced(journal)[0].waiting == 40
    assert not journal.set_aside_files()


def test_losses_noted_beside_the_journal_are_counted_once_also_if_collecting_fails(journal, writer):
    writer.record(many_spans(1))
    for count in (3, 4):
        leave_note(journal.directory, {"unwritten": count})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with failing("disk_error"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        try:
            collect_notes(journal)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    for _ in range(2):
        assert recording_losses(journal) == {"unwritten": 7}
        collect_notes(journal)
    assert not list(journal.directory.glob("lost.*"))


@pytest.mark.parametrize("name", [".", "journal.db", "locks/write"])
def test_a_read_only_journal_says_so_and_works_once_it_is_writable(tmp_path, name):
    # Root may write anywhere, so it gives that right up for the child.
    restricted = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    code = "import sys; from journal.test_disasters import lose_write_access; lose_write_access(*sys.argv[1:])"
    subprocess.run([*restricted, sys.executable, "-c", code, tmp_path, name], cwd=Path(__file__).parents[1], check=True)


def lose_write_access(folder, name):
    spans = many_spans(2)
    with Journal(Path(folder)) as journal:
        Writer(journal).record(spans[:1])
        journal.close()
        writer = Writer(journal)
        (journal.directory / name).chmod(0o500)
        with failing("read_only"):
            writer.record(spans[1:])
        for path in (journal.directory, *journal.directory.rglob("*")):
            path.chmod(0o700)
        writer.record(spans[1:])
        assert stored(journal) == same(spans) and journal.opening() == 2


@pytest.mark.parametrize("holder", ["another program", "one of ours"])
def test_a_locked_journal_says_so_and_can_still_be_read(tmp_path, holder):
    spans = many_spans(2)
    with Journal(tmp_path, patience=0.05) as journal:
        Writer(journal).record(spans[:1])
        theirs = sqlite3.connect(journal.path) if holder == "another program" else FileLock(tmp_path / "locks/write")
        with closing(theirs), Journal(tmp_path, read_only=True) as reader:
            theirs.execute("BEGIN IMMEDIATE") if holder == "another program" else theirs.acquire()
            with failing("locked"):
                Writer(journal).record(spans[1:])
            assert len(stored(reader)) == 1
        Writer(journal).record(spans[1:])
        assert stored(journal) == same(spans)


@pytest.mark.parametrize("where", ["header", "emptied"])
def test_a_journal_of_which_nothing_can_be_read_is_set_aside_once_and_kept(journal, writer, where, caplog):
    spans = conversation(30)
    writer.record(spans[:50])
    journal.close()
    overwrite(journal.path, 0, b"not a database at all") if where == "header" else os.truncate(journal.path, 0)
    damaged = journal.path.read_bytes()
    with Journal(journal.directory, read_only=True) as reader, failing("corrupt"):
        stored(reader)
    assert not journal.set_aside_files()
    with failing("corrupt"):
        stored(journal)
    writer.record(spans[50:])
    assert stored(journal) == same(spans[50:])
    (kept,) = journal.set_aside_files()
    assert kept.read_bytes() == damaged and [str(kept) in message for message in caplog.messages] == [True]


def test_other_connections_follow_to_the_new_journal_and_route_by_destination(journal, writer):
    bind(journal, [Memory().spec("gone")])
    outboxes, spans = bind(journal, [Memory().spec("ours")]), conversation(4)
    writer.record(spans[:2], outboxes)
    damage_table(journal, "state")
    with Journal(journal.directory) as finder, Journal(journal.directory, read_only=True) as reader:
        writer.record(spans[2:4], outboxes)
        opening = journal.opening()
        assert len(stored(reader)) == 4
        with failing("corrupt"):
            finder.get_state("any")
        bind(finder, [Memory().spec("first"), Memory().spec("second")])
        writer.record(spans[4:], outboxes)
        assert journal.opening() != opening and stored(reader) == stored(finder) == same(spans)
    assert [(entry.name, entry.waiting) for entry in balanced(journal) if entry.recorded] == [("ours", 8)]
    assert len(journal.set_aside_files()) == 1


def test_a_writer_that_was_waiting_for_the_lock_does_not_write_into_the_file_that_was_set_aside(journal, writer):
    writer.record(many_spans(1))
    spans, lock, waiting = conversation(1), FileLock(journal.directory / "locks" / "write"), threading.Event()
    acquire = journal._lock.acquire
    journal._lock.acquire = lambda timeout: waiting.set() or acquire(120)
    with closing(lock):
        lock.acquire()
        thread = threading.Thread(target=writer.record, args=(spans,))
        thread.start()
        assert waiting.wait(120)
        for path in list(journal.directory.glob("journal.db*")):
            path.rename(path.with_name(f"aside-{path.name}"))
    thread.join()
    assert stored(journal) == same(spans)


@pytest.mark.parametrize("what", ["the file", "the file and its log", "the folder"])
def test_a_journal_deleted_while_other_processes_have_it_open_starts_anew(journal, writer, what):
    spans = conversation(4)
    writer.record(spans[:4])
    code = "with Journal(folder) as j: j.set_state('a', 1); print(flush=True); input(); j.set_state('b', 2)"
    with start(journal.directory, code) as other:
        other.stdout.readline()
        if what == "the folder":
            shutil.rmtree(journal.directory)
        for path in journal.directory.glob("journal.db" if what == "the file" else "journal.db*"):
            path.unlink()
        writer.record(spans[4:])
        other.communicate("\n")
    assert other.returncode == 0 and not journal.set_aside_files()
    journal.close()
    assert (stored(journal), journal.get_state("a"), journal.get_state("b")) == (same(spans[4:]), None, 2)


def start(folder, code):
    imports = "import sys, pathlib; from hermes_observability.journal.database import Journal"
    command = [sys.executable, "-c", f"{imports}; folder = pathlib.Path(sys.argv[1])\n{code}", folder]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_eight_processes_create_one_journal_at_once(journal):
    code = """print(flush=True); input()
with Journal(folder, patience=120) as j:
    for _ in range(20):
        with j.write(): j.set_state('count', (j.get_state('count') or 0) + 1)"""
    processes = [start(journal.directory, code) for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0] * 8
    with journal.read() as connection:
        modes = [connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "auto_vacuum")]
    assert (journal.get_state("count"), modes) == (160, ["wal", 2])


def test_everything_is_for_its_owner_alone_whatever_the_umask(tmp_path):
    before = os.umask(0)
    try:
        with closing(Line(tmp_path / "data", Memory().spec())) as line:
            ProcessLock(line.journal).announce(Origin(), {})
            line.record(many_spans(1))
            line.drain()
            leave_note(line.journal.directory, {"unwritten": 1})
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    finally:
        os.umask(before)
    assert {"data", "journal.db-wal", "journal.db-shm"} <= set(modes) and set(modes.values()) == {0o600, 0o700}


def test_reading_makes_nothing(tmp_path):
    with Journal(tmp_path / "data", read_only=True) as reader, failing("missing"):
        stored(reader)
    assert not list(tmp_path.iterdir())


def test_an_older_and_a_newer_process_work_side_by_side(journal, writer):
    outboxes, spans = bind(journal, [Memory().spec()]), conversation(4)
    writer.record(spans[:2], outboxes)
    with Journal(journal.directory, read_only=True, migrations=ADDING) as reader:
        assert stored(reader) == same(spans[:2])
    with Journal(journal.directory, migrations=ADDING) as newer, Journal(journal.directory) as started_later:
        for number, each in enumerate([Writer(newer), writer, Writer(started_later)], 1):
            each.record(spans[2 * number : 2 * number + 2], outboxes)
        assert stored(newer) == stored(journal) == same(spans) and balanced(newer)[0].waiting == 8
        with newer.read() as connection:
            assert connection.execute("SELECT count(*) FROM turns WHERE mood IS NULL").fetchone() == (4,)


@pytest.mark.parametrize("number", [1, 2])
def test_an_older_version_goes_on_recording_but_can_neither_remove_nor_import(tmp_path, number):
    spans = conversation(3, days_ago=40)
    with Journal(tmp_path, migrations=MIGRATIONS[:number]) as older, Journal(tmp_path) as newer:
        Writer(older).record(spans[:2])
        record_imported(newer, spans[2:4])
        Writer(older).record(spans[4:])
        for statement in ("DELETE FROM turns", "UPDATE spans SET content = NULL", "INSERT INTO imported VALUES (1, 0)"):
            with pytest.raises(sqlite3.IntegrityError, match="restart Hermes"), older.write() as connection:
                connection.execute("DELETE FROM turn_texts")  # as its retention begins
                connection.execute(statement)
        assert stored(newer) == same(spans) and all(turn.prompt for turn in list_turns(newer))


def test_a_migration_that_fails_changes_nothing(journal, writer):
    writer.record(many_spans(1))
    with Journal(journal.directory, migrations=(*MIGRATIONS, f"{ADDING[-1]}; no such statement")) as broken:
        pytest.raises(sqlite3.OperationalError, broken.opening)
    with Journal(journal.directory, migrations=ADDING) as newer:
        assert len(stored(newer)) == 1


def test_a_journal_that_is_too_new_is_left_untouched(journal, writer):
    writer.record(many_spans(1))
    with Journal(journal.directory, migrations=BREAKING) as newer:
        newer.opening()
    with failing("too_new"):  # a process that was already running
        writer.record(conversation(1))
    journal.close()
    before = journal.path.read_bytes()
    for read_only in (False, True):
        with Journal(journal.directory, read_only=read_only) as older, failing("too_new"):
            stored(older)
    assert journal.path.read_bytes() == before and not journal.set_aside_files()
