"""Hook calls in, changes out, through each interface."""

import json
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from hermes_observability.api import open_journal
from hermes_observability.journal.database import Journal
from hermes_observability.model import attributes as attr
from hermes_observability.model.changes import changed_itself
from hermes_observability.model.spans import Kind, Outcome
from hermes_observability.viewer.pages import page_at
from support.conversations import conversation
from support.hook_calls import Bench
from support.spans import make_span

DONE = '{"success": true}'
MEMORY = "memory", {"action": "add", "target": "memory", "content": "Backup errors are harmless."}, DONE
WRITE = "write_file", {"path": "app.py", "content": "a\nb\n"}, '{"resolved_path": "/srv/app.py"}'
PATCH_SKILL = "skill_manage", {"action": "patch", "name": "pdf", "old_string": "a", "new_string": "b"}, DONE


def shell(command, code=0, **more):
    return "terminal", {"command": command}, json.dumps({"output": "", "exit_code": code, "error": None, **more})


@pytest.fixture
def live(home):
    """Records a turn of these calls."""
    benches = []

    def record(*calls, prompt="Tidy up", **settings):
        benches.append(bench := Bench(home.path, settings))
        turn = bench.turn(f"session-{len(benches)}").start(prompt)
        for call in calls:
            call(turn) if callable(call) else turn.use(*call)
        turn.answer()
        return bench.spans()

    yield record
    for bench in benches:
        bench.recorder.close()


def listed(home, *args):
    return [(each["kind"], each["target"]) for each in home.run("changes", "--json", *args).json]


def test_its_own_changes_come_first_and_each_names_its_turn_and_span(home, live):
    sent = "mcp__mail__send_email", {"to": ["a@example.com"], "body": "Hi"}, "sent"
    others = [(f"mcp__crm__{name}", {"id": 1}, "ok") for name in ("get_user", "frobnicate", "get_or_create_user")]
    spans = live(*others, shell("rm a"), shell("ls"), sent, WRITE, shell("rm a"), WRITE, MEMORY)
    assert listed(home) == [
        ("memory", "memory"),
        *[("file", "/srv/app.py")] * 2,
        ("message", "a@example.com"),
        *[("command", "rm a")] * 2,
        ("tool", "mcp__crm__get_or_create_user"),
        ("tool", "mcp__crm__frobnicate"),
    ]
    first = home.run("changes", "last", "--json").json[0]
    (span,) = (span for span in spans if span.text(attr.TOOL_NAME) == "memory")
    assert (first["turn"], first["span"], first["text"]) == (span.root_id, span.id, MEMORY[1]["content"])
    assert [span.kind for span in spans if changed_itself(span)] == [Kind.TURN, Kind.TOOL]
    assert "Changed 1 memory change · 2 file changes · 1 message · 2 commands" in home.run("show").out
    assert "judged from its text" in home.run("changes").out
    assert "+b" not in home.run("changes").out
    assert "+b" in home.run("changes", "--diff").out


def test_a_limit_keeps_its_own_changes_and_says_what_it_left_out(home, live):
    live(MEMORY, shell("touch a"), shell("touch b"))
    ran = home.run("changes", "--json", "--limit", "2")
    assert [each["target"] for each in ran.json] == ["memory", "touch b"]
    assert "Not shown: 1 older change" in ran.err


def test_what_failed_was_denied_or_never_ran_is_no_change(home, live):
    def denied(turn):
        turn.request().reply(tools=[("no", "terminal", {"command": "rm a"})]).approval("no", choice="deny")
        turn.tool("no", *shell("rm a", -1, error="BLOCKED"), status="error")

    live(
        denied,
        lambda turn: turn.use(*WRITE[:2], '{"error": "denied"}', status="error"),
        lambda turn: turn.use(*shell("rm b"), status="blocked"),
        lambda turn: turn.use(*shell("rm c", -1, error="No such folder"), status="error"),
        (*MEMORY[:2], '{"success": true, "staged": true}'),
        (*PATCH_SKILL[:2], '{"success": false}'),
        shell("nosuchprogram", 127),
        shell("rm d && false", 1),
    )
    assert [(each["target"], each["partial"]) for each in home.run("changes", "--json").json] == [
        ("rm d && false", True)
    ]


