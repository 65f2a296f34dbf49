"""A journal of each released format opens whole, and goes on working."""

import hashlib
import json
import shutil

import pytest

from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.outboxes import bind, delivery_stats
from hermes_observability.journal.schema import MIGRATIONS
from hermes_observability.otlp import config
from hermes_observability.worker.delivery.shipper import Shipper, StepResult
from support.journal_fixture import FOLDER, readable
from support.otlp_sink import OtlpSink
from support.replay import recorded, replay_into

#: The SHA-256 of each released migration. 9d4ca27 made formats/1.db and its backlog, and dfff348 formats/2.db.
RELEASED = {
    1: "63850dc396431d357aa36ed74964481feb6224a093d247185c0d55592287e1e7",
    2: "8fca1ccc844ed01b36a81d4184e9a27b4f2918de092d5a5fb1e6c25cf27c9f61",
}


@pytest.mark.parametrize("number", RELEASED)
def test_a_released_migration_is_never_edited(number):
    assert hashlib.sha256(MIGRATIONS[number - 1].encode()).hexdigest() == RELEASED[number]


@pytest.fixture(params=RELEASED)
def expected(request, tmp_path):
    data_directory(tmp_path).mkdir(parents=True)
    shutil.copyfile(FOLDER / f"{request.param}.db", data_directory(tmp_path) / "journal.db")
    return json.loads((FOLDER / f"{request.param}.json").read_text())


def as_far_as(found, expected):
    """Later versions may read more than this one did."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: as_far_as(found.get(key), value) for key, value in expected.items()}
    if isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        return list(map(as_far_as, found, expected))
    # A sum's last digit depends on the order of adding.
    return expected if isinstance(expected, float) and found == pytest.approx(expected, rel=1e-12) else found


def test_it_reads_as_it_did_before_and_after_a_writer_migrates_it(tmp_path, expected):
    assert as_far_as(readable(tmp_path), expected) == expected
    with Journal(data_directory(tmp_path)) as journal:
        journal.opening()
    assert as_far_as(readable(tmp_path), expected) == expected


def test_it_takes_new_turns_closes_its_open_one_and_sends_its_backlog(tmp_path, expected):
    replay_into(tmp_path, "one_tool")
    assert len([span for span in recorded(tmp_path) if span.end_ns]) == len(expected["spans"]) + 4
    with OtlpSink() as sink, Journal(data_directory(tmp_path)) as journal:
        ((outbox, spec),) = bind(journal, config.from_settings("kept", sink.settings(), {}).specs).items()
        shipper = Shipper(Outbox(journal, outbox), spec)
        while shipper.step() is StepResult.SENT:
            pass
        shipper.close()
        assert sum(each.waiting for each in delivery_stats(journal)) == 0
    assert sink.ids() == {span["span_id"] for span in expected["spans"]}
