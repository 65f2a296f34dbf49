"""Warnings that come while the process ends, with Hermes's real logging."""

import subprocess
import sys

import pytest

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
