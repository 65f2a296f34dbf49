"""A new user's first hour, on each install route."""

import fnmatch
import json
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from hermes_observability.demo.script import call, say
from hermes_observability.health.watch.job import JOB_NAME, script_path
from hermes_observability.hermes.cron_jobs import cron_jobs
from hermes_observability.hermes.inspection import load_afresh
from support.backends import Status
from support.drivers import TASK
from support.installs import copy_bare_hermes, make_repository, offline_environment
from support.langfuse_standin import LangfuseStandIn
from support.scenarios import SCENARIOS, Scenario
from support.servers import Phoenix

pytestmark = pytest.mark.slow

SECRET = "ghp" + "_" + "aB3dE6" * 6
SCRIPT = {TASK: [call("terminal", command=f"sh -c 'echo {SECRET}'"), say("All done.")]}  # Hermes asks about sh -c


def checks(ran):
    report = json.loads(ran.stdout)
    return {check["name"]: SimpleNamespace(**check) for check in report["checks"]}


def set_up(run, langfuse, *flags):
    keys = ("--public-key", langfuse.public_key, "--key-stdin")
    return run("setup", "langfuse", "--address", langfuse.url, *keys, *flags, input=langfuse.secret_key)


def tick(box):
    """Has Hermes's cron run the watch, and gives what it saved of the run."""
    (job,) = cron_jobs(box.home)
    shutil.rmtree(box.home / "cron" / "output" / job.id, ignore_errors=True)
    box.run("cron", "run", job.id)
    assert cron_jobs(box.home)[0].last_status == "ok"
    (output,) = (box.home / "cron" / "output" / job.id).glob("*.md")
    return output.read_text()


@pytest.fixture(scope="module")
def story():
    seen, config = SimpleNamespace(), {"approvals": {"mode": "manual", "timeout": 1}}
    options = {"observed": False, "listener": None, "enable": ["observability/langfuse"], "config": config}
    with LangfuseStandIn() as langfuse, Scenario(SCRIPT).sandbox(**options) as box:
        seen.disabled = box.hermes_trace("doctor", "--json")
        seen.setup = set_up(box.hermes_trace, langfuse, "--yes")
        box.hermes_trace("setup", "file")
        box.query(TASK)
        box.hermes_trace("ship")
        seen.audit = (box.data / "audit.jsonl").read_text()
        seen.secrets = box.trace("secrets", "--json")
        seen.doctor = box.trace("doctor", "--send-test", "--json")
        seen.written = [path for path in box.data.rglob("*") if path.is_file()]

        seen.install = box.trace("watch", "--install", "--deliver", "local")
        seen.again = box.hermes_trace("watch", "--install", "--every", "1h")
        seen.jobs, calls = cron_jobs(box.home), len(box.model.exchanges)
        seen.first, seen.quiet = tick(box), tick(box)
        seen.model_calls = len(box.model.exchanges) - calls

        langfuse.fault = Status(401)
        box.oneshot(TASK)
        box.hermes_trace("ship", "--timeout", "5")
        seen.broken = tick(box)
        langfuse.fault = None
        shipped = box.hermes_trace("ship")
        assert shipped.returncode == 0, shipped.stdout + shipped.stderr

        with closing(sqlite3.connect(box.data / "journal.db")) as journal, journal:
            journal.execute("UPDATE processes SET seen_ns = seen_ns - 60e9")  # in place of waiting a minute
        box.env["HERMES_SAFE_MODE"] = "1"
        box.oneshot(TASK)
        del box.env["HERMES_SAFE_MODE"]
        seen.silent, seen.last = tick(box), box.hermes_trace("doctor", "--json")
        yield SimpleNamespace(**vars(seen), box=box, langfuse=langfuse)


def test_doctor_works_and_fails_while_the_plugin_is_disabled(story):
    found = checks(story.disabled)
    assert (story.disabled.returncode, found["plugin"].status, found["loaded"].status) == (1, "FAILED", "FAILED")


def test_after_setup_a_turn_arrives_once_and_every_check_passes(story):
    assert story.setup.returncode == 0 and "turn off observability/langfuse" in story.setup.stdout
    assert {span.resource["service.name"] for span in story.langfuse.spans} == {"hermes-agent"}
    found = checks(story.doctor)
    assert story.doctor.returncode == 0 and [check for check in found.values() if check.status != "OK"] == []
    assert "the pip install at" in found["loaded"].detail
    assert {"last hook", "backlog langfuse", "test trace langfuse", "test trace audit"} <= set(found)


