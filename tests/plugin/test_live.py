"""The plugin's threads in this process: queue, journal and delivery together."""

import gc
import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from agent import secret_scope
from hermes_constants import reset_hermes_home_override, set_hermes_home_override

from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.losses import noted_losses, recording_losses
from hermes_observability.journal.outboxes import delivery_stats
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from hermes_observability.worker.recording.event_queue import EventQueue
from hermes_observability.worker.recording.open_spans import Agent
from support.backends import Hang, Status
from support.hook_calls import Bench, Turn
from support.langfuse_standin import LangfuseStandIn
from support.live_plugin import our_threads
from support.otlp_sink import OtlpSink
from support.replay import configure, outline, recorded
from support.sandbox import wait_until

PATIENT = {"exit_wait_seconds": 120}


def set_env(monkeypatch, env):
    for name, value in env.items():
        monkeypatch.setenv(name, value)


def test_32_conversations_at_once_each_get_their_own_tree(plugin, monkeypatch):
    def converse(number):
        turn = plugin.turn(f"session-{number}").start(f"Question {number}")
        with ThreadPoolExecutor(1) as other_thread:
            other_thread.submit(turn.use, result=f"Result {number}").result()
        turn.answer(f"Answer {number}")

    configure(plugin.home, PATIENT)
    with LangfuseStandIn() as langfuse, ThreadPoolExecutor(32) as pool:
        set_env(monkeypatch, langfuse.env())
        list(pool.map(converse, range(32)))
        spans = plugin.spans()
        assert sum("writer" in thread.name for thread in our_threads()) == 1
        plugin.live.shut_down()
        assert (len(spans), langfuse.ids(), langfuse.duplicates()) == (128, {span.span_id for span in spans}, {})
    for span in spans:
        if span.kind in (Kind.TURN, Kind.TOOL):
            assert span.content["output"].split()[1] == span.session_id.split("-")[1]


def test_a_hung_destination_holds_up_no_other(plugin):
    with OtlpSink() as hung, OtlpSink() as healthy:
        hung.fault = Hang()
        configure(plugin.home, {"destinations": {"hung": hung.settings(timeout=300), "healthy": healthy.settings()}})
        for count in (2, 4):
            plugin.turn().start().answer()
            healthy.wait_for(count)
        hung.wait_for(lambda: hung.requests)
        assert not hung.spans


def test_exit_does_not_wait_for_a_destination_that_is_failing(plugin):
    with OtlpSink() as sink:
        sink.script(Status(503, retry_after=3000))
        configure(plugin.home, {"exit_wait_seconds": 600, "destinations": {"a": sink.settings(signals=["traces"])}})
        plugin.turn().start().answer()
        wait_until(lambda: plugin.read(delivery_stats)[0].failing_since_ns, "the failure")
        plugin.live.shut_down()  # the test's own time limit would end a wait
        plugin.live.shut_down()
        assert (len(sink.requests), plugin.read(delivery_stats)[0].waiting) == (1, 2)


def test_keys_fixed_while_hermes_runs_hold_from_the_next_turn(plugin, monkeypatch, caplog):
    with LangfuseStandIn() as langfuse:
        set_env(monkeypatch, langfuse.env() | {"HERMES_LANGFUSE_SECRET_KEY": "a-placeholder"})
        plugin.turn().start().answer()
        wait_until(lambda: plugin.read(delivery_stats)[0].failing_since_ns, "the 401")
        set_env(monkeypatch, langfuse.env())
        plugin.turn().start().answer()
        langfuse.wait_for(4)
        wait_until(lambda: len(caplog.messages) > 1, "the message")
    failing, fixed = caplog.messages
    assert "401" in failing and "again" in fixed


def test_each_destination_has_its_own_sampling_and_content(plugin):
    with OtlpSink() as everything, OtlpSink() as some:
        entries = {"all": everything.settings(), "some": some.settings(sample_rate=0.5, capture="metadata")}
        configure(plugin.home, {**PATIENT, "destinations": entries})
        for _ in range(40):
            plugin.turn().start("canary").answer()
        plugin.live.flush(120)
        plugin.live.shut_down()
    assert len(everything.spans) == 80 > len(some.spans) == 2 * len({span.trace_id for span in some.spans}) > 0
    assert "canary" in repr(everything.spans) and "canary" not in repr(some.spans)
    assert [each.delivered + each.sampled_out for each in plugin.read(delivery_stats)] == [80, 80]


