"""Follows each kind of advice on real Hermes, runs the same work again, and measures the saving at the model.

Each proof yields (what, predicted, measured). The tests and the benchmark `context` run them.
"""

import os
import subprocess
from contextlib import ExitStack
from unittest.mock import patch

import yaml

from hermes_observability.api import import_history, open_journal
from hermes_observability.demo.script import MODEL_NAME, call, say
from hermes_observability.reports.context import cron_advice, result_advice, toolset_advice
from support.drivers import repl
from support.metered_model import MeteredModel, word_pieces
from support.sandbox import PLUGINS, Sandbox

TASK = "Find the slow requests."
CLAUDE = "claude-scripted"
LARGE = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}
PRICES = {MODEL_NAME: LARGE, CLAUDE: LARGE, "small-model": {"input": 0.25, "output": 1.25}}
LOG = "".join(f"10:{n % 60:02}:{n * 7 % 60:02} GET /orders/{n * 37} took {n * 13 % 900} ms\n" for n in range(1000))
NOTES = "".join(f"Note {n}: the cache of the order service is warmed when a deploy has finished.\n" for n in range(400))
MONTH = 30  # a journal that is younger than a day counts as one day's work


def advice(box, kind, **filters):
    """As if there had been enough turns, which would take minutes to run."""
    with open_journal(box.home) as journal, ExitStack() as patches:
        for adviser in (toolset_advice, result_advice, cron_advice):
            patches.enter_context(patch.object(adviser, "ENOUGH_TURNS", 1))
        found = journal.context(**filters).advice
    (only,) = [each for each in found if each.kind == kind]
    return only


def follow(box, advice, *, by):
    """By pasting its commands while another profile is active, or by merging its `config` as it is printed."""
    if by == "command":
        other = box.home / "profiles" / "other" / "config.yaml"
        other.parent.mkdir(parents=True, exist_ok=True)
        other.write_text("{}")
        (box.home / "active_profile").write_text("other")
        subprocess.run(["sh", "-ec", advice.command], env=box.env, cwd=box.project, check=True, capture_output=True)
        (box.home / "active_profile").unlink()
        assert other.read_text() == "{}"
        box.config = yaml.safe_load((box.home / "config.yaml").read_text())
    else:
        assert yaml.safe_load(advice.config_yaml) == advice.config
        box.configure(advice.config)


def dollars(exchange, hour=False):
    price, usage = PRICES[exchange.model], exchange.reply.usage
    write = price["input"] * (2 if hour else 1.25)
    fresh = usage.prompt - usage.cached - usage.cache_write
    prompt = fresh * price["input"] + usage.cached * price["input"] / 10 + usage.cache_write * write
    return (prompt + usage.completion * price["output"]) / 1e6


class Work:
    """One `hermes chat -q` turn with the toolsets of config.yaml, and what the model counted for it."""

    def __init__(self, box):
        first = len(box.model.exchanges)
        done = box.run("chat", "--query", TASK, "--quiet")  # under `-z`, Hermes 0.19 does not wait for MCP servers
        assert done.returncode == 0, done.stderr
        self.exchanges = box.model.exchanges[first:]
        self.calls = [exchange for exchange in self.exchanges if exchange.route == TASK]
        self.tokens = sum(exchange.reply.usage.prompt for exchange in self.calls) / len(self.calls)
        self.usd = sum(map(dollars, self.exchanges))


def prompt_proofs(tokenize=word_pieces, by="config"):
    """Hermes's default tools, an MCP server and two large results. Each step follows one advice."""
    steps = [
        call("terminal", command="cat access.log"),
        call("read_file", path="notes.txt"),
        say("Orders are slow after a deploy."),
    ]
    script = {TASK: steps * 4}
    with (
        MeteredModel(script, tokenize=tokenize) as model,
        Sandbox(model, listener=None, settings={"prices": PRICES}) as box,
    ):
        (box.project / "access.log").write_text(LOG)
        (box.project / "notes.txt").write_text(NOTES)
        server = {"command": str(box.venv / "bin" / "python"), "args": [str(PLUGINS / "mcp_tracker.py")]}
        del box.config["platform_toolsets"]
        box.configure({"mcp_servers": {"issue-tracker": server}, "mcp_discovery_timeout": 120})
        box.configure({"mcp_single_query_discovery_timeout": 120})
        box.configure({"tools": {"tool_search": {"enabled": "off"}}})
        # A one-shot run of Hermes 0.22 offers skill_manage only while there is an MCP server.
        box.configure({"agent": {"disabled_toolsets": ["skills"]}})
        before = Work(box)
        for kind in ("unused_toolsets", "unused_mcp_server", "large_results"):
            with open_journal(box.home) as journal:
                followed = advice(box, kind, session=journal.turn().session_id)
            follow(box, followed, by=by)
            after = Work(box)
            yield f"{kind}, tokens a call", followed.saves_tokens_per_call, before.tokens - after.tokens
            yield f"{kind}, dollars", followed.saves_usd_per_month / MONTH, before.usd - after.usd
            before = after


