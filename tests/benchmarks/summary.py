"""The tables of docs/performance.md, in one short run."""

import time
from argparse import Namespace
from statistics import median

from benchmarks import recording, turns
from benchmarks.contenders import IDLE, NONE, OURS, OURS_LOCAL, OURS_NEW, OURS_UNTHREADED, running
from benchmarks.report import number, percentile, table

_IDLE_SECONDS = 60
_LATE_WORK_SECONDS = 35  # Hermes's ledger is read for the last time 30 s after a turn
_MEMORY_TURNS = 2500


def summary(options):
    once = Namespace(**vars(options) | {"rounds": 1})
    with running(NONE, options.venv) as bare, running(OURS, options.venv) as ours:
        for agent in bare, ours:
            agent.run()
        resting = time.monotonic()
        contenders = [NONE, IDLE, OURS, OURS_NEW, OURS_LOCAL, *options.others]
        fast = turns.race(contenders, options, options.turns)
        time.sleep(max(0, resting + _LATE_WORK_SECONDS - time.monotonic()))
        before, began = _added_cpu(ours, bare), time.monotonic()
        slow = turns.race(contenders, once, max(1, options.turns // 7), call_seconds=1.2)
        lifelike = turns.race(contenders, once, max(1, options.turns // 3), **turns.LIFELIKE)
        time.sleep(max(0, began + _IDLE_SECONDS - time.monotonic()))
        idle = (_added_cpu(ours, bare) - before) / (time.monotonic() - began) * 60
    _plugins(fast, lifelike, slow)
    recording.worker(options)
    if options.hermes:
        second = Namespace(**vars(options) | {"venv": options.hermes})
        turns.costs("On the second Hermes", turns.race([NONE, IDLE, OURS, OURS_UNTHREADED], second, options.turns))
    rows = [["CPU while idle, ms a minute", number(idle)]]
    for ends, title in recording.ENDINGS.items():
        (added,) = recording.memory_added(options, [_MEMORY_TURNS], ends=ends)
        rows.append([f"Agent's and worker's MB after {_MEMORY_TURNS:,} turns {title}", added])
    delays = recording.commit_delays(options, "stream", 20)
    rows.append(["From a span's end to the journal, ms at p99", number(percentile(delays, 0.99))])
    table("Ours alone", ["", ""], rows)


def _added_cpu(ours, bare):
    return ours.run(turns=0)["cpu_ms"] - bare.run(turns=0)["cpu_ms"]


def _plugins(fast, lifelike, slow):
    def cell(tallies, contender, field):
        return number(median(turns.added(tallies, contender, field).values())) if contender in tallies else ""

    rows = []
    for contender, tally in fast.items():
        if contender is not NONE:
            cpu = [
                cell(fast, contender, "own_cpu_ms"),
                *(cell(each, contender, "cpu_ms") for each in (fast, lifelike, slow)),
            ]
            sent = number(tally.bytes / tally.turns / 1000) if tally.bytes else ""
            rows.append([contender.title, cell(fast, contender, "thread_ms"), *cpu, sent])
    cpu = "Agent's CPU", "All CPU", "All CPU, lifelike", "All CPU, calls of 1.2 s"
    table("A turn, ms", ["Plugin", "Agent's thread", *cpu, "Sent, kB"], rows)
