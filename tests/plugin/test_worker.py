"""The worker process when it, or its agent, is killed, frozen, idle or cannot start."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import psutil
import pytest

from hermes_observability.agent import live, supervisor
from hermes_observability.agent import process as worker_process
from hermes_observability.agent.queue import MOST_BYTES
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.folder import worker_failure
from hermes_observability.journal.losses import noted_losses, recording_losses
from hermes_observability.journal.recovery import recover
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from support.backends import Hang
from support.commands import ago
from support.replay import configure, outline, recorded
from support.sandbox import wait_until
from support.spans import sample_turn

TREE = [
    "invoke_agent hermes: ok",
    "  chat a-model: ok 110 tokens",
    "  execute_tool terminal: ok",
    "  chat a-model: ok 110 tokens",
]


def agent(code, *before):
    """Runs to its end as an agent with `plugin`. Its output is read to the end too, as by `x=$(...)`."""
    prelude = "import os, signal\nfrom support.live_plugin import Plugin\nplugin = Plugin()\n"
    command = [*before, sys.executable, "-c", prelude + textwrap.dedent(code)]
    return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, start_new_session=True)


def with_script(monkeypatch, tmp_path, code):
    """Has each worker run that code first."""
    script = tmp_path / "start.py"
    script.write_text(f"{code}\nimport runpy; runpy.run_path({str(worker_process._SCRIPT)!r}, run_name='__main__')")
    monkeypatch.setattr(worker_process, "_SCRIPT", script)


def leave_as_on_a_host(plugin, monkeypatch):
    """The agent's exit where its worker can outlive it. The test goes on at once."""
    monkeypatch.setattr(live, "handover", lambda _: supervisor.Handover.PIPE)
    plugin.live.shut_down()


