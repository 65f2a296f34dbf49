import os


def register(ctx):
    for hook in os.environ["BENCH_HOOKS"].split():
        ctx.register_hook(hook, lambda **_: None)
    ctx.register_middleware("llm_execution", lambda request, next_call, **_: next_call())
    ctx.register_middleware("tool_execution", lambda next_call, **_: next_call())
    ctx.register_cli_command("idle", "Do nothing", lambda parser: None, lambda args: None)
