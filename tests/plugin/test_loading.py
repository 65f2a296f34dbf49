"""The plugin under Hermes's real plugin manager, in a process of its own."""

import subprocess
import sys
import textwrap

import pytest

from hermes_observability.config import installed_files
from hermes_observability.hermes.home import current_home
from support.environments import ROOT
from support.langfuse_standin import LangfuseStandIn
from support.replay import recorded

pytestmark = pytest.mark.slow

PRELUDE = f"""
import logging, os, sys, threading
from hermes_cli import plugins
plugins.discover_plugins()
loaded, threads = set(sys.modules), threading.active_count()
sys.path.insert(0, {str(ROOT / "tests")!r})
from hermes_observability.plugin import _live as live
from support.hook_calls import Turn
def turn(session):
    return Turn(lambda hook, arguments: plugins.invoke_hook(hook, **arguments), session)
"""


def run(code, settings="{exit_wait_seconds: 120}", arguments=()):
    entries = f"entries: {{hermes-observability: {{settings: {settings}}}}}"
    (current_home() / "config.yaml").write_text(f"plugins: {{enabled: [hermes-observability], {entries}}}")
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(code), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=current_home())
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


def turns():
    return [(span.session_id, span.outcome) for span in recorded(current_home()) if span.kind == "turn"]


@pytest.fixture
def langfuse(monkeypatch):
    with LangfuseStandIn() as backend:
        for name, value in backend.env().items():
            monkeypatch.setenv(name, value)
        yield backend


def test_loading_starts_no_thread_imports_no_sdk_and_stays_off_the_costly_hooks(langfuse):
    printed = run("""
        print(threads, [name for name in ("opentelemetry", "langfuse", "grpc", "nemo_relay") if name in loaded])
        print(plugins.has_hook("pre_tool_call"), plugins.has_hook("pre_api_request"))
        print(plugins.has_middleware("llm_execution"))
    """)
    assert printed == ["1", "[]", "False", "False", "True"]
    assert not (current_home() / "plugin-data").exists()


@pytest.mark.parametrize("arguments, chats", [(["-z", "Hello"], False), (["trace", "list"], False), (["chat"], True)])
def test_the_slash_command_and_its_costly_import_are_only_where_someone_can_type(arguments, chats):
    code = 'print("trace" in plugins.get_plugin_commands(), "prompt_toolkit" in loaded)'
    assert run(code, arguments=arguments) == [str(chats)] * 2


def test_loading_refreshes_the_files_that_an_earlier_version_installed_and_no_others():
    scripts, tab = current_home() / "scripts", installed_files.tab_folder(current_home()) / "dashboard"
    old = '"""Runs hermes-observability\'s watch for cron."""\nimport hermes_observability.watch.report\n'
    for path in scripts / "hermes_observability_watch.py", tab / "plugin_api.py":
        path.parent.mkdir(parents=True)
        path.write_text(old)
    (scripts / "hermes_observability_daily.py").write_text("# The user's own")
    run("")
    assert (scripts / "hermes_observability_watch.py").read_text() == installed_files.WATCH_SOURCE.read_text()
    assert (tab / "plugin_api.py").read_text() == (ROOT / "dashboard" / "plugin_api.py").read_text()
    assert (scripts / "hermes_observability_daily.py").read_text() == "# The user's own"
    assert len([*scripts.iterdir(), *tab.iterdir()]) == 3


def test_the_hook_setting_keeps_us_out_of_the_call_path():
    code = 'print(plugins.has_hook("pre_api_request"), plugins.has_middleware("llm_execution"))'
    assert run(code, "{requests: hook}") == ["True", "False"]


def test_loading_again_in_mid_turn_keeps_one_worker_and_sends_each_span_once(langfuse):
    printed = run("""
        running = turn("one").start()
        plugins.discover_plugins(force=True)
        running.answer()
        live.flush(120)
        print(sum(thread.name.endswith("supervisor") for thread in threading.enumerate()))
        from opentelemetry import trace
        print(type(trace.get_tracer_provider()).__name__)
    """)
    assert printed == ["1", "ProxyTracerProvider"]
    assert (turns(), len(langfuse.spans)) == ([("one", "ok")], 2)


def test_a_forked_child_records_its_own_turns_and_leaves_its_parents_alone(langfuse):
    run("""
        running = turn("parent").start()
        for number in range(5):
            running.use(args={"number": number})
            if (pid := os.fork()) == 0:
                turn(f"child-{number}").start().answer()
                live.flush(120)
                sys.exit(0)
            assert os.waitpid(pid, 0)[1] == 0
        running.answer()
        live.flush(120)
    """)
    assert turns() == [("parent", "ok"), *((f"child-{number}", "ok") for number in range(5))]
    assert (langfuse.ids(), langfuse.duplicates()) == ({span.span_id for span in recorded(current_home())}, {})


@pytest.mark.parametrize("ending", ["running.use(); logging.shutdown(); os._exit(0)", "sys.exit(0)"])
def test_reconfiguring_logging_is_not_taken_for_the_exit_and_does_not_hide_it(ending):
    run(f"""
        import logging.config
        running = turn("one").start()
        live.flush(120)
        logging.config.dictConfig({{"version": 1, "disable_existing_loggers": False}})
        assert live.flush(120) and any(thread.name.endswith("supervisor") for thread in threading.enumerate())
        {ending}
    """)
    assert turns() == [("one", "incomplete")]
