"""The settings and the clock change under a running process."""

import time

import pytest

from hermes_observability.journal.outboxes import delivery_stats
from hermes_observability.journal.processes import clock_steps
from hermes_observability.model.spans import Kind
from support.backends import Status
from support.hook_calls import Bench
from support.replay import configure, outline
from support.sandbox import wait_until


def with_backlog(plugin, backend):
    backend.fault = Status(503)
    plugin.turn().start("canary").answer()
    wait_until(lambda: any(each.failing_since_ns for each in plugin.read(delivery_stats)), "the failure")


@pytest.mark.parametrize("where", ["everywhere", "destination"])
def test_an_idle_process_sends_no_content_once_capture_is_turned_down(plugin, sink, where):
    configure(plugin.home, {"destinations": {"sink": sink.settings(signals=["traces"])}})
    with_backlog(plugin, sink)
    general, own = ({"capture": "metadata"}, {}) if where == "everywhere" else ({}, {"capture": "metadata"})
    configure(plugin.home, {**general, "destinations": {"sink": sink.settings(signals=["traces"], **own)}})
    sink.fault = None
    assert "canary" not in repr(sink.wait_for(2))


@pytest.mark.parametrize("file", ["config.yaml", ".env"])
def test_an_idle_process_sends_nothing_to_a_destination_that_was_removed(plugin, sink, monkeypatch, file):
    if file == ".env":  # which Hermes loads into the environment
        (plugin.home / file).write_text(f"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={sink.url}/v1/traces\n")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{sink.url}/v1/traces")
    else:
        configure(plugin.home, {"destinations": {"sink": sink.settings(signals=["traces"])}})
    with_backlog(plugin, sink)
    (plugin.home / file).write_text("")
    sink.fault = None
    plugin.turn().start().answer()
    plugin.exit()
    assert ([each.waiting for each in plugin.read(delivery_stats)], sink.spans) == ([2], [])


def test_a_turn_keeps_its_durations_when_the_clock_is_set_back(home, monkeypatch):
    def set_clock(seconds):
        shift[0] += seconds * 10**9
        bench.now += seconds * 10**9

    real, shift = time.time_ns, [3600 * 10**9]
    monkeypatch.setattr(time, "time_ns", lambda: real() + shift[0])
    bench = Bench(home.path)
    bench.now -= 60 * 10**9  # so that the test's own clock stays in the past
    turn, silent = bench.turn().start().request(), bench.turn("silent").start()
    bench.recorder.commit()
    set_clock(-3600)
    bench.wait(7)
    turn.reply("Done").end()
    bench.turn("later").start().answer()
    turns = {span.session_id: span for span in bench.spans(Kind.TURN)}
    assert [round(span.seconds) for span in bench.spans(Kind.MODEL) if span.session_id == "session"] == [7]
    assert round(turns["session"].seconds) == 7 and turns["later"].end_ns < real()
    steps = clock_steps(bench.recorder.journal)
    assert (steps.times, round(steps.seconds)) == (1, 3600)
    assert "The clock was set back by 1 h" in home.run("doctor", "--read-only").out
    bench.wait(700)
    assert "incomplete (silence)" in outline([s for s in bench.spans() if s.session_id == silent.ids["session_id"]])
