"""The rest of the delivery contract, for the destinations that are servers."""

import time
from itertools import pairwise

import pytest

from hermes_observability.worker.delivery.shipper import StepResult
from support.backends import Drip, Hang, Html, LoseReply, Partial, Redirect, Reset, Status
from support.certificates import Certificates
from support.delivery import ids
from support.places import PATIENT, SERVERS, OtlpGrpc, OtlpHttp, expected, turns, warnings
from support.spans import make_span, many_spans

servers = pytest.mark.parametrize("kind", SERVERS)


@servers
@pytest.mark.parametrize(
    "fault",
    [*map(Status, (400, 401, 403, 404, 413, 429, 500, 502, 503, 504)), Reset(), Redirect(), Html(), Hang(), Drip()],
    ids=str,
)
def test_a_backend_that_fails_every_request_gets_all_once_it_is_fixed(place, backend, open_line, fault, caplog):
    silent = isinstance(fault, Hang | Drip)
    line = open_line(place.spec(timeout=0.2 if silent else 60))
    spans, backend.fault = line.record(turns(3)), fault
    for _ in range(2):
        line.shipper.step(at_once=True)
    stats = line.stats
    assert (stats.waiting, stats.lost) == (9, {}) and stats.failing_since_ns and backend.url in stats.error_cause
    backend.fault = None
    assert line.drain(line.new_shipper(place.spec())).failing_since_ns is None
    # On a loaded machine, a request that timed out may be read only after the fixing.
    assert place.copies() >= expected(place, spans) if silent else place.copies() == expected(place, spans)
    assert len(warnings(caplog)) == 2


@servers
def test_a_backend_that_takes_only_empty_requests_keeps_the_data_and_is_not_flooded(backend, line):
    backend.rejected = ids(line.record(many_spans(500)))
    assert line.shipper.step() is StepResult.FAILING
    assert (line.stats.waiting, line.stats.lost, line.stats.error_verdict) == (500, {}, "blocked")
    assert len(backend.requests) < 25


@servers
def test_a_bad_certificate_keeps_the_data_until_its_authority_is_named(kind, stack, tmp_path, open_line):
    certificates = Certificates(tmp_path / "tls")
    place = kind(stack, tmp_path, tls=certificates)
    line = open_line(place.spec())
    spans = line.record(turns())
    assert line.shipper.step() is StepResult.FAILING
    assert "certificate" in (line.stats.error_cause + line.stats.error_fix).lower() and not place.backend.requests
    line.drain(line.new_shipper(place.spec(certificate=str(certificates.authority))))
    assert place.copies() == expected(place, spans)


@servers
def test_wrong_keys_keep_the_data_until_they_are_fixed(place, backend, open_line):
    backend.required_headers = {"x-key": "right"}
    wrong = {"HERMES_LANGFUSE_SECRET_KEY": "mistyped", "HEADERS": "x-key=mistyped"}
    line = open_line(place.spec(wrong, headers_env="HEADERS"))
    spans = line.record(turns())
    assert line.shipper.step() is StepResult.FAILING
    assert (line.stats.error_verdict, line.stats.waiting) == ("blocked", 6)
    assert open_line(place.spec({"HEADERS": "x-key=right"}, headers_env="HEADERS")).drain().delivered == 6
    assert place.copies() == expected(place, spans)


@servers
@pytest.mark.parametrize("bad", [[0], [39], [3, 4, 20], range(39), range(0, 40, 2)], ids=str)
def test_poison_spans_are_isolated_and_counted(place, backend, line, bad):
    spans = line.record(many_spans(40))
    backend.rejected = {spans[number].span_id for number in bad}
    line.shipper.step()
    spans += line.record(many_spans(1, prefix="later"))
    stats = line.drain()
    assert place.copies() == expected(place, [span for span in spans if span.span_id not in backend.rejected])
    assert (stats.lost, stats.failing_since_ns, line.shipper.settled) == ({"rejected": len(bad)}, None, 41)