def test_profiles_in_one_process_keep_their_own_journals_keys_and_subagents(plugin, tmp_path, monkeypatch):
    monkeypatch.setattr(secret_scope, "_MULTIPLEX_ACTIVE", True)
    with LangfuseStandIn() as first, LangfuseStandIn() as second, LangfuseStandIn() as launcher:
        set_env(monkeypatch, launcher.env())
        children = []
        for name, backend in ("first", first), ("second", second):
            configure(tmp_path / "profiles" / name, PATIENT)
            home, scope = (
                set_hermes_home_override(tmp_path / "profiles" / name),
                secret_scope.set_secret_scope(backend.env()),
            )
            turn = plugin.turn("same-session").start(name).request().reply(tools=[("a", "delegate_task", {})])
            children.append(turn.delegate(f"child-{name}"))
            turn.tool("a", "delegate_task").answer()
            reset_hermes_home_override(home)
            secret_scope.reset_secret_scope(scope)
        for child in children:  # outside the scope, as on a subagent's thread
            child.start().answer()
        plugin.live.flush(120)
        plugin.live.shut_down()
    for name, backend in ("first", first), ("second", second):
        spans = recorded(tmp_path / "profiles" / name)
        assert {span.text(attr.PROFILE) for span in spans} == {name}
        assert (len(spans), backend.ids()) == (6, {span.span_id for span in spans})
    assert not launcher.requests
    assert not data_directory(plugin.home).exists()


def test_after_a_shutdown_a_new_turn_starts_afresh_and_the_environment_is_untouched(plugin):
    before = dict(os.environ)
    for _ in range(2):
        plugin.turn().start().answer()
        plugin.live.flush(120)
        plugin.live.shut_down()
    assert [span.outcome for span in recorded(plugin.home)] == ["ok"] * 4
    assert dict(os.environ) == before


def test_a_locked_journal_loses_nothing_once_it_is_free(plugin, caplog):
    plugin.turn().start().answer()
    plugin.spans()
    with closing(sqlite3.connect(data_directory(plugin.home) / "journal.db")) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        plugin.turn().start().use().answer()
        wait_until(lambda: caplog.messages, "the warning")
    assert [span.outcome for span in plugin.spans()] == ["ok"] * 6
    locked, free = caplog.messages
    assert "locked" in locked and "again" in free


def test_what_cannot_be_written_by_exit_is_counted(plugin):
    plugin.turn().start().answer()
    plugin.spans()
    with closing(sqlite3.connect(data_directory(plugin.home) / "journal.db")) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        plugin.turn().start().use().answer()
        plugin.live.shut_down()
        wait_until(lambda: not our_threads(), "our threads to end")
    assert sum(noted_losses(data_directory(plugin.home)).values()) >= 4
    assert sum(plugin.read(recording_losses).values()) >= 4


def test_a_corrupt_journal_is_set_aside_and_the_turn_goes_into_a_new_one(plugin, monkeypatch):
    data_directory(plugin.home).mkdir(parents=True)
    (data_directory(plugin.home) / "journal.db").write_bytes(b"garbage " * 1000)
    with LangfuseStandIn() as langfuse:
        set_env(monkeypatch, langfuse.env())
        plugin.turn().start().answer()
        langfuse.wait_for(2)
    assert [path.read_bytes()[:7] for path in plugin.read(Journal.set_aside_files)] == [b"garbage"]


def test_a_full_queue_drops_content_first_and_counts_all_that_it_drops(tmp_path):
    bench, queue = Bench(tmp_path), EventQueue(content_bytes=10_000, most_bytes=24_000)
    turn = Turn(lambda hook, arguments: queue.put(hook, time.time_ns(), arguments)).start("x" * 8000)
    turn.use(result='{"output": "canary", "exit_code": 1}').answer("canary")
    bench.recorder.handle(queue.take(1000))
    assert outline(bench.spans()).splitlines()[1:3] == [
        "  chat a-model: ok 110 tokens",
        "  execute_tool terminal: error (nonzero_exit)",
    ]
    assert {span.text(attr.DROPPED) for span in bench.spans()} == {"pressure"}
    assert b"canary" not in bench.stored_bytes()
    assert queue.take_losses() == {"content_pressure": 9}
    for _ in range(100):
        turn.tool("a")
    assert len(queue) + queue.take_losses()["events_dropped"] == 100 > len(queue)


def test_10_000_turns_that_never_end_leave_no_more_behind_than_2_000(plugin):
    def held_after(numbers):
        for number in numbers:
            plugin.turn(f"session-{number}").start()
        assert plugin.live.flush(500)
        gc.collect()
        return sum(isinstance(thing, Agent) for thing in gc.get_objects())

    assert held_after(range(2000)) == held_after(range(2000, 10_000))


def test_the_writer_sleeps_without_a_timer_once_nothing_is_open_and_the_next_call_wakes_it(plugin, monkeypatch):
    waits, wait = [], EventQueue.wait

    def noting(queue, seconds, **options):
        waits.append(seconds)
        wait(queue, seconds, **options)

    monkeypatch.setattr(EventQueue, "wait", noting)
    plugin.live.details = {"hooks": ["post_auxiliary_call"]}  # else Hermes's ledger is read again for 30 s
    turn = plugin.turn().start()
    wait_until(lambda: waits and waits[-1] is not None, "a timer, while the turn is open")
    turn.answer()
    wait_until(lambda: waits[-1] is None, "the writer's sleep")
    plugin.turn().start().answer()
    wait_until(lambda: len(recorded(plugin.home)) == 4, "the second turn, with no flush")
