"""The plugin in this process with a real worker: queue, journal and delivery together."""

import gc
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from agent import secret_scope
from hermes_constants import reset_hermes_home_override, set_hermes_home_override

from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.losses import noted_losses, recording_losses
from hermes_observability.journal.outboxes import delivery_stats
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from hermes_observability.worker.recording.open_spans import Agent
from support.backends import Hang, Status
from support.hook_calls import Bench
from support.langfuse_standin import LangfuseStandIn
from support.otlp_sink import OtlpSink
from support.replay import configure, recorded
from support.sandbox import wait_until


def set_env(monkeypatch, env):
    for name, value in env.items():
        monkeypatch.setenv(name, value)


def test_32_conversations_at_once_each_get_their_own_tree(plugin, monkeypatch):
    def converse(number):
        turn = plugin.turn(f"session-{number}").start(f"Question {number}")
        with ThreadPoolExecutor(1) as other_thread:
            other_thread.submit(turn.use, result=f"Result {number}").result()
        turn.answer(f"Answer {number}")

    with LangfuseStandIn() as langfuse, ThreadPoolExecutor(32) as pool:
        set_env(monkeypatch, langfuse.env())
        list(pool.map(converse, range(32)))
        spans = plugin.spans()
        plugin.exit()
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


def test_a_worker_does_not_stay_for_a_destination_that_is_failing(plugin):
    with OtlpSink() as sink:
        sink.script(Status(503, retry_after=3000))
        configure(plugin.home, {"destinations": {"a": sink.settings(signals=["traces"])}})
        plugin.turn().start().answer()
        wait_until(lambda: plugin.read(delivery_stats)[0].failing_since_ns, "the failure")
        plugin.exit()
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
        configure(plugin.home, {"destinations": entries})
        for _ in range(40):
            plugin.turn().start("canary").answer()
        plugin.exit()
    assert len(everything.spans) == 80 > len(some.spans) == 2 * len({span.trace_id for span in some.spans}) > 0
    assert "canary" in repr(everything.spans) and "canary" not in repr(some.spans)
    assert [each.delivered + each.sampled_out for each in plugin.read(delivery_stats)] == [80, 80]


def test_profiles_in_one_process_keep_their_own_journals_keys_and_subagents(plugin, tmp_path, monkeypatch):
    monkeypatch.setattr(secret_scope, "_MULTIPLEX_ACTIVE", True)
    with LangfuseStandIn() as first, LangfuseStandIn() as second, LangfuseStandIn() as launcher:
        set_env(monkeypatch, launcher.env())
        children = []
        for name, backend in ("first", first), ("second", second):
            configure(tmp_path / "profiles" / name, {})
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
        plugin.exit()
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
        plugin.exit()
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
        plugin.exit()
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


def test_3_000_turns_that_never_end_leave_no_more_behind_than_1_500(tmp_path):
    def held_after(numbers):
        for number in numbers:
            bench.turn(f"session-{number}").start()
        bench.recorder.commit()
        gc.collect()
        return sum(isinstance(thing, Agent) for thing in gc.get_objects())

    bench = Bench(tmp_path)
    assert held_after(range(1500)) == held_after(range(1500, 3000))
