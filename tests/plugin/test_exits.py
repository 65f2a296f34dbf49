"""How long exit waits, and the warnings that come meanwhile, with Hermes's real logging."""

import os
import subprocess
import sys

import pytest

from hermes_observability.agent.exits import handover
from hermes_observability.agent.supervisor import Handover

PROGRAM = """
import logging, os, pathlib, sys
import hermes_logging
from hermes_observability._util.guard import log
from hermes_observability.agent.exits import ExitWatch

hermes_logging.setup_logging(hermes_home=pathlib.Path(sys.argv[1]))
ExitWatch(lambda: log.warning("Lost: %d spans.", 3)).arm()
"""
ENDINGS = {
    "normal": "",
    "one-shot": "logging.disable(); hermes_logging.drain_log_queue(); logging.shutdown(); os._exit(0)",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_warning_at_exit_reaches_the_logs_after_their_thread_has_stopped(tmp_path, ending):
    ran = subprocess.run([sys.executable, "-c", PROGRAM + ENDINGS[ending], tmp_path], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")
    for name in ("agent.log", "errors.log"):
        assert (tmp_path / "logs" / name).read_text().count("Lost: 3 spans.") == 1


@pytest.mark.parametrize(
    ("parent", "variables", "settings", "expected"),
    [
        (1, {}, {}, Handover.DELIVERY),
        (50, {}, {"exit_wait_seconds": 5}, Handover.DELIVERY),
        (50, {"INVOCATION_ID": "a", "SYSTEMD_EXEC_PID": "100"}, {}, Handover.DELIVERY),
        (50, {"INVOCATION_ID": "a", "SYSTEMD_EXEC_PID": "50"}, {}, Handover.JOURNAL),
    ],
)
def test_exit_waits_where_the_worker_would_be_killed_or_the_user_asked(
    monkeypatch, parent, variables, settings, expected
):
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: 100)
        patch.setattr(os, "getppid", lambda: parent)
        patch.setattr(os, "environ", variables)
        found = handover(settings)
    assert found is expected
