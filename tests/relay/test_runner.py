import subprocess
import sys
from contextlib import closing

import nemo_relay
import psutil
import pytest

from hermes_observability.model.destination import DELIVERED, Unavailable, Verdict
from hermes_observability.relay import config
from hermes_observability.relay.runner import Failed, Relay
from support.delivery import Line
from support.sandbox import wait_until
from support.spans import TURN_TOKENS, sample_turn
from support.trajectories import atof_tokens, read_atof


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a faulty nemo-relay ahead of the real one."""

    def installed(version, source=""):
        (tmp_path / "nemo_relay").mkdir()
        (tmp_path / "nemo_relay" / "__init__.py").write_text(source)
        (tmp_path / f"nemo_relay-{version}.dist-info").mkdir()
        (tmp_path / f"nemo_relay-{version}.dist-info" / "METADATA").write_text(f"Name: nemo-relay\nVersion: {version}")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, "nemo_relay")

    return installed


def test_a_missing_relay_is_named_even_beside_a_folder_of_its_name(tmp_path, monkeypatch):
    (tmp_path / "nemo_relay").mkdir()
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, "nemo_relay")
    with pytest.raises(Unavailable, match="nemo-relay is not installed") as error:
        Relay()
    assert "nemo-relay>=0.10,<1" in error.value.result.fix


@pytest.mark.parametrize("version", ["0.5.0", "0.9.9", "1.0.0"])
def test_an_unsuitable_version_is_named(install, version):
    install(version)
    with pytest.raises(Unavailable, match=f"nemo-relay {version} is installed"):
        Relay()


@pytest.mark.parametrize(
    ("source", "verdict", "words"),
    [
        ("import sys; print('noise'); print('noise', file=sys.stderr)", Verdict.BLOCKED, "does not work for us"),
        ("import os; os._exit(9)", Verdict.RETRY, "ended with code 9"),
    ],
)
def test_a_broken_relay_is_reported_and_prints_nothing(install, capfd, source, verdict, words):
    install("0.12.0", source)
    with pytest.raises(Failed, match=words) as error:
        Relay().replay({"format": "atof"}, [])
    assert (error.value.result.verdict, tuple(capfd.readouterr())) == (verdict, ("", ""))


LATE_EVENT = """
import os, threading, types

class subscribers:
    def register(name, take):
        def rewind_then_deliver(*arguments, rewind=os.lseek):
            rewind(*arguments)
            late = threading.Thread(target=take, args=[types.SimpleNamespace(name="late", to_json=lambda: "{}")])
            late.start()
            late.join(0.2)

        os.lseek = rewind_then_deliver
        raise RuntimeError("the reason")
"""


def test_an_event_that_relay_delivers_after_a_failure_does_not_replace_the_reason(install):
    install("0.12.0", LATE_EVENT)
    with pytest.raises(Failed, match="RuntimeError: the reason"):
        Relay().replay({"format": "atof"}, [])


def test_a_relay_that_hangs_is_stopped(install):
    install("0.12.0", "import time; time.sleep(600)")
    before = psutil.Process().children()
    with pytest.raises(Failed, match="before it answered"):
        Relay(seconds=0.3).replay({"format": "atof"}, [])
    assert psutil.Process().children() == before


def test_the_child_ends_with_a_parent_that_is_killed(install, tmp_path):
    install("0.12.0", f"import time; open({str(tmp_path / 'started')!r}, 'w'); time.sleep(600)")
    code = "from hermes_observability.relay.runner import Relay; Relay(600).replay({'format': 'atof'}, [])"
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as parent:
        try:
            wait_until((tmp_path / "started").exists, "the child")
            (child,) = psutil.Process(parent.pid).children()
        finally:
            parent.kill()

    def gone():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_until(gone, "the child to end", timeout=60)


def test_a_relay_that_the_host_drives_neither_sees_our_events_nor_adds_its_own(connect, tmp_path):
    seen = []
    nemo_relay.subscribers.register("host", lambda event: seen.append(event.name))
    try:
        scope = nemo_relay.scope.push("the-hosts-scope", nemo_relay.ScopeType.Agent)
        assert connect(atof={"directory": str(tmp_path)}).send(sample_turn()) == DELIVERED
        nemo_relay.scope.pop(scope)
        nemo_relay.subscribers.flush()
    finally:
        nemo_relay.subscribers.deregister("host")
    events = read_atof(tmp_path / "hermes-atof.jsonl")
    assert (seen, atof_tokens(events)) == (["the-hosts-scope"] * 2, TURN_TOKENS)
    assert all("hermes.span_id" in event["metadata"] for event in events)


def test_a_shipper_shows_progress_while_relay_works(tmp_path):
    (spec,) = config.from_settings("evals", {"type": "relay", "atof": {"directory": str(tmp_path)}}, {}).specs
    with closing(Line(tmp_path / "data", spec)) as line:
        line.record(sample_turn())
        destination, seen = line.shipper.connect(), []
        send = destination.send
        destination.send = lambda spans: (send(spans), seen.append((line.shipper.settled, line.shipper.progress - 9)))[
            0
        ]
        line.drain()
    ((settled, progress),) = seen
    assert settled == 0 < progress  # beyond reading the nine spans


def test_retries_that_fail_are_no_progress(install, tmp_path):
    install("0.12.0", "import os; os._exit(9)")
    (spec,) = config.from_settings("evals", {"type": "relay", "atof": {"directory": str(tmp_path)}}, {}).specs
    with closing(Line(tmp_path / "data", spec)) as line:
        line.record(sample_turn())
        seen = {(line.shipper.step(at_once=True), line.shipper.progress) for _ in range(3)}
        assert len(seen) == 1 and line.shipper.connect().progress > 1
