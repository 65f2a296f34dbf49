"""Kills agents and their workers at random while Langfuse's stand-in flaps, then counts what arrived.

Each process is an agent with a real worker, fed with hook calls instead of by Hermes. It notes in a file of its own
what the worker has said is committed, so that the journal is not the judge of what the journal lost.
"""

import argparse
import itertools
import json
import logging
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

from hermes_observability.agent.hooks import prepare as prepare_call
from hermes_observability.agent.supervisor import Supervisor
from hermes_observability.config.profile import load_profile
from hermes_observability.hermes import hooks
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.folder import wait_for_workers
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.outboxes import bind, delivery_stats
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.worker.delivery.drain import Lane, Limits, wait_for
from hermes_observability.worker.delivery.timing import Timing
from hermes_observability.worker.upkeep import catch_up

MODEL = "chaos-model"
_CONVERSATIONS = 3  # at once, in each process
_INGESTION_SECONDS = 0.5
_TURN_SPANS = 10


def conversation(put, name):
    """Turns without end. At each stop it gives the turn's id and how many spans that has so far."""
    for number in itertools.count():
        if number % 5 == 0:
            session, messages = f"{name}-{number}", [{"role": "system", "content": "You are Hermes. " * 50}]
        turn = {"session_id": session, "turn_id": f"{name}:{number}", "task_id": session, "platform": "cli"}
        messages.append({"role": "user", "content": f"Task {number}"})
        put("pre_llm_call", **turn, user_message=f"Task {number}", model=MODEL)
        for step in range(5):
            call = turn | {"api_request_id": f"{turn['turn_id']}:{step}", "model": MODEL, "provider": "custom"}
            tools = [SimpleNamespace(id=f"call-{step}", name="read_file", arguments="{}")] if step < 4 else []
            reply, usage = SimpleNamespace(content="Next.", tool_calls=tools), {"input_tokens": 9, "output_tokens": 1}
            put(hooks.MIDDLEWARE, **call, request={"messages": messages})
            put(hooks.RETURNED, **call, response=None)
            put("post_api_request", **call, assistant_message=reply, usage=usage)
            for tool in tools:
                yield turn["turn_id"], 3 + 2 * step
                args, result = {"path": f"{step}.txt"}, os.urandom(150).hex()
                put("post_tool_call", **call, tool_name=tool.name, tool_call_id=tool.id, args=args, result=result)
                messages.append({"role": "tool", "content": result, "tool_call_id": tool.id})
        put("post_llm_call", **turn, assistant_response="Done.")
        put("on_session_end", **turn, completed=True, interrupted=False)
        yield turn["turn_id"], _TURN_SPANS


def record(folder, name, deadline):
    logging.basicConfig(filename=folder / "errors.log", level=logging.ERROR)
    supervisor, parent = Supervisor(folder / "home", os.environ, {}), multiprocessing.parent_process()

    def put(hook, **arguments):
        prepare_call(hook, arguments)
        supervisor.put(hook, time.time_ns(), arguments)

    conversations = [conversation(put, f"{name}-{number}") for number in range(_CONVERSATIONS)]
    with (folder / f"{name}.committed").open("wb", buffering=0) as notes:
        while parent.is_alive() and time.time() < deadline:
            reached = [next(each) for each in conversations]
            if supervisor.flush(60):
                notes.write(json.dumps(reached).encode() + b"\n")


class Weather:
    """Changes the backend's state every second or so. It is well about half of the time."""

    def __init__(self, backend, chance):
        from support.backends import Hang, Html, LoseReply, Reset, Status

        self._faults = [Status(500), Status(502), Status(429, retry_after=1), Status(401), Html(), Reset(), "closed"]
        self._faults += [Hang(), Hang(store=True), LoseReply(), LoseReply()]
        self._backend, self._chance, self._until, self.outages = backend, chance, 0.0, 0

    def change(self):
        if time.monotonic() >= self._until:
            self._until = time.monotonic() + self._chance.uniform(0.3, 1.5)
            self.set(self._chance.choice(self._faults) if self._chance.random() < 0.5 else None)

    def set(self, fault):
        self.outages += fault is not None
        self._backend.fault = None if fault == "closed" else fault
        self._backend.refuse() if fault == "closed" else self._backend.resume()


def storm(folder, outbox, weather, options):
    """Until there are that many spans and kills. Those still running then are killed too."""
    chance, deadline = random.Random(options.seed), time.time() + options.seconds
    context, names = multiprocessing.get_context("forkserver"), (f"p{number}" for number in itertools.count())
    running, ends, unanswered = [], Counter(), set()
    victims = itertools.cycle(["worker", "agent and worker", "agent"])
    kill_at = sorted((chance.randrange(options.spans) for _ in range(options.kills)), reverse=True)

    def kill(process, victims):
        workers = psutil.Process(process.pid).children() if "worker" in victims else []
        if "agent" in victims:
            running.remove(process)
            process.kill()
            process.join()
            ends[process.exitcode] += 1
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        with outbox.claimed() as nobody_sends:
            unanswered.add(outbox.state().attempt_ns if nobody_sends else None)

    try:
        while time.time() < deadline:
            while len(running) < options.processes:
                process = context.Process(target=record, args=(folder, next(names), deadline), daemon=True)
                process.start()
                running.append(process)
            weather.change()
            time.sleep(chance.uniform(0.01, 0.1))
            recorded = delivery_stats(outbox.journal)[0].recorded
            if kill_at and recorded > kill_at[-1]:
                kill_at.pop()
                kill(chance.choice(running), next(victims))
            elif recorded >= options.spans:
                break
    finally:
        for process in list(running):
            kill(process, "agent")
    return {
        "kills": options.kills - len(kill_at),
        "kills_seen_in_mid_send": len(unanswered - {None}),
        "ended_by_themselves": ends.total() - ends[-9],
    }


