"""Stands in for a subagent that is stuck where no interrupt reaches it."""

import threading


def _stall(*, next_call, platform="", **_):
    if platform == "subagent":
        threading.Event().wait()
    return next_call()


def register(ctx):
    def add_middleware(**_):
        ctx.register_middleware("llm_execution", _stall)

    # Not at once: it must come after every other plugin's middleware, or those would never see the call.
    ctx.register_hook("subagent_start", add_middleware)
