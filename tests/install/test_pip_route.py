"""A wheel or a git URL through pip, into Hermes's environment or apart from it."""

import json
import shutil
import subprocess
import zipfile

import pytest

from hermes_observability._util.version import VERSION
from hermes_observability.journal.database import Journal
from hermes_observability.journal.processes import recent_processes
from support.drivers import TASK
from support.environments import bare_hermes
from support.installs import copy_bare_hermes, pip, project_files, run, served_tokens
from support.langfuse_standin import LangfuseStandIn
from support.scenarios import SCENARIOS

pytestmark = pytest.mark.slow

MOVED = {"dashboards/stack": "hermes_observability/grafana/stack", "dashboard": "hermes_observability/viewer/dashboard"}
SOURCES = {
    path.as_posix().partition("/")[2] for path in project_files() if path.parts[1:2] == ("hermes_observability",)
} | {
    f"{there}/{path.relative_to(here).as_posix()}"
    for here, there in MOVED.items()
    for path in project_files()
    if path.is_relative_to(here)
}


@pytest.fixture(scope="module")
def wheel(repository, offline, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip(bare_hermes(), "wheel", "--no-deps", "--wheel-dir", folder, repository, env=offline)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def venv(wheel, offline, tmp_path_factory):
    folder = copy_bare_hermes(tmp_path_factory.mktemp("pip-route") / "venv")
    pip(folder, "install", "--no-compile", wheel, env=offline)
    yield folder
    shutil.rmtree(folder)


def test_the_wheel_has_every_source_file_and_nothing_else(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name for name in names if ".dist-info/" not in name} == SOURCES
    assert "hermes_observability/__init__.py" not in names
    assert f"hermes_observability-{VERSION}.dist-info/licenses/LICENSE" in names


def test_our_dependencies_leave_hermess_pins_alone(venv, offline):
    assert pip(venv, "check", env=offline).strip() == "No broken requirements found."


@pytest.mark.parametrize("with_clone", [False, True], ids=["alone", "beside a clone"])
def test_the_wheel_delivers_each_turn_once(venv, repository, with_clone):
    options = {"venv": venv, "observed": False, "listener": None, "settings": {"exit_wait_seconds": 120}}
    with LangfuseStandIn() as langfuse, SCENARIOS["one_tool"].sandbox(env=langfuse.env(), **options) as box:
        if with_clone:
            box.run("plugins", "install", repository.as_uri(), "--enable")
            assert (box.home / "plugins" / "hermes-observability" / "plugin.yaml").exists()
        else:
            box.run("plugins", "enable", "hermes-observability", "--no-allow-tool-override")
        assert box.oneshot(TASK).stdout.strip() == "All done."
        assert (langfuse.total_tokens(), langfuse.duplicates()) == (served_tokens(box.model), {})
        (turn,) = json.loads(box.hermes_trace("list", "--json").stdout)
        assert (turn["model_calls"], turn["tool_calls"]) == (2, 1)
        with Journal(box.data, read_only=True) as journal:
            (process,) = recent_processes(journal)
        assert process.details["copy"].startswith(str(venv))


def test_a_git_url_gives_a_command_that_works_apart_from_hermes(repository, offline, tmp_path):
    run(bare_hermes() / "bin" / "python", "-m", "venv", "--without-pip", venv := tmp_path / "venv")
    pip(venv, "install", "--no-compile", f"git+{repository.as_uri()}", env=offline)
    command = venv / "bin" / "hermes-trace"
    (site,) = venv.glob("lib/*/site-packages")
    assert all((site / name).is_file() for name in SOURCES)
    assert run(command, "--version", env=offline).strip() == f"hermes-observability {VERSION}"
    status = json.loads(subprocess.run([command, "status", "--json"], env=offline, capture_output=True).stdout)
    assert (status["enabled"], [problem["subject"] for problem in status["problems"]]) == (False, ["plugin"])
    demo = subprocess.run([command, "demo"], env=offline, capture_output=True, text=True)
    assert demo.returncode == 1
    assert f"which this Python lacks. Run: uv pip install --python {venv}/bin/python hermes-agent" in demo.stderr
    shutil.rmtree(venv)
