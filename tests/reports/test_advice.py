"""What `context` advises, and what it must never advise."""

import json
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from tools.registry import ToolRegistry

from hermes_observability.api import open_journal
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Usage
from hermes_observability.reports.context.advice import Advice, Saving, total
from support.conversations import SYSTEM, TOOLS, conversation, cron, definition, several

LS = ("terminal", {"command": "ls"}, "notes.txt")
LOG = ("terminal", {"command": "cat log"}, json.dumps({"output": "a line of the log\n" * 2500}))
BROWSED = ("browser_click", {}, "ok")
TELEGRAM = {attr.PLATFORM: "telegram"}
PRICES = {"sample-model": {"input": 2, "output": 10, "cache_read": 0.2}, "small-model": {"input": 0.2, "output": 1}}


@pytest.fixture
def record(journal):
    return lambda *turns: Writer(journal).record([span for turn in turns for span in turn])


@pytest.fixture
def advice(home):
    def read(kind="", **filters):
        with open_journal(home) as journal:
            return [each for each in journal.context(**filters).advice if kind in ("", each.kind)]

    return read


def configure(home, config=None, **settings):
    ours = {"plugins": {"entries": {"hermes-observability": {"settings": settings}}}}
    (home / "config.yaml").write_text(json.dumps(ours | (config or {})))


def schedule(home, *jobs):
    (home / "cron").mkdir(exist_ok=True)
    (home / "cron" / "jobs.json").write_text(json.dumps({"jobs": jobs}))


def registry_with(tool, toolset):
    registry = ToolRegistry()
    registry.register(tool, toolset, definition(tool)["function"], print)
    return registry


def words(commands):
    """Each command after its profile, which all must name."""
    return [line.split("hermes -p default ")[1] for line in commands.split("\n")]


def one_session(count=4, minutes=0.15, *, each=lambda number: {}, shared=None, **options):
    shared = {attr.SESSION_ID: "one", **(shared or {})}
    return [conversation(n, days=1 - n * minutes / 1440, shared=shared, **options, **each(n)) for n in range(count)]


def test_nothing_is_taken_away_before_20_turns_of_that_platform(record, advice):
    record(*several("chat", [LOG, LS], count=19, usage=Usage(20_000, 10)), *several("bot", count=19, shared=TELEGRAM))
    assert advice() == []
    record(conversation("one more", shared=TELEGRAM))
    (unused,) = advice()
    assert words(unused.command) == ["tools disable --platform telegram browser file"]
    assert words(unused.replay) == ["trace replay --platform=telegram --without browser,file"]
    assert unused.loses == "The agent can no longer use a browser or use its file tools on telegram."


def test_a_toolset_that_was_added_lately_has_not_had_its_20_turns(record, advice):
    record(*several("before", [LS], tools=TOOLS[:1], days=2), conversation("since", [LS]))
    assert advice() == []


def test_what_people_choose_hermes_for_stays_on(record, advice):
    tools = [*TOOLS, *map(definition, ("memory", "skill_view", "session_search", "clarify"))]
    record(*several("chat", tools=tools, shared=TELEGRAM))
    (unused,) = advice()
    assert words(unused.command) == ["tools disable --platform telegram browser file"]
    kept = unused.config["platform_toolsets"]["telegram"]
    assert kept == ["clarify", "memory", "session_search", "skills", "terminal"]


def test_a_toolset_counts_as_used_by_any_turn_of_its_platform_and_platforms_make_one_item(record, advice):
    record(conversation("a", [BROWSED], days=20), *several("b", [LS]), *several("c", [LS], shared=TELEGRAM))
    (unused,) = advice(tool="terminal")
    assert unused.title == "Turn off 2 toolsets never used on cli and on telegram"
    assert words(unused.command) == [
        "tools disable --platform telegram browser file",
        "tools disable --platform cli file",
    ]


