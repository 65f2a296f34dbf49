"""Recording under strain: the time to a commit, bursts, long sessions and many turns."""

import sqlite3
import time
from collections import Counter
from contextlib import closing, suppress
from statistics import median

from benchmarks.contenders import NONE, OURS, OURS_LOCAL, running
from benchmarks.report import number, percentile, require, table
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.queries import list_turns
from support.sandbox import wait_until

ENDINGS = {True: "that end", False: "that never end"}
_ENDED = "SELECT id, end_ns FROM spans WHERE end_ns > ?"


def _journal(agent):
    return closing(sqlite3.connect(agent.box.data / "journal.db", isolation_level=None))


def _turns(agent):
    with suppress(JournalError), Journal(agent.box.data, read_only=True) as journal:
        return [turn for turn in list_turns(journal) if turn.end_ns]


def _losses(agent):
    with _journal(agent) as connection:
        return Counter(dict(connection.execute("SELECT reason, sum(count) FROM losses GROUP BY reason")))


def _delivered(agent, spans):
    wait_until(lambda: len(agent.sink.spans) >= spans, f"{spans} spans")


def _watch_commits(agent, spans):
    """Watches from another process until that many more spans have ended in the journal."""
    since, seen, delays, deadline = time.time_ns(), set(), [], time.monotonic() + spans
    with _journal(agent) as connection:
        while len(seen) < spans:
            require(time.monotonic() < deadline, f"{spans - len(seen)} spans were never committed")
            time.sleep(0.002)
            fresh = {id: end for id, end in connection.execute(_ENDED, (since,)) if id not in seen}
            delays += [(time.time_ns() - end) / 1e6 for end in fresh.values()]
            seen |= fresh.keys()
    return delays


def commit_delays(options, meanwhile, turns):
    with running(OURS, options.venv) as agent:
        agent.run()
        _delivered(agent, 21)
        agent.ask(turns=turns, meanwhile=meanwhile, call_seconds=0.05)
        return _watch_commits(agent, turns * 21)


def window(options):
    rows, turns = [], options.turns * options.rounds // 2
    doing = {
        "sleep": "waits for the model",
        "stream": "is busy with a stream",
        "compute": "runs Python without a pause",
    }
    for meanwhile, title in doing.items():
        delays = commit_delays(options, meanwhile, turns)
        rows.append([title, *(number(percentile(delays, share)) for share in (0.5, 0.99, 1)), f"{len(delays):,}"])
    table("From a span's end to its commit, ms", ["the agent", "p50", "p99", "most", "spans"], rows)


def burst(options):
    turns = 20_000 // 21 + 1
    with running(OURS, options.venv) as agent:
        began = time.monotonic()
        agent.run(turns=turns, history=10_000, call_seconds=0)
        fired = time.monotonic() - began
        _delivered(agent, turns * 21)
        row = [f"{turns * 21:,}", number(fired), f"{len(agent.sink.ids()):,}", number(time.monotonic() - began)]
        losses = ", ".join(f"{count:,} {reason}" for reason, count in _losses(agent).items()) or "none"
    table("A burst", ["spans", "fired in, s", "delivered", "after, s", "losses counted"], [[*row, losses]])


def disk(options):
    rows = []
    for calls in (200, 2000):
        with running(OURS, options.venv) as agent:
            for turn in range(1, calls // 10 + 1):
                unique = agent.run(history=0, growing=True, call_seconds=0)["unique_bytes"]
                wait_until(lambda spans=turn * 21: agent.recorded() == spans, "the writer")
            _delivered(agent, turn * 21)
            agent.end()
            require(not _losses(agent), "content was dropped")
            size = sum(path.stat().st_size for path in agent.box.data.glob("journal.db*"))
            rows.append([f"{calls:,}", number(unique / 1e6), number(size / 1e6), number(size / unique)])
    table("One session on disk", ["model calls", "unique content, MB", "journal, MB", "ratio"], rows)


def memory_added(options, marks, *, ends):
    """In MB, to the agent and in the worker, after each of those numbers of turns."""
    shape, added = {"history": 20_000, "calls": 2, "call_seconds": 0.003, "turns_a_session": 10}, []
    with running(NONE, options.venv) as bare, running(OURS, options.venv) as ours:
        for done in range(10, marks[-1] + 1, 10):  # ours catches up while the other runs
            without, with_us = (agent.run(turns=10, ends=ends, **shape) for agent in (bare, ours))
            if done in marks:
                added.append(f"{number(with_us['rss_mb'] - without['rss_mb'])} and {number(with_us['worker_mb'])}")
        ours.end()
        spans = ours.recorded()
        require(spans == marks[-1] * (5 if ends else 4), f"{spans} spans were recorded")
    return added


def memory(options):
    marks = 100, 2500, 5000, 7500, 10_000
    rows = [[title, *memory_added(options, marks, ends=ends)] for ends, title in ENDINGS.items()]
    table(
        "Memory added to the agent, and private to the worker, MB",
        ["turns", *(f"after {mark:,}" for mark in marks)],
        rows,
    )


def worker(options):
    """Its CPU time and private memory, once it has had a turn of one call."""
    rows = []
    for contender in OURS_LOCAL, OURS:
        found = []
        for _ in range(options.rounds):
            with running(contender, options.venv) as agent:
                before = agent.run(turns=0)
                agent.run(history=0, calls=1)
                wait_until(lambda agent=agent: _turns(agent), "the turn to be recorded")
                _delivered(agent, 2 if contender.spans else 0)
                time.sleep(1)
                after = agent.run(turns=0)
                cpu = [each["cpu_ms"] - each["own_cpu_ms"] for each in (before, after)]
                found.append((cpu[1] - cpu[0], after["worker_mb"]))
        rows.append([contender.title, *(number(median(values)) for values in zip(*found, strict=True))])
    table("A worker's start and first turn", ["", "CPU, ms", "private memory, MB"], rows)