def ended(pid):
    return wait_until(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie", "its end")


def test_a_kill_of_the_agents_whole_group_straight_after_a_step_loses_nothing(home, sink):
    configure(home.path, {"destinations": {"sink": sink.settings()}})
    killed = agent("""
        turn = plugin.turn().start()
        plugin.worker_pid(), plugin.spans()
        turn.use(result="the last step").request()
        os.killpg(0, signal.SIGKILL)
    """)
    spans = recorded(home.path)
    assert (killed.returncode, sink.ids()) == (-9, {span.span_id for span in spans})
    died = "incomplete (process_died)"
    assert outline(spans).splitlines() == [f"invoke_agent hermes: {died}", *TREE[1:3], f"  chat a-model: {died}"]
    assert spans[2].content["output"] == "the last step"


def test_a_killed_worker_is_started_again_and_nothing_is_lost_or_doubled(plugin, sink):
    configure(plugin.home, {"destinations": {"sink": sink.settings()}})
    before, during = plugin.turn("before").start("First"), plugin.turn("during").start("Second")
    for turn in before, during:
        turn.use(result="Found it")
    before.answer()
    sink.wait_for(4)
    worker = psutil.Process(plugin.worker_pid())
    worker.suspend()
    during.request()
    worker.kill()
    assert plugin.read(lambda journal: True) and plugin.worker_pid() != worker.pid
    during.reply("Done").end()
    plugin.exit()
    spans = recorded(plugin.home)
    assert outline(spans).splitlines() == TREE * 2
    assert [span.count(attr.TOTAL_TOKENS) for span in spans if span.kind is Kind.TURN] == [220, 220]
    assert [message["content"] for message in spans[-1].content["messages"]] == ["Second", None, "Found it"]
    assert sink.ids() == {span.span_id for span in spans}
    assert (plugin.read(recording_losses), worker_failure(data_directory(plugin.home))) == ({}, None)


def test_between_two_workers_nobody_takes_the_agents_turn_for_a_dead_one(plugin, home, monkeypatch):
    turn = plugin.turn().start().use()
    plugin.spans()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", "/no/python")
        os.kill(plugin.worker_pid(), signal.SIGKILL)
        wait_until(lambda: "/no/python" in (worker_failure(data_directory(home.path)) or ""), "the failure")
        with Journal(data_directory(home.path)) as journal:
            assert recover(journal) == 0
    turn.answer()
    assert outline(plugin.spans()).splitlines() == TREE


def test_a_frozen_worker_holds_up_no_hook_and_costs_bounded_memory(plugin):
    plugin.turn().start().answer()
    plugin.spans()
    worker, own = psutil.Process(plugin.worker_pid()), psutil.Process()
    worker.suspend()
    before = own.memory_info().rss
    for number in range(120):
        plugin.turn(f"session-{number}").start().use(result=f"{number}" + " " * 1_000_000).answer()
    grown = own.memory_info().rss - before
    worker.resume()
    assert grown < MOST_BYTES
    assert outline(plugin.spans()).splitlines()[2:] == TREE * 120
    assert set(wait_until(lambda: plugin.read(recording_losses), "the count")) == {"content_pressure"}


def test_the_agent_ends_before_a_hung_backend_answers_and_show_has_its_turn(home, sink):
    sink.fault = Hang()
    configure(home.path, {"destinations": {"sink": sink.settings(timeout=300)}})
    result = agent("""
        plugin.turn().start("The last question").use().answer()
        print(plugin.worker_pid())
    """)
    assert "The last question" in home.run("show", "last").out
    ended(int(result.stdout))
    assert sink.requests


def test_a_home_that_has_only_short_runs_is_pruned_too(home):
    home.record(sample_turn("old", start_ns=ago(40 * 86_400)))
    result = agent("""
        plugin.turn().start().use().answer()
        print(plugin.worker_pid())
    """)
    ended(int(result.stdout))
    assert outline(recorded(home.path)).splitlines() == TREE


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to make a PID namespace")
def test_in_a_container_that_ends_with_the_agent_the_turn_is_in_the_journal(home):
    nested = "unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", 'sh -c \'"$@"; true\' sh "$@"; true', "sh"
    result = agent("plugin.turn().start().use().answer()", *nested)
    assert (result.stderr, outline(recorded(home.path)).splitlines()) == (b"", TREE)


def test_on_sigterm_a_worker_reads_to_the_end_and_commits(plugin):
    turn = plugin.turn().start()
    plugin.spans()
    os.kill(pid := plugin.worker_pid(), signal.SIGTERM)
    turn.use().answer()
    assert (outline(plugin.spans()).splitlines(), plugin.worker_pid()) == (TREE, pid)


def test_an_idle_worker_ends_and_the_next_one_knows_what_it_knew(plugin, monkeypatch, tmp_path):
    with_script(monkeypatch, tmp_path, "import hermes_observability.worker.loop as loop; loop.IDLE_SECONDS = 0")
    plugin.live.details = {"hooks": ["post_auxiliary_call"]}  # else Hermes's ledger is read again for 30 s
    replaced = "an-odd-value-of-ours"
    monkeypatch.setenv("SOME_TOKEN", replaced)
    plugin.turn(platform="telegram").start(_message=("5", "10")).answer()
    first = plugin.supervisor
    wait_until(lambda: first.idle, "the worker to end")
    monkeypatch.delenv("SOME_TOKEN")
    plugin.fire("on_session_finalize", {"session_id": "session"})
    assert first.idle
    plugin.turn("later").start("Hello").answer()
    wait_until(lambda: first.idle, "the next one to end")
    reaction = {"chat_id": "5", "message_id": "11", "emojis": ["👍"]}
    plugin.fire("gateway_platform_event", {"platform": "telegram", "event_type": "reaction", "payload": reaction})
    plugin.turn("last").start(f"It was {replaced}").answer()
    spans = plugin.spans()
    assert [span.session_id for span in spans if span.kind is Kind.SCORE] == ["session"]
    assert replaced not in repr(spans) and "It was [masked" in repr(spans)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import sys; sys.modules['pydantic'] = None", "pydantic"),
        ("raise SystemExit('Forbidden by policy')", "It ended with code 1. Forbidden by policy"),
    ],
)
def test_where_no_worker_can_start_the_agent_goes_on_and_status_and_doctor_fail_with_the_cause(
    plugin, home, monkeypatch, tmp_path, internal_errors, code, cause
):
    with monkeypatch.context() as patch:
        with_script(patch, tmp_path, code)
        plugin.turn().start().answer()
        wait_until(lambda: worker_failure(data_directory(home.path)), "the failure")
        plugin.exit()
    assert noted_losses(data_directory(home.path)) == {"events_dropped": 6}
    for command in ["status"], ["doctor", "--read-only"]:
        result = home.run(*command)
        assert result.code == 1 and cause in " ".join(result.out.split())
    plugin.turn().start().answer()
    plugin.spans()
    assert "worker process failed" not in home.run("status").out