@pytest.mark.parametrize(
    ("job", "stays"),
    [
        ({"prompt": "Run df, and tell me if the disk is full."}, False),
        ({"prompt": "Run df. If the disk is full, use the browser to order more."}, True),
        ({"prompt": "Run df, and when it is full, log in to the hosting dashboard."}, True),
        ({"prompt": "Prüfe die Platte und bestelle notfalls mehr."}, True),
        ({"prompt": "Run df, and tell me.", "skills": ["order-disk"]}, True),
        ({"prompt": "Run df, and follow order-disk if it is full."}, True),
        ({"prompt": "Run df, and tell me.", "skills": ["kept-elsewhere"]}, True),
    ],
)
def test_a_toolset_that_a_jobs_prompt_or_skills_call_for_stays_on(home, record, advice, job, stays):
    (home / "skills" / "order-disk").mkdir(parents=True)
    (home / "skills" / "order-disk" / "SKILL.md").write_text("Call browser_click on the order button.")
    schedule(home, {"id": "job1", "enabled_toolsets": ["browser", "terminal"], **job})
    record(*several("run", [LS], shared=cron("disk")))
    commands = [words(each.command) for each in advice("unused_toolsets")]
    assert commands == ([] if stays else [["trace tune job1 --toolsets terminal"]])


def test_a_toolset_that_a_job_used_before_the_period_stays_on(home, record, advice):
    schedule(home, {"id": "job1", "enabled_toolsets": ["browser", "file", "terminal"]})
    record(conversation("monthly", [BROWSED], days=20, shared=cron("disk")))
    record(*several("daily", [LS], shared=cron("disk")))
    (unused,) = advice("unused_toolsets")
    assert unused.title == "Turn off 1 toolset never used in the cron job disk"
    assert words(unused.command) == ["trace tune job1 --toolsets browser,terminal"]
    assert words(unused.replay) == ["trace replay --cron-job=disk --without file"]


def test_jobs_get_lists_of_their_own_while_another_has_not_run_and_share_one_command(home, record, advice):
    schedule(home, {"id": "job1"}, {"id": "job2"}, {"id": "yearly"})
    record(*several("a", [LS], shared=cron("disk")), *several("b", [LS], shared=cron("mail", "job2")))
    (unused,) = advice("unused_toolsets")
    assert (unused.config, unused.title) == (None, "Turn off 2 toolsets never used in 2 cron jobs")
    assert words(unused.command) == ["trace tune job1 job2 --toolsets clarify,memory,session_search,skills,terminal"]


@pytest.mark.parametrize("known", [True, False])  # only Hermes's own process knows the toolsets of plugins
def test_a_job_that_gets_its_own_list_keeps_the_plugin_that_it_uses(home, record, advice, monkeypatch, known):
    if known:
        monkeypatch.setitem(sys.modules, "tools.registry", SimpleNamespace(registry=registry_with("forecast", "sky")))
    configure(home, {"platform_toolsets": {"cron": ["file", "terminal"]}})
    schedule(home, {"id": "job1"}, {"id": "yearly"})
    tools = [*TOOLS[:2], definition("forecast")]
    record(*several("run", [("forecast", {}, "rain")], tools=tools, shared=cron("weather")))
    commands = [words(each.command) for each in advice("unused_toolsets")]
    assert commands == [["trace tune job1 --toolsets terminal,sky"]] * known


def test_large_results_are_priced_for_a_month(record, advice):
    record(*several("turn", [LOG, LS], days=3, usage=Usage(20_000, 10)))
    (large,) = advice("large_results")
    assert large.saves_tokens_per_month == pytest.approx(large.saves_tokens_per_call * 60 * 30 / 3, rel=0.01)
    assert large.saves_usd_per_month == pytest.approx(large.saves_tokens_per_month * 2e-6, rel=0.01)


