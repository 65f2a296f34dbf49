"""A throwaway home and project folder in which real Hermes runs against a scripted model."""

import contextlib
import fcntl
import json
import os
import pty
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import termios
import threading
import time
from pathlib import Path

from hermes_observability.demo.home import PLUGIN_NAME, ThrowawayHome, plugin_settings
from hermes_observability.journal.folder import wait_for_workers

PLUGINS = Path(__file__).parent / "plugins"
TIMEOUT = 300.0
OTHER_HERMES = os.environ.get("SANDBOX_HERMES")  # what `make test HERMES=<venv>` has prepared
HERMES = Path(OTHER_HERMES or sys.prefix)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def wait_until(condition, what, timeout=TIMEOUT):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:.0f} s for {what}")
        time.sleep(0.05)
    return result


def _read_jsonl(path):
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]  # the last line may be half written


class Sandbox(ThrowawayHome):
    """
    venv        holds the Hermes to run; by default HERMES
    observed    whether our plugin is enabled; `settings` are its settings
    listener    what feeds `hooks()`: "probe" (light; see `probe_hooks`), "recorder" (everything) or None
    plugins     folders to copy in and enable; `enable` names bundled or pip plugins
    config, env laid over config.yaml and the environment; `box.env` may be changed between runs
    """

    def __init__(
        self,
        model,
        *,
        venv=None,
        observed=True,
        settings=None,
        listener="probe",
        probe_hooks=(),
        plugins=(),
        enable=(),
        config=None,
        env=None,
        api_mode="chat_completions",
        keep=False,
    ):
        super().__init__(Path(tempfile.mkdtemp(prefix="hermes-sandbox-")).resolve(), model, api_mode=api_mode)
        self.venv, self.model, self._keep = Path(venv or HERMES).absolute(), model, keep
        self.data = self.home / "plugin-data" / PLUGIN_NAME
        self.output = self.root / "output.log"
        self.output.touch()
        self.processes = []
        self._terminals = {}

        for name in "abc":
            (self.project / f"{name}.txt").write_text(f"contents of {name}\n")
        folders = [*([PLUGINS / listener] if listener else []), *plugins]
        for folder in folders:
            self.copy_plugin(folder, folder.name)
        self.enable([*(folder.name for folder in folders), *([PLUGIN_NAME] if observed else []), *enable])
        self.configure(plugin_settings(settings) if settings else {})
        self.configure(config or {})
        self.env = {
            **self.environment(),
            "PATH": os.pathsep.join([str(self.venv / "bin"), "/usr/local/bin", os.defpath]),
            "LANG": "C.UTF-8",
            "TERM": "xterm",
            "SANDBOX_ROOT": str(self.root),
            "SANDBOX_PROBE_HOOKS": " ".join(probe_hooks),
            **(env or {}),
        }

    def environment(self):
        if not OTHER_HERMES:
            return super().environment()
        # Under pytest, newer Hermes takes $HOME/.hermes for the developer's real home and will not open its state.db.
        (self.root / "user").mkdir(exist_ok=True)
        return {**super().environment(), "HOME": str(self.root / "user")}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(BrokenPipeError), process:
                pass  # closes its pipes and reaps it
        self.wait_for_workers()
        for ours, theirs in self._terminals.values():
            os.close(theirs)
            os.close(ours)
        if not self._keep:
            shutil.rmtree(self.root, ignore_errors=True)

    def wait_for_workers(self):
        """Until the workers of the Hermes processes that have ended have recorded and sent what they can."""
        for home in (self.home, *self.home.glob("profiles/*")):
            assert wait_for_workers(home / "plugin-data" / PLUGIN_NAME, TIMEOUT, until_sent=True)

    # Running to the end, the worker's too: each gives a CompletedProcess with returncode, stdout and stderr.

    def run(self, *args, program="hermes", input=None, wait=True):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", "errors": "replace"}
        stdin = subprocess.DEVNULL if input is None else subprocess.PIPE
        process = self.start(*args, program=program, stdin=stdin, **pipes)
        stdout, stderr = process.communicate(input, TIMEOUT)
        if wait:
            self.wait_for_workers()
        with self.output.open("a") as log:
            log.write(stdout + stderr)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def oneshot(self, prompt, *extra):
        return self.run(*self.oneshot_args(prompt, *extra))

    def query(self, prompt, *extra, max_turns=12):
        return self.run(*self.chat_args("--query", prompt, "--quiet", *extra, max_turns=max_turns))

    def trace(self, *args, input=None):
        """`hermes trace ...`"""
        return self.run("trace", *args, input=input)

    def hermes_trace(self, *args, input=None):
        """`hermes-trace ...`, which starts faster."""
        return self.run(*args, program="hermes-trace", input=input)

    # Starting in the background: each gives a Popen whose output goes to `self.output`.

    def start(self, *args, program="hermes", **options):
        with self.output.open("ab") as log:
            process = subprocess.Popen(
                [self.venv / "bin" / program, *args],
                cwd=self.project,
                env=self.env,
                start_new_session=True,
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **options},
            )
        self.processes.append(process)
        return process

    def start_oneshot(self, prompt, *extra):
        return self.start(*self.oneshot_args(prompt, *extra))

    def start_query(self, prompt, *extra, max_turns=12):
        return self.start(*self.chat_args("--query", prompt, "--quiet", *extra, max_turns=max_turns))

    def start_interactive(self, *extra):
        """The classic REPL on a pseudo-terminal; feed it with `type_line`."""
        ours, theirs = pty.openpty()
        seen = len(self.text())
        process = self.start(*self.chat_args(*extra), stdin=theirs, stdout=theirs, stderr=theirs)
        self._terminals[process.pid] = ours, theirs

        def drain():
            with contextlib.suppress(OSError), self.output.open("ab", buffering=0) as log:
                while data := os.read(ours, 65536):
                    log.write(data)

        threading.Thread(target=drain, daemon=True).start()
        wait_until(lambda: "❯" in self.text()[seen:], "the prompt")
        return process

    def type_line(self, process, line):
        ours, theirs = self._terminals[process.pid]
        for keys in (line, "\r"):  # read apart, or the REPL takes them for a paste
            time.sleep(0.4)
            wait_until(lambda: not any(fcntl.ioctl(theirs, termios.FIONREAD, bytes(4))), "the REPL to read")
            time.sleep(0.2)
            os.write(ours, keys.encode())

    def oneshot_args(self, prompt, *extra):
        return ["-z", prompt, *self._toolsets(), *extra]

    def chat_args(self, *extra, max_turns=12):
        return ["chat", *self._toolsets(), "--max-turns", str(max_turns), "--accept-hooks", *extra]

    def _toolsets(self):
        return "--toolsets", ",".join(self.config["platform_toolsets"]["cli"])

    # Watching

    def text(self):
        """All that the processes printed."""
        return self.output.read_text(errors="replace")

    def hooks(self, name=None):
        return [record for record in _read_jsonl(self.root / "hooks.jsonl") if name in (None, record["hook"])]

    def probes(self):
        return _read_jsonl(self.root / "probes.jsonl")

    def wait_for(self, condition, what):
        """Like `wait_until`, but gives up as soon as no Hermes is left to bring it about."""

        def settled():
            alive = any(process.poll() is None for process in self.processes)
            if not (result := condition()) and not alive:
                raise ChildProcessError(f"Hermes ended before {what}:\n{self.text()[-2000:]}")
            return result

        return wait_until(settled, what)

    def wait_for_hook(self, name, count=1):
        return self.wait_for(lambda: self.hooks(name)[count - 1 :], f"{name} #{count}")[0]

    def wait_for_output(self, text):
        self.wait_for(lambda: text in self.text(), f"output {text!r}")
