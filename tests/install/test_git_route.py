"""`hermes plugins install` into a Hermes that has none of our dependencies."""

import json
import shutil
from types import SimpleNamespace

import pytest

from hermes_observability.cli.main import COMMANDS
from hermes_observability.demo.turn import PROMPT
from support.drivers import TASK
from support.environments import ROOT, oldest_hermes
from support.installs import copy_bare_hermes, run, served_tokens
from support.langfuse_standin import LangfuseStandIn
from support.scenarios import SCENARIOS

pytestmark = pytest.mark.slow

ONE_TOOL = [("turn", "ok"), ("model", "ok"), ("tool", "ok"), ("model", "ok")]
#: Of the command lines that are tried, these alone may need more than Hermes brings.
NEED_PACKAGES = ("doctor", "status", "ship", "watch", "metrics", "setup", "export")
NEED_NOTHING = ("", "budget", "changes", "jobs", "replay --model other --yes")


def steps(box):
    spans = json.loads(box.trace("show", "last", "--json").stdout)["spans"]
    assert {span["parent_id"] for span in spans[1:]} == {spans[0]["id"]}
    return [(span["kind"], span["outcome"]) for span in spans if "hermes.side_task" not in span["attributes"]]


def every_command(box):
    """In a copy of the home, since some commands change it."""
    scratch = box.root / "every-command"
    env = box.env | {"HERMES_HOME": str(shutil.copytree(box.home, scratch / "home", symlinks=True))}
    script = ROOT / "tests" / "support" / "every_command.py"
    run(box.venv / "bin" / "python", "-P", script, "results.json", env=env, cwd=scratch, input="")
    return [SimpleNamespace(**result) for result in json.loads((scratch / "results.json").read_text())]


@pytest.fixture(scope="module")
def story(repository, offline, tmp_path_factory):
    """What a user does, in order; the tests look at what each step gave."""
    venv, seen = copy_bare_hermes(tmp_path_factory.mktemp("git-route") / "venv"), SimpleNamespace()
    patient = {"exit_wait_seconds": 120}  # or a warning in the instant of the agent's exit could miss the log
    options = {"venv": venv, "observed": False, "listener": None, "settings": patient}
    with LangfuseStandIn() as langfuse, SCENARIOS["one_tool"].sandbox(env=langfuse.env(), **options) as box:
        box.env["TMPDIR"] = str(box.root)
        seen.install = box.run("plugins", "install", repository.as_uri(), "--enable")
        seen.turn = box.oneshot(TASK)
        seen.served = served_tokens(box.model)  # a replay asks the model again
        seen.list, seen.steps = box.trace("list"), steps(box)
        seen.status, seen.waiting = box.trace("status"), box.trace("ship")
        seen.log = (box.home / "logs" / "agent.log").read_text()
        *seen.commands, seen.broken = every_command(box)
        seen.sent_before = len(langfuse.spans)
        seen.demo = box.trace("demo", "--json")
        command = json.loads(seen.demo.stdout)["view_command"].replace("view last", "show last")
        seen.demo_again = run("sh", "-c", command, env=box.env)

        seen.line = seen.status.stdout.partition("Run: ")[2].partition("\n")[0]
        run("sh", "-c", seen.line, env=offline)
        (marker := box.home / "plugins" / "hermes-observability" / "marker").touch()
        seen.again = box.run("plugins", "install", repository.as_uri(), "--enable", "--force")
        seen.replaced = not marker.exists()
        seen.ship, seen.fixed = box.trace("ship"), box.trace("status")
        yield SimpleNamespace(**vars(seen), box=box, langfuse=langfuse)
    shutil.rmtree(venv)


def test_the_installer_takes_it_and_says_what_comes_next(story):
    assert story.install.returncode == 0
    assert "hermes trace status" in story.install.stdout


def test_records_lists_and_shows_with_no_dependency(story):
    assert (story.turn.returncode, story.turn.stdout.strip(), story.turn.stderr) == (0, "All done.", "")
    assert TASK in story.list.stdout
    assert story.steps == ONE_TOOL


def test_every_command_and_format_works_or_says_what_to_install(story):
    assert {f"{name} --help" for name in COMMANDS} < {ran.line for ran in story.commands}
    for ran in story.commands:
        assert "Traceback" not in ran.said and "unrecognized" not in ran.said and (ran.said or not ran.code), ran
        if ran.line.endswith("--help") or ran.line.startswith("export --format sqlite") or ran.line in NEED_NOTHING:
            assert ran.code == 0, ran
        elif "not installed" in ran.said or "cannot be imported" in ran.said or "pip install" in ran.said:
            assert "Run: uv pip install" in ran.said and (not ran.code or ran.line.startswith(NEED_PACKAGES)), ran
        else:
            assert not ran.code or not ran.line.startswith("export"), ran


def test_a_command_that_cannot_be_loaded_says_why_though_hermes_hides_stderr(story):
    assert (story.broken.code, "ModuleNotFoundError" in story.broken.said) == (1, True)


def test_spans_wait_and_every_message_has_the_install_line_for_this_python(story):
    assert (story.status.returncode, story.waiting.returncode, story.sent_before) == (1, 1, 0)
    assert story.line.startswith(f"uv pip install --python {story.box.venv}/bin/python ")
    assert story.line in story.waiting.stdout
    assert story.line in story.log


def test_after_that_line_and_a_forced_reinstall_the_waiting_spans_are_delivered(story):
    assert (story.again.returncode, story.replaced) == (0, True)
    assert (story.ship.returncode, story.fixed.returncode) == (0, 0)
    assert (story.langfuse.total_tokens(), story.langfuse.duplicates()) == (story.served, {})


def test_the_demo_runs_and_its_command_opens_the_trace(story):
    assert json.loads(story.demo.stdout)["view_command"].endswith(" hermes trace view last")
    assert PROMPT in story.demo_again


def test_hermes_0_16_gives_a_right_trace(repository):
    with SCENARIOS["one_tool"].sandbox(venv=oldest_hermes(), observed=False, listener=None) as box:
        assert box.run("plugins", "install", repository.as_uri(), "--enable").returncode == 0
        assert box.oneshot(TASK).stdout.strip() == "All done."
        (turn,) = json.loads(box.trace("list", "--json").stdout)
        assert (turn["prompt"], turn["answer"], turn["tokens"]) == (TASK, "All done.", served_tokens(box.model))
        assert steps(box) == ONE_TOOL
        checks = json.loads(box.trace("doctor", "--read-only", "--json").stdout)["checks"]
        assert [each["status"] for each in checks if each["name"] in ("hermes names", "hermes tables")] == ["OK", "OK"]