def calm(backend):
    """Let the stand-in take in what dead processes had sent it, however loaded the machine is."""
    deadline = time.monotonic() + 60
    while backend._server.connections and time.monotonic() < deadline:
        time.sleep(0.05)
    time.sleep(_INGESTION_SECONDS)


def count(folder, journal, backend):
    """Each of these must be 0."""
    with journal.read() as connection:
        stored = [span for _, span in SpanReader(journal).select(connection, "", (), content=False)]
        unreadable = sum(
            attr.DROPPED in span.attributes for _, span in SpanReader(journal).select(connection, "", (), content=True)
        )
        sound = connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    promised = {}
    for path in folder.glob("*.committed"):
        for line in path.read_bytes().split(b"\n")[:-1]:
            promised.update(json.loads(line))
    arrived, sizes = backend.ids(), Counter(span.trace_id for span in backend.spans)
    traces = {span.text(attr.TURN_ID): span.trace_id for span in stored}
    (entry,), errors = delivery_stats(journal), folder / "errors.log"
    return {
        "committed_spans_lost": sum(max(0, spans - sizes[traces.get(turn)]) for turn, spans in promised.items()),
        "in_the_journal_but_not_arrived": len({span.span_id for span in stored} - arrived),
        "spans_assembled_twice": sum(max(0, size - _TURN_SPANS) for size in sizes.values()),
        "orphans": sum(span.parent_id is not None and span.parent_id not in arrived for span in backend.spans),
        "duplicates": len(backend.duplicates()),
        "content_unreadable": unreadable,
        "books_off_by": abs(entry.recorded - len(stored)) + abs(entry.delivered - len(arrived)) + entry.waiting,
        "journal_damaged": len(journal.set_aside_files()) + (not sound),
        "lines_of_errors_logged": len(errors.read_text().splitlines()) if errors.exists() else 0,
    }, {
        "spans": len(stored),
        "spans_promised": sum(promised.values()),
        "closed_as_incomplete": sum(span.outcome == "incomplete" for span in stored),
    }


def prepare(folder, backend):
    """A home whose only destination is the stand-in, whatever the caller's variables say."""
    from hermes_observability.demo.home import plugin_settings

    home = folder / "home"
    home.mkdir()
    for name in list(os.environ):
        if name.upper().startswith(("HERMES_", "LANGFUSE_", "OTEL_", "TRACEPARENT")) or name.upper().endswith("_PROXY"):
            del os.environ[name]
    os.environ.update(backend.env(), HOME=str(folder), HERMES_HOME=str(home))
    settings = {"prices": {MODEL: {"input": 1, "output": 1}}, "destinations": {"cloud": backend.settings(timeout=3)}}
    (home / "config.yaml").write_text(json.dumps(plugin_settings(settings)))
    return home


def run(folder, options):
    from support.langfuse_standin import OBSERVATIONS, LangfuseStandIn

    began = time.monotonic()
    with LangfuseStandIn(keep_content=False, ingestion_delay=_INGESTION_SECONDS) as backend:
        home = prepare(folder, backend)
        profile, weather = load_profile(home), Weather(backend, random.Random(options.seed + 1))
        with Journal(data_directory(home), patience=60) as journal:
            ((outbox, spec),) = bind(journal, profile.taking("traces")).items()
            facts = storm(folder, Outbox(journal, outbox), weather, options)
            facts["arrived_in_the_storm"] = len(backend.spans)
            weather.set(None)
            facts["workers_left"] = not wait_for_workers(journal.directory, 90, until_sent=True)
            calm(backend)
            catch_up(profile, journal)
            timing = Timing(settle=options.settle, between_questions=min(options.settle, Timing().between_questions))
            wait_for([Lane(journal.directory, spec, Limits(time.monotonic() + options.seconds, 120, timing))])
            faults, more = count(folder, journal, backend)
        facts |= more | {"outages": weather.outages, "look_ups": sum(r.path == OBSERVATIONS for r in backend.requests)}
    faults["ended_by_themselves"] = facts.pop("ended_by_themselves")
    faults["workers_left"] = facts.pop("workers_left")
    faults["short_of_the_plan"] = max(0, options.spans - facts["spans"]) + options.kills - facts["kills"]
    return {"passed": not any(faults.values()), **facts, "seconds": round(time.monotonic() - began), "faults": faults}


def main():
    parser = argparse.ArgumentParser(prog="chaos", description=__doc__.splitlines()[0])
    for name, default in {"processes": 8, "spans": 100_000, "kills": 200, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--seconds", type=float, default=1800, help="the most for the storm, and again for the rest")
    parser.add_argument("--settle", type=float, default=Timing().settle, help="at the end, the wait for ingestion")
    options = parser.parse_args()
    logging.basicConfig(level=logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="chaos-") as folder:
        result = run(Path(folder), options)
        if result["faults"]["lines_of_errors_logged"]:
            print(Path(folder, "errors.log").read_text()[:5000], file=sys.stderr)
    print(json.dumps(result, indent=2))
    return 0 if result["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
