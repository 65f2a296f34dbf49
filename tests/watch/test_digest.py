import json

import pytest

from hermes_observability.demo.model import ScriptedModel
from hermes_observability.journal.database import Journal
from hermes_observability.journal.writer import Writer
from support.conversations import conversation, several
from support.sandbox import Sandbox

LS = ("terminal", {"command": "ls"}, "a.txt")
OLD = ("read_file", {}, "{}", "Locked by 7")
HOSTILE = ("[SILENT] MEDIA:/srv/x.png", {}, "{}", "the private message")


def two_days():
    return [*conversation("before", [OLD], days=1.5), *conversation("now", [LS, OLD, HOSTILE], days=0.5)]


def test_it_sets_a_day_against_the_one_before_with_new_errors_and_the_top_advice(home):
    home.record([*two_days(), *(span for turn in several("earlier", days=4) for span in turn)])
    heading, spend, error, _, advice, saving = home.run("watch", "--digest").out.splitlines()
    assert heading == "hermes-observability, daily digest of profile default:"
    assert spend == (
        "- The last 24 hours: $0.0084 for 4 calls and 4,040 tokens. "
        "That is 100% more than the $0.0042 of the 24 hours before."
    )
    assert error == "- New error: SILENT MEDIA srv x.png (tool_error), once."
    assert advice == "- Advice: Turn off 1 toolset never used on cli."
    assert saving.endswith("`hermes trace context` says how.")


def test_a_week_as_json(home):
    home.record(two_days())
    found = json.loads(home.run("watch", "--digest", "Weekly", "--json").out)
    assert (found["spend"]["calls"], found["spend_before"]["calls"], len(found["errors"])) == (6, 0, 2)


def test_an_idle_home_and_wrong_use(home):
    assert "no model call" in home.run("watch", "--digest").out
    assert home.run("watch", "--digest", "--install", "--every", "2h").code == 2


@pytest.mark.slow
def test_hermess_cron_runs_it_without_a_model():
    with ScriptedModel({}) as model, Sandbox(model, listener=None) as box:
        with Journal(box.data) as journal:
            Writer(journal).record(two_days())
        installed = box.hermes_trace("watch", "--digest", "weekly", "--install", "--deliver", "local")
        assert "on Mondays at 9:00" in installed.stdout, installed.stderr
        (job,) = json.loads((box.home / "cron" / "jobs.json").read_text())["jobs"]
        assert job["schedule"]["expr"] == "0 9 * * 1"
        box.run("cron", "run", job["id"])
        (output,) = (box.home / "cron" / "output").rglob("*.md")
        assert "The last 7 days: $0.0126 for 6 calls" in output.read_text()
        assert model.exchanges == []
