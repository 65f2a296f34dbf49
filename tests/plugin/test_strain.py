"""Recording when threads, memory or the disk run out."""

import gc
import subprocess
import sys
import threading
import weakref
import zlib
from collections import Counter
from pathlib import Path

import pytest

from hermes_observability.journal.content import ContentWriter
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.losses import collect_notes, noted_losses, recording_losses
from hermes_observability.journal.queries import TurnFilter, list_turns
from hermes_observability.journal.retention import purge
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.model.spans import Kind
from hermes_observability.privacy.values import Cleaner
from support.hook_calls import Bench
from support.replay import configure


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


def test_calls_wait_until_the_system_has_a_thread_to_spare(plugin, monkeypatch, caplog):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        turn = plugin.turn().start().use()
    turn.answer()
    assert [span.outcome for span in plugin.spans()] == ["ok"] * 4
    assert ["No thread could be started" in message for message in caplog.messages] == [True]


def test_turns_in_a_home_that_cannot_be_written_are_counted_in_the_temporary_folder(tmp_path, monkeypatch):
    home = tmp_path / "home"
    configure(home, {})
    home.chmod(0o500)
    monkeypatch.setenv("HERMES_HOME", str(home))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    # Root may write anywhere, so it gives that right up for the child.
    restricted = ["setpriv", "--bounding-set=-dac_override"] if home.stat().st_uid == 0 else []
    code = "from support.live_plugin import Plugin; it = Plugin(); it.turn().start().use().answer(); it.exit()"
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


def test_many_tool_definitions_are_encoded_once_and_read_once_however_many_calls_and_sessions(tmp_path, monkeypatch):
    tools = [{"name": f"tool_{number}", "description": "Does it. " * 200} for number in range(100)]
    bench, encoded = Bench(tmp_path), counting(monkeypatch, zlib, "compress")
    for session in "abc":
        bench.turn(session).start().request(tools=tools).reply().request(tools=tools).reply("Done").end()
    bench.recorder.commit()
    decoded = counting(monkeypatch, zlib, "decompress")
    assert [len(span.content["tools"]) for span in bench.spans(Kind.MODEL)] == [100] * 6
    assert (encoded.total(), decoded.total()) == (1, 1)
    for turn in list_turns(bench.recorder.journal):  # each session has its own row
        assert len(SpanReader(bench.recorder.journal).of_turn(turn.root_id, content=True)[1].content["tools"]) == 100
