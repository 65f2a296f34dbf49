"""What a call of one of Hermes's tools changed, from its arguments and its result."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from difflib import unified_diff

from hermes_observability._util.json_text import dump, parse
from hermes_observability.hermes.actions import role_by_verb
from hermes_observability.hermes.tool_bridge import BRIDGE
from hermes_observability.hermes.tool_results import ToolVerdict, own_result
from hermes_observability.model.changes import NONE, Effect
from hermes_observability.model.command_effects import code_marks, command_marks
from hermes_observability.model.shell import word_set
from hermes_observability.model.spans import Json, Outcome

Fields = Mapping[str, Json]

_SHELLS = ("terminal", "exec_command")
_SCRIPT = "execute_code"
#: Tools that change nothing that outlasts the conversation, or whose steps are calls of their own.
_HARMLESS = word_set(
    f"""{BRIDGE} clarify delegate_task todo todo_list web_extract vision_analyze video_analyze image_generate
    video_generate text_to_speech mixture_of_agents computer_use kanban_heartbeat kanban_attachments close_terminal
    focus_pane show_tip gui_tour annotate_preview desktop_preview honcho_context honcho_reasoning hindsight_recall
    hindsight_reflect viking_browse retaindb_profile retaindb_context supermemory_profile meet_transcript own_traces"""
)
_READING_ACTIONS = word_set("poll log wait info probe related reason")
#: The tools of memory providers, with what each does.
_MEMORIES = {
    **dict.fromkeys(word_set("mem0_add hindsight_retain viking_remember retaindb_remember supermemory_store"), "added"),
    **dict.fromkeys(word_set("mem0_delete viking_forget retaindb_forget supermemory_forget"), "removed"),
    **{"mem0_update": "replaced", "brv_curate": "added"},
}
_MEMORY_ACTIONS = {"add": "added", "replace": "replaced", "patch": "replaced", "remove": "removed"}
_SKILL_ACTIONS = {"create": "created", "delete": "deleted", "remove_file": "removed"}
_CRON_ACTIONS = {"create": "created", "update": "updated", "pause": "paused", "resume": "resumed", "remove": "removed"}
_DESTINATIONS = ("target", "to", "recipient", "recipients", "channel", "channel_id", "chat_id", "user_id", "topic")
_MESSAGES = ("message", "text", "body", "content", "payload")

# It awaits a person's approval, or there was nothing to do.
_NOT_DONE = ("staged", "skipped", "no_change")
_NEVER_BEGAN = re.compile(r"\[Tool execution (cancelled|skipped)")
_NEVER_RAN = ("not_run", "skipped", "unknown_tool", "invalid_arguments")
_CANNOT_RUN = (126, 127)  # a shell's exit codes
_FILE_HEADER = re.compile(r"^--- (?:a/)?(.+)\n\+\+\+ (?:b/)?(.+)\n?|^# (Moved|Deleted): (.+)\n?", re.M)
_OPERATION = re.compile(r"^\*\*\* *(Update|Add|Delete|Move) +File: *(.+)\n?((?:(?!\*\*\*).*\n?)*+)", re.M)
_OPERATIONS = {"update": "patched", "add": "created", "delete": "deleted", "move": "moved"}
_OWN_FILE = re.compile(
    r"(?:^|/)\.hermes/(?:profiles/[^/]+/)?(?:memories/(?P<memory>MEMORY|USER)\.md|cron/(?P<cron>jobs\.json)"
    r"|skills/(?:[^/]+/)*?(?P<skill>[^/]+)/(?:SKILL\.md|(?:references|scripts|templates|assets)/.+))$"
)


def change_kinds(tool: str, arguments: object, result: object, verdict: ToolVerdict) -> list[str]:
    """The value of `hermes.change.kinds`. Where arguments were not kept, the tool's name alone decides."""
    if verdict.outcome is Outcome.OK:
        found = effects(tool, arguments, result)
        found = [] if found and _came_to_nothing(tool, _fields(result)) else found
    elif tool == "patch":  # one of several files can fail after others were written
        found = list(_files_of_diff(_fields(result)))
    else:
        found = effects(tool, arguments, result) if _ran_in_part(tool, arguments, result, verdict) else []
    return [effect.kind for effect in found] or [NONE]


