"""The writer's thread when time, threads, memory or the disk run out."""

import gc
import subprocess
import sys
import threading
import time
import weakref
from collections import Counter
from pathlib import Path

import pytest

from hermes_observability.hermes import hooks
from hermes_observability.journal.content import ContentWriter
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.losses import collect_notes, noted_losses, recording_losses
from hermes_observability.journal.queries import TurnFilter
from hermes_observability.journal.retention import purge
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from hermes_observability.privacy.values import Cleaner
from hermes_observability.worker.recording.event_queue import EventQueue
from hermes_observability.worker.recording.recorder import Recorder
from support.hook_calls import Bench, Turn
from support.live_plugin import our_threads
from support.replay import configure, outline, recorded
from support.sandbox import wait_until


def history(count, session="session"):
    return [{"role": ("user", "assistant")[n % 2], "content": f"{session} {n} " * 40} for n in range(count)]


def counting(monkeypatch, owner, name, before=lambda: None):
    calls, real = Counter(), getattr(owner, name)

    def counted(*arguments):
        calls[name] += 1
        before()
        return real(*arguments)

    monkeypatch.setattr(owner, name, counted)
    return calls


def shut_down(plugin):
    plugin.live.shut_down()
    wait_until(lambda: not our_threads(), "our threads to end")
    with Journal(data_directory(plugin.home), read_only=True) as journal:
        return recorded(plugin.home), recording_losses(journal)


@pytest.mark.parametrize("slow", [(Cleaner, "clean_message"), (ContentWriter, "_message")], ids=["masking", "storing"])
def test_exit_saves_structure_outcome_and_tokens_when_the_content_would_take_minutes(plugin, monkeypatch, slow):
    plugin.turn("earlier").start().answer()
    plugin.spans()
    counting(monkeypatch, *slow, before=lambda: time.sleep(0.05))
    turn = plugin.turn()
    turn.messages += history(4000)
    turn.start("The question").use().answer("The answer")
    spans, losses = shut_down(plugin)
    assert outline(spans[2:]).splitlines() == [
        "invoke_agent hermes: ok",
        "  chat a-model: ok 110 tokens",
        "  execute_tool terminal: ok",
        "  chat a-model: ok 110 tokens",
    ]
    assert spans[2].content == {"input": "The question", "output": "The answer"}
    assert [span.text(attr.DROPPED) for span in spans[2:] if span.kind is Kind.MODEL] == ["exit", "exit"]
    assert losses == {"content_at_exit": 2}


def test_a_writer_that_is_stuck_at_exit_is_counted_and_the_count_withdrawn_if_it_gets_through(plugin, monkeypatch):
    plugin.turn().start().answer()
    plugin.spans()
    free = threading.Event()
    counting(monkeypatch, Recorder, "handle", before=free.wait)
    plugin.turn().start().answer()
    plugin.live.shut_down()
    assert noted_losses(data_directory(plugin.home)) == {"events_dropped": 6}
    free.set()
    spans, losses = shut_down(plugin)
    assert (len(spans), losses.get("events_dropped")) == (4, None)


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
def test_a_writer_that_dies_starts_again_and_is_counted(plugin, monkeypatch, internal_errors, error):
    def die_once():
        if calls["commit"] == 1:
            raise error

    calls = counting(monkeypatch, Recorder, "_record", before=lambda: (calls.update(["commit"]), die_once()))
    plugin.turn().start().use().answer()
    assert [span.outcome for span in plugin.spans()] == ["ok"] * 4
    assert shut_down(plugin)[1] == {"writer_failed": 1}


def test_calls_wait_until_the_system_has_a_thread_to_spare(plugin, monkeypatch, caplog):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        turn = plugin.turn().start().use()
    turn.answer()
    assert [span.outcome for span in plugin.spans()] == ["ok"] * 4
    assert ["could not be started" in message for message in caplog.messages] == [True, False]