def test_of_the_calls_open_at_an_interrupt_only_the_running_command_may_be_a_change(home):
    bench = Bench(home.path)
    asked = [(name, "terminal", {"command": f"rm {name}"}) for name in "ab"]
    bench.turn().start().request().reply(tools=asked).end(completed=False, interrupted=True)
    bench.spans()
    bench.recorder.close()
    assert listed(home) == [("command", "rm a")]


def test_batches_of_newer_hermes_and_edits_of_its_own_files(home, live):
    steps = [{"action": "create", "name": "a", "content": "x"}, {"action": "delete", "name": "b"}]
    live(
        ("skill_manage", {"operations": steps}, DONE),
        (
            "cronjob_manage",
            {"action": "remove", "job_id": "1"},
            '{"success": true, "removed_job": {"name": "nightly"}}',
        ),
        ("write_file", {"path": "/home/me/.hermes/skills/ops/c/SKILL.md", "content": "x"}, "{}"),
    )
    assert listed(home) == [("skill", "c"), ("skill", "b"), ("skill", "a"), ("cron", "nightly")]


def test_metadata_gives_kinds_and_counts_alone(home, live):
    live(MEMORY, PATCH_SKILL, WRITE, shell("ls"), shell("rm canary"), capture="metadata")
    assert listed(home) == [("memory", None), ("skill", None), ("file", None), ("command", None)]
    assert "only kinds and counts" in home.run("changes").out
    assert not any(b"canary" in path.read_bytes() for path in home.data.glob("journal.db*"))


def test_counts_of_lines_in_a_text_that_was_cut_are_lower_bounds(home, live):
    live(("write_file", {"path": "big", "content": "line\n" * 1000}, "{}"), max_message_chars=1000)
    assert "written at least +" in home.run("changes").out


def test_target_looks_through_all_time_and_tells_whose_prompt_it_was(home):
    home.record(conversation("old", [WRITE, MEMORY, shell("mv app.py b.py")], days=20, prompt="Fix the app"))
    assert listed(home) == []
    assert listed(home, "--target", "./APP.py") == [("file", "/srv/app.py"), ("command", "mv app.py b.py")]
    assert [each["prompt"] for each in home.run("changes", "--target", "harmless", "--json").json] == ["Fix the app"]
    assert listed(home, "--target", "app.py", "--since", "2d") == []


def test_calls_of_older_versions_are_judged_once_and_go_with_a_purge(home):
    steps = [shell("ls"), shell("rm canary"), (*WRITE, "denied")]
    home.record([span for number in range(200) for span in conversation(number, steps, system="", tools=[])])

    def rows(table):
        with Journal(home.data, read_only=True) as journal, journal.read() as connection:
            return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    assert rows("unknown_changes") == 200
    assert listed(home) == [("command", "rm canary")] * 200
    assert (rows("unknown_changes"), rows("changes")) == (0, 200)
    assert home.run("purge", "--older-than", "1s", "--yes").code == 0
    assert (listed(home), rows("changes")) == ([], 0)


def test_a_killed_command_is_listed_unless_it_was_waiting_for_approval(home):
    def killed(name):
        own = {attr.TOOL_NAME: "terminal", attr.ERROR_TYPE: "process_died"}
        return make_span(name, outcome=Outcome.INCOMPLETE, attributes=own, content={"input": {"command": f"rm {name}"}})

    wait = make_span("wait", Kind.APPROVAL, parent="b", outcome=Outcome.INCOMPLETE)
    home.record([killed("a"), killed("b"), wait, make_span(kind=Kind.TURN)])
    assert listed(home, "last") == [("command", "rm a")]


def using(skills, name, days, steps=(), **options):
    spans = conversation(name, steps, days=days, **options)
    own = {attr.SKILLS: skills}
    return [replace(span, attributes=span.attributes | own) if span.kind is Kind.TURN else span for span in spans]


