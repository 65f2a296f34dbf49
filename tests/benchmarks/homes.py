"""Homes with a history, and the time that a command takes in one."""

import resource
import time
from collections import defaultdict
from contextlib import contextmanager
from statistics import median
from typing import NamedTuple

from benchmarks.report import number, require
from hermes_observability.demo.model import ScriptedModel
from support.hermes_history import PRICES
from support.sandbox import Sandbox

_SETTINGS = {"prices": PRICES, "retention": {"days": 90, "megabytes": 100_000}}
_COMPILE = "import compileall, hermes_observability as ours; list(map(compileall.compile_dir, ours.__path__))"


class Time(NamedTuple):
    """In ms. The CPU includes that of child processes."""

    wall: float
    cpu: float

    def __str__(self):
        return f"{number(self.wall)} ({number(self.cpu)})"


@contextmanager
def new_home(**options):
    """The plugin is compiled first, as an installed one is."""
    with ScriptedModel({}) as model, Sandbox(model, listener=None, settings=_SETTINGS, **options) as box:
        require(box.run("-c", _COMPILE, program="python").returncode == 0, f"{box.venv} lacks the plugin")
        yield box


def timed(action):
    def cpu():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    wall_before, cpu_before = time.perf_counter(), cpu()
    action()
    return Time((time.perf_counter() - wall_before) * 1000, (cpu() - cpu_before) * 1000)


def in_turns(actions, rounds):
    """The median time of each, after one round to warm up. They take turns, so a drift in speed hits all alike."""
    times = defaultdict(list)
    for _ in range(rounds + 1):
        for name, action in actions.items():
            times[name].append(timed(action))
    return {name: Time(*map(median, zip(*found[1:], strict=True))) for name, found in times.items()}


def run(box, words, program="hermes-trace"):
    """What a command printed. `jobs`, `status` and `doctor` may exit with 1, to say that something is amiss."""
    result = box.run(*words.split(), program=program, wait=False)
    reported = result.returncode == 1 and result.stdout and {"jobs", "status", "doctor"} & set(words.split())
    require(result.returncode == 0 or reported, f"{words}: {result.stderr}")
    box.output.write_text("")
    return result.stdout