def test_turns_in_a_home_that_cannot_be_written_are_counted_in_the_temporary_folder(tmp_path, monkeypatch):
    home = tmp_path / "home"
    configure(home, {})
    home.chmod(0o500)
    monkeypatch.setenv("HERMES_HOME", str(home))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    # Root may write anywhere, so it gives that right up for the child.
    restricted = ["setpriv", "--bounding-set=-dac_override"] if home.stat().st_uid == 0 else []
    code = "from support.live_plugin import Plugin; plugin = Plugin(); plugin.turn().start().use().answer()"
    subprocess.run([*restricted, sys.executable, "-c", code], cwd=Path(__file__).parents[1], check=True)
    assert not data_directory(home).exists()
    lost = noted_losses(data_directory(home))
    assert lost.get("unwritten") == 4 or lost.get("events_dropped")
    home.chmod(0o700)
    with Journal(data_directory(home)) as journal:
        collect_notes(journal)
        assert (recording_losses(journal), noted_losses(journal.directory)) == (lost, {})


class Image(str):
    """Text that a weak reference can watch."""


def test_a_turn_that_has_ended_keeps_no_image_in_memory(tmp_path):
    bench, image = Bench(tmp_path), Image("data:image/png;base64," + "A" * 4000)
    watched, turn = weakref.ref(image), bench.turn()
    turn.start([{"type": "image_url", "image_url": {"url": image}}]).use().answer()
    assert "[image/png, 3000 bytes]" in bench.spans(Kind.MODEL)[0].content["messages"][0]["content"]
    del image, turn
    gc.collect()
    assert watched() is None


def test_the_work_of_a_turn_is_the_same_with_500_live_sessions_as_with_5(tmp_path, monkeypatch):
    def work_of_a_turn(sessions):
        bench = Bench(tmp_path / str(sessions))
        histories = {f"session-{n}": history(10, f"session-{n}") for n in range(sessions)}
        for session in [*histories, "session-0"]:
            masked.clear(), stored.clear()
            turn = bench.turn(session)
            turn.messages += [dict(message) for message in histories[session]]
            histories[session] = turn.start().answer().messages
            bench.recorder.commit()
        return masked.total(), stored.total()

    masked, stored = counting(monkeypatch, Cleaner, "clean_message"), counting(monkeypatch, ContentWriter, "_message")
    assert work_of_a_turn(500) == work_of_a_turn(5) == (3, 3)


@pytest.mark.parametrize("purged", ["session", "another"])
def test_a_history_is_stored_again_only_if_it_was_deleted_between_turns(tmp_path, monkeypatch, purged):
    bench = Bench(tmp_path)
    bench.turn("another").start().answer()
    first = bench.turn()
    first.messages += history(10)
    first.start().answer()
    bench.recorder.commit()
    with Journal(data_directory(tmp_path)) as journal:
        assert purge(journal, TurnFilter(session=purged)).turns == 1
    stored, second = counting(monkeypatch, ContentWriter, "_message"), bench.turn()
    second.messages += first.messages
    second.start("Again").answer()
    assert bench.spans(Kind.MODEL)[-1].content["messages"] == second.messages[:-1]
    assert (stored.total() > 10) == (purged == "session")


def test_the_queue_holds_a_burst_of_20_000_spans_with_their_content_though_nothing_reads_it():
    def fire(hook, arguments):
        if hook == hooks.MIDDLEWARE:  # as Hermes does
            arguments["request"]["messages"] = sent = list(map(dict, arguments["request"]["messages"]))
            lengths.append(len(sent))
        queue.put(hook, time.time_ns(), arguments)

    queue, earlier, lengths = EventQueue(), history(60), []
    for number in range(20_000 // 22 + 1):
        turn = Turn(fire)
        turn.messages += earlier
        turn.start(f"Question {number}")
        for _ in range(10):
            turn.use(result="x" * 2000)
        turn.answer()
    assert not queue.take_losses()
    requests = [given["request"]["messages"] for hook, _, given in queue.take(10**6) if hook == hooks.MIDDLEWARE]
    assert list(map(len, requests)) == lengths
    assert requests[-1] == turn.messages[:-1]
