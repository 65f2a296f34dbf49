"""Appends the name and plain arguments of hook calls to $SANDBOX_ROOT/hooks.jsonl.

Hermes does more work once pre_api_request or pre_tool_call has a listener, so those are heard only when
$SANDBOX_PROBE_HOOKS names them.
"""

import json
import os
import time
from functools import partial
from pathlib import Path

HOOKS = (
    "on_session_start",
    "pre_llm_call",
    "post_api_request",
    "api_request_error",
    "pre_approval_request",
    "post_approval_response",
    "post_tool_call",
    "subagent_start",
    "subagent_stop",
    "post_llm_call",
    "on_session_end",
    "on_session_reset",
    "on_session_finalize",
    "on_human_input_request",
    "gateway_platform_event",
)


def _note(path, hook, /, **kwargs):
    plain = {name: value for name, value in kwargs.items() if isinstance(value, str | int | float | None)}
    line = json.dumps({"time": time.time(), "pid": os.getpid(), "hook": hook, "kwargs": plain})
    with path.open("ab", buffering=0) as file:
        file.write(line.encode() + b"\n")


def register(ctx):
    from hermes_cli.plugins import VALID_HOOKS

    path = Path(os.environ["SANDBOX_ROOT"], "hooks.jsonl")
    for hook in VALID_HOOKS & {*HOOKS, *os.environ.get("SANDBOX_PROBE_HOOKS", "").split()}:
        ctx.register_hook(hook, partial(_note, path, hook))
