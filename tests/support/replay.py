"""Recordings of real Hermes, played through the real recorder into a real journal."""

import json
import marshal
import re
import tempfile
from pathlib import Path

from hermes_observability.agent import wire
from hermes_observability.agent.hooks import prepare
from hermes_observability.demo.home import plugin_settings
from hermes_observability.demo.turn import PRICES
from hermes_observability.hermes import hooks
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.folder import wait_for_workers
from hermes_observability.journal.queries import list_turns
from hermes_observability.journal.recovery import recover
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model import attributes as attr
from hermes_observability.worker.recording.recorder import Recorder
from support import recordings

_parts = re.split(r"^== (.+)\n", (recordings.FOLDER / "trees.txt").read_text(), flags=re.MULTILINE)
#: The right tree of each recording, as `outline` writes it.
TREES = dict(zip(_parts[1::2], _parts[2::2], strict=True))
_SEEN_BY_MIDDLEWARE = (hooks.MIDDLEWARE, hooks.RETURNED, hooks.RAISED)
_ALWAYS = (*hooks.HOOKS, *hooks.SIDE_CALL_HOOKS, *hooks.NEWER_HOOKS)


def piped(arguments):
    """As the worker gets them."""
    return marshal.loads(wire.frame(1, "", 0, arguments)[wire.HEADER.size :])[2]


def calls_of(name, *, requests="middleware", shift_ns=0):
    """For each process of the recording: the calls that the plugin gets, and whether it saw the process end."""
    calls, meta = recordings.load(name)
    if not any(call.hook == hooks.MIDDLEWARE and call.thread != "plugin-host-rpc" for call in calls):
        requests = "hook"
    wanted = (
        *_ALWAYS,
        *((*_SEEN_BY_MIDDLEWARE, hooks.SCRIPT_TOOL) if requests == "middleware" else [hooks.REQUEST_HOOK]),
    )
    exits = {probe["pid"]: probe["time"] for probe in meta["probes"] if probe["probe"] == "logging_shutdown"}
    cron_runs = [probe["execution"] for probe in meta["probes"] if probe["probe"] == "cron"]
    outage_waits = any(probe.get("waits_out_outages") for probe in meta["probes"])
    processes, contexts = {}, {}
    for call in calls:
        if call.hook not in wanted or (call.hook == hooks.SCRIPT_TOOL and call.kwargs["tool_call_id"]):
            continue
        arguments = dict(call.kwargs)
        if call.hook == hooks.MIDDLEWARE:
            contexts[arguments["api_request_id"]] = {k: v for k, v in arguments.items() if k != "request"}
        elif call.hook in _SEEN_BY_MIDDLEWARE:
            arguments = {**contexts[arguments["api_request_id"]], **arguments}
        if call.hook == hooks.RAISED:
            arguments["error"] = {**arguments["error"], "message": arguments["error"]["text"]}
        prepare(call.hook, arguments)
        arguments.pop("_env", None)
        arguments = piped(arguments)
        if call.hook == "pre_llm_call":
            arguments |= {"_thread": call.thread, "_asker": call.context.get("HERMES_SESSION_KEY", "")}
            arguments["_cron_run"] = cron_runs and (cron_runs.pop(0) or {}).get("value")
            arguments["_message"] = [call.context.get(f"HERMES_SESSION_{id}_ID", "") for id in ("CHAT", "MESSAGE")]
        elif call.hook == "api_request_error":
            arguments["_outage_waits"] = outage_waits
        processes.setdefault(call.pid, []).append((call.hook, int(call.time * 1e9) + shift_ns, arguments))
    return [(seen, int(exits[pid] * 1e9) + shift_ns if pid in exits else None) for pid, seen in processes.items()]


def play(home, calls, exit_ns):
    """As one process that exits then, or with None is killed."""
    recorder = Recorder(Path(home), None, {})
    for call in calls:
        recorder.tick(call[1])
        recorder.handle(*call)
        recorder.commit()
    if exit_ns:
        recorder.close_turns(exit_ns)
        recorder.commit(final=True)
    recorder.close()
    with Journal(data_directory(Path(home))) as journal:
        recover(journal)


def configure(home, settings):
    Path(home).mkdir(parents=True, exist_ok=True)
    (Path(home) / "config.yaml").write_text(json.dumps(plugin_settings(settings)))


def replay_into(home, *names, **options):
    """A home without a config.yaml gets one with the demo's prices. `shift_ns` moves the times."""
    if not (Path(home) / "config.yaml").exists():
        configure(home, {"prices": PRICES})
    for name in names:
        for calls, exit_ns in calls_of(name, **options):
            play(home, calls, exit_ns)


def recorded(home):
    """All spans with their content, turn by turn, once the workers of agents that have ended have ended too."""
    assert wait_for_workers(data_directory(Path(home)), 300, until_sent=True)
    with Journal(data_directory(Path(home)), read_only=True) as journal:
        reader, turns = SpanReader(journal), list_turns(journal, sort="oldest")
        return [span for turn in turns for span in reader.of_turn(turn.root_id, content=True)]


def replay(name, **options):
    with tempfile.TemporaryDirectory() as home:
        replay_into(home, name, **options)
        return recorded(home)


def outline(spans):
    """The trees as text, without what differs from run to run."""
    ids, lines = {span.span_id for span in spans}, []

    def add(span, depth):
        notes = [kind if span.kind == "turn" and (kind := span.text(attr.TURN_KIND)) != "user" else None]
        notes += [span.text(attr.SIDE_TASK), span.text(attr.APPROVAL_CHOICE), span.outcome or "open"]
        notes += [f"({span.text(attr.ERROR_TYPE)})" if span.text(attr.ERROR_TYPE) else None]
        notes += [f"{span.usage.total} tokens" if span.usage else None]
        lines.append("  " * depth + f"{span.name}: " + " ".join(filter(None, notes)))
        for child in sorted((child for child in spans if child.parent_id == span.span_id), key=_start):
            add(child, depth + 1)

    for root in sorted((span for span in spans if span.parent_id not in ids), key=_start):
        add(root, 0)
    return "\n".join(lines) + "\n"


def _start(span):
    return span.start_ns
