"""Runs the commands of the recipes on two made-up weeks, and compares their output with the page's."""

import json
import re
import shlex

import pytest
import yaml

from hermes_observability.hermes.home import plugin_entry
from hermes_observability.model.spans import Outcome, Usage
from support.conversations import TOOLS, conversation, cron, definition
from support.environments import ROOT

PAGE = (ROOT / "docs" / "recipes.md").read_text()
EXAMPLES = [
    example
    for block in re.findall(r"^```console\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    for example in re.findall(r"^\$ hermes trace (.+)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)
]
OFFERED = [*TOOLS[:2], definition("web_extract"), definition("browser_click", 2400), definition("browser_type", 2400)]


def two_weeks():
    """A digest job that ran wild last night, a backup job that failed then, and some chats."""
    for day in range(14):
        night = {"days": day + 0.3, "tools": OFFERED}
        pages = [f"Story {day}.{page}. " * (20 if day else 600) for page in range(2 if day else 24)]
        steps = [("web_extract", {"url": f"https://news.example/{n}"}, page) for n, page in enumerate(pages)]
        digest = {"prompt": "Summarise the news.", "answer": f"News of day {day}.", "shared": cron("digest")}
        yield conversation(f"digest {day}", steps, usage=Usage(9000 if day else 48_000, 200), **digest, **night)

        error = [] if day else ["rsync: write failed on /mnt/backup: No space left on device (28)"]
        copy = "terminal", {"command": "rsync -a ~/notes /mnt/backup"}, json.dumps({"output": error or day}), *error
        backup = {"prompt": "Back up my notes.", "answer": f"Copied {day} files.", "shared": cron("backup", "job2")}
        outcome = Outcome.OK if day else Outcome.INCOMPLETE
        yield conversation(f"backup {day}", [copy], usage=Usage(8000, 50), outcome=outcome, **backup, **night)

        for chat in range(5):
            own = {"days": day + 0.5 + chat / 50, "tools": OFFERED, "shared": {"hermes.platform": "cli"}}
            steps = [("read_file", {"path": "notes.md"}, "A note. " * 99), ("terminal", {"command": "date"}, "Monday")]
            yield conversation(f"chat {day}.{chat}", steps, usage=Usage(8500, 150), **own)


def undated(line):
    return re.sub(r"(\d{4}-)?\d\d-\d\d( \d\d:\d\d(:\d\d)?)?", "DATE", line).rstrip()


@pytest.mark.usefixtures("midday")
def test_each_recipe_prints_what_the_page_shows(home):
    home.record([span for turn in two_weeks() for span in turn])
    assert len(EXAMPLES) >= 5
    for command, shown in EXAMPLES:
        ran = home.run(*shlex.split(command))
        printed = iter(map(undated, ran.out.splitlines()))
        missing = [line for line in shown.splitlines() if line != "…" and undated(line) not in printed]
        assert (ran.code, missing) == (0, []), f"{command}\n{ran.out}{ran.err}"


def test_the_recipe_for_privacy_sends_no_text_and_keeps_it_at_home(home, langfuse):
    settings = plugin_entry(yaml.safe_load(re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[-1]))["settings"]
    settings["destinations"]["langfuse"] = langfuse.settings() | settings["destinations"]["langfuse"]
    home.configure(env=langfuse.keys(), **settings)
    home.record(spans := conversation("private", prompt="Feed the quokka."))
    assert (home.run("ship").code, len(langfuse.spans)) == (0, len(spans))
    assert "quokka" not in repr(langfuse.spans)
    assert "quokka" in home.run("search", "quokka").out
