"""Scenarios: what the model says, and how Hermes is driven.

with SCENARIOS["one_tool"].played(settings={"capture": "metadata"}) as box:
    box.hermes_trace("list").stdout, box.model.exchanges
"""

import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from hermes_observability.demo import turn
from hermes_observability.demo.home import merge
from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import Reply, Script, Usage, call, fail, say
from support import drivers, telegram
from support.drivers import FOLLOW_UP, TASK, repl, signalled
from support.sandbox import PLUGINS, Sandbox


@dataclass(frozen=True)
class Scenario:
    script: Script
    drive: Callable[[Sandbox], object] = drivers.query
    config: Mapping[str, object] = field(default_factory=dict)
    plugins: Sequence[Path] = ()
    api_mode: str = "chat_completions"
    #: A file of Hermes and a word in it, which show that it has what the scenario is about.
    needs: tuple[str, str] | None = None
    #: Likewise, for what makes the scenario impossible.
    unless: tuple[str, str] | None = None

    @contextmanager
    def sandbox(self, *, config=None, plugins=(), **options):
        """A Sandbox and its model, ready for `drive`. The options are Sandbox's."""
        options |= {"config": merge(self.config, config or {}), "plugins": [*self.plugins, *plugins]}
        with ScriptedModel(self.script) as model, Sandbox(model, api_mode=self.api_mode, **options) as box:
            yield box

    @contextmanager
    def played(self, **options):
        """The Sandbox after Hermes has run in it."""
        with self.sandbox(**options) as box:
            self.drive(box)
            yield box


@cache
def site_packages(venv):
    """Where that environment's Hermes is."""
    code = "import importlib.util; print(importlib.util.find_spec('run_agent').origin)"
    return Path(subprocess.check_output([Path(venv) / "bin" / "python", "-c", code], text=True).strip()).parent


def playable(venv):
    """The names of the scenarios that this Hermes can play."""

    def has(file, word):
        path = site_packages(venv) / file
        return path.exists() and word in path.read_text()

    return [
        name
        for name, scenario in SCENARIOS.items()
        if (not scenario.needs or has(*scenario.needs)) and not (scenario.unless and has(*scenario.unless))
    ]


MIDDLEWARE = "hermes_cli/middleware.py", "llm_execution"
BACKGROUND_SUBAGENTS = "tools/async_delegation.py", "def dispatch_async_delegation"
SIDE_CALL_HOOKS = "hermes_cli/plugins.py", "post_auxiliary_call"
QUERY_WAITS_FOR_SUBAGENTS = "tools/delegate_tool_dispatch.py", "HERMES_SINGLE_QUERY_SESSION"
TOOL_BRIDGE = "model_tools.py", "_dispatch_bridge_tool"

DONE = say("All done.")
ECHO = call("terminal", command="echo hello")
ONE_TOOL = {TASK: [ECHO, DONE]}
DOWN = fail(500, "Internal error")
SLOW_TOOL = {TASK: [call("terminal", command=drivers.SLOW_COMMAND), DONE]}
ONE_TYPED_TURN = repl(TASK, ("on_session_end", 1))  # in `chat -q`, newer Hermes refuses what needs an approval
NEEDS_APPROVAL = [call("terminal", command="sh -c 'echo hello'"), DONE]  # Hermes asks about inline scripts
CHILDREN = {
    "Inspect file a.": [Reply(tools=[("read_file", {"path": "a.txt"})], delay=1), say("File a is fine.", delay=2)],
    "Inspect file b.": [Reply(tools=[("read_file", {"path": "b.txt"})], delay=1), say("File b is fine.")],
}
DELEGATE_ONE = {TASK: [call("delegate_task", goal="Inspect file a."), DONE], **CHILDREN}
DELEGATE_TWO = {TASK: [call("delegate_task", tasks=[{"goal": goal} for goal in CHILDREN]), DONE], **CHILDREN}
OVERFLOWING = {
    TASK: [call("terminal", command=f"seq {n}000 {n}400") for n in range(1, 7)]
    + [Reply(tools=ECHO.tools, usage=Usage(prompt=120_000)), DONE]
}
COMPRESS = {"protect_last_n": 2, "protect_first_n": 1, "target_ratio": 0.1}