def import_proofs(tokenize=word_pieces, by="config"):
    """The first minute: a turn from before the plugin was installed is imported, and no request was recorded."""
    script = {TASK: [call("terminal", command="head -n 100 access.log"), say("Done.")] * 2}
    with (
        MeteredModel(script, tokenize=tokenize) as model,
        Sandbox(model, listener=None, observed=False, settings={"prices": PRICES}) as box,
    ):
        (box.project / "access.log").write_text(LOG)
        del box.config["platform_toolsets"]
        box.configure({})
        before = Work(box)
        import_history(box.home)
        with patch.dict(os.environ, box.env, clear=True):  # it asks Hermes for its tools
            followed = advice(box, "unused_toolsets")
        follow(box, followed, by=by)
        yield (
            "unused_toolsets after import, tokens a call",
            followed.saves_tokens_per_call,
            before.tokens - Work(box).tokens,
        )


def side_task_proofs(tokenize=word_pieces, by="config"):
    script = {TASK: [call("terminal", command="rm -rf ./scratch"), say("Done.")] * 2, "aux:approval": [say("APPROVE")]}
    with (
        MeteredModel(script, tokenize=tokenize) as model,
        Sandbox(model, settings={"prices": PRICES}, config={"approvals": {"mode": "smart"}}) as box,
    ):
        box.configure({"auxiliary": {"title_generation": {"enabled": False}}})  # a title may come after the exit

        def reviewed(turn):
            first = len(model.exchanges)
            repl(TASK, ("on_session_end", turn))(box)  # in `chat -q`, newer Hermes refuses without a review
            return sum(dollars(exchange) for exchange in model.exchanges[first:] if exchange.route != TASK)

        before = reviewed(1)
        followed = advice(box, "expensive_side_task")
        follow(box, followed, by=by)
        yield "expensive_side_task, dollars", followed.saves_usd_per_month / MONTH, before - reviewed(2)


class _PausingModel(MeteredModel):
    """Ten minutes pass for its cache before every second call."""

    def answer(self, api_mode, request, headers):
        self.pause_cache(600 * (len(request["messages"]) % 4 == 1))
        return super().answer(api_mode, request, headers)


def cache_proofs(tokenize=word_pieces, by="config"):
    steps = [*(call("terminal", command=f"head -n {n}0 access.log") for n in range(1, 7)), say("Done.")]
    with (
        _PausingModel({TASK: steps * 2}, tokenize=tokenize, cache=True) as model,
        Sandbox(model, listener=None, settings={"prices": PRICES}, api_mode="anthropic_messages") as box,
    ):
        (box.project / "access.log").write_text(LOG)
        box.configure({"model": {"default": CLAUDE}})
        before = Work(box)
        with patch("hermes_observability.reports.cache.CACHE_LIFE_SECONDS", 0):  # the pauses took no real time
            followed = advice(box, "cache_misses")
        follow(box, followed, by=by)
        model.pause_cache(3600)
        after = sum(dollars(exchange, hour=True) for exchange in Work(box).calls)
        yield "cache_misses, dollars", followed.saves_usd_per_month / MONTH, sum(map(dollars, before.calls)) - after


_TICKS = """
import sys
from datetime import UTC, datetime
from cron import jobs, scheduler
from hermes_cli.plugins import discover_plugins
discover_plugins()
for name in sys.argv[2:]:
    jobs.create_job(f"Do {name}, and tell me.", "every 1h", name=name)
for _ in range(int(sys.argv[1])):
    for job in jobs.list_jobs():
        jobs.update_job(job["id"], {"next_run_at": datetime.now(UTC).isoformat()})
    scheduler.tick(verbose=False)
"""


def cron_proofs(tokenize=word_pieces, by="command"):
    """One job gives the same report each time. The other reads the clock, and needs the terminal alone."""
    script = {
        "same-report": [call("read_file", path="a.txt"), say("Nothing new.")] * 5,
        "read-clock": [call("terminal", command="date +%N"), say("It is later.")] * 5,
    }
    with (
        MeteredModel(script, tokenize=tokenize) as model,
        Sandbox(model, listener=None, settings={"prices": PRICES}) as box,
    ):

        def ticks(count, *new_jobs):
            first = len(model.exchanges)
            done = box.run("-c", _TICKS, str(count), *new_jobs, program="python")
            assert done.returncode == 0, done.stderr
            return {job: [each for each in model.exchanges[first:] if each.route == job] for job in script}

        def tokens(by_job):
            calls = [exchange for exchanges in by_job.values() for exchange in exchanges]
            return sum(exchange.reply.usage.prompt for exchange in calls) / len(calls)

        before = ticks(3, *script)
        cheaper, trimmed = advice(box, "unchanging_cron_job"), advice(box, "unused_toolsets")
        follow(box, cheaper, by="command")
        between = ticks(1)
        saved = sum(map(dollars, before["same-report"])) - 3 * sum(map(dollars, between["same-report"]))
        yield "unchanging_cron_job, dollars", cheaper.saves_usd_per_month / MONTH, saved
        follow(box, trimmed, by="command")
        saved = tokens(between) - tokens(ticks(1))
        yield "unused_toolsets of jobs, tokens a call", trimmed.saves_tokens_per_call, saved


PROOFS = (prompt_proofs, import_proofs, side_task_proofs, cache_proofs, cron_proofs)
