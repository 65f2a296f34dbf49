"""How a tool call ended. Hermes's own status is too coarse, and differs between versions."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from hermes_observability.model.spans import Outcome

_EXIT_CODE = re.compile(r'"exit_code": ?(-?\d{1,9})\b')
_TIMED_OUT, _INTERRUPTED = 124, 130
_SCRIPT_STATUSES = {'{"status": "timeout"': Outcome.TIMEOUT, '{"status": "interrupted"': Outcome.CANCELLED}
_PENDING = re.compile(r'"status": "(pending_approval|approval_required)"')
_HARMLESS = re.compile(r'"exit_code_meaning": "(No matches|Files differ|Condition evaluated to false)')
# Hermes calls every exit code 1 of git "often normal", that of a rejected push too. These are the ones that are.
_GIT_COMPARISON = re.compile(r"\bgit(?: -[Cc] \S+| --\S+)* (?:diff|grep|check-ignore|merge-base)\b[^|;&]*$")
# What Hermes puts around a result from the web or an MCP server, and after any result, before it stores it.
_UNTRUSTED = re.compile(r"<untrusted_tool_result [^\n]*\n[^\n]*\n\n(.*)\n</untrusted_tool_result>", re.S)
_APPENDED = re.compile(r"\n\n\[(?:Tool loop |Subdirectory context|OUT-OF-BAND USER MESSAGE)")
# What it stores for a call that gave no result.
_STAND_INS = (
    (re.compile(r"Tool '[^'\n]*' does not exist"), Outcome.ERROR, "unknown_tool"),
    (re.compile(r"Error executing tool '[^'\n]*': timed out after"), Outcome.TIMEOUT, "tool_timeout"),
    (re.compile(r"Error executing tool|Error: Invalid JSON arguments"), Outcome.ERROR, "tool_error"),
    (re.compile(r"\[Tool execution (cancelled|skipped)"), Outcome.CANCELLED, "interrupted"),
    (re.compile(r"Skipped: (an)?other tool call in this"), Outcome.CANCELLED, "skipped"),
    (re.compile(r"\[Orphan recovery: "), Outcome.INCOMPLETE, "no_result_stored"),
)


class ToolVerdict(NamedTuple):
    """The outcome of a tool call, with what it says of a failure."""

    outcome: Outcome
    error_type: str = ""
    error: str = ""
    exit_code: int | None = None


def reported_by(result: object) -> ToolVerdict:
    """What Hermes would have reported, for a call that reaches no hook."""
    try:
        parsed = json.loads(result) if isinstance(result, str) else result
    except (ValueError, RecursionError):
        parsed = None
    error = parsed.get("error") if isinstance(parsed, dict) else None
    return ToolVerdict(Outcome.ERROR, "tool_error", str(error)) if error else ToolVerdict(Outcome.OK)


def stored_result(message: str) -> str:
    """A tool's result, from its message in Hermes's history."""
    wrapped = _UNTRUSTED.match(message)
    return wrapped[1] + message[wrapped.end() :] if wrapped else message


def judge_stored(name: str, arguments: object, result: str) -> ToolVerdict:
    """The verdict on a `stored_result`. The history keeps none of Hermes's own."""
    for pattern, outcome, error_type in _STAND_INS:
        if pattern.match(result):
            return ToolVerdict(outcome, error_type, result)
    own = own_result(result)
    return judge(name, arguments, own, reported_by(own))


def own_result(result: str) -> str:
    """Without the notes that Hermes adds for the model."""
    return _APPENDED.split(result, maxsplit=1)[0]


def judge(name: str, arguments: object, result: object, reported: ToolVerdict) -> ToolVerdict:
    """Hermes's verdict, corrected by what the result says."""
    if not isinstance(result, str):
        return reported
    # The fields follow the output, within which these quotes would be escaped.
    if name == "terminal" and (at := result.rfind('"exit_code":')) >= 0:
        return _command(arguments, result, result[at:], reported)
    if name == "execute_code":
        for start in filter(result.startswith, _SCRIPT_STATUSES):
            return reported._replace(outcome=_SCRIPT_STATUSES[start], error_type="")
    return reported


def _command(arguments: object, result: str, fields: str, reported: ToolVerdict) -> ToolVerdict:
    match = _EXIT_CODE.match(fields)
    code = int(match[1]) if match and match[1] != "-1" else None  # -1: it never ran
    if _PENDING.search(fields):
        return ToolVerdict(Outcome.BLOCKED, "approval_pending")
    if reported.outcome is Outcome.ERROR and '"status": "blocked"' in fields:
        return ToolVerdict(Outcome.BLOCKED, "command_blocked", reported.error, code)
    if code == _INTERRUPTED and "[Command interrupted" in result:
        return ToolVerdict(Outcome.CANCELLED, "interrupted", reported.error, code)
    if not code or reported.outcome not in (Outcome.OK, Outcome.ERROR):
        return reported._replace(exit_code=code)
    if code == _TIMED_OUT:
        return ToolVerdict(Outcome.TIMEOUT, "command_timeout", reported.error, code)
    if reported.outcome is Outcome.ERROR and '"error": null' not in fields:
        return reported._replace(exit_code=code)
    # Older Hermes calls any exit code ok, and newer Hermes calls any but 0 an error.
    if _HARMLESS.search(fields) or (code == 1 and _is_git_comparison(arguments)):
        return ToolVerdict(Outcome.OK, exit_code=code)
    return ToolVerdict(Outcome.ERROR, "nonzero_exit", exit_code=code)


def _is_git_comparison(arguments: object) -> bool:
    command = arguments.get("command") if isinstance(arguments, dict) else None
    return isinstance(command, str) and bool(_GIT_COMPARISON.search(command[-1000:]))