def effects(tool: str, arguments: object, result: object) -> list[Effect]:
    """What the call changed, given that it ran."""
    given = _fields(arguments)
    if tool in (*_SHELLS, _SCRIPT):
        return _command(tool, given)
    if reader := _READERS.get(tool):
        return list(reader(given, _fields(result)))
    if tool in _MEMORIES:
        text = _text(given, "content", "text", "query")
        return [Effect(kind="memory", target=tool.partition("_")[0], action=_MEMORIES[tool], text=text)]
    return _other(tool, given)


def _came_to_nothing(tool: str, result: Fields) -> bool:
    refused = result.get("success") is False or result.get("ok") is False or result.get("isError") is True
    duplicate = tool == "memory" and "no duplicate added" in str(result.get("message"))
    return refused or duplicate or any(result.get(name) is True for name in _NOT_DONE)


def _ran_in_part(tool: str, arguments: object, result: object, verdict: ToolVerdict) -> bool:
    if tool not in (*_SHELLS, _SCRIPT) or verdict.outcome is Outcome.BLOCKED or verdict.error_type in _NEVER_RAN:
        return False
    if isinstance(result, str) and _NEVER_BEGAN.match(result):
        return False
    if verdict.outcome is not Outcome.ERROR:
        return True
    if tool == _SCRIPT:
        return "BLOCKED" not in str(_fields(result).get("error"))[:20]
    alone = not re.search(r"[;&|>\n]", _text(_fields(arguments), "command") or "")
    return verdict.exit_code is not None and not (alone and verdict.exit_code in _CANNOT_RUN)


def _command(tool: str, given: Fields) -> list[Effect]:
    if (text := _text(given, "code" if tool == _SCRIPT else "command")) is None:
        return [] if tool == _SCRIPT else [Effect(kind="command")]
    marks = code_marks(text) if tool == _SCRIPT else command_marks(text)
    action = "ran as a script" if tool == _SCRIPT else "started" if given.get("background") is True else "ran"
    return [] if marks is None else [Effect(kind="command", target=text, action=action, marks=marks)]


def _memory(given: Fields, _: Fields) -> Iterator[Effect]:
    for step in _operations(given):
        action = _MEMORY_ACTIONS.get(_text(step, "action") or "")
        text = None if action == "removed" else _text(step, "content", "new_text")
        if action or not given:
            name = _text(given, "target") or "memory"
            yield Effect(kind="memory", target=name, action=action, text=text, old_text=_text(step, "old_text"))


def _skill(given: Fields, _: Fields) -> Iterator[Effect]:
    for step in _operations(given):
        old, name = _text(step, "old_string"), _text(step, "name") or _text(given, "name")
        action = _SKILL_ACTIONS.get(_text(step, "action") or "", "patched" if old else "written")
        text = _text(step, "new_string") if old else _text(step, "content", "file_content")
        diff = _diff(old, text) if old or text else None
        file = _text(step, "file_path")
        yield Effect(kind="skill", target=name, action=action, detail=file, text=text, old_text=old, diff=diff)


def _cron(given: Fields, result: Fields) -> Iterator[Effect]:
    asked = (_text(given, "action") or "").strip().lower()
    if asked != "list":
        job = {**given, **result, **_fields(result.get("job") or result.get("removed_job"))}
        name, text = _text(job, "name", "job_id"), _text(given, "prompt", "script")
        action = _CRON_ACTIONS.get(asked, "triggered")
        yield Effect(kind="cron", target=name, action=action, detail=_text(job, "schedule"), text=text)


def _written(given: Fields, result: Fields) -> Iterator[Effect]:
    path = _text(result, "resolved_path") or _text(given, "path")
    yield _file(path, "written", _diff(None, _text(given, "content")))


