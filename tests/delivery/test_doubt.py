"""Langfuse is asked what arrived, and gets only the rest again."""

from dataclasses import replace

import pytest

from hermes_observability.worker.delivery.shipper import StepResult
from support.backends import Html, LoseReply, Reset, Status
from support.delivery import FAST
from support.langfuse_standin import OBSERVATIONS, TRACES
from support.places import PATIENT, Langfuse, expected, turns

pytestmark = pytest.mark.parametrize("kind", [Langfuse])


def lose_reply(backend, line):
    spans = line.record(turns())
    backend.script(LoseReply())
    assert line.shipper.step() is StepResult.FAILING
    return spans


def asked(backend):
    return sum(request.path == OBSERVATIONS for request in backend.requests)


def test_slow_ingestion_is_waited_for_without_holding_later_spans(place, backend, open_line):
    line, backend.ingestion_delay = open_line(place.spec(), PATIENT), 3600
    spans = lose_reply(backend, line) + line.record(turns(prefix="later"))
    line.run_until(lambda: asked(backend) >= 3)
    assert (line.stats.delivered, line.stats.in_doubt) == (6, 6)
    assert [request.path for request in backend.requests[:3]] == [TRACES, TRACES, OBSERVATIONS]
    backend.ingestion_delay = 0
    line.drain()
    assert place.copies() == expected(place, spans)


def test_only_what_did_not_arrive_is_sent_again(place, backend, line):
    spans = lose_reply(backend, line)
    del backend.spans[1:3]
    line.drain()
    assert place.copies() == expected(place, spans)


@pytest.mark.parametrize("fault", [Status(500), Status(429), Status(401), Html(), Reset()], ids=str)
def test_while_the_look_up_fails_nothing_is_sent_twice(place, backend, open_line, fault):
    line = open_line(place.spec(), replace(FAST, settle=0))
    spans, backend.fault = lose_reply(backend, line), fault
    line.run_until(lambda: asked(backend) >= 3)
    assert line.stats.in_doubt == 6 and OBSERVATIONS in line.stats.error_cause
    backend.script(None)
    spans += line.record(turns(prefix="later"))
    assert line.shipper.step(at_once=True) is StepResult.SENT and line.stats.in_doubt == 6
    backend.fault = None
    line.drain()
    assert place.copies() == expected(place, spans)


@pytest.mark.parametrize("version", [(3, 150), (3, 225)], ids=str)
def test_without_the_look_up_route_the_batch_goes_again(place, backend, line, version):
    backend.version = version
    spans = lose_reply(backend, line)
    assert line.drain().delivered == 6
    assert place.copies() == expected(place, spans, 2)


def test_where_only_the_look_up_is_forbidden_doubt_does_not_last_for_ever(place, backend, open_line):
    line = open_line(place.spec(), replace(FAST, longest_doubt=0))
    spans = line.record(turns())
    backend.script(Reset(), Status(403), None, Status(403))
    for _ in range(2):
        line.shipper.step(at_once=True)
    assert line.stats.in_doubt == 6  # so far it may be the keys
    spans += line.record(turns(prefix="later"))
    line.shipper.step(at_once=True)
    assert line.stats.in_doubt == 0
    line.drain()
    assert place.copies() == expected(place, spans)


@pytest.mark.parametrize(("fault", "between"), [(None, 3600), (Status(429, retry_after=3600), 0)], ids=str)
def test_questions_keep_to_the_rate_limit_unless_somebody_says_to_try(place, backend, open_line, fault, between):
    line, backend.ingestion_delay = open_line(place.spec(), replace(PATIENT, between_questions=between)), 3600
    lose_reply(backend, line)
    backend.script(fault)
    line.run_until(lambda: asked(backend))
    for _ in range(20):
        line.record(turns(prefix="later"))
        line.shipper.step()
    assert asked(backend) == 1
    line.shipper.step(at_once=True)
    assert asked(backend) == 2
