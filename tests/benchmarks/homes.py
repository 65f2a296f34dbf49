"""Homes with a history, and the time that a command takes in one."""

import resource
import tempfile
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


class Time(NamedTuple):
    """In ms. The CPU includes that of child processes."""

    wall: float
    cpu: float

    def __str__(self):
        return f"{number(self.wall)} ({number(self.cpu)})"


@contextmanager
def new_home(**options):
    """It keeps its own bytecode, so that no checkout is faster for having some."""
    with (
        tempfile.TemporaryDirectory() as bytecode,
        ScriptedModel({}) as model,
        Sandbox(model, listener=None, settings=_SETTINGS, env={"PYTHONPYCACHEPREFIX": bytecode}, **options) as box,
    ):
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
