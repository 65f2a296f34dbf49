"""Spans that always make the backend answer 500."""

import random
from dataclasses import replace

import pytest

from hermes_observability.model.destination import Result, Verdict
from hermes_observability.worker.delivery.shipper import StepResult
from support.backends import Status
from support.delivery import FAST, Memory, ids
from support.places import SERVERS, Langfuse, OtlpHttp, expected
from support.spans import many_spans

HASTY = replace(FAST, longest_suspicion=0)


@pytest.mark.parametrize(
    ("kind", "bad"), [*((kind, [7]) for kind in SERVERS), (OtlpHttp, [0, 39]), (OtlpHttp, range(0, 40, 2))], ids=str
)
def test_the_others_get_past_and_the_suspects_arrive_once_the_backend_is_fixed(place, backend, line, bad):
    spans = line.record(many_spans(40))
    backend.fatal = {spans[number].span_id for number in bad}
    line.run_until(lambda: line.stats.waiting == line.stats.suspects)
    spans += line.record(many_spans(3, prefix="later"))
    assert line.new_shipper().step() is StepResult.SENT
    assert backend.ids() == ids(spans) - backend.fatal
    assert (line.stats.suspects, line.stats.lost, line.stats.failing_since_ns) == (len(bad), {}, None)
    backend.fatal = set()
    assert line.drain().lost == {}
    assert place.copies() == expected(place, spans)


@pytest.mark.parametrize("kind", [Langfuse])
@pytest.mark.parametrize(("timing", "lost"), [(HASTY, {"rejected": 1}), (FAST, {})], ids=["after an hour", "before"])
def test_a_suspect_is_dropped_only_after_an_hour_of_failing_beside_spans_that_pass(place, backend, line, timing, lost):
    backend.fatal = ids(line.record(many_spans(2))[:1])
    line.run_until(lambda: line.stats.suspects)
    for number in range(5):  # each in a process of its own
        assert line.stats.waiting == 1
        line.record(many_spans(1, prefix=f"later-{number}"))
        line.new_shipper(timing=timing).step()
    assert (line.stats.delivered, line.stats.lost) == (6, lost)
    assert "HTTP 500" in line.stats.error_cause


@pytest.mark.parametrize("kind", [OtlpHttp])
def test_an_outage_drops_nothing_not_even_a_suspect_and_is_not_flooded(place, backend, open_line):
    line = open_line(place.spec(), HASTY)
    backend.fatal = ids(line.record(many_spans(2))[:1])
    line.run_until(lambda: line.stats.suspects)
    backend.fault = Status(500)
    for count in (0, 100):
        line.record(many_spans(count, prefix="later"))
        backend.requests.clear()
        for _ in range(20):
            line.shipper.step(at_once=True)
        assert len(backend.requests) <= 3 * 20
    assert (line.stats.waiting, line.stats.suspects, line.stats.lost) == (101, 1, {})


def test_failures_during_an_outage_do_not_count_against_a_suspect(open_line):
    memory, error = Memory(), Result(Verdict.RETRY, "HTTP 500", server_error=True)
    line = open_line(memory.spec(), HASTY)
    suspect = ids(line.record(many_spans(2))[:1])
    memory.answer = lambda spans: error if ids(spans) & suspect else None
    line.run_until(lambda: line.stats.suspects)
    for _ in range(10):  # nothing else is sent, so these look like an outage
        line.shipper.step(at_once=True)
    line.record(many_spans(1, prefix="later"))
    line.shipper.step(at_once=True)
    assert (line.stats.delivered, line.stats.waiting, line.stats.lost) == (2, 1, {})


def test_a_backend_that_fails_half_of_all_requests_gets_every_span_once(open_line):
    memory, chance = Memory(), random.Random(1)
    memory.answer = lambda _: Result(Verdict.RETRY, "HTTP 500", server_error=True) if chance.random() < 0.5 else None
    line, spans = open_line(memory.spec()), []
    for number in range(40):
        spans += line.record(many_spans(8, prefix=f"round-{number}"))
        line.shipper.step(at_once=True)
    assert line.drain().lost == {}
    assert sorted(span.span_id for span in memory.spans) == sorted(ids(spans))