def test_doctor_has_a_word_for_every_file_that_was_written(story):
    named = [use["place"] for use in json.loads(story.doctor.stdout)["files"] if "also in" not in use["purpose"]]
    assert story.written and [p for p in story.written if not any(fnmatch.fnmatch(p, name) for name in named)] == []


def test_the_audit_log_has_the_approval_and_the_call(story):
    approval, tool = sorted(map(json.loads, story.audit.splitlines()), key=lambda entry: entry["event"])
    assert (approval["event"], approval["choice"], approval["parent"]) == ("approval", "deny", tool["id"])
    assert (tool["tool"], tool["platform"]) == ("terminal", "cli") and tool["outcome"] != "ok"
    assert "echo" in tool["input"]["command"]


def test_the_secret_is_listed_and_shown_nowhere(story):
    listed = json.loads(story.secrets.stdout)["secrets"]
    assert ("execute_tool terminal", "input") in {(each["step"], each["place"]) for each in listed}
    assert SECRET[:10] not in story.secrets.stdout + story.audit + story.first + story.doctor.stdout
    assert story.langfuse.secret_key not in story.box.text()


def test_installing_twice_gives_one_job(story):
    assert (story.install.returncode, story.again.returncode) == (0, 0)
    assert [(job.name, job.minutes, job.deliver) for job in story.jobs] == [(JOB_NAME, 60, "local")]


def test_the_cron_job_costs_no_tokens_and_speaks_only_of_changes(story):
    assert story.model_calls == 0
    assert "SEEN a secret" in story.first and "FAILED" not in story.first
    assert "silent (empty output)" in story.quiet
    assert "FAILED backlog langfuse" in story.broken and "HTTP 401" in story.broken
    assert "FIXED backlog langfuse" in story.silent


def test_a_hermes_that_answers_without_us_is_noticed(story):
    assert "FAILED last hook: Tracing is silent" in story.silent
    assert [name for name, check in checks(story.last).items() if check.status != "OK"] == ["last hook"]


def test_a_plugin_that_breaks_while_loading_is_not_called_loaded(home, tmp_path):
    (broken := tmp_path / "hermes_observability" / "chat").mkdir(parents=True)
    (broken / "__init__.py").write_text("raise ImportError('half an update')")
    loading = load_afresh(home.path, {"PYTHONPATH": str(tmp_path), "HOME": str(tmp_path)})
    assert not loading.loaded and "half an update" in loading.error


def test_on_a_clone_setup_installs_packages_and_the_watch_outlives_the_plugin(tmp_path):
    (tmp_path / "repository").mkdir()
    venv, repository = copy_bare_hermes(tmp_path / "venv"), make_repository(tmp_path / "repository")
    offline, options = offline_environment(tmp_path / "offline"), {"venv": venv, "observed": False, "listener": None}
    with LangfuseStandIn() as langfuse, SCENARIOS["one_tool"].sandbox(**options) as box:
        box.env |= {"PATH": offline["PATH"], "UV_CONFIG_FILE": offline["UV_CONFIG_FILE"], "TMPDIR": str(box.root)}
        box.run("plugins", "install", repository.as_uri(), "--enable")
        assert set_up(box.trace, langfuse).returncode == 1
        assert box.trace("watch", "--install", "--deliver", "local").returncode == 0
        assert "opentelemetry-proto is not installed" in tick(box)

        ran = set_up(box.trace, langfuse, "--yes")
        assert ran.returncode == 0 and "Sample project" in ran.stdout, ran.stdout + ran.stderr
        clone = box.home / "plugins" / "hermes-observability"
        assert f"the clone at {clone}" in checks(box.trace("doctor", "--json"))["loaded"].detail

        clone.rename(box.root / "gone")
        assert "the watch cannot run" in tick(box)
        assert box.run(script_path(box.home), program="python").stdout == ""
        (box.root / "gone").rename(clone)
        said = box.run(script_path(box.home), program="python").stdout
        assert "runs again" in said and "FIXED packages" in said
    shutil.rmtree(venv)


def test_the_phoenix_preset_reaches_phoenix_and_reads_back(home):
    with Phoenix() as phoenix:
        assert home.run("setup", "phoenix", "--address", phoenix.url).code == 0
        found = {check["name"]: check for check in home.run("doctor", "--send-test", "--json").json["checks"]}
        assert found["test trace phoenix"]["status"] == "OK", found["test trace phoenix"]
        assert len(phoenix.spans("hermes")) == 2
