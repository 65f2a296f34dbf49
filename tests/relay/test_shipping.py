"""Relay's outputs through the real delivery loop."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from hermes_observability.cli.main import main
from hermes_observability.config.profile import load_profile
from hermes_observability.journal.database import Journal
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.outboxes import bind, delivery_stats
from hermes_observability.journal.processes import ProcessLock
from hermes_observability.journal.writer import Writer
from hermes_observability.model.spans import Origin
from hermes_observability.worker.delivery.shipper import Shipper, StepResult
from support.replay import configure
from support.spans import TURN_TOKENS, sample_turn, score_span
from support.trajectories import FILE, HEAD, atif_tokens, atof_tokens, read_atif, read_atof


@pytest.fixture
def home():
    return Path(os.environ["HERMES_HOME"])


@pytest.fixture
def file(home, tmp_path):
    """Where a turn belongs that a process sent, and died before it wrote the file."""
    configure(home, {"destinations": {"evals": {"type": "relay", "atif": {"directory": str(tmp_path)}}}})
    profile = load_profile(home)
    with Journal(profile.directory) as journal:
        outboxes = bind(journal, profile.destinations)
        Writer(journal).record(sample_turn(), outboxes)
        ((outbox, spec),) = outboxes.items()
        shipper = Shipper(Outbox(journal, outbox), spec)
        assert shipper.step() is StepResult.SENT
        shipper.close()
    assert list(tmp_path.iterdir()) == []
    return tmp_path / "hermes-atif-session-1.json"


def test_ship_writes_what_a_dead_process_left_and_fails_while_it_cannot(file, capsys):
    file.write_text('{"half')
    assert main(["ship", "--timeout", "1"]) == 1
    assert "Move it away" in capsys.readouterr().out
    file.unlink()
    assert main(["ship"]) == 0
    assert atif_tokens(read_atif(file)) == TURN_TOKENS


def test_purge_removes_a_turn_that_is_not_yet_in_its_file(file, home):
    def holders():
        return [path for path in home.rglob("destinations/**/*.json") if b"notes.txt" in path.read_bytes()]

    assert holders()
    assert main(["purge", "--session", "session-1", "--yes"]) == 0
    assert (holders(), main(["ship"]), file.exists()) == ([], 0, False)


def record(home, spans, directory=""):
    profile = load_profile(home)
    with Journal(profile.directory) as journal:
        process_lock = ProcessLock(journal)
        process_lock.announce(Origin(str(directory)), {})
        Writer(journal, process_lock.id).record(spans, bind(journal, profile.destinations))
        process_lock.leave()


def shipped(home):
    main(["ship", "--timeout", "30"])
    with Journal(load_profile(home).directory) as journal:
        (account,) = delivery_stats(journal)
    return account.delivered, account.waiting, account.lost


def test_a_score_whose_file_was_moved_away_is_counted_as_lost(file, home, capsys):
    assert shipped(home) == (9, 0, {})
    file.unlink()
    record(home, [score_span()])
    assert (shipped(home), file.exists()) == ((9, 0, {"rejected": 1}), False)
    main(["status"])
    assert "moved away" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    "output",
    [
        {"atif": {"directory": "out"}},
        {"atof": {"directory": "out"}},
        {"plugins_toml": "plugins.toml"},
        {"plugins_toml": "{good}/plugins.toml"},
    ],
    ids=str,
)
def test_a_folder_where_a_relative_path_fails_holds_back_no_other(home, tmp_path, output):
    good, bad = tmp_path / "a-good", tmp_path / "bad"
    for folder in (good, bad):
        folder.mkdir()
    (bad / "out").write_text("")
    (good / "plugins.toml").write_text(HEAD + FILE)
    output = {key: value.format(good=good) if key == "plugins_toml" else value for key, value in output.items()}
    configure(home, {"destinations": {"evals": {"type": "relay", **output}}})
    record(home, sample_turn("1"), bad)
    profile = load_profile(home)
    with Journal(profile.directory) as journal:
        ((outbox, spec),) = bind(journal, profile.destinations).items()
        with closing(Shipper(Outbox(journal, outbox), spec)) as shipper:
            assert shipper.step() is StepResult.FAILING
        assert (delivery_stats(journal)[0].waiting, str(bad) in delivery_stats(journal)[0].error_cause) == (9, True)
    record(home, sample_turn("2") + sample_turn("3"), good)
    assert shipped(home) == (18, 0, {"rejected": 9})
    (file,) = (good / "out").iterdir()
    assert (atif_tokens(read_atif(file)) if "atif" in output else atof_tokens(read_atof(file))) == 2 * TURN_TOKENS
