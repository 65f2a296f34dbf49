"""Real Hermes when things go wrong, and with us against without."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from hermes_observability.demo.script import call, say
from hermes_observability.journal.database import Journal
from hermes_observability.journal.outboxes import delivery_stats
from hermes_observability.model import attributes as attr
from support import drivers
from support.backends import Hang
from support.drivers import FOLLOW_UP, TASK
from support.langfuse_standin import LangfuseStandIn
from support.otlp_sink import GrpcSink
from support.replay import outline, recorded
from support.sandbox import TIMEOUT, free_port
from support.scenarios import DELEGATE_ONE, DONE, ECHO, SCENARIOS, SLOW_TOOL, Scenario

pytestmark = pytest.mark.slow

PATIENT = {"exit_wait_seconds": 60}


def logged(box):
    return (box.home / "logs" / "errors.log").read_text()


@pytest.mark.parametrize(
    ("name", "drive"),
    [("failing_tool", drivers.query), ("non_streaming", drivers.oneshot), ("provider_rejects_401", drivers.oneshot)],
)
def test_hermes_behaves_the_same_with_us_and_hung_backends_as_without(name, drive):
    def observed(**options):
        with SCENARIOS[name].sandbox(**options) as box:
            result = drive(box)
            requests = [exchange.request for exchange in box.model.exchanges if not exchange.route.startswith("aux:")]
            text = repr((result.returncode, result.stdout, result.stderr, requests)).replace(str(box.root), "HOME")
            # Hermes's prompt holds the date, and midnight may fall between the two runs.
            return re.sub(r"\d{8}_\d{6}_\w+|127.0.0.1:\d+|\w+day, \w+ \d+, \d{4}", "", text)

    with LangfuseStandIn() as langfuse, GrpcSink() as grpc:
        langfuse.fault = grpc.fault = Hang()
        with_us = observed(env=langfuse.env(), settings={"destinations": {"g": grpc.settings()}, "captur": 1})
        assert langfuse.requests
    assert with_us == observed(observed=False)


def test_a_failed_one_shot_run_joins_its_callers_trace_with_its_true_outcome():
    trace, parent = "1234567890abcdef" * 2, "fedcba0987654321"
    with LangfuseStandIn() as langfuse:
        env = {**langfuse.env(), "TRACEPARENT": f"00-{trace}-{parent}-01"}
        with SCENARIOS["provider_rejects_401"].sandbox(env=env, settings={**PATIENT, "enviroment": "test"}) as box:
            drivers.oneshot(box)
            assert logged(box).count("enviroment") == 1
    (root,) = langfuse.named("cli turn")
    assert (root.trace_id, root.parent_id) == (trace, parent)
    assert "Invalid API key" in root.error


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_turn_arrives_whole_with_the_tool_that_was_running(number):
    scenario = Scenario({**SLOW_TOOL, FOLLOW_UP: [DONE]})
    with LangfuseStandIn() as langfuse, scenario.sandbox(env=langfuse.env(), settings=PATIENT) as box:
        process = box.start_oneshot(TASK)
        box.wait_for(lambda: drivers.in_tool(box) and langfuse.spans, "the tool ran")
        process.send_signal(number)
        assert process.wait(TIMEOUT) == -number
        finish = box.trace("ship") if number == signal.SIGKILL else box.oneshot(FOLLOW_UP)
        assert finish.returncode == 0
        spans = recorded(box.home)
    assert outline(spans[:3]).splitlines() == [
        "invoke_agent hermes: incomplete (process_died)",
        "  chat scripted-model: ok 1050 tokens",
        "  execute_tool terminal: incomplete (process_died)",
    ]
    assert (langfuse.ids(), langfuse.duplicates()) == ({span.span_id for span in spans}, {})
    assert "sleep 60" in langfuse.named("execute_tool terminal")[0].attributes["langfuse.observation.input"]


def test_secrets_reach_neither_disk_nor_wire_and_an_outage_loses_nothing():
    key, own = "sk-" + "ant-api03-" + "Qx9" * 20, "an-odd-value-of-ours"
    scenario = Scenario({TASK: [call("terminal", command=f"echo {key} {own}"), say(f"It is {key}")], FOLLOW_UP: [DONE]})
    with LangfuseStandIn() as langfuse, scenario.sandbox(settings=PATIENT) as box:
        variables = {**langfuse.env(), "SOME_SERVICE_TOKEN": own}
        (box.home / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
        langfuse.refuse()
        box.oneshot(f"{TASK} Use {key} and {own}")
        assert logged(box).count("Traces do not reach langfuse") == 1
        langfuse.resume()
        box.oneshot(FOLLOW_UP)
        box.hermes_trace("ship")
        spans = recorded(box.home)
        stored = repr(spans).encode() + b"".join(path.read_bytes() for path in box.data.glob("*.*"))
    assert (len(spans), langfuse.ids(), langfuse.duplicates()) == (6, {span.span_id for span in spans}, {})
    everything = stored + b"".join(request.body for request in langfuse.requests)
    assert key.encode() not in everything and own.encode() not in everything
    assert b"[masked:" in everything


def test_a_gateway_with_32_conversations_shares_its_journal_with_cron_and_one_shot_runs():
    questions = [f"Question number {number}." for number in range(32)]
    scenario = Scenario({**{question: [ECHO, DONE] for question in questions}, TASK: [DONE]})
    config = {"gateway": {"api_server": {"max_concurrent_runs": 0}}}
    with LangfuseStandIn() as langfuse, scenario.sandbox(env=langfuse.env(), settings=PATIENT, config=config) as box:
        with drivers.api_server(box) as ask, ThreadPoolExecutor(34) as pool:
            others = [pool.submit(drive, box) for drive in (drivers.oneshot, drivers.cron)]
            list(pool.map(ask, range(32), questions))
            [other.result() for other in others]
        assert box.hermes_trace("ship").returncode == 0
        spans = recorded(box.home)
        with Journal(box.data, read_only=True) as journal:
            (each,) = delivery_stats(journal)
    turns = [span for span in spans if span.kind == "turn"]
    assert sorted(turn.text(attr.PLATFORM) for turn in turns) == ["api_server"] * 32 + ["cli", "cron"]
    for turn in turns:
        if turn.text(attr.PLATFORM) == "api_server":
            assert turn.content["input"] == questions[int(turn.session_id.removeprefix("session-"))]
            assert (turn.outcome, turn.count(attr.TOTAL_TOKENS), turn.count(attr.TOTAL_TOOL_CALLS)) == ("ok", 2100, 1)
    assert (each.recorded, each.delivered, len(langfuse.spans), langfuse.duplicates()) == (*[len(spans)] * 3, {})


def test_a_gateway_for_several_profiles_gives_each_its_own_journal_and_project():
    port, key = free_port(), "k" * 20 + str(free_port()) * 5
    scenario = Scenario({**DELEGATE_ONE, FOLLOW_UP: [DONE]}, config={"gateway": {"multiplex_profiles": True}})
    with LangfuseStandIn() as main, LangfuseStandIn() as work, scenario.sandbox(settings=PATIENT) as box:
        other = box.home / "profiles" / "work"
        other.mkdir(parents=True)
        (other / "config.yaml").write_text((box.home / "config.yaml").read_text())
        server = {"API_SERVER_ENABLED": "true", "API_SERVER_PORT": port, "API_SERVER_KEY": key}
        for home, variables in (box.home, main.env() | server), (other, work.env()):
            (home / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
        with drivers.gateway(box, port):
            for prefix, text in ("/p/work", TASK), ("", FOLLOW_UP):
                httpx.post(
                    f"http://127.0.0.1:{port}{prefix}/v1/chat/completions",
                    json={"messages": [{"role": "user", "content": text}]},
                    headers={"Authorization": f"Bearer {key}"},
                    timeout=TIMEOUT,
                    trust_env=False,
                ).raise_for_status()
        for home, backend, profile, agents in (box.home, main, "default", 1), (other, work, "work", 2):
            spans = recorded(home)
            assert {span.text(attr.PROFILE) for span in spans} == {profile}
            assert [span.outcome for span in spans if span.name.startswith("invoke_agent")] == ["ok"] * agents
            assert backend.ids() == {span.span_id for span in spans}