@servers
def test_a_lone_refused_span_waits_until_another_is_taken(backend, line):
    backend.rejected = ids(line.record(many_spans(1)))
    assert line.shipper.step() is StepResult.FAILING and line.stats.waiting == 1
    line.record(many_spans(1, prefix="later"))
    stats = line.drain()
    assert (stats.delivered, stats.lost, stats.failing_since_ns) == (1, {"rejected": 1}, None)


@servers
@pytest.mark.parametrize("refusals", [1, 4, 6, 9])
def test_a_backend_that_is_fixed_in_mid_search_loses_nothing(place, backend, line, refusals):
    spans = line.record(many_spans(8))
    backend.script(*[Status(400)] * refusals)
    line.drain()
    assert place.copies() == expected(place, spans)


@servers
def test_too_large_is_split_and_then_shrunk(place, backend, line):
    backend.max_bytes = 9000
    giant = make_span("giant", content={"output": "long " * 2300})
    spans = line.record([*many_spans(10, chars=1000), giant, *many_spans(10, chars=1000, prefix="later")])
    assert line.drain().lost == {}
    assert place.copies() == expected(place, spans)
    cut = [span.name for span in backend.spans if "[cut from" in str(span.attributes)]
    assert cut == ["giant"]


@servers
def test_a_span_too_large_even_without_content_is_counted(place, backend, line):
    backend.max_bytes = 9000
    giant = make_span("g" * 10_000, content={"output": "text"})
    _, *rest = line.record([giant, *many_spans(3)])
    assert line.drain().lost == {"too_large": 1}
    assert place.copies() == expected(place, rest)


@pytest.mark.parametrize("kind", [OtlpHttp, OtlpGrpc])
def test_a_partial_rejection_is_counted_and_not_sent_again(backend, line):
    line.record(turns())
    backend.script(Partial(2))
    stats = line.drain()
    assert (stats.delivered, stats.lost, len(backend.spans), len(backend.requests)) == (4, {"rejected": 2}, 4, 1)
    assert "dropped 2" in stats.error_cause


@servers
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_every_process_until_one_is_told_to_try(backend, line, as_date):
    line.record(turns())
    backend.script(Status(429, retry_after=1000, as_date=as_date))
    other = line.new_shipper()
    assert (line.shipper.step(), other.step(), len(backend.requests)) == (StepResult.FAILING, StepResult.FAILING, 1)
    assert 800 < other.due_in <= 1000
    assert line.new_shipper().step(at_once=True) is StepResult.SENT
    line.record(turns(prefix="later"))
    assert other.step() is StepResult.SENT


@servers
def test_sending_goes_on_by_itself_after_retry_after(backend, line):
    line.record(turns())
    backend.script(Status(503, retry_after=0.3))
    line.drain()
    first, second = backend.requests[:2]
    assert second.at - first.at >= 0.3


@servers
def test_the_pace_is_kept_across_processes(backend, line):
    line.record(many_spans(4))
    shippers, starts = [line.shipper, line.new_shipper()], []
    for shipper in shippers:
        destination = shipper.connect()
        destination.pace, destination.batch_bytes = 0.1, 1
        destination.send = lambda spans, send=destination.send: starts.append(time.monotonic()) or send(spans)
    assert [shippers[turn].step() for turn in (0, 0, 1, 0)] == [StepResult.SENT] * 4
    assert min(later - earlier for earlier, later in pairwise(starts)) >= 0.099


@servers
@pytest.mark.parametrize("fault", [LoseReply(), Hang(store=True), Drip(store=True, in_body=True)], ids=str)
def test_a_lost_reply_doubles_only_where_nobody_can_be_asked(place, backend, open_line, fault):
    line = open_line(place.spec(timeout=60 if fault == LoseReply() else 0.3), PATIENT)
    spans, backend.fault = line.record(turns()), fault
    line.run_until(lambda: line.stats.in_doubt and backend.spans)
    backend.fault = None
    stats = line.drain(line.new_shipper(place.spec()))
    assert (stats.delivered, stats.failing_since_ns) == (6, None)
    assert place.copies() == expected(place, spans) if place.confirms else place.copies() >= expected(place, spans, 2)
