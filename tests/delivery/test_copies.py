"""A journal that is moved, copied or restored sends its backlog once."""

import shutil
from contextlib import closing

import pytest

from hermes_observability.journal.copies import inherited_spans, settle_inherited
from hermes_observability.journal.database import Journal
from hermes_observability.journal.processes import ProcessLock
from hermes_observability.journal.recovery import recover
from hermes_observability.journal.writer import Writer
from hermes_observability.model.spans import Origin
from support.delivery import Line, opened
from support.drivers import TASK
from support.langfuse_standin import LangfuseStandIn
from support.places import Langfuse, expected, turns
from support.scenarios import DONE, Scenario


@pytest.fixture
def kind():
    return Langfuse


@pytest.fixture
def backlog(place, tmp_path):
    with closing(Line(tmp_path / "original", place.spec())) as line:
        return line.record(turns())


@pytest.fixture
def ship(place, tmp_path):
    def ship(name, spans=()):
        with closing(Line(tmp_path / name, place.spec())) as line:
            settle_inherited(line.journal)
            recover(line.journal)
            line.record(spans)
            return line.drain().delivered, sum(inherited_spans(line.journal).values())

    return ship


def test_a_copy_leaves_the_backlog_to_its_original_and_sends_its_own_spans(place, backlog, ship, tmp_path):
    shutil.copytree(tmp_path / "original", tmp_path / "copy")
    own = turns(1, prefix="own")
    assert ship("copy", own) == (3, 6)
    assert place.copies() == expected(place, own)
    assert (ship("original"), ship("copy")) == ((6, 0), (3, 0))
    shutil.rmtree(tmp_path / "original")
    assert ship("copy") == (3, 0)
    assert place.copies() == expected(place, backlog + own)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE state SET value = json_set(value, '$.folder', '2fz4') WHERE key = 'location'",
        "UPDATE state SET value = json_set(value, '$.folder', '2f00') WHERE key = 'location'",
        "UPDATE state SET value = replace(value, 'folder', 'fo1der') WHERE key = 'location'",
    ],
)
def test_a_garbled_note_of_where_the_journal_was_costs_nothing(place, backlog, ship, tmp_path, damage):
    with Journal(tmp_path / "original") as journal, journal.write() as connection:
        assert connection.execute(damage).rowcount
    assert ship("original") == (6, 0)
    assert place.copies() == expected(place, backlog)


def test_a_copy_sends_the_backlog_once_the_original_is_gone(place, backlog, ship, tmp_path):
    shutil.copytree(tmp_path / "original", tmp_path / "copy")
    assert ship("copy") == (0, 6)
    shutil.rmtree(tmp_path / "original")
    assert ship("copy") == (6, 0)
    assert place.copies() == expected(place, backlog)


@pytest.mark.parametrize("across_disks", [False, True])
def test_a_journal_that_was_moved_sends_though_a_new_one_has_its_place(place, backlog, ship, tmp_path, across_disks):
    (shutil.copytree if across_disks else shutil.move)(tmp_path / "original", tmp_path / "moved")
    shutil.rmtree(tmp_path / "original", ignore_errors=True)
    ship("original")
    assert ship("moved") == (6, 0)
    assert place.copies() == expected(place, backlog)


def test_a_second_path_to_the_same_journal_is_no_copy(backlog, ship, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "original")
    assert ship("link") == (6, 0)


def test_a_backup_that_is_restored_in_place_asks_what_has_arrived_since(place, backlog, ship, tmp_path):
    shutil.copytree(tmp_path / "original", tmp_path / "backup")
    ship("original")
    with closing(Line(tmp_path / "original", place.spec())) as line:
        newer = line.record(turns(1, prefix="newer"))
    (tmp_path / "original").rename(tmp_path / "old")
    (tmp_path / "backup").rename(tmp_path / "original")
    assert (ship("original"), ship("old")) == ((6, 0), (9, 0))
    assert place.copies() == expected(place, backlog + newer)


def test_a_turn_that_was_running_is_sent_only_by_the_original(place, ship, tmp_path):
    spans = turns(1)
    with closing(Line(tmp_path / "original", place.spec())) as line:
        process = ProcessLock(line.journal)
        process.announce(Origin(), {})
        Writer(line.journal, process.id).record(list(map(opened, spans)), line.outboxes)
        shutil.copytree(tmp_path / "original", tmp_path / "copy")
        line.record(spans)
        process.leave()
    assert (ship("copy"), ship("original")) == ((0, 0), (3, 0))
    with Journal(tmp_path / "copy") as copy, Journal(tmp_path / "original") as original:
        assert copy.get_state("totals")["id"] != original.get_state("totals")["id"]


@pytest.mark.slow
def test_a_profile_cloned_by_hermes_does_not_bill_the_backlog_again():
    with LangfuseStandIn() as langfuse, Scenario({TASK: [DONE]}).sandbox(env=langfuse.env()) as box:
        langfuse.refuse()
        box.oneshot(TASK)
        assert box.run("profile", "create", "twin", "--clone-all", "--no-alias").returncode == 0
        langfuse.resume()
        assert box.run("-p", "twin", "trace", "ship").returncode == 0
        assert not langfuse.spans
        assert box.hermes_trace("ship").returncode == 0
    assert (len(langfuse.named("cli turn")), langfuse.duplicates()) == (1, {})
