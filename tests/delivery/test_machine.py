"""Any order of recording, sending, failing, dying and pruning keeps the stats true and sends nothing twice."""

import shutil
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from hermes_observability.journal.database import Journal
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.processes import ProcessLock
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.recovery import recover
from hermes_observability.journal.retention import prune, purge
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import Result, Verdict
from hermes_observability.model.spans import Kind, Origin
from hermes_observability.worker.delivery.shipper import Shipper
from hermes_observability.worker.delivery.timing import Timing
from support.delivery import Killed, Memory, balanced, ids, noise, opened, stored
from support.spans import make_span, model_span

FAULTS = ["retry", "blocked", "rejected", "too_large", "in_doubt", "lost reply", "killed before", "killed after"]
processes, places = st.integers(0, 1), st.integers(0, 1)


class Backend(Memory):
    """`fault` meets the request after `grace` others, and every later one, until the step is over."""

    def __init__(self, can_confirm, poison):
        super().__init__()
        self.can_confirm, self.poison, self.batch_bytes = can_confirm, poison, 8000
        self.fault, self.grace, self.unanswered, self.refused = None, 0, Counter(), set()

    def send(self, spans):
        self.grace -= 1
        fault = self.fault if self.grace < 0 else None
        if fault == "killed before":
            raise Killed
        if fault in ("rejected", "too_large") or ids(spans) & self.poison:
            self.refused |= ids(spans) if len(spans) == 1 else set()
            return Result(Verdict.TOO_LARGE if fault == "too_large" else Verdict.REJECTED)
        if fault in list(Verdict):
            return Result(Verdict(fault))
        result = super().send(spans)
        if fault:
            self.unanswered.update(ids(spans))
        if fault == "killed after":
            raise Killed
        return Result(Verdict.IN_DOUBT) if fault else result

    def arrived(self, spans):
        return Result(Verdict.RETRY) if self.fault == "retry" else super().arrived(spans)


class Process:
    def __init__(self, folder, specs):
        self.journal, self.running = Journal(folder), []
        self.process_lock = ProcessLock(self.journal)
        self.process_lock.announce(Origin(), {})
        self.writer, self.outboxes = Writer(self.journal, self.process_lock.id), bind(self.journal, specs)
        self.shippers = [Shipper(Outbox(self.journal, id), s, Timing(settle=0)) for id, s in self.outboxes.items()]

    def die(self):
        self.process_lock.leave()
        for shipper in self.shippers:
            shipper.close()
        self.journal.close()


