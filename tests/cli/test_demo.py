import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pytest

from hermes_observability.cli.commands import demo
from hermes_observability.demo.turn import ANSWER, PROMPT, SCRIPT, run_demo
from support.backends import Status

SERVED = sum(r.usage.prompt + r.usage.completion for replies in SCRIPT.values() for r in replies if r.status == 200)


@pytest.fixture(autouse=True)
def _temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.mark.slow
def test_prints_the_turn_sends_it_and_tells_the_truth_about_each_destination(home, langfuse, sink, tmp_path):
    home.configure(langfuse.env(), destinations={"busy": sink.settings()})
    sink.fault = Status(503, retry_after=900)
    ran = home.run("demo", "--send")
    steps = (
        PROMPT,
        ANSWER[:40],
        "read_file version.txt",
        "✗ read_file MIGRATING",
        "HTTP 429",
        "retry wait",
        "subagent",
        "unresolved_failure: A command failed with exit code 2",
    )
    for text in (*steps, f"{SERVED:,}", langfuse.link(langfuse.spans[0].trace_id)):
        assert text in ran.out
    assert (
        "1. Keep the system prompt the same within a session" in ran.out
        and "hermes -p" not in ran.out.split("What to")[1].split("Together")[0]
    )
    assert re.search(r"2. Turn off \d+ toolsets never used on cli\n +Saves [\d,]{3,} tokens a call", ran.out)
    count = len(langfuse.spans) + len(langfuse.scores)
    assert f"langfuse: sent {count} spans, nothing waiting" in ran.out
    assert f"busy: {count} spans still waiting" in ran.out
    assert (ran.code, langfuse.total_tokens(), home.data.exists()) == (1, SERVED, False)
    command = ran.out.splitlines()[-1]
    assert command.startswith(f"  HERMES_HOME={tmp_path}")
    assert PROMPT in subprocess.check_output(command.replace("view last", "show last"), shell=True, text=True)


@pytest.mark.slow
def test_fails_when_hermes_records_nothing(home, monkeypatch):
    monkeypatch.setattr(demo, "run_demo", partial(run_demo, env={"HERMES_SAFE_MODE": "1"}))
    ran = home.run("demo")
    assert (ran.code, ran.out) == (1, "")
    assert "no trace was recorded" in ran.err


def test_sending_needs_a_destination(home):
    ran = home.run("demo", "--send")
    assert (ran.code, list(Path(tempfile.tempdir).iterdir())) == (2, [])
    assert "hermes trace setup" in ran.err
