"""A home with a journal, and `hermes-trace` run against it in this process or in another."""

import contextlib
import io
import json
import os
import pty
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from hermes_observability.cli.main import main
from hermes_observability.config.profile import load_profile
from hermes_observability.demo.home import PLUGIN_NAME, merge, plugin_settings
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.processes import ProcessLock
from hermes_observability.journal.writer import Writer

COMMAND = [sys.executable, "-m", "hermes_observability.cli.main"]


def ago(seconds):
    return time.time_ns() - round(seconds * 1e9)


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Home:
    """The home that conftest.py has made for this test."""

    def __init__(self):
        self.path = Path(os.environ["HERMES_HOME"])
        self.data = data_directory(self.path)
        self.configure()

    def configure(self, env=None, **settings):
        config = merge({"plugins": {"enabled": [PLUGIN_NAME]}}, plugin_settings(settings))
        self._replace("config.yaml", json.dumps(config))
        self._replace(".env", "".join(f"{name}={value}\n" for name, value in (env or {}).items()))

    def _replace(self, name, text):
        (self.path / "new").write_text(text)
        (self.path / "new").replace(self.path / name)

    def record(self, spans):
        """Queued for the destinations that are set now. Open spans belong to a process that lives until `leave()`."""
        with Journal(self.data) as journal:
            process_lock = ProcessLock(journal)
            process_lock.announce(spans[0].origin, {})
            Writer(journal, process_lock.id).record(spans, bind(journal, load_profile(self.path).taking("traces")))
        if all(span.end_ns is not None for span in spans):
            process_lock.leave()
        return process_lock

    def run(self, *args):
        out, err = io.StringIO(), io.StringIO()
        with (
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            mock.patch.dict(os.environ, COLUMNS="80"),
        ):
            try:
                code = main(args)
            except SystemExit as ending:
                code = ending.code
        return Ran(code, out.getvalue(), err.getvalue())

    def on_terminal(self, *args, typed="", columns=80):
        ours, theirs = pty.openpty()
        env = {**os.environ, "COLUMNS": str(columns), "TERM": "xterm", "NO_COLOR": ""}
        with subprocess.Popen([*COMMAND, *args], stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
            os.close(theirs)
            os.write(ours, typed.encode())
            shown = b""
            with contextlib.suppress(OSError):  # Linux's end of file on a terminal
                while data := os.read(ours, 65536):
                    shown += data
        os.close(ours)
        return Ran(process.returncode, shown.decode().replace("\r\n", "\n"), "")