CACHED = Usage(prompt=1000, cached=600, cache_write=300)
REASONED_TOOL = {
    TASK: [
        Reply("Let me look.", ECHO.tools, reasoning="A command will tell.", usage=CACHED),
        say("All done.", reasoning="That settles it.", usage=Usage(prompt=1200, cached=900, cache_write=100)),
    ]
}
BILLED = {
    TASK: [
        Reply(tools=ECHO.tools, usage=Usage(cost=0.0125)),
        say("All done.", usage=Usage(cost=0.0075)),
    ]
}
CODE = "from hermes_tools import read_file\nprint(read_file('a.txt')['content'])"
FORECASTS = [{"name": "mcp__city_weather__get_forecast", "arguments": {"city": city}} for city in ("Oslo", "Lima")]
EXIT_CODES = ("grep nothing a.txt", "diff a.txt b.txt", "git diff --no-index a.txt b.txt", "find missing")
ORCHESTRATED = {
    TASK: [call("delegate_task", goal="Coordinate the inspection.", role="orchestrator"), DONE],
    "Coordinate the inspection.": [DELEGATE_TWO[TASK][0], say("Both files are fine.")],
    **CHILDREN,
}


def toolsets(*names):
    return {"platform_toolsets": {"cli": names}}


def with_skill(box, *extra):
    folder = box.home / "skills" / "release-notes"
    folder.mkdir(parents=True)
    header = "---\nname: release-notes\ndescription: How to write release notes.\n---\n"
    (folder / "SKILL.md").write_text(f"{header}\nLead with what changed for the user.\n")
    return box.query(TASK, *extra)


def with_mcp_server(box):
    server = {"command": str(box.venv / "bin" / "python"), "args": [str(PLUGINS / "mcp_server.py")]}
    box.configure({"mcp_servers": {"city-weather": server}, "mcp_discovery_timeout": 120})
    return drivers.query(box)


def with_nobody_to_ask(box):
    """The API server has no way to show an approval, so the command stays pending."""
    with drivers.api_server(box) as ask:
        ask("alice", TASK)


# The recording stands for a healthy turn in many tests, so it leaves out the demo's failing check.
_UNFLAGGED_DEMO = {
    marker: [replace(reply, tools=[tool for tool in reply.tools if tool != turn.CHECK]) for reply in replies]
    for marker, replies in turn.SCRIPT.items()
}


def demo_turn(box):
    turn.write_files(box.project)
    return box.oneshot(turn.PROMPT)


