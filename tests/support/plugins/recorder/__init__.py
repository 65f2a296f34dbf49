"""Appends every hook and execution middleware call to $SANDBOX_ROOT/hooks.jsonl.

A value that is not plain JSON becomes {"__type__": "module.Class", "value": ...}.
Facts about the host that are not hook calls go to probes.jsonl: which exit callbacks
ran, and which payloads the host changed after their hook had returned.
"""

import atexit
import json
import logging
import os
import sys
import threading
import time
from pathlib import Path

SESSION_VARS = (
    "PLATFORM",
    "SOURCE",
    "CHAT_ID",
    "CHAT_NAME",
    "THREAD_ID",
    "USER_ID",
    "USER_NAME",
    "KEY",
    "ID",
    "PROFILE",
    "MESSAGE_ID",
)
OPAQUE_KWARGS = {"gateway", "session_store"}  # live host objects, too large to walk

_lock = threading.RLock()
_watched: list[tuple[str, str, object, object]] = []  # hook, kwarg, live value, snapshot


def _type_name(value) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"


def encode(value, depth=0):
    if value is None or type(value) in (bool, int, float, str):
        return value
    if depth > 48:
        return {"__type__": _type_name(value)}
    if isinstance(value, dict):
        return {str(key): encode(item, depth + 1) for key, item in list(value.items())}
    if isinstance(value, list):
        return [encode(item, depth + 1) for item in list(value)]
    if isinstance(value, (tuple, set, frozenset)):
        inner = encode(list(value), depth + 1)
    elif hasattr(value, "__dict__"):
        fields = {**vars(value), **(getattr(value, "model_extra", None) or {})}  # pydantic keeps `cost` apart
        inner = encode({k: v for k, v in fields.items() if not k.startswith("_")}, depth + 4) or str(value)
    else:
        inner = str(value)
    return {"__type__": _type_name(value), "value": inner}


def _append(file_name: str, **fields) -> None:
    with _lock:
        record = {"time": time.time(), "pid": os.getpid(), "thread": threading.current_thread().name, **fields}
        with Path(os.environ["SANDBOX_ROOT"], file_name).open("ab", buffering=0) as file:
            file.write(json.dumps(record).encode() + b"\n")


def _probe(name: str, **fields) -> None:
    _append("probes.jsonl", probe=name, **fields)


def _session_context() -> dict[str, str]:
    """What a callback can read from Hermes's context variables on this thread."""
    read = getattr(sys.modules.get("gateway.session_context"), "get_session_env", os.environ.get)
    values = {f"HERMES_SESSION_{name}": read(f"HERMES_SESSION_{name}", "") for name in SESSION_VARS}
    return {name: value for name, value in values.items() if value}


def _differences(before, after, path=""):
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before.keys() | after.keys():
            yield from _differences(before.get(key, ...), after.get(key, ...), f"{path}.{key}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for old, new in zip(before, after, strict=True):
            yield from _differences(old, new, f"{path}[]")
    elif before != after:
        yield path + (" added" if before is ... else " removed" if after is ... else " changed")


def _report_mutations() -> None:
    for index, (hook, name, live, snapshot) in enumerate(_watched):
        now = encode(live)
        if now != snapshot:
            _probe("mutated", hook=hook, paths=sorted(set(_differences(snapshot, now, name))))
            _watched[index] = (hook, name, live, now)


def _callback(hook: str):
    def record(**kwargs):
        encoded = {k: {"__type__": _type_name(v)} if k in OPAQUE_KWARGS else encode(v) for k, v in kwargs.items()}
        _append("hooks.jsonl", hook=hook, context=_session_context(), kwargs=encoded)
        if os.environ.get("SANDBOX_WATCH_MUTATIONS"):
            with _lock:
                _report_mutations()
                _watched.extend(
                    (hook, name, kwargs[name], snapshot)
                    for name, snapshot in encoded.items()
                    if isinstance(snapshot, (dict, list)) and name not in OPAQUE_KWARGS
                )

    return record


def _middleware(*, next_call, original_request=None, **kwargs):
    ids = {"api_request_id": kwargs.get("api_request_id")}
    _callback("llm_execution")(**kwargs)
    try:
        response = next_call()
    except BaseException as wrapper:
        error = getattr(wrapper, "original", wrapper)
        facts = {"type": type(error).__name__, "text": str(error), "status_code": getattr(error, "status_code", None)}
        _callback("llm_execution:raise")(**ids, error=facts)
        if error is not wrapper:
            wrapper.__cause__ = error.__context__  # Hermes's retry logic looks for a status down this chain
        raise
    _callback("llm_execution:return")(**ids, response=response)
    return response


def _tool_middleware(*, next_call, original_args=None, **kwargs):
    _callback("tool_execution")(**kwargs)
    result = next_call()
    _callback("tool_execution:return")(**kwargs, result=result)
    return result


class _ShutdownProbe(logging.Handler):
    """Attached to no logger; logging.shutdown() still closes it, even before os._exit."""

    def close(self) -> None:
        callers = {frame.f_code.co_name for frame in (sys._getframe(1), sys._getframe(1).f_back) if frame}
        _probe("logging_reconfigured" if "_clearExistingHandlers" in callers else "logging_shutdown")


_shutdown_probe = _ShutdownProbe()


def register(ctx) -> None:
    from hermes_cli.config import load_config
    from hermes_cli.plugins import VALID_HOOKS

    for hook in sorted(VALID_HOOKS):
        if not hook.startswith("on_stream_"):  # a listener there makes Hermes stream when it would not
            ctx.register_hook(hook, _callback(hook))
    if hasattr(ctx, "current_cron_execution"):
        ctx.register_hook("pre_llm_call", lambda **_: _probe("cron", execution=encode(ctx.current_cron_execution())))
    if hasattr(ctx, "register_middleware"):
        ctx.register_middleware("llm_execution", _middleware)
        ctx.register_middleware("tool_execution", _tool_middleware)
    atexit.register(_probe, "atexit")
    recovers = "auto_recovery_cycles" in load_config()["agent"]
    _probe("register", side_call_hooks="post_auxiliary_call" in VALID_HOOKS, waits_out_outages=recovers)
