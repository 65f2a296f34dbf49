"""The demo: one turn of real Hermes with a retry, parallel tools, a subagent, and a failure left unresolved."""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hermes_observability._util.install import hermes_python
from hermes_observability.demo.home import PLUGIN_NAME, ThrowawayHome, merge, plugin_settings
from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import MODEL_NAME, Exchange, Reply, Script, Usage, fail, say
from hermes_observability.journal.folder import data_directory, wait_for_workers

PROMPT = "Is version 2.4 ready to release?"
GOAL = "Check the open items in todo.txt."
ANSWER = "Not yet: the migration guide is missing, and todo.txt lists it as the last open item."
FILES = {
    "CHANGELOG.md": "# 2.4\n\n- Imports are twice as fast.\n- The settings file has a new format.\n",
    "version.txt": "2.4.0\n",
    "check.sh": "echo 'The docs do not build: MIGRATING.md is missing' >&2\nexit 2\n",
    "todo.txt": "[x] Update the changelog\n[ ] Write the migration guide\n",
}
#: Nothing makes its failure good, so the turn is flagged.
CHECK = "terminal", {"command": "sh check.sh"}
PRICES = {MODEL_NAME: {"input": 2, "output": 10, "cache_read": 0.5, "cache_write": 2.5}}

# The prompts are about as long as those that Hermes sends with its default tools.
SCRIPT: Script = {
    PROMPT: [
        Reply(
            reasoning="The changelog and the version file should agree.",
            tools=[("read_file", {"path": "CHANGELOG.md"}), ("read_file", {"path": "version.txt"})],
            usage=Usage(prompt=12_100, completion=90, cached=0, reasoning=30),
            delay=0.4,
        ),
        fail(429, "Rate limit reached", headers={"Retry-After": "1"}),
        Reply(
            text="The settings format changed, so there should be a migration guide.",
            tools=[("read_file", {"path": "MIGRATING.md"}), CHECK],
            usage=Usage(prompt=12_400, completion=60, cached=12_032, reasoning=0),
            delay=0.3,
        ),
        Reply(
            tools=[("delegate_task", {"goal": GOAL})],
            usage=Usage(prompt=12_500, completion=70, cached=12_288, reasoning=0),
            delay=0.3,
        ),
        say(ANSWER, usage=Usage(prompt=12_800, completion=40, cached=12_416, reasoning=0), delay=0.4),
    ],
    GOAL: [
        Reply(
            tools=[("read_file", {"path": "todo.txt"})],
            usage=Usage(prompt=8800, completion=30, cached=0, reasoning=0),
            delay=0.3,
        ),
        say("One item is open: the migration guide.", usage=Usage(8900, 20, cached=8704, reasoning=0), delay=0.3),
    ],
}


@dataclass(frozen=True)
class DemoRun:
    """What the demo's run of Hermes left and printed."""

    home: Path  # the HERMES_HOME that holds the journal
    exit_code: int
    stdout: str
    stderr: str
    exchanges: list[Exchange]


def write_files(project: Path) -> None:
    for name, text in FILES.items():
        (project / name).write_text(text, encoding="utf-8")


def clone_folder() -> Path | None:
    """The folder that `hermes plugins install` made, if this code runs from one; pip needs none."""
    folder = Path(__file__).resolve().parents[3]
    is_clone = (folder / "plugin.yaml").is_file() and (folder / "__init__.py").is_file()
    return folder if is_clone else None


def run_demo(
    root: Path,
    *,
    settings: Mapping[str, object] | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = 300,
) -> DemoRun:
    """Run the turn in the empty folder `root`. `settings` are laid over the demo's, and `env` over its own.

    Nothing leaves this machine unless `env` lifts the proxy, for example with a NO_PROXY that names a host.
    Raises subprocess.TimeoutExpired after `timeout` seconds.
    """
    with ScriptedModel(SCRIPT) as model:
        place = ThrowawayHome(root, model)
        place.configure({"platform_toolsets": {"cli": ["hermes-cli"]}})  # the default, as a newcomer has it
        write_files(place.project)
        if folder := clone_folder():
            place.copy_plugin(folder, PLUGIN_NAME)
        place.enable([PLUGIN_NAME])
        place.configure(plugin_settings(merge({"prices": PRICES}, settings or {})))
        result = subprocess.run(
            [hermes_python(), "-m", "hermes_cli.main", "-z", PROMPT],
            cwd=place.project,
            env={**place.environment(), **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
    wait_for_workers(data_directory(place.home), timeout, until_sent=True)
    return DemoRun(place.home, result.returncode, result.stdout, result.stderr, model.exchanges)
