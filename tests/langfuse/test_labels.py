"""What Langfuse reads from each observation itself: tags, and the version of the prompt."""

import pytest

from hermes_observability.hermes.system_prompt import text_digest, tools_digest
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Usage
from support.commands import ago
from support.spans import make_span, model_span

RULE = "═" * 46


def prompt(soul="Be brief.", day="Monday", memory="Likes tea.", folder="/a", branch="main", user="Ann", mood="Calm."):
    return "\n\n".join(
        [
            soul,
            f"Host: Linux (6.1)\nUser home directory: /home/{user}\nCurrent working directory: {folder}",
            f"Workspace (snapshot at session start):\n- Root: {folder}\n- Branch: {branch}",
            *([f"{RULE}\nMEMORY (your notes) [1%]\n{RULE}\n{memory}\n\n§\nMore."] if memory else []),
            f"Conversation started: {day}\nModel: m",
            f"## Current Session Context\n\n**User:** {user}\n\n*For explicit targeting, use this.*",
            mood,
        ]
    )


@pytest.mark.parametrize("part", ["day", "memory", "folder", "branch", "user", "soul", "mood"])
def test_only_an_edit_changes_the_version(part):
    same = [text_digest(prompt(**{part: value})) == text_digest(prompt()) for value in ("other", "")]
    assert same == [part not in ("soul", "mood")] * 2


def test_tools_count_in_any_order():
    one, two = {"name": "a", "description": "A"}, {"name": "b"}
    assert tools_digest([one, two]) == tools_digest([two, one]) != tools_digest([one | {"description": "B"}, two])


def test_a_tag_has_the_cost_from_the_call_that_asked_for_it_and_every_span_has_the_version(home, langfuse):
    home.configure(langfuse.env())
    where = {"start_ns": ago(100), "seconds": 1}

    def call(at, dollars, **more):
        own = {attr.COST: dollars, attr.COST_STATUS: "billed", **more}
        return model_span(at, at=at, usage=Usage(10, 1), attributes=own, **where)

    def tool(at, name, value):
        return make_span(at, Kind.TOOL, at=at, attributes={name: value}, **where)

    steps = [call(0, 1, **{attr.PROMPT_VERSION: "abc"}), call(1, 2), tool(2, attr.SKILL, "pdf"), call(3, 4)]
    steps += [tool(4, attr.MCP_SERVER, "git"), call(5, 8), call(9, 16, **{attr.SIDE_TASK: "title_generation"})]
    root = make_span(kind=Kind.TURN, start_ns=where["start_ns"], seconds=7, attributes={attr.SKILLS: ["pdf", "mine"]})
    home.record([*steps, root, model_span(turn="older", usage=Usage(1, 1), attributes={attr.COST: 32}, **where)])
    assert home.run("ship").code == 0
    assert [langfuse.total_cost(tag) for tag in ("skill:mine", "skill:pdf", "mcp:git")] == [31, 30, 28]
    assert {"skill:pdf", "mcp:git"} <= set(langfuse.named("cli turn")[0].attributes["langfuse.trace.tags"])
    assert [span.attributes.get("langfuse.version") for span in langfuse.spans] == ["abc"] * 8 + [None]
    shown = home.run("costs", "--by", "prompt").out
    assert any(line.startswith("abc") and "$31.00" in line for line in shown.splitlines())
    assert "(not recorded)" in shown
