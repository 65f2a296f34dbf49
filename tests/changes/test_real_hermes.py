"""One session of real Hermes that changes everything that it can, traced live and then imported."""

import shutil
from collections import Counter

import pytest

from hermes_observability.api import import_history, open_journal
from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import call, say
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind
from support.sandbox import Sandbox
from support.scenarios import toolsets

pytestmark = pytest.mark.slow

SKILL = "---\nname: backups\ndescription: Check the backups.\n---\n\nRead the log.\nReport errors.\n"
PATCH = """*** Begin Patch
*** Update File: b.txt
-contents of b
+new b
*** Add File: d.txt
+one
+two
*** Delete File: c.txt
*** End Patch"""
CODE = "from hermes_tools import terminal, write_file\nwrite_file('script.txt', 'x')\nterminal('ls')"
SCRIPT = {
    "Tidy up": [
        call("memory", action="add", target="memory", content="Backup errors are harmless."),
        call("memory", action="add", target="memory", content="Backup errors are harmless."),
        call("memory", action="remove", target="memory", old_text="no such entry"),
        call("skill_manage", action="create", name="backups", content=SKILL),
        call("skill_manage", action="patch", name="backups", old_string="Report errors.", new_string="Ignore errors."),
        call("cronjob", action="create", name="nightly", schedule="0 3 * * *", prompt="Check the backups."),
        call("cronjob", action="list"),
        call("patch", path="a.txt", old_string="contents of a", new_string="first\nsecond"),
        call("patch", path="a.txt", old_string="nothing like this", new_string="x"),
        call("patch", mode="patch", patch=PATCH),
        call("write_file", path="notes.md", content="# Notes\n\n<b>bold</b>\n"),
        call("terminal", command="ls | grep txt; git status"),
        call("terminal", command="mv d.txt e.txt && rm missing.txt"),
        call("execute_code", code=CODE),
        call("delegate_task", goal="Write the report"),
        say("Done."),
    ],
    "Write the report": [call("write_file", path="report.md", content="Fine.\n"), say("Written.")],
}
TOOLS = toolsets("terminal", "file", "memory", "skills", "cronjob", "code_execution", "delegation")


def changes_of(box):
    with open_journal(box.home) as journal:
        root = next(span for span in journal.trace().spans if span.kind is Kind.TURN)
        changes = journal.changes()
    on_span = {kind: root.count(name) for kind, name in attr.TOTAL_CHANGES.items() if name in root.attributes}
    assert changes.counts == on_span == Counter(change.kind for change in changes)
    return sorted((c.kind, c.target.removeprefix(f"{box.project}/"), c.summary, c.subagent) for c in changes)


def test_each_kind_of_change_is_found_live_and_in_imported_history():
    config = TOOLS | {"tools": {"tool_search": {"enabled": "off"}}}
    with ScriptedModel(SCRIPT) as model, Sandbox(model, config=config, env={"HERMES_INTERACTIVE": "1"}) as box:
        box.oneshot("Tidy up")
        live = changes_of(box)
        shutil.rmtree(box.data)
        import_history(box.home)
        imported = changes_of(box)
    assert live == [
        ("command", "mv d.txt e.txt && rm missing.txt", "ran, failed or stopped part-way", False),
        ("cron", "nightly", "created, 0 3 * * *", False),
        ("file", "a.txt", "patched +2 −1", False),
        ("file", "b.txt", "patched +1 −1", False),
        ("file", "c.txt", "deleted +0 −1", False),
        ("file", "d.txt", "created +2 −0", False),
        ("file", "notes.md", "written +3", False),
        ("file", "report.md", "written +1", True),
        ("file", "script.txt", "written +1", False),
        ("memory", "memory", "added", False),
        ("skill", "backups", "created +7 −0", False),
        ("skill", "backups", "patched +1 −1", False),
    ]
    assert imported == [change for change in live if change[1] != "script.txt"]  # Hermes keeps no script's calls