def test_a_changed_skill_is_compared_only_with_enough_turns_on_each_side(home):
    def comparison():
        return home.run("changes", "--json").json[0]["comparison"]

    home.record(using(["pdf"], "edit", 0.5, [PATCH_SKILL]))
    home.record(using(["pdf"], "review", 0.45, shared={attr.TURN_KIND: "background_review"}))
    for number in range(5):
        outcome = Outcome.ERROR if number < 2 else Outcome.OK
        home.record(using(["pdf"], f"before {number}", 2 + number, [shell("ls")], outcome=outcome))
    for number in range(4):
        home.record(using(["pdf"], f"after {number}", 0.4))
    assert comparison() == {"before": {"turns": 5}, "after": {"turns": 4}}
    home.record(using(["pdf"], "fifth", 0.3))
    figures = [(side["model_calls"], side["cost_usd"], side["failed_turns"]) for side in comparison().values()]
    assert figures == [(2, pytest.approx(0.0042), 2), (1, pytest.approx(0.0021), 0)]
    assert "shows no cause" in home.run("changes").out
    assert "2 of 5" in page_at(home.path, "/changes")[1]


def test_costs_count_a_turn_under_each_skill_that_it_loaded_and_once_in_the_total(home, live):
    live(("skill_view", {"name": "pdf"}), ("skill_view", {"name": "git"}))
    live(PATCH_SKILL)
    report = home.run("costs", "--by", "skill", "--json").json
    assert {row["skill"]: row["calls"] for row in report["rows"]} == {"pdf": 3, "git": 3, None: 2}
    assert report["total"]["calls"] == 5
    assert home.run("costs", "--skill", "pdf", "--by", "skill", "--json").json["total"]["calls"] == 3
    assert len(home.run("list", "--skill", "pdf", "--json").json) == 1


def test_the_digest_counts_changes_and_names_what_is_new(home, live):
    job = "cronjob", {"action": "create", "name": "[SILENT] nightly", "prompt": "private"}, DONE
    live(MEMORY, job, ("skill_manage", {"action": "create", "name": "git", "content": "private"}, DONE), PATCH_SKILL)
    text = home.run("watch", "--digest").out
    assert "- Changed: 1 memory change, 2 skill changes, 1 cron job change." in text
    assert "- New skills: git.\n- New cron jobs: SILENT nightly.\n" in text
    assert "private" not in text


def test_users_text_stays_text_in_markdown_the_viewer_and_the_terminal(home, live):
    text = "x`\n```\n````\n# Heading <script>1</script> ![a](http://example.com) \x1b[31m"
    write = "write_file", {"path": text, "content": text}, "{}"
    live(write, shell(f"touch '{text}'"), (MEMORY[0], MEMORY[1] | {"content": text}, DONE), prompt=text)
    page = home.on_terminal("export", "--format", "markdown").out
    drawn = MarkdownIt().render(page)
    headings = [line[4:-5] for line in drawn.splitlines() if line.startswith("<h2>")]
    assert headings == ["Prompt", "Answer", "Steps", "Flags", "Changes", "Cost"]
    assert drawn.count("<h1>") == 1
    with open_journal() as journal:
        addresses = "/changes", f"/changes/{journal.turn().id}", f"/trace/{journal.turn().id}"
    for html in (drawn, *(page_at(home.path, address)[1] for address in addresses)):
        assert "&lt;script&gt;" in html
        assert not any(markup in html for markup in ("<script>", "<img", "\x1b"))
    assert "\x1b" not in home.run("changes", "--diff").out + home.run("show").out


def test_markdown_without_content_has_none(home, live, tmp_path):
    live(shell("rm canary"), prompt="canary")
    home.run("export", "--format", "markdown", "--capture", "metadata", "--output", str(tmp_path / "turn.md"))
    page = (tmp_path / "turn.md").read_text()
    assert "1 command." in page
    assert "canary" not in page
