"""Replays events into NeMo Relay, in a process of its own.

Relay's exporters take every event of their process, and it has one configuration a process. Here they can neither
see Hermes's own events nor disturb its configuration. This file is run by its path and imports nothing of ours.

It reads a job and then calls, one JSON value a line, up to `null`. It writes the result's lines to a file as they come,
and empty lines as a sign of life. If it fails, it leaves only the reason there, and exits with FAILED.
"""

from __future__ import annotations

import asyncio
import faulthandler
import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from importlib import import_module
from typing import Any

FAILED = 3
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

Calls = Iterable[list[Any]]
Runs = list[list[int]]  # ranges of positions among the shared values
Write = Callable[[str], None]


class StageFailed(Exception):
    """An error in Relay. Its arguments are the stage (such as `spans` or `delivery`) and what Relay said."""


class SharedValues:
    """The messages and tool definitions that requests have in common."""

    def __init__(self) -> None:
        self._values: list[Any] = []

    def add(self, value: object) -> None:
        self._values.append(value)

    def for_relay(self, runs: Runs) -> object:
        return self._at(runs)

    def _at(self, runs: Runs) -> list[Any]:
        return [value for start, end in runs for value in self._values[start:end]]


class SharedTexts(SharedValues):
    """The same as JSON text, for output that only repeats them. Relay gets a reference, which `expand` replaces.

    Relay would convert each message again for every request, which takes most of a long turn's time.
    """

    def __init__(self) -> None:
        super().__init__()
        self._key = os.urandom(16).hex()  # so that no content can pass for a reference
        self._reference = re.compile(rf'{{"{self._key}":([][,0-9]+)}}')

    def add(self, value: object) -> None:
        super().add(json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True))

    def for_relay(self, runs: Runs) -> object:
        return {self._key: runs}

    def expand(self, line: str) -> str:
        return self._reference.sub(lambda found: f"[{','.join(self._at(json.loads(found[1])))}]", line)


class Replayer:
    """The caller of Relay, for the nodes of events.py."""

    def __init__(self, relay: Any, after_step: Callable[[], object] = lambda: None) -> None:
        self.relay, self._after_step = relay, after_step
        self.shared = SharedValues()
        self.tool_uuids: dict[str, str] = {}  # by span id
        self.span_ids: dict[str, str] = {}  # by Relay's uuid

    def trees(self, calls: Calls) -> Iterator[None]:
        """Pauses after each tree."""
        for name, *arguments in calls:
            if name == "share":
                self.shared.add(arguments[0])
                continue
            try:
                with self.relay.use_scope_stack(self.relay.create_scope_stack()):
                    self._play(arguments[0], None)
            except (ValueError, RecursionError) as error:
                raise StageFailed("spans", type(error).__name__) from error
            self.relay.subscribers.flush()
            yield

    def _play(self, node: dict[str, Any], scope: Any) -> None:
        relay, name, kind = self.relay, node["name"], node["kind"]
        start = {"handle": scope, "metadata": node["metadata"], "timestamp": _time(node["start"])}
        end = {"metadata": node["metadata"] | node.get("status", {}), "timestamp": _time(node["end"])}
        if kind == "mark":
            relay.scope.event(name, data=node["input"], **start)
            return
        if kind == "llm":
            lists = {key: self.shared.for_relay(runs) for key, runs in node["shared"].items()}
            request = relay.LLMRequest({}, node["input"] | lists)
            handle = relay.llm.call(name, request, model_name=node["model"], **start)
            relay.llm.call_end(handle, node["output"], response_codec=relay.codecs.OpenAIChatCodec(), **end)
            if lists:
                relay.subscribers.flush()  # or its queue would hold every request of the turn
            self._after_step()
        elif kind == "tool":
            handle = relay.tools.call(name, node["input"], tool_call_id=node["call_id"], **start)
            self.tool_uuids[node["id"]] = str(handle.uuid)
            self._children(node, scope)
            relay.tools.call_end(handle, relay.ToolExecutionResult(node["output"]), **end)
        else:
            scope_type = relay.ScopeType.Agent if kind == "agent" else relay.ScopeType.Function
            handle = relay.scope.push(name, scope_type, input=node["input"], **start)
            self._children(node, handle)
            relay.scope.pop(handle, output=node["output"], **end)
        self.span_ids[str(handle.uuid)] = node["id"]

    def _children(self, node: dict[str, Any], scope: Any) -> None:
        for child in node["children"]:
            self._play(child, scope)


