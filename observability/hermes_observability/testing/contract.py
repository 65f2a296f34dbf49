"""The tests of the delivery contract."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from hermes_observability.config.discovery import discover
from hermes_observability.config.settings import Settings
from hermes_observability.model import attributes as attr
from hermes_observability.model import ids
from hermes_observability.model.destination import Destination, Result
from hermes_observability.model.spans import Content, Kind, Message, Outcome, Span
from hermes_observability.testing.pipeline import Killed, Pipeline
from hermes_observability.worker.delivery.shipper import Shipper, StepResult


class Backend:
    """What the contract needs of the server, or the stand-in, that a destination sends to."""

    #: Whether a span that is sent again after a crash is still there only once.
    exactly_once = False

    def settings(self) -> Mapping[str, object]:
        """An entry of the `destinations` setting that sends to it."""
        raise NotImplementedError

    def env(self) -> Mapping[str, str]:
        """The variables that those settings name."""
        return {}

    def received(self) -> Iterable[str]:
        """The id of each span that it has, as many times as it has it."""
        raise NotImplementedError

    def keeps(self, span: Span) -> bool:
        """Whether `received` lists such a span."""
        return True

    def break_down(self) -> None:
        """Take nothing until `fix` is called."""
        raise NotImplementedError

    def fix(self) -> None:
        raise NotImplementedError


def sample_turns(count: int = 2, seed: object = "") -> list[Span]:
    """Finished turns of three spans each: a model call, a tool whose result names its span, and the turn itself."""
    reply = Message(role="assistant", content=None)
    reply["tool_calls"] = [{"id": "call", "type": "function", "function": {"name": "terminal", "arguments": "{}"}}]
    shared = {attr.SESSION_ID: "session-1", attr.PLATFORM: "cli", attr.TURN_KIND: "user"}
    spans = []
    for number in range(count):
        root, call, tool = (ids.span_id(seed, number, name) for name in ("turn", "call", "tool"))
        now, names = time.time_ns(), (ids.trace_id(seed, number), root, None, root, Kind.TURN, "invoke_agent hermes")
        turn = Span(*names, now, now + 1000, Outcome.OK, shared, {"input": "Go", "output": "Done"})
        asks = Content(messages=[{"role": "user", "content": "Go"}], reply=reply)
        steps = (
            (call, Kind.MODEL, "chat sample", {attr.REQUEST_MODEL: "sample"}, asks),
            (
                *(tool, Kind.TOOL, "execute_tool terminal", {attr.TOOL_NAME: "terminal", attr.TOOL_CALL_ID: "call"}),
                Content(input={}, output=f"result of {tool}"),
            ),
        )
        for id, kind, name, more, content in steps:
            step = replace(turn, span_id=id, parent_id=root, kind=kind, name=name)
            spans.append(replace(step, attributes=shared | more, content=content))
        spans.append(turn)
    return spans


class DeliveryContract:
    """The tests that every destination must pass.

    Subclass it under a name that starts with `Test`, and give it a fixture `backend` that returns a Backend.
    """

    def test_all_arrives_once(self, backend: Backend, tmp_path: Path) -> None:
        with _pipeline(backend, tmp_path) as line:
            spans = line.record(sample_turns())
            stats = line.drain()
            _check(backend, spans)
            assert (stats.delivered, stats.error_cause) == (len(spans), None), stats
            assert line.shipper.step() is StepResult.IDLE

    def test_an_outage_is_explained_and_loses_nothing(self, backend: Backend, tmp_path: Path) -> None:
        backend.break_down()
        with _pipeline(backend, tmp_path) as line:
            spans, other = list[Span](), line.new_shipper()
            for number, shipper in enumerate([line.shipper, other] * 2):
                spans += line.record(sample_turns(1, number))
                shipper.step(at_once=True)
                shipper.flush()
                stats = line.stats
                assert stats.failing_since_ns, "The backend is down, but the destination reported no failure."
                assert stats.error_cause and stats.error_fix, "A failure needs a cause and a fix."
                assert not stats.in_doubt, "The backend took nothing: return RETRY or BLOCKED, and do not raise."
            backend.fix()
            stats = line.drain()
            other.flush()
            _check(backend, spans)
            assert (stats.lost, stats.failing_since_ns) == ({}, None), stats

    def test_a_kill_before_the_request_leaves_loses_nothing(self, backend: Backend, tmp_path: Path) -> None:
        with _pipeline(backend, tmp_path) as line:
            spans = line.record(sample_turns())
            _kill(line.shipper, after_sending=False)
            assert line.stats.in_doubt == len(spans), line.stats
            assert line.drain(line.new_shipper()).failing_since_ns is None, line.stats
            _check(backend, spans)

    def test_a_kill_after_sending_doubles_only_where_that_is_declared(self, backend: Backend, tmp_path: Path) -> None:
        with _pipeline(backend, tmp_path) as line:
            spans = line.record(sample_turns())
            _kill(line.shipper, after_sending=True)
            assert line.drain(line.new_shipper()).delivered == len(spans), line.stats
            _check(backend, spans, 1 if backend.exactly_once else 2)

    def test_the_next_process_finishes_what_a_killed_one_put_off(self, backend: Backend, tmp_path: Path) -> None:
        with _pipeline(backend, tmp_path) as line:
            spans = line.record(sample_turns())
            line.run_until(lambda: not line.stats.waiting)
            line.new_shipper().flush()
            _check(backend, spans)

    def test_two_processes_send_each_span_once(self, backend: Backend, tmp_path: Path) -> None:
        with _pipeline(backend, tmp_path) as line:
            done, spans = threading.Event(), list[Span]()
            threads = [threading.Thread(target=line.run_until, args=(done.is_set, line.new_shipper())) for _ in "ab"]
            for thread in threads:
                thread.start()
            try:
                for number in range(12):
                    spans += line.record(sample_turns(1, number))
                    time.sleep(0.003)
                while line.stats.waiting and all(thread.is_alive() for thread in threads):
                    time.sleep(0.01)
            finally:
                done.set()
                for thread in threads:
                    thread.join()
            line.shipper.flush()
            _check(backend, spans)


@contextmanager
def _pipeline(backend: Backend, folder: Path) -> Iterator[Pipeline]:
    found = discover(Settings(destinations={"test": dict(backend.settings())}), backend.env(), ())
    assert found.specs and all(problem.notice for problem in found.problems), found.problems
    line = Pipeline(folder / "journal", found.specs[0])
    try:
        yield line
    finally:
        line.close()


def _check(backend: Backend, spans: Sequence[Span], times: int = 1) -> None:
    got, wanted = Counter(backend.received()), Counter({span.span_id: times for span in spans if backend.keeps(span)})
    assert wanted, "The backend keeps no span, so nothing can be checked."
    assert got == wanted, f"Missing: {dict(wanted - got)}. Too many: {dict(got - wanted)}."


def _kill(shipper: Shipper, *, after_sending: bool) -> None:
    destination = shipper.connect()
    assert isinstance(destination, Destination), destination
    send = destination.send

    def dying(spans: Sequence[Span]) -> Result:
        if after_sending:
            send(spans)
        raise Killed

    destination.send = dying  # type: ignore[method-assign]
    with suppress(Killed):
        shipper.step()
    shipper.close()