def test_the_worker_has_the_agents_import_path_but_not_its_current_folder(plugin, monkeypatch, tmp_path):
    for name in "added", "project":
        (tmp_path / name).mkdir()
        monkeypatch.syspath_prepend(tmp_path / name)
    monkeypatch.chdir(tmp_path / "project")
    seen = tmp_path / "seen.json"
    with_script(monkeypatch, tmp_path, f"import json, sys; json.dump(sys.path, open({str(seen)!r}, 'w'))")
    plugin.turn().start().answer()
    plugin.spans()
    assert [Path(entry).name for entry in json.loads(seen.read_text()) if str(tmp_path) in entry] == ["added"]


def test_a_price_list_that_only_the_agent_has_prices_its_calls(plugin, monkeypatch):
    from agent import model_metadata

    url = "http://127.0.0.1:9/v1"
    turn = plugin.turn(base_url=url).start()
    plugin.spans()
    listed = {"a-model": {"pricing": {"prompt": "0.000001", "completion": "0.00001"}, "context_length": 4096}}
    monkeypatch.setattr(model_metadata, "_endpoint_model_metadata_cache", {url: listed})
    turn.answer()
    call = plugin.spans()[1]
    assert (call.number(attr.COST), call.count(attr.CONTEXT_LENGTH)) == (pytest.approx(0.0002), 4096)


def test_an_exit_waits_for_a_worker_that_is_slow_to_start_so_that_show_has_the_turn(
    plugin, home, monkeypatch, tmp_path
):
    monkeypatch.setattr(supervisor, "_SILENCE_SECONDS", 0.1)
    with_script(monkeypatch, tmp_path, "import time; time.sleep(1)")
    plugin.turn().start("The last question").answer()
    leave_as_on_a_host(plugin, monkeypatch)
    assert "The last question" in home.run("show", "last").out


def test_a_turn_that_comes_while_an_idle_worker_is_ending_is_not_left_in_its_pipe(plugin, home, monkeypatch, tmp_path):
    ending = tmp_path / "ending"
    slow_to_end = f"""
        import os, time, hermes_observability.worker.loop as loop
        if not os.path.exists({str(ending)!r}):
            loop.IDLE_SECONDS = 0
            loop.Upkeep.finish = lambda _: (open({str(ending)!r}, "w"), time.sleep(0.5), os._exit(0))
    """
    with_script(monkeypatch, tmp_path, textwrap.dedent(slow_to_end))
    plugin.live.details = {"hooks": ["post_auxiliary_call"]}
    plugin.turn().start().answer()
    wait_until(ending.exists, "the worker to begin ending")
    plugin.turn("later").start("The last question").answer()
    leave_as_on_a_host(plugin, monkeypatch)
    assert "The last question" in home.run("show", "last").out


def test_a_worker_that_is_too_far_behind_to_finish_counts_what_it_leaves(plugin, home, monkeypatch, tmp_path):
    behind = """
        import time, hermes_observability.worker.loop as loop
        loop.RECORDING_SECONDS, loop._CALLS_A_COMMIT = 0, 2
        loop.Loop._step = lambda _: time.sleep(0.01)
    """
    with_script(monkeypatch, tmp_path, textwrap.dedent(behind))
    plugin.turn().start().answer()  # six calls, of which the worker takes the first two
    plugin.exit()
    assert home.run("status").code == 1
    assert Counter(plugin.read(recording_losses)) + Counter(noted_losses(data_directory(home.path))) == {
        "events_dropped": 4
    }
