import sys
import threading
import time
from unittest import mock

import pytest

from hermes_observability.journal import pushes
from hermes_observability.journal.database import Journal
from hermes_observability.journal.pushes import failing, push_status
from hermes_observability.journal.writer import Writer
from hermes_observability.metrics import push
from hermes_observability.metrics.push import push_metrics
from hermes_observability.model import metrics as m
from hermes_observability.model.destination import Verdict
from hermes_observability.otlp.config import from_settings
from support.backends import Hang, LoseReply, Partial, Status
from support.otlp_sink import GrpcSink, OtlpSink
from support.spans import TURN_COST, sample_turn


@pytest.fixture
def journal(tmp_path):
    with Journal(tmp_path / "data") as opened:
        Writer(opened).record(sample_turn())
        yield opened


@pytest.fixture
def clock():
    with mock.patch.object(push, "time") as stopped, mock.patch.object(pushes, "time", stopped):
        stopped.now = time.time()
        stopped.time_ns = lambda: round(stopped.now * 1e9)
        yield stopped


def spec_of(sink):
    return from_settings("store", sink.settings(signals=["metrics"], timeout=120), {}).specs[0]


def pushed(request, metric):
    return next(each for each in request.resource_metrics[0].scope_metrics[0].metrics if each.name == metric.name)


def turns(request):
    return [point.as_double for point in pushed(request, m.TURNS).sum.data_points]


@pytest.mark.parametrize("backend", [OtlpSink, GrpcSink])
def test_totals_go_out_cumulative_under_one_identity(journal, backend):
    with backend() as sink, Journal(journal.directory) as next_process:
        assert push_metrics(journal, spec_of(sink), "work").verdict is Verdict.DELIVERED
        Writer(next_process).record(sample_turn("second"))
        push_metrics(next_process, spec_of(sink), "work", force=True)
    first, second = sink.metrics
    assert (turns(first), turns(second)) == ([0, 1], [2])
    assert first.resource_metrics[0].resource == second.resource_metrics[0].resource
    cost = pushed(second, m.COST).sum
    assert (cost.is_monotonic, cost.aggregation_temporality) == (True, 2)
    assert sum(point.as_double for point in cost.data_points) == pytest.approx(2 * TURN_COST)
    (durations,) = pushed(second, m.TURN_DURATION).histogram.data_points
    assert (durations.count, durations.sum, durations.bucket_counts[3]) == (2, 14, 2)
    assert {pair.key: pair.value.string_value for pair in durations.attributes}["profile"] == "work"


@pytest.mark.parametrize(("fault", "values"), [(Status(503), [0, 1]), (LoseReply(), [1])])
def test_the_leading_zero_is_repeated_only_if_it_cannot_have_arrived(journal, sink, fault, values):
    sink.script(fault)
    for _ in range(2):
        push_metrics(journal, spec_of(sink), "default", force=True)
    assert turns(sink.metrics[-1]) == values


def test_an_old_journals_history_gets_no_leading_zero(journal, sink):
    journal.set_state("totals", journal.get_state("totals") | {"start_s": int(time.time()) - 86_400})
    push_metrics(journal, spec_of(sink), "default")
    assert turns(sink.metrics[0]) == [1]


def test_pushes_are_rare_while_nothing_happens(journal, sink, clock):
    def due(after):
        clock.now += after
        return push_metrics(journal, spec_of(sink), "default") is not None

    assert [due(0), due(15), due(30), due(16)] == [True, False, False, True]
    Writer(journal).record(sample_turn("second"))
    assert [due(5), due(6)] == [False, True]
    assert due(-3600), "the clock was set back"
    sink.script(Status(429, retry_after=100))
    assert [due(61), due(90), due(11)] == [True, False, True]


def test_a_failure_is_kept_until_a_push_works(journal, sink):
    spec = spec_of(sink)
    assert not failing(journal, spec)
    sink.script(Status(401))
    assert push_metrics(journal, spec, "default").verdict is Verdict.BLOCKED
    with Journal(journal.directory, read_only=True) as reader:
        status = push_status(reader, spec)
        assert ("401" in status.cause, bool(status.fix), status.delivered_ns) == (True, True, None)
        assert failing(reader, spec)
        push_metrics(journal, spec, "default", force=True)
        assert (failing(reader, spec), push_status(reader, spec).cause) == (False, "")


def test_points_that_the_backend_refuses_are_reported(journal, sink):
    sink.script(Partial(3))
    push_metrics(journal, spec_of(sink), "default")
    assert "dropped 3" in push_status(journal, spec_of(sink)).cause


def test_one_exporter_at_a_time_and_an_unanswered_one_is_failing(journal, sink, clock):
    sink.script(Hang())
    spec = spec_of(sink)
    first = threading.Thread(target=push_metrics, args=(journal, spec, "default"))
    first.start()
    sink.wait_for(lambda: sink.requests)
    with Journal(journal.directory) as other:
        assert not failing(other, spec)
        clock.now += 100
        assert failing(other, spec)
        assert push_metrics(other, spec, "default") is None
        assert push_metrics(other, spec, "default", force=True).verdict is Verdict.RETRY
    assert len(sink.requests) == 1
    sink.refuse()
    first.join()


def test_a_missing_package_is_a_result_with_the_install_line(journal, sink, monkeypatch):
    monkeypatch.setitem(sys.modules, "hermes_observability.metrics.encoding", None)
    result = push_metrics(journal, spec_of(sink), "default")
    assert (result.verdict, "install" in result.fix, failing(journal, spec_of(sink))) == (Verdict.BLOCKED, True, True)


def test_a_fault_of_ours_is_logged_and_shown(journal, sink, monkeypatch, internal_errors):
    monkeypatch.setattr(push, "take_snapshot", None)
    assert push_metrics(journal, spec_of(sink), "default").verdict is Verdict.BLOCKED
    assert (len(internal_errors), failing(journal, spec_of(sink))) == (1, True)