def test_advice_that_was_followed_is_not_given_again(home, record, advice):
    record(*several("turn", [LOG, LS], usage=Usage(20_000, 10)))
    config = {}
    for each in advice():
        config |= yaml.safe_load(each.config_yaml)
    assert set(config) == {"tool_output", "platform_toolsets"}
    configure(home, config)
    assert advice() == []


def test_an_mcp_server_that_another_platform_uses_stays_on_there(home, record, advice):
    configure(home, {"mcp_servers": {"my-wiki": {}, "maps": {}, "no": {}}})
    tools = [TOOLS[0], *map(definition, ("mcp__my_wiki__read", "mcp__maps__route", "mcp__no__ask"))]
    record(*several("a", [LS, ("mcp__maps__route", {}, "ok")], tools=tools))
    both = [LS, ("mcp__maps__route", {}, "ok"), ("mcp__my_wiki__read", {}, "ok")]
    record(*several("b", both, tools=tools, shared={attr.PLATFORM: "slack"}))
    (server,), (listed,) = advice("unused_mcp_server"), advice("unused_toolsets")
    assert yaml.safe_load(server.config_yaml) == {"mcp_servers": {"no": {"enabled": False}}}
    assert (listed.command, listed.config["platform_toolsets"]["cli"][-3:]) == (None, ["terminal", "maps", "no"])


def test_tools_that_are_only_listed_for_tool_search_count_for_their_source(home, record, advice):
    configure(home, {"mcp_servers": {"my-wiki": {}, "maps": {}, "huge": {}}})
    listing = [
        "Deferred tool catalog:",
        "huge (900 tools — names not listed; discover via `tool_search`)",
        "maps tools (2):\nmcp__maps__route, mcp__maps__find",
        "my-wiki tools (2):\n- mcp__my_wiki__read: Read a page.\n- mcp__my_wiki__edit: Change a page.",
        "tts tools (1):\n- text_to_speech: Read a text aloud.",
        "todo tools (1):\n- todo: Track a task list.",
        "weather tools (1):\n- forecast: A plugin's tool, whose toolset is not known here.",
    ]
    search = {"type": "function", "function": {"name": "tool_search", "description": "\n".join(listing)}}
    record(*several("a", [LS, ("todo", {}, "ok"), ("mcp__maps__route", {}, "ok")], tools=[TOOLS[0], search]))
    (servers,), (unused,) = advice("unused_mcp_server"), advice("unused_toolsets")
    assert list(servers.config["mcp_servers"]) == ["my-wiki", "huge"]
    assert words(unused.command) == ["tools disable --platform cli tts"]


def test_a_steady_job_gets_a_script_or_a_cheaper_model_and_is_never_paused(home, record, advice):
    schedule(home, {"id": "job1"})
    record(*several("run", [LS], shared=cron("disk") | {attr.PROVIDER: "custom"}))
    (script,) = advice("unchanging_cron_job")
    assert "cron edit job1 --script FILE" in script.evidence[-1] and "pause" not in json.dumps(script.json())
    configure(home, prices=PRICES)
    (cheaper,) = advice("unchanging_cron_job")
    assert words(cheaper.command) == ["trace tune job1 --model small-model"]
    assert words(cheaper.replay) == ["trace replay --cron-job=disk --model small-model"]
    assert cheaper.saves_usd_per_month == pytest.approx(0.9 * script.saves_usd_per_month)
    for changed in ({"model": "small-model"}, {"enabled": False}):
        schedule(home, {"id": "job1", **changed})
        assert advice("unchanging_cron_job") == []
    schedule(home, {"id": "job1", "model": "small-model"})
    record(conversation("since", [LS], days=0.01, model="small-model", shared=cron("disk") | {attr.PROVIDER: "custom"}))
    assert advice("unchanging_cron_job") == []


def test_a_job_is_steady_only_if_its_tools_saw_the_same(home, record, advice):
    schedule(home, {"id": "job1"})
    record(*several("run", [LS], shared=cron("disk")), conversation("odd", [(*LS[:2], "b")], shared=cron("disk")))
    assert advice("unchanging_cron_job") == []