class Delivery(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.poison = Path(tempfile.mkdtemp()), set()
        self.backends = [Backend(True, self.poison), Backend(False, self.poison)]
        self.specs = [self.backends[0].spec("asked"), self.backends[1].spec("never asked", capture="metadata")]
        self.processes = [Process(self.folder, self.specs) for _ in range(2)]
        self.observer = Journal(self.folder)
        self.committed, self.finished, self.removed = {}, set(), set()
        self.histories = {"a": [], "b": []}

    def _record(self, process, spans):
        self.processes[process].writer.record(spans, self.processes[process].outboxes)
        self.committed |= {span.span_id: span for span in spans}
        self.finished |= ids(span for span in spans if span.end_ns)

    @rule(process=processes, session=st.sampled_from("ab"), old=st.booleans(), bad=st.booleans(), ends=st.booleans())
    def record(self, process, session, old, bad, ends):
        turn = len(self.committed)
        where = {"turn": turn, "start_ns": time.time_ns() - old * 10**16, "attributes": {attr.SESSION_ID: session}}
        self.histories[session] = [*self.histories[session], {"role": "user", "content": noise(turn, 400)}]
        call = model_span(content={"messages": self.histories[session]}, **where)
        running = [make_span(content={"input": noise(turn, 400)}, **where), make_span(kind=Kind.TURN, **where)]
        self.poison |= {call.span_id} if bad else set()
        self._record(process, [call, *(running if ends else map(opened, running))])
        self.processes[process].running += [] if ends else running

    @precondition(lambda self: any(process.running for process in self.processes))
    @rule(process=processes)
    def finish(self, process):
        spans, self.processes[process].running = self.processes[process].running, []
        self._record(process, spans)

    @rule(process=processes, place=places, fault=st.none() | st.sampled_from(FAULTS), grace=st.integers(0, 2))
    def send(self, process, place, fault, grace):
        self.backends[place].fault, self.backends[place].grace = fault, grace
        try:
            self.processes[process].shippers[place].step(at_once=True)
        except Killed:
            self.crash(process)
        self.backends[place].fault = None

    @rule(process=processes, place=places, fault=st.sampled_from(["lost reply", "killed after"]))
    def send_a_new_turn_and_never_hear(self, process, place, fault):
        self.record(process, "a", old=False, bad=False, ends=True)
        self.send(process, place, fault, 0)

    @rule(process=processes)
    def crash(self, process):
        self.finished |= ids(self.processes[process].running)
        self.processes[process].die()
        self.processes[process] = Process(self.folder, self.specs)
        recover(self.processes[process].journal)

    @rule(process=processes)
    def crash_in_mid_commit(self, process):
        dying = self.processes[process]
        with suppress(Killed), dying.journal.write():
            dying.writer.record([*dying.running, make_span(turn="never committed")], dying.outboxes)
            raise Killed
        self.crash(process)

    @rule(how=st.sampled_from(["age", "size", "purge"]))
    def prune(self, how):
        before = stored(self.observer)
        running = {span.root_id for span in before if span.end_ns is None}
        if how != "purge":
            prune(self.observer, 30, 1000 if how == "age" else 0.001)
        elif not running:
            purge(self.observer, TurnFilter(session="a"))
        after = stored(self.observer)
        gone = [span for span in before if span.span_id not in ids(after)]
        assert not {span.root_id for span in gone} & (running | {span.root_id for span in after})
        self.removed |= ids(gone)

    @invariant()
    def the_journal_has_what_was_committed(self):
        found = stored(self.observer)
        assert ids(found) == set(self.committed) - self.removed
        assert all(span.content == self.committed[span.span_id].content for span in found)

    @invariant()
    def the_books_are_true(self):
        for stats, backend in zip(balanced(self.observer), self.backends, strict=True):
            got, unanswered = ids(backend.spans), set(backend.unanswered)
            assert stats.recorded == len(self.finished)
            assert len(got - unanswered) <= stats.delivered <= len(got)

    @invariant()
    def nothing_is_sent_twice_but_after_an_unanswered_attempt_where_nobody_can_be_asked(self):
        for backend in self.backends:
            for span_id, copies in Counter(span.span_id for span in backend.spans).items():
                assert copies <= 1 + (0 if backend.can_confirm else backend.unanswered[span_id])

    def teardown(self):
        try:
            self._all_arrives_in_the_end()
        finally:
            for process in self.processes:
                process.die()
            self.observer.close()
            shutil.rmtree(self.folder)

    def _all_arrives_in_the_end(self):
        for process in range(2):
            self.crash(process)
        self.poison.clear()
        for place, backend in enumerate(self.backends):
            for _ in range(balanced(self.observer)[place].waiting + 1):
                self.send(0, place, None, 0)
            stats, missing = balanced(self.observer)[place], set(self.committed) - ids(backend.spans)
            assert not stats.waiting and missing <= self.removed | backend.refused
            assert len(missing) <= sum(stats.lost.values())
        assert not any(span.content for span in self.backends[1].spans)
        self.nothing_is_sent_twice_but_after_an_unanswered_attempt_where_nobody_can_be_asked()


Delivery.TestCase.settings = settings(max_examples=40, stateful_step_count=25)
TestDelivery = Delivery.TestCase
