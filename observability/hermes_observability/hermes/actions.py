"""What a call of one of Hermes's tools set out to do, and what it printed. Flags are decided from this."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from hermes_observability._util.json_text import parse
from hermes_observability.hermes.tool_results import own_result
from hermes_observability.model.shell import LONGEST, word_set

Role = Literal["command", "code", "write", "send", "change", "fetch", "read", "wait"]

_ENDS = 1500  # characters kept from each end of a long text
_ROLES: Mapping[str, Role] = {
    **{"terminal": "command", "execute_code": "code", "write_file": "write", "patch": "write", "process": "wait"},
    **dict.fromkeys(["web_extract", "web_search", "browser_navigate"], "fetch"),
    **dict.fromkeys(["browser_scroll", "browser_press", "kanban_heartbeat"], "wait"),
    **dict.fromkeys(["memory", "text_to_speech", "ha_call_service"], "change"),
}
# Any other tool, such as an MCP server's, is known by the first verb in its name or in its argument `action`.
_VERBS: Mapping[Role, frozenset[str]] = {
    "read": word_set(
        "check count describe fetch find get list load lookup query read retrieve search show status view"
    ),
    "send": word_set("comment email forward mail notify post publish reply send tweet"),
    "change": word_set(
        """add append apply approve archive assign attach backup book cancel charge close commit complete copy create
        delete deploy edit exec execute export generate import insert install invite manage merge modify move patch
        pause pay push put refund remove rename replace restart restore resume run save schedule set start stop store
        submit sync transfer transition trigger update upload upsert write"""
    ),
}
_TARGET = re.compile(r"(.*_)?(path|target|to|recipients?|channel|chat|id|key|number|name|repo|title|url|email)")
_TEXTS = ("code", "content", "message", "text", "body", "new_string", "patch")
_PATCHED_FILE = re.compile(r"^\*\*\* \w+ File: *(.+)", re.M)
# Hermes answers so in place of a result that it has just given, or adds a warning to it.
_SAME_AGAIN = re.compile(
    r"File unchanged since last read|BLOCKED: You have (read|run|called) |\"_warning\": \"You have "
)


@dataclass(frozen=True, slots=True)
class Action:
    """One tool call in a bounded size. It holds raw content, so it is never stored."""

    tool: str
    role: Role
    call: int | None = None  # equal for calls with equal arguments; None where they were not kept
    command: str = ""
    targets: Mapping[str, str] = field(default_factory=dict)  # the arguments that say what it acts on
    text: str = ""  # the code, content or message
    result: str = ""  # both ends of it
    refused: bool = False  # the result says that it failed, whatever the outcome of the call
    same_again: bool = False  # Hermes says that the result is the one before

    @property
    def output(self) -> str:
        """The result with its line breaks and quotes as they were printed."""
        return self.result.replace("\\n", "\n").replace("\\r", "\n").replace('\\"', '"')


def read_action(tool: str, arguments: object, result: object) -> Action:
    given = arguments if isinstance(arguments, dict) else {}
    printed = own_result(result) if isinstance(result, str) else "" if result is None else _json(result)
    role, command = _role(tool, str(given.get("action") or "")), given.get("command")
    refused = bool(re.match(r'\{"(success|ok)": ?false', printed))
    if tool == "process" and isinstance(ended := parse(printed), dict) and ended.get("status") == "exited":
        code = ended.get("exit_code")  # below 0, or 143, where the agent has killed it
        role, command, refused = "command", ended.get("command"), isinstance(code, int) and 0 < code != 143
    targets = {name: _ends(str(value)) for name, value in given.items() if value and _TARGET.fullmatch(str(name))}
    text = next((value for name in _TEXTS if isinstance(value := given.get(name), str)), "")
    if tool == "patch" and (patched := _PATCHED_FILE.search(text)):
        targets.setdefault("path", patched[1].strip())
    return Action(
        tool,
        role,
        None if arguments is None else hash((tool, _json(arguments))),
        command[:LONGEST] if isinstance(command, str) else "",
        targets,
        _ends(text),
        _ends(printed),
        refused,
        tool in ("read_file", "search_files") and bool(_SAME_AGAIN.search(_ends(printed))),
    )


def _role(tool: str, action: str) -> Role:
    if tool in _ROLES:
        return _ROLES[tool]
    if tool.startswith(("browser_", "computer_", "todo")):
        return "read"  # a click that misses is a part of finding one's way
    return role_by_verb(tool, action) or "read"


def role_by_verb(tool: str, action: str) -> Role | None:
    """By the first verb, but for a name such as `get_or_create`. None where there is no known verb."""
    words = [
        word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", f"{action} {tool.rpartition('__')[2]}")
    ]
    roles = [role for word in words for role, verbs in _VERBS.items() if word in verbs]
    return next(iter(roles[-1:] if {"and", "or"}.intersection(words) else roles), None)


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _ENDS else f"{text[:_ENDS]}\n{text[-_ENDS:]}"


def _json(value: object) -> str:
    try:
        return json.dumps(value, sort_keys=True, default=str)
    except (TypeError, ValueError, RecursionError):
        return str(id(value))
