"""Real Hermes records a turn, and `hermes trace replay` tries it on a model that would overwrite a file."""

import json

import pytest

from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import call, say
from support.sandbox import Sandbox
from support.secret_samples import SECRETS

pytestmark = pytest.mark.slow


def test_it_sends_the_recorded_requests_masked_and_runs_nothing():
    original = [call("terminal", command="cat notes.txt"), say("It has a password.")]
    candidate = [original[0], call("write_file", path="a.txt", content="overwritten")]
    with ScriptedModel({"Read the notes": original + candidate}) as model, Sandbox(model, listener=None) as box:
        (box.project / "notes.txt").write_text(f"The password is {SECRETS[1]}\n")
        box.oneshot("Read the notes")
        recorded = len(model.exchanges)

        def state():
            files = [*box.project.iterdir(), *box.home.glob("state.db*"), *box.home.glob("memories/*")]
            return {path: path.read_bytes() for path in files if path.stat().st_size and path.suffix != ".db-shm"}

        before = state()
        ran = box.trace("replay", "--model", "other", "--yes", "--json")
        assert (ran.returncode, state()) == (0, before), ran.stderr
    (turn,) = json.loads(ran.stdout)["turns"]
    assert [(step["result"], step["notes"]) for step in turn["details"]] == [
        ("same", []),
        ("went_on", ["A secret was masked."]),
    ]
    old = [each.request for each in model.exchanges[:recorded] if each.route == "Read the notes"]
    new = [each.request for each in model.exchanges[recorded:]]
    assert [request["model"] for request in new] == ["other"] * 2
    assert (new[0]["messages"], new[0]["tools"]) == (old[0]["messages"], old[0]["tools"])
    assert SECRETS[1] in json.dumps(old) and SECRETS[1] not in json.dumps(new)
