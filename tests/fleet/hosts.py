"""Hosts: each has a Hermes home, and runs real Hermes or replays recordings through the plugin's supervisor."""

import itertools
import json
import logging
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

from dotenv import load_dotenv

from hermes_observability.agent.supervisor import Handover, Supervisor
from hermes_observability.demo.home import PLUGIN_NAME, merge, plugin_settings
from hermes_observability.demo.turn import PRICES
from support.drivers import TASK
from support.environments import ROOT
from support.replay import TREES, calls_of
from support.sandbox import TIMEOUT
from support.scenarios import DONE, ECHO, SCENARIOS

RECORDINGS = ("demo", "one_tool", "failing_tool", "retry_429", "parallel_tools", "subagent_one", "cron", "multi_turn")
_STAMP = re.compile(r"\d{8}_\d{6}")  # in each session's id, and so in each turn's and each request's


def gateway_settings(endpoint, credentials):
    """The settings and .env that docs/fleet.md gives a host."""
    entry = {"type": "otlp", "endpoint": endpoint, "signals": ["traces", "metrics"]}
    entry |= {"certificate": str(credentials.tls.authority), "headers_env": "GATEWAY_HEADERS"}
    variables = f'GATEWAY_HEADERS="authorization=Bearer {credentials.token}"\n'
    return {"prices": PRICES, "destinations": {"gateway": entry}}, variables


class Host:
    """A home in which `hermes-trace` can be run."""

    def __init__(self, name, home, settings=None, variables=""):
        self.name, self.home, self.process = name, home, None
        home.mkdir(parents=True, exist_ok=True)
        if settings is not None:
            config = merge({"plugins": {"enabled": [PLUGIN_NAME]}}, plugin_settings(settings))
            (home / "config.yaml").write_text(json.dumps(config))
        (home / ".env").write_text(variables)
        self.env = {"PATH": os.defpath, "HOME": str(home), "HERMES_HOME": str(home)}
        self.env["OTEL_RESOURCE_ATTRIBUTES"] = f"host.name={name}"

    def run(self, *arguments):
        command = [sys.executable, "-m", "hermes_observability.cli.main", *arguments]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": TIMEOUT}
        return subprocess.run(command, env=self.env, **options)

    def promised(self):
        """By the stamp in a session's id, how many spans the plugin has said are in the journal."""
        notes = self.home / "promised.jsonl"
        return dict(map(json.loads, notes.read_text().split("\n")[:-1])) if notes.exists() else {}


class ReplayedHost(Host):
    """`late` is how many seconds in the past its turns are dated."""

    late = 0

    def start(self):
        command = [sys.executable, "-m", "fleet.hosts", self.home, str(self.late)]
        self.process = subprocess.Popen(command, env=self.env, cwd=ROOT / "tests", stdin=subprocess.PIPE)

    def kill(self):
        with self.process:
            self.process.kill()

    def stop(self):
        if self.process:
            self.process.stdin.close()
            self.process.wait(TIMEOUT)


class RealHost(Host):
    """One run of Hermes after another, each a turn with a tool."""

    def __init__(self, name, stack, settings, variables):
        scenario = replace(SCENARIOS["one_tool"], script={TASK: [ECHO, DONE] * 100})
        self.box = stack.enter_context(scenario.sandbox(listener=None, settings=settings))
        super().__init__(name, self.box.home, None, variables)
        self.box.env["OTEL_RESOURCE_ATTRIBUTES"] = self.env["OTEL_RESOURCE_ATTRIBUTES"]
        self._stopping, self._thread = threading.Event(), threading.Thread(target=self._run, daemon=True)

    def start(self):
        self._thread.start()

    def kill_in_a_turn(self):
        """At the next request that the model gets."""
        asked = len(self.box.model.exchanges)
        while len(self.box.model.exchanges) == asked:
            time.sleep(0.01)
        time.sleep(0.1)
        os.killpg(self.process.pid, signal.SIGKILL)

    def stop(self):
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self):
        while not self._stopping.is_set():
            self.process = self.box.start_oneshot(TASK)
            self.process.wait()
            self._stopping.wait(25)


def _replay(supervisor, name, late):
    """One recording as a new session that has just ended. Gives the session's stamp."""
    stamp = f"{random.randrange(10**8):08}_{random.randrange(10**6):06}"
    ((calls, _),) = calls_of(name)
    shift = time.time_ns() - late * 10**9 - calls[-1][1]
    for hook, at_ns, arguments in calls:
        renamed = {key: _STAMP.sub(stamp, value) for key, value in arguments.items() if isinstance(value, str)}
        supervisor.put(hook, at_ns + shift, arguments | renamed)
        time.sleep(0 if late else 0.1)  # so that a kill finds a turn half done
    return stamp


def main(home, late):
    """Replays until standard input closes, then exits as Hermes would."""
    logging.basicConfig(filename=home / "errors.log")
    load_dotenv(home / ".env")
    supervisor, stopping = Supervisor(home, os.environ, {}), threading.Event()
    threading.Thread(target=lambda: (sys.stdin.read(), stopping.set()), daemon=True).start()
    with (home / "promised.jsonl").open("a", buffering=1) as notes:
        for name in itertools.cycle(random.sample(RECORDINGS, len(RECORDINGS))):
            stamp = _replay(supervisor, name, late)
            if supervisor.flush(TIMEOUT):
                print(json.dumps([stamp, TREES[name].count("\n")]), file=notes)
            if stopping.wait(random.uniform(1, 5)):
                break
    supervisor.begin_exit()
    supervisor.await_exit(time.monotonic(), Handover.DELIVERY)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