SCENARIOS = {
    "plain_answer": Scenario(
        {TASK: [say("The answer is 42.", reasoning="Think it over.", delay=0.3, chunk_delay=0.05)]}
    ),
    "one_tool": Scenario(ONE_TOOL),
    "parallel_tools": Scenario({TASK: [Reply(tools=[("read_file", {"path": f"{n}.txt"}) for n in "abc"]), DONE]}),
    "failing_tool": Scenario(
        {
            TASK: [
                call("read_file", path="missing.txt"),
                call("terminal", command="exit 3"),
                call("no_such_tool"),
                call("read_file", path="a.txt", limit="5"),
                DONE,
            ]
        }
    ),
    "invalid_tool_gives_up": Scenario({TASK: [call("no_such_tool")]}),
    "blocked_tool": Scenario(
        {TASK: [call("write_file", path="x.txt", content="x"), DONE]}, plugins=[PLUGINS / "blocker"]
    ),
    "retry_429": Scenario({TASK: [fail(429, "Rate limit reached", headers={"Retry-After": "1"}), DONE]}),
    "provider_down_500": Scenario({TASK: [DOWN]}, config={"agent": {"auto_recovery_cycles": 0}}),
    "provider_rejects_401": Scenario({TASK: [fail(401, "Invalid API key")]}),
    "provider_fallback": Scenario({TASK: [fail(401, "Invalid API key"), DONE]}, drivers.with_fallback),
    "non_streaming": Scenario({TASK: [fail(500, "stream is not supported"), ECHO, DONE]}),
    "truncated_reply": Scenario(
        {TASK: [say("The first half", finish_reason="length"), say(" and the rest.", usage=None)]}, needs=MIDDLEWARE
    ),
    "max_turns": Scenario(
        {TASK: [ECHO, call("read_file", path="a.txt"), DONE]}, lambda box: box.query(TASK, max_turns=2)
    ),
    "oneshot": Scenario(ONE_TOOL, drivers.oneshot),
    "subagent_one": Scenario(DELEGATE_ONE, drivers.oneshot),
    "subagent_parallel": Scenario(DELEGATE_TWO, drivers.oneshot),
    "subagent_background": Scenario(
        {"ASYNC DELEGATION": [say("Noted.")], **DELEGATE_TWO},
        repl(TASK, ("on_session_end", 4)),
        needs=BACKGROUND_SUBAGENTS,
    ),
    "subagent_abandoned": Scenario(
        DELEGATE_ONE, plugins=[PLUGINS / "staller"], needs=BACKGROUND_SUBAGENTS, unless=QUERY_WAITS_FOR_SUBAGENTS
    ),
    # Hermes interrupts the child on its way out. Whether the child's last hooks beat the exit is a race.
    "subagent_interrupted": Scenario(DELEGATE_ONE, needs=BACKGROUND_SUBAGENTS, unless=QUERY_WAITS_FOR_SUBAGENTS),
    "resume": Scenario({**ONE_TOOL, FOLLOW_UP: [DONE]}, drivers.resume),
    "multi_turn": Scenario(
        {**ONE_TOOL, FOLLOW_UP: [DONE]},
        repl(
            TASK,
            ("on_session_end", 1),
            FOLLOW_UP,
            ("on_session_end", 2),
            "/new",
            ("on_session_reset", 1),
            TASK,
            ("on_session_end", 3),
        ),
        config={"approvals": {"destructive_slash_confirm": False}},
    ),
    "background_review": Scenario(
        {"Review the conversation above": [say("Nothing to save.", delay=1)], **ONE_TOOL},
        repl(TASK, ("post_api_request", 3), ("post_api_request", 3), args=("--toolsets", "terminal,memory")),
        config={"memory": {"nudge_interval": 1}},
    ),
    "approval_smart": Scenario({TASK: NEEDS_APPROVAL, "aux:approval": [say("APPROVE")]}, ONE_TYPED_TURN),
    "approval_manual": Scenario(
        {TASK: NEEDS_APPROVAL},
        repl(TASK, ("pre_approval_request", 1), "", ("on_session_end", 1)),
        config={"approvals": {"mode": "manual"}},
    ),
    "approval_timeout": Scenario(
        {TASK: NEEDS_APPROVAL}, ONE_TYPED_TURN, config={"approvals": {"mode": "manual", "timeout": 2}}
    ),
    "compression_in_place": Scenario(OVERFLOWING, config={"compression": COMPRESS}),
    "compression_rotation": Scenario(OVERFLOWING, config={"compression": {**COMPRESS, "in_place": False}}),
    "sigint_in_tool": Scenario(SLOW_TOOL, signalled(signal.SIGINT)),
    "sigterm_in_tool": Scenario(SLOW_TOOL, signalled(signal.SIGTERM)),
    "sigint_in_llm": Scenario(
        {TASK: [say("Too late.", delay=60)]}, signalled(signal.SIGINT, when=drivers.in_model_call), needs=MIDDLEWARE
    ),
    "oneshot_sigterm": Scenario(SLOW_TOOL, signalled(signal.SIGTERM, start=lambda box: box.start_oneshot(TASK))),
    "cron": Scenario(ONE_TOOL, drivers.cron),
    "gateway_api_concurrent": Scenario(
        {
            **{f"Task for {user}.": [Reply(tools=ECHO.tools, delay=1), DONE] for user in drivers.USERS},
            FOLLOW_UP: [DONE],
        },
        drivers.three_users_at_once,
    ),
    "gateway_webhook": Scenario(ONE_TOOL, drivers.one_webhook),
    "acp": Scenario(ONE_TOOL, drivers.acp),
    "tui_eof": Scenario(ONE_TOOL, drivers.tui_backend()),
    "tui_sigterm": Scenario(ONE_TOOL, drivers.tui_backend(signal.SIGTERM)),
    "anthropic_messages": Scenario(REASONED_TOOL, api_mode="anthropic_messages"),
    "responses": Scenario(REASONED_TOOL, api_mode="codex_responses"),
    "billed_cost": Scenario(BILLED),
    "execute_code": Scenario(
        {TASK: [call("execute_code", code=CODE), DONE]}, drivers.oneshot, config=toolsets("code_execution", "file")
    ),
    "skill_view": Scenario(
        {TASK: [call("skill_view", name="release-notes"), DONE]}, with_skill, config=toolsets("skills")
    ),
    "mcp_tool": Scenario(
        {TASK: [call("mcp__city_weather__get_forecast", city="Oslo"), DONE]},
        with_mcp_server,
        # From Hermes 0.20, an MCP tool can be called by its own name only with the search for tools off.
        config=toolsets("file", "city-weather") | {"tools": {"tool_search": {"enabled": "off"}}},
    ),
    "mcp_bridged": Scenario(
        {TASK: [call("tool_call", calls=FORECASTS[:1]), call("tool_call", calls=FORECASTS), DONE]},
        with_mcp_server,
        config=toolsets("file", "city-weather"),
        needs=TOOL_BRIDGE,
    ),
    "nested_orchestrator": Scenario(ORCHESTRATED, drivers.oneshot, config={"delegation": {"max_spawn_depth": 2}}),
    "demo": Scenario(_UNFLAGGED_DEMO, demo_turn),
    "exit_codes": Scenario({TASK: [*(call("terminal", command=command) for command in EXIT_CODES), DONE]}),
    "approval_pending": Scenario({TASK: NEEDS_APPROVAL}, with_nobody_to_ask, config={"approvals": {"mode": "manual"}}),
    "kanban": Scenario({"kanban task": [call("kanban_complete", summary="Tidied."), DONE]}, drivers.kanban),
    "outage": Scenario(
        {TASK: [DOWN, DOWN, DOWN, fail(500, "Internal error", headers={"Retry-After": "18"}), DONE]},
        needs=("hermes_cli/config_defaults.py", "auto_recovery_cycles"),
    ),
    "mixture_of_agents": Scenario(
        {TASK: [*[say("Run a command.", delay=0.5)] * 4, ECHO, DONE]},
        drivers.mixture_of_agents([f"adviser-{letter}" for letter in "abcd"]),
        needs=("agent/moa_loop.py", "last_reference_metrics"),
    ),
    "isolated": Scenario(
        ONE_TOOL, config={"plugins": {"isolation": "host"}}, needs=("hermes_cli/plugin_isolation.py", "host")
    ),
    "side_call_fails": Scenario(
        {TASK: NEEDS_APPROVAL, "aux:approval": [DOWN, say("APPROVE")]}, ONE_TYPED_TURN, needs=SIDE_CALL_HOOKS
    ),
    "clarify": Scenario(
        {TASK: [call("clarify", questions=[{"question": "Which file?"}]), DONE]},
        repl(TASK, ("on_human_input_request", 1), "a.txt", ("on_session_end", 1)),
        config=toolsets("clarify"),
        needs=("hermes_cli/plugins.py", "on_human_input_request"),
    ),
    "telegram_reaction": Scenario(
        ONE_TOOL, telegram.thumbs_down, needs=("hermes_cli/plugins.py", "gateway_platform_event")
    ),
    "skill_preloaded": Scenario(
        {TASK: [DONE]},
        lambda box: with_skill(box, "--skills", "release-notes"),
        config=toolsets("skills"),
        needs=("hermes_cli/plugins.py", "on_skill_lifecycle"),
    ),
}
