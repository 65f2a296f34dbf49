"""One home, four runs of real Hermes: a one-shot with parallel subagents, a query, its resumption, and a killed run."""

import secrets
import shutil
import signal
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

from hermes_observability.demo.home import PLUGIN_NAME
from hermes_observability.demo.script import Reply, Usage, call, say
from hermes_observability.relay.config import PREFIX
from support import drivers, environments
from support.drivers import FOLLOW_UP, TASK
from support.installs import project_files
from support.scenarios import CHILDREN, DELEGATE_TWO, SCENARIOS, Scenario
from support.trajectories import atif_tokens, atof_tokens, ended, read_atif, read_atof, references, results, said

pytestmark = pytest.mark.slow

SECRET = secrets.token_hex(12)
ASK, HANG = "Show the greeting.", "Run the slow command."
SCRIPT = {
    **DELEGATE_TWO,
    ASK: [
        Reply(tools=call("terminal", command=f"echo hello {SECRET}").tools, reasoning="A command will tell."),
        say("It says hello.", usage=Usage(prompt=1234)),
    ],
    FOLLOW_UP: [say("Followed up.", usage=Usage(prompt=2345))],
    HANG: [call("terminal", command=drivers.SLOW_COMMAND)],
}
FILES = {"ATOF_ENABLED": "1", "ATOF_OUTPUT_DIRECTORY": "out", "ATIF_ENABLED": "1", "ATIF_OUTPUT_DIRECTORY": "out"}
VARIABLES = {PREFIX + name: value for name, value in FILES.items()}
PATIENT = {"exit_wait_seconds": 120}  # the machine may be busy


@dataclass
class Runs:
    box: object
    printed: str
    after_oneshot: list

    def session(self, prompt):
        documents = map(read_atif, (self.box.project / "out").glob("*.json"))
        (document,) = [each for each in documents if prompt in said(each, "user")]
        return document


def served(box, *routes):
    usages = [each.reply.usage for each in box.model.exchanges if not routes or each.route in routes]
    return sum(usage.prompt + usage.completion for usage in usages)


def step_tokens(document):
    return document["final_metrics"]["total_prompt_tokens"] + document["final_metrics"]["total_completion_tokens"]


@pytest.fixture(scope="module", params=["newest", "oldest"])
def runs(request):
    venv = environments.floor() if request.param == "oldest" else Path(sys.prefix)
    with Scenario(SCRIPT).sandbox(venv=venv, settings=PATIENT, env=VARIABLES | {"DEPLOY_TOKEN": SECRET}) as box:
        oneshot = box.oneshot(TASK)
        after_oneshot = sorted(path.name for path in (box.project / "out").iterdir())
        box.query(ASK)
        box.query(FOLLOW_UP, "--resume", box.hooks("pre_llm_call")[-1]["kwargs"]["session_id"])
        killed = box.start_oneshot(HANG)
        box.wait_for(lambda: drivers.in_tool(box), "the tool")
        box.wait_for(lambda: "execute_tool" in box.hermes_trace("show", "last", "--json").stdout, "the journal")
        killed.send_signal(signal.SIGKILL)
        killed.wait()
        project, box.project = box.project, box.root  # `ship` runs elsewhere
        shipped = box.hermes_trace("ship")
        box.project = project
        assert shipped.returncode == 0, shipped.stdout + shipped.stderr
        yield Runs(box, oneshot.stdout + oneshot.stderr, after_oneshot)


def test_a_one_shot_has_its_files_at_exit_and_prints_only_its_answer(runs):
    assert runs.after_oneshot == [f"hermes-atif-{runs.session(TASK)['session_id']}.json", "hermes-atof.jsonl"]
    assert runs.printed == "All done.\n"


def test_parallel_subagents_are_embedded_under_their_call(runs):
    document = runs.session(TASK)
    children = document["subagent_trajectories"]
    assert sorted(references(document)) == sorted(child["trajectory_id"] for child in children)
    assert {said(child, "user")[0]: step_tokens(child) for child in children} == {
        goal: served(runs.box, goal) for goal in CHILDREN
    }
    assert len({each["session_id"] for each in (document, *children)}) == 3


