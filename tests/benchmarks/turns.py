"""What each plugin costs a turn. The contenders' processes run side by side, and take turns."""

import random
import time
from collections import Counter
from contextlib import ExitStack
from statistics import median

from benchmarks.contenders import IDLE, NONE, OURS, OURS_BY_HOOK, running
from benchmarks.report import number, percentile, require, spread, table
from support.backends import Hang

_STREAK = 4  # turns in a row, so that the sending of one falls into the next
_PATIENCE_SECONDS = 30
_GUEST_SECONDS = 6  # for an exporter that sends every 5 s
_MOST_MS = 5000  # a contender that has held the agent's thread for so long sits out the rest of the round
_SETTLE_SECONDS = 0.12  # for one contender's threads or worker to finish, before the next one's turn
LIFELIKE = {"tools": 100, "history": 133_000, "call_seconds": 0.3}


class Tally:
    """Figures are kept by round, or by round and turn, so that those of one moment are compared."""

    def __init__(self):
        self.thread_ms, self.cpu_ms, self.first_ms, self.late_ms, self.loads = {}, {}, {}, [], []
        self.own_cpu_ms = {}  # in the agent's process alone
        self.spans = self.bytes = self.turns = 0


def race(contenders, options, turns, *, fault=None, **shape):
    tallies = {contender: Tally() for contender in contenders}
    for lap in range(options.rounds):
        with ExitStack() as stack:
            agents = [stack.enter_context(running(each, options.venv, fault=fault)) for each in contenders]
            _round(lap, {agent: tallies[agent.contender] for agent in agents}, turns, shape)
    return tallies


def _round(lap, tallies, turns, shape):
    for agent, tally in tallies.items():
        tally.loads.append(agent.load)
        tally.first_ms[lap] = agent.run(**shape | {"call_seconds": 0.02})["thread_ms"]
    time.sleep(2)
    before, order = {agent: agent.run(turns=0) for agent in tallies}, random.Random(lap)
    slow, done, spent = shape.get("call_seconds", 0) > 0.2, Counter(), Counter()
    streak = 1 if slow else min(_STREAK, turns)
    for go in range(turns // streak):
        able = [agent for agent in order.sample(list(tallies), len(tallies)) if spent[agent] < _MOST_MS]
        lengths = {agent: 1 if tallies[agent].first_ms[lap] > _MOST_MS / _STREAK else streak for agent in able}
        for agent, result in (_overlapping if slow else _one_by_one)(lengths, shape):
            done[agent] += lengths[agent]
            spent[agent] += result["thread_ms"]
            tallies[agent].thread_ms[lap, go] = result["thread_ms"] / lengths[agent]
            tallies[agent].late_ms += result["late_ms"]
    for agent in tallies:
        agent.finalize()
    for agent, tally in tallies.items():
        _await_delivery(agent, done[agent] + 1)
        after = agent.run(turns=0)
        spent = {name: after[name] - before[agent][name] for name in ("cpu_ms", "own_cpu_ms")}
        tally.cpu_ms[lap] = spent["cpu_ms"] / done[agent] + agent.index() / (done[agent] + 1)
        tally.own_cpu_ms[lap] = spent["own_cpu_ms"] / done[agent]
        tally.spans += len(agent.sink.ids())
        tally.bytes += agent.sink.bytes
        tally.turns += done[agent] + 1


def _one_by_one(lengths, shape):
    for agent, turns in lengths.items():
        yield agent, agent.run(turns=turns, **shape)
        time.sleep(_SETTLE_SECONDS)


def _overlapping(agents, shape):
    """For turns that are nearly all sleep. They run out of step."""
    for agent in agents:
        agent.ask(**shape)
        time.sleep(shape["call_seconds"] / len(agents))
    return [(agent, agent.answer()) for agent in agents]


def _await_delivery(agent, turns):
    """A hung backend must have been tried, and the spans must be in the journal."""
    contender, sink, deadline = agent.contender, agent.sink, time.monotonic() + _PATIENCE_SECONDS
    if contender.variables and not contender.spans:
        time.sleep(_GUEST_SECONDS)
    count = (lambda: sink.requests and agent.recorded() or 0) if sink.fault else (lambda: len(sink.ids()))
    while (found := count()) < turns * contender.spans and time.monotonic() < deadline:
        time.sleep(0.1)
    require(found >= turns * contender.spans, f"{contender.title} has {found} spans for {turns} turns")


def added(tallies, contender, field):
    bare = getattr(tallies[NONE], field)
    return {moment: own - bare[moment] for moment, own in getattr(tallies[contender], field).items()}


def costs(title, tallies):
    idle, rows = added(tallies, IDLE, "thread_ms"), []
    for contender, tally in tallies.items():
        if contender is not NONE:
            thread, cpu = added(tallies, contender, "thread_ms"), added(tallies, contender, "cpu_ms").values()
            ratios = [own / idle[moment] for moment, own in thread.items()]
            sent = number(tally.spans / tally.turns), number(tally.bytes / tally.turns / 1000)
            if not tally.spans:
                sent = "none arrived" if contender.variables else "–", "–"
            cpu_range = f"{number(median(cpu))} ({number(min(cpu))} to {number(max(cpu))})"
            own_cpu = number(median(added(tallies, contender, "own_cpu_ms").values()))
            rows.append([contender.title, spread(thread.values()), spread(ratios), cpu_range, *sent, own_cpu])
    head = ["plugin", "agent's thread, ms", "× do-nothing", "all CPU, ms", "spans", "kB sent", "agent's CPU, ms"]
    table(title, head, rows)


def _start(tallies):
    rows = []
    for contender, tally in tallies.items():
        if contender not in (NONE, OURS_BY_HOOK):
            load, first = tally.loads[0], added(tallies, contender, "first_ms").values()
            sdks = ", ".join(load["sdks"]) or "none"
            times = (number(median(each[name] for each in tally.loads)) for name in ("search_ms", "load_ms"))
            rows.append([contender.title, *times, sdks, load["threads"], number(median(first))])
    head = ["plugin", "Hermes's search, ms", "import and register, ms", "SDKs", "threads", "first turn, ms"]
    table("Start", head, rows)


def turn(options):
    tallies = race([NONE, IDLE, OURS, OURS_BY_HOOK, *options.others], options, options.turns)
    costs("A turn with 200 KB of history", tallies)
    _start(tallies)


def lifelike(options):
    tallies = race([NONE, IDLE, OURS, *options.others], options, max(1, options.turns // 3), **LIFELIKE)
    costs("A turn with 100 tools, 133 kB of history and calls of 0.3 s", tallies)


def history(options):
    tallies = race([NONE, IDLE, OURS, *options.others], options, options.turns, history=2_000_000)
    costs("A turn with 2 MB of history", tallies)


def hung(options):
    costs("A turn with the backend hung", race([NONE, IDLE, OURS], options, options.turns, fault=Hang()))


def slow(options):
    tallies = race([NONE, IDLE, OURS, *options.others], options, max(1, options.turns // 9), call_seconds=1.2)
    costs("A turn whose model calls take 1.2 s", tallies)


def lateness(options):
    rows = []
    for contender, tally in race([NONE, OURS, *options.others], options, options.turns, meanwhile="stream").items():
        shares = (number(percentile(tally.late_ms, share)) for share in (0.5, 0.99, 0.999))
        rows.append([contender.title, *shares, f"{len(tally.late_ms):,}"])
    table("How late a busy agent thread wakes, ms", ["plugin", "p50", "p99", "p99.9", "wake-ups"], rows)
