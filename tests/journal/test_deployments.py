"""Docker, bind mounts and NixOS: whose the files are, and which of SQLite's modes is safe."""

import json
import os
import stat
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from hermes_observability.config.profile import load_profile
from hermes_observability.config.user_ids import Identities
from hermes_observability.health.storage import check_journal
from hermes_observability.journal.database import Journal
from hermes_observability.journal.diagnostics import uses_wal
from hermes_observability.journal.losses import leave_note
from support.delivery import conversation
from support.hermes_history import HermesHistory
from support.replay import replay_into


def use(home):
    """Gives the status of all that it made."""
    before = set(home.path.rglob("*"))
    home.record(conversation(1))
    Identities(load_profile(home.path)).user("someone")
    leave_note(home.data, {"unwritten": 1})
    home.run("ship")
    home.run("watch")
    made = [path for path in home.path.rglob("*") if path not in before and "prices" not in path.parent.name]
    assert {"journal.db", "id.key", "audit.jsonl", "write"} <= {path.name for path in made}
    return [path.stat() for path in made if "plugin-data" in path.parts]


def check(home):
    with Journal(home.data, read_only=True) as journal:
        found = check_journal(journal, thorough=False, wal=load_profile(home.path).wal)
    return f"{found.status} {found.detail} {found.fix}"


@pytest.fixture
def audited(home):
    home.configure(destinations={"audit": {"type": "file", "path": str(home.data / "audit.jsonl")}})
    return home


def test_in_a_home_that_a_group_shares_all_its_members_can_record(audited):
    audited.path.chmod(0o2770)
    assert {stat.S_IMODE(made.st_mode) for made in use(audited)} == {0o660, 0o2770}
    assert check(audited).startswith("OK")
    (audited.data / "locks" / "write").chmod(0o600)
    assert "chmod -R g+rwX" in check(audited)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_makes_in_another_users_home_is_that_users(audited):
    os.chown(audited.path, 10_000, 10_001)
    assert {(made.st_uid, made.st_gid) for made in use(audited)} == {(10_000, 10_001)}
    assert check(audited).startswith("OK")
    os.chown(audited.data / "journal.db", 0, 0)
    assert "chown -R 10000:10001" in check(audited)


def set_mode(home, mode):
    config = json.loads((home.path / "config.yaml").read_text()) | {"database": {"journal_mode": mode}}
    (home.path / "config.yaml").write_text(json.dumps(config))


def in_wal_mode(home):
    with Journal(home.data, read_only=True) as journal:
        return uses_wal(journal)


def test_the_journal_follows_hermess_mode_once_no_other_process_has_it_open(home):
    with Journal(home.data) as gateway:
        gateway.opening()
        set_mode(home, "DELETE")
        replay_into(home.path, "one_tool")
        assert in_wal_mode(home) and "FAILED" in check(home) and "WAL" in check(home)
    assert home.run("ship").code == 0
    assert not in_wal_mode(home) and check(home).startswith("OK")
    home.record(conversation(60))
    assert len(home.run("search", conversation(1)[1].content["input"], "--json").json) == 1
    assert home.run("purge", "--session", "session-1", "--yes", "--json").json["wiped"]
    set_mode(home, "wal")
    home.run("ship")
    assert in_wal_mode(home)


def test_a_folder_of_docker_desktops_host_gets_no_write_ahead_log(home, monkeypatch):
    mounts = [SimpleNamespace(mountpoint=path, fstype=kind) for path, kind in (("/", "ext4"), (home.path, "virtiofs"))]
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_: mounts)
    monkeypatch.setattr(os, "major", lambda device: 0)
    with closing(HermesHistory(home.path)) as history:
        history.start("chat")
        history.turn("chat", "Hello")
    assert home.run("import", "--json").json["turns"] == 1
    assert not in_wal_mode(home)


@pytest.mark.parametrize(
    ("variable", "marker", "code"), [("true", None, 2), ("", "", 2), ("", "nixos", 2), ("off", "", 0)]
)
def test_setup_leaves_a_managed_configuration_alone_and_lists_the_change(home, monkeypatch, variable, marker, code):
    monkeypatch.setenv("HERMES_MANAGED", variable)
    if marker is not None:
        (home.path / ".managed").write_text(marker)
    before, command = (home.path / "config.yaml").read_text(), ("setup", "file", "--address", str(home.path / "log"))
    assert "set the destination audit" in home.run(*command, "--dry-run").out
    ran = home.run(*command, "--yes")
    assert (ran.code, "managed" in ran.err, (home.path / "config.yaml").read_text() == before) == (
        code,
        *[code == 2] * 2,
    )