def test_a_resumed_session_is_one_trajectory_with_its_system_prompt_and_reasoning(runs):
    document = runs.session(FOLLOW_UP)
    request = next(each.request for each in runs.box.model.exchanges if each.route == ASK)
    assert (said(document, "system")[0], said(document, "user")) == (
        request["messages"][0]["content"],
        [ASK, FOLLOW_UP],
    )
    assert said(document, "agent") == ["", "It says hello.", "Followed up."]
    assert document["steps"][2]["reasoning_content"] == "A command will tell."
    assert step_tokens(document) == served(runs.box, ASK, FOLLOW_UP)


def test_a_killed_run_is_written_by_ship_where_it_ran(runs):
    document = runs.session(HANG)
    assert document["extra"]["hermes"]["turns"][0]["metadata"]["hermes.outcome"] == "incomplete"
    assert results(document)[0]["extra"]["metadata"]["hermes.outcome"] == "incomplete"
    assert step_tokens(document) == served(runs.box, HANG)


def test_both_formats_hold_every_token_once_and_no_secret(runs):
    out = runs.box.project / "out"
    events = read_atof(out / "hermes-atof.jsonl")
    assert atof_tokens(events) == sum(atif_tokens(read_atif(path)) for path in out.glob("*.json")) == served(runs.box)
    assert len(ended(events, "tool")) == 5
    assert not any(SECRET in path.read_text() for path in out.iterdir())
    assert not list(runs.box.data.glob("destinations/*/staged/*"))


def test_export_gives_the_same_trajectory(runs):
    document = runs.session(TASK)
    runs.box.hermes_trace("export", "--format", "atif", "--session", document["session_id"], "-o", "again.json")
    assert read_atif(runs.box.project / "again.json") == document


def test_beside_the_bundled_plugin_each_writes_its_own_files():
    ours = {"type": "relay", "atof": {"directory": "ours"}, "atif": {"directory": "ours"}}
    options = {"settings": PATIENT | {"destinations": {"evals": ours}}, "env": VARIABLES}
    with SCENARIOS["one_tool"].played(enable=["observability/nemo_relay"], **options) as box:
        events = read_atof(box.project / "ours" / "hermes-atof.jsonl")
        (document,) = map(read_atif, (box.project / "ours").glob("*.json"))
        theirs = (box.project / "out" / "hermes-atof.jsonl").read_text()
        assert all("hermes.root_id" in event["metadata"] for event in events)
        assert atof_tokens(events) == atif_tokens(document) == served(box)
        assert "hermes-session-" in theirs
        assert "hermes.root_id" not in theirs


def test_a_git_clone_writes_trajectories_and_each_run_overwrites_the_events(tmp_path):
    """Hermes has nothing of ours installed, and runs in a folder whose modules the child must not import."""
    clone, site = tmp_path / PLUGIN_NAME, tmp_path / "site"
    for name in project_files():
        if name.parts[0] not in ("tests", "docs"):
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(environments.ROOT / name, clone / name)
    site.mkdir()
    for folder in Path(sysconfig.get_path("platlib")).glob("nemo_relay*"):
        (site / folder.name).symlink_to(folder)
    env = VARIABLES | {"PYTHONPATH": str(site), f"{PREFIX}ATOF_MODE": "overwrite"}
    options = {"venv": environments.bare_hermes(), "plugins": [clone], "settings": PATIENT, "env": env}
    with Scenario({TASK: [say("All done.")]}).sandbox(**options) as box:
        (box.project / "nemo_relay.py").write_text("raise SystemExit")
        assert [box.oneshot(TASK).stdout for _ in range(2)] == ["All done.\n"] * 2
        documents = [read_atif(path) for path in (box.project / "out").glob("*.json")]
        assert [said(document, "agent") for document in documents] == [["All done."]] * 2
        assert len(ended(read_atof(box.project / "out" / "hermes-atof.jsonl"), "agent")) == 1