@pytest.mark.parametrize(("usage", "extra"), [(Usage(0, 10, cache_write=9000), 2.5 - 0.2), (Usage(9000, 10), 2 - 0.2)])
def test_the_part_of_the_prompt_that_keeps_changing_is_named(home, record, advice, usage, extra):
    """Also at a provider that reports no writes to its cache."""
    configure(home, prices=PRICES)
    memory = f"{SYSTEM}\n\n{'═' * 46}\nMEMORY (your personal notes)\n{'═' * 46}\n"
    record(*one_session(usage=usage, each=lambda number: {"system": f"{memory}{number} letters wait."}))
    (found,) = advice("cache_misses")
    assert found.evidence[0] == (
        "The cache missed 3 times because the memory section of the system prompt changed, "
        "for example from “2 letters wait.” to “3 letters wait.”."
    )
    assert found.saves_usd_per_month == pytest.approx(3 * 9000 * extra * 30 / 1e6, rel=0.03)
    assert found.few_turns and not found.loses


@pytest.mark.parametrize(("price", "advised"), [({"cache_read": 0.2}, True), ({"cache_read": 2}, False)])
def test_a_cache_that_never_hits_a_steady_prompt_matters_only_if_it_would_be_cheaper(
    home, record, advice, price, advised
):
    configure(home, prices={"sample-model": {"input": 2, "output": 10, **price}})
    record(conversation("turn", [LS] * 3, usage=Usage(9000, 10)))
    assert [each.title for each in advice()] == ["Find out why the prompt cache never hits"] * advised


@pytest.mark.parametrize(("minutes", "advised"), [(10, True), (90, False)])
def test_a_longer_cache_is_advised_only_where_it_would_have_lasted(record, advice, minutes, advised):
    record(*one_session(minutes=minutes, usage=Usage(0, 10, cache_write=1000), model="claude-x"))
    assert [each.config for each in advice("cache_misses")] == [{"prompt_caching": {"cache_ttl": "1h"}}] * advised


def test_what_costs_nothing_comes_first_and_three_items_are_shown(home, record, advice, trace):
    schedule(home, {"id": "job1"})
    record(*several("run", [LOG, LS], usage=Usage(20_000, 10), shared=cron("disk")))
    record(*one_session(minutes=10, usage=Usage(0, 10, cache_write=1000), model="claude-x"))
    first, *rest = advice()
    assert (first.kind, first.loses, len(rest)) == ("cache_misses", "", 3)
    assert all(each.loses and each.saves_usd_per_month > first.saves_usd_per_month for each in rest)
    printed = trace("context")
    assert "\n3. " in printed and "\n4. " not in printed and "--limit 0 shows 1 more." in printed
    assert "\n4. " in trace("context", "--limit", "0")
    # A job that a script runs sends no results to cut.
    together = json.loads(trace("context", "--json"))["total_saving"]["usd"]
    assert together == pytest.approx(first.saves_usd_per_month + rest[0].saves_usd_per_month, rel=0.001)


def test_the_total_counts_no_saving_twice():
    def item(place, usd, **shares):
        return Advice("", "", [], 0, [Saving((place, ""), usd, **shares)], 20)

    # Of $100, trimming saves 40, a cache then 90% of the other 60, and a model at half the price half of the last 6.
    assert total([item("a", 40, trims=0.4), item("a", 90), item("a", 50, replaces=0.5)]).usd == 97
    assert total([item("a", 40, trims=0.4), item("b", 90)]).usd == 130


def test_a_command_names_its_installation_only_if_that_is_not_the_usual_one(home, record, advice, monkeypatch):
    record(*several("turn"))
    assert advice()[0].command.startswith("hermes -p default tools")
    monkeypatch.setattr(Path, "home", lambda: home / "elsewhere")
    assert advice()[0].command.startswith(f"HERMES_HOME={shlex.quote(str(home))} hermes -p default tools")