def _patched(given: Fields, result: Fields) -> Iterator[Effect]:
    """By the diff that Hermes gives, which shows what a loose match really replaced, or else by the arguments."""
    if found := list(_files_of_diff(result)):
        yield from found
    elif operations := _OPERATION.findall(_text(given, "patch") or ""):
        for verb, paths, body in operations:
            path, _, new_path = paths.strip().partition(" -> ")
            yield _file(path, _OPERATIONS[verb.lower()], body.rstrip("\n") or None, new_path or None)
    else:
        path = _text(result, "resolved_path") or _text(given, "path")
        yield _file(path, "patched", _diff(_text(given, "old_string"), _text(given, "new_string")) or None)


def _files_of_diff(result: Fields) -> Iterator[Effect]:
    _, *pieces = _FILE_HEADER.split(_text(result, "diff") or "")
    resolved = [path for path in _items(result.get("files_modified")) if isinstance(path, str)]

    def whole(path: str) -> str:
        return next((each for each in resolved if each.endswith(f"/{path.removeprefix('./')}")), path)

    for old, new, verb, paths, hunks in (pieces[at : at + 5] for at in range(0, len(pieces), 5)):
        if verb:
            path, _, new_path = paths.partition(" -> ")
            yield _file(whole(path), verb.lower(), None, whole(new_path) if new_path else None)
        else:
            action = "created" if old == "/dev/null" else "deleted" if new == "/dev/null" else "patched"
            yield _file(whole(old if action == "deleted" else new), action, hunks.rstrip("\n"))


def _patched_by_codex(given: Fields, _: Fields) -> Iterator[Effect]:
    for change in map(_fields, _items(given.get("changes")) or [{}]):
        yield _file(_text(change, "path"), _OPERATIONS.get(_text(change, "kind") or "", "patched"), None)


def _file(path: str | None, action: str, diff: str | None, new_path: str | None = None) -> Effect:
    """An edit of the files that hold Hermes's memories, skills or jobs is a change of that kind."""
    effect = Effect(kind="file", target=path, action=action, diff=diff, detail=new_path and f"to {new_path}")
    if (own := _OWN_FILE.search(path or "")) and (kind := own.lastgroup):
        return replace(effect, kind=kind, target=own[kind].lower() if kind == "memory" else own[kind], detail=path)
    return effect


def _other(tool: str, given: Fields) -> list[Effect]:
    action = _text(given, "action", "method") or ""
    if tool in _HARMLESS or tool.startswith("browser_") or action.rpartition("_")[2] in _READING_ACTIONS:
        return []
    if (role := role_by_verb(tool, action)) == "read":
        return []
    where = next((given[name] for name in _DESTINATIONS if given.get(name)), None)
    if role == "send" and ((where and _text(given, *_MESSAGES)) or tool == "send_message"):
        target = ", ".join(map(str, where)) if isinstance(where, list) else where and str(where)
        return [Effect(kind="message", target=target, action="sent", detail=tool, text=_text(given, *_MESSAGES))]
    return [Effect(kind="tool", target=tool, action="called", text=dump(dict(given)) if given else None)]


def _operations(given: Fields) -> list[Fields]:
    return list(map(_fields, _items(given.get("operations")))) or [given]


def _items(value: object) -> list[Json]:
    parsed = parse(value) if isinstance(value, str) else value
    return parsed if isinstance(parsed, list) else []


def _diff(old: str | None, new: str | None) -> str:
    if not old:
        return "\n".join(f"+{line}" for line in _lines(new))
    lines = list(unified_diff(_lines(old), _lines(new), lineterm=""))[3:]  # its line numbers are not the file's
    return "\n".join("@@" if line.startswith("@@") else line for line in lines)


def _lines(text: str | None) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _fields(value: object) -> Fields:
    parsed = parse(own_result(value)) if isinstance(value, str) else value
    return parsed if isinstance(parsed, dict) else {}


def _text(fields: Fields, *names: str) -> str | None:
    return next((value for name in names if (value := fields.get(name)) and isinstance(value, str)), None)


_READERS: Mapping[str, Callable[[Fields, Fields], Iterator[Effect]]] = {
    "memory": _memory,
    "skill_manage": _skill,
    "cronjob": _cron,
    "cronjob_manage": _cron,
    "write_file": _written,
    "patch": _patched,
    "apply_patch": _patched_by_codex,
}