def _time(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def _atof(replayer: Replayer, calls: Calls, job: dict[str, Any], write: Write) -> None:
    failures: list[OSError] = []  # Relay would swallow them
    replayer.shared = shared = SharedTexts()

    def take(event: Any) -> None:
        line = shared.expand(event.to_json())
        # ATOF has a subagent under the tool that started it. Relay's API takes no tool as a parent.
        if event.name == "hermes.subagent" and (tool := replayer.tool_uuids.get(event.metadata["hermes.parent_id"])):
            line = json.dumps(json.loads(line) | {"parent_uuid": tool}, separators=(",", ":"))
        elif event.name == "skill.load":  # Relay's own mark; convertible.py says why marks have no data
            moved = {"data": None, "metadata": event.metadata | {"hermes.data": event.data}}
            line = json.dumps(json.loads(line) | moved, separators=(",", ":"))
        try:
            write(line)
        except OSError as error:
            failures.append(error)

    replayer.relay.subscribers.register("lines", take)
    for _ in replayer.trees(calls):
        if failures:
            raise failures[0]


def _atif(replayer: Replayer, calls: Calls, job: dict[str, Any], write: Write) -> None:
    """The steps of each tree, with our span ids for Relay's random ones, so that a second replay gives the same."""
    exporter = replayer.relay.AtifExporter("session", "agent", "version")
    exporter.register("steps")
    for _ in replayer.trees(calls):
        text = json.dumps(json.loads(exporter.export_json())["steps"])
        write(_UUID.sub(lambda found: replayer.span_ids.get(found[0], found[0]), text))
        exporter.clear()


def _plugins(replayer: Replayer, calls: Calls, job: dict[str, Any], write: Write) -> None:
    """Relay's warnings about the configuration."""

    async def activated() -> None:
        try:
            activation = await replayer.relay.plugin.initialize(job["config"], job["empty_file"])
        except (ValueError, RuntimeError, OSError) as error:
            raise StageFailed("configuration", str(error)) from error
        await asyncio.to_thread(list, replayer.trees(calls))  # Relay refuses to flush inside an event loop
        failures = []
        try:
            await activation.close()
        except RuntimeError as error:
            failures = [str(error)]
        report = activation.report["config"]
        # In any turn longer than a minute, Relay also notes that it has forgotten scopes which had ended.
        noted = [each for each in report.get("runtime_diagnostics", ()) if not each["code"].endswith("_expired")]
        if failures := [each["message"] for each in noted] or failures:
            raise StageFailed("delivery", failures[0])
        for each in report["diagnostics"]:
            write(json.dumps(each["message"]))

    asyncio.run(activated())


def _follow(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.05)
    os._exit(1)


def main(site: str, parent: str, seconds: str) -> None:
    writing = threading.RLock()  # Relay delivers events on a thread of its own
    renew_at = 0.0

    def write(line: str = "") -> None:
        nonlocal renew_at
        rest = memoryview(f"{line}\n".encode())
        with writing:
            if time.monotonic() >= renew_at:  # each renewal starts a thread
                renew_at = time.monotonic() + 1
                faulthandler.dump_traceback_later(float(seconds), exit=True)  # fires even while Relay holds the GIL
            while rest:
                rest = rest[os.write(answer, rest) :]

    if os.name == "posix":
        threading.Thread(target=_follow, args=(int(parent),), daemon=True).start()
    os.umask(0o077)  # for the files that Relay's own exporters write
    answer = os.dup(1)
    os.dup2(2, 1)
    sys.path.append(site)
    try:
        write()
        replayer = Replayer(import_module("nemo_relay"), write)
        calls = iter(lambda: json.loads(sys.stdin.buffer.readline()), None)
        job = next(calls)
        {"atof": _atof, "atif": _atif, "plugins": _plugins}[job["format"]](replayer, calls, job, write)
        os._exit(0)
    except StageFailed as failure:
        status = list(failure.args)
    except OSError as error:
        status = ["disk", str(error.strerror)]
    except Exception as error:
        status = ["relay", f"{type(error).__name__}: {error}"]
    writing.acquire()  # for good, as Relay may still have events to deliver
    os.ftruncate(answer, 0)
    os.lseek(answer, 0, os.SEEK_SET)
    write(json.dumps(status))
    os._exit(FAILED)  # Relay's finalizers would try the endpoint again


if __name__ == "__main__":
    main(*sys.argv[1:])
