import json
import secrets
import stat
from dataclasses import replace

import pytest

from hermes_observability.model.destination import DELIVERED, Verdict
from hermes_observability.model.spans import Kind, Origin
from support.backends import HttpBackend, Response, Status
from support.otlp_sink import OtlpSink
from support.spans import START_NS, TURN_TOKENS, make_span, sample_turn
from support.trajectories import ATOF, FILE, HEAD, atof_tokens, read_atif, read_atof

ATIF = '[components.config.atif]\nenabled = true\noutput_directory = "out"\n'


def otel(sink, flavour="openinference"):
    section = "[components.config.opentelemetry]\nenabled = true\n[[components.config.opentelemetry.endpoints]]\n"
    return f'{section}type = "{flavour}"\nendpoint = "{sink.url}/v1/traces"\n'


@pytest.fixture
def send(connect, tmp_path, each_relay):
    """The file and its outputs are relative to where the turns were recorded."""

    def sent(toml, *turns, env=None, process="a"):
        (tmp_path / "plugins.toml").write_text(toml)
        origin = Origin(str(tmp_path), process=process)
        spans = [replace(span, origin=origin) for turn in turns for span in sample_turn(turn)]
        return connect(env, plugins_toml="plugins.toml").send(spans)

    return sent


def test_relays_own_files_are_valid_and_private(send, tmp_path):
    assert send(HEAD + FILE + ATIF, "1") == DELIVERED
    assert atof_tokens(read_atof(tmp_path / "out" / "events.jsonl")) == TURN_TOKENS
    (trajectory,) = (tmp_path / "out").glob("*.json")
    assert len(read_atif(trajectory)["subagent_trajectories"]) == 1
    assert stat.S_IMODE(trajectory.stat().st_mode) == 0o600


def test_an_overwriting_sink_is_not_emptied_by_each_turn(send, tmp_path):
    def turns_after(turn, process):
        send(HEAD + FILE + 'mode = "overwrite"', turn, process=process)
        return atof_tokens(read_atof(tmp_path / "out" / "events.jsonl")) / TURN_TOKENS

    assert [turns_after(*each) for each in ("1a", "2a", "3b")] == [1, 2, 1]


@pytest.mark.parametrize("flavour", ["openinference", "gen_ai", "full"])
def test_opentelemetry_gets_the_turn_with_its_times_and_only_its_own_keys(send, flavour):
    key = secrets.token_hex(8)
    env = {"TRACE_KEY": key, "OTEL_EXPORTER_OTLP_HEADERS": "x-other=meant-for-another"}
    with OtlpSink(required_headers={"x-key": key}) as sink:
        assert send(HEAD + otel(sink, flavour) + 'header_env = {x-key = "TRACE_KEY"}', "1", env=env) == DELIVERED
    assert len(sink.spans) >= 7
    assert min(span.start_ns for span in sink.spans) == START_NS
    assert not any("x-other" in request.headers for request in sink.requests)


def test_a_failing_endpoint_is_retried_and_the_other_exporters_get_nothing_twice(send, tmp_path):
    with OtlpSink() as sink:
        toml = HEAD + FILE + otel(sink)
        sink.fault = Status(401)
        result = send(toml, "1")
        assert (result.verdict, sink.url in result.cause) == (Verdict.RETRY, True)
        sink.fault = None
        assert send(toml, "1", "2") == DELIVERED
    assert len({span.trace_id for span in sink.spans}) == 2
    assert atof_tokens(read_atof(tmp_path / "out" / "events.jsonl")) == 2 * TURN_TOKENS


def test_a_long_turn_reaches_opentelemetry_whole(connect, tmp_path, each_relay):
    spans = [make_span(kind=Kind.TURN, seconds=3000), *(make_span(n, at=n) for n in range(2999))]
    with OtlpSink() as sink:
        (tmp_path / "p.toml").write_text(HEAD + otel(sink))
        here = [replace(span, origin=Origin(str(tmp_path))) for span in spans]
        assert connect(plugins_toml="p.toml").send(here) == DELIVERED
    assert len(sink.spans) == 3000


def test_a_folder_that_is_gone_is_not_made_again_for_an_endpoint(connect, tmp_path):
    with OtlpSink() as sink:
        (tmp_path / "p.toml").write_text(HEAD + otel(sink))
        spans = [replace(span, origin=Origin(str(tmp_path / "gone"))) for span in sample_turn()]
        assert connect(plugins_toml=str(tmp_path / "p.toml")).send(spans) == DELIVERED
    assert (len(sink.spans) >= 7, (tmp_path / "gone").exists()) == (True, False)


def test_a_file_that_relay_cannot_write_is_reported(send, tmp_path):
    (tmp_path / "out").write_text("")
    assert [send(HEAD + toml, "1").verdict is Verdict.DELIVERED for toml in (FILE, ATIF)] == [False, False]


class Stream(HttpBackend):
    def answer(self, request, fault):
        return Response(200)


def test_a_stream_gets_every_event_and_a_dead_one_is_reported_where_relay_can(send, each_relay):
    with Stream() as stream:
        toml = f'{HEAD}{ATOF}type = "stream"\ntransport = "http_post"\nurl = "{stream.url}/events"\n'
        assert send(toml, "1") == DELIVERED
        assert atof_tokens([json.loads(request.body) for request in stream.requests]) == TURN_TOKENS
        stream.refuse()
        assert send(toml, "2").verdict is (Verdict.RETRY if each_relay == "newest" else Verdict.DELIVERED)


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        (HEAD.replace("= 4", "= 1") + "[components.config.atof]\nenabled = true", "[[components.config.atof.sinks]]"),
        (HEAD.replace("kind =", 'enabled = "false"\nkind =') + FILE, "turns on no exporter"),
        (HEAD + FILE.replace('"out"', '"o\\u0000t"'), "Relay refuses plugins.toml"),
        (HEAD + ATOF + 'type = "stream"\nurl = "nowhere"', "must be a valid URL"),
    ],
)
def test_a_file_that_relay_cannot_use_keeps_the_spans_waiting(send, toml, words):
    result = send(toml, "1")
    assert (result.verdict, words in result.cause + result.fix) == (Verdict.BLOCKED, True)


def test_the_users_own_relay_configuration_is_not_loaded(send, tmp_path):
    folder = tmp_path / "config" / "nemo-relay"
    folder.mkdir(parents=True)
    (folder / "plugins.toml").write_text(HEAD + ATIF)
    assert send(HEAD + FILE, "1", env={"XDG_CONFIG_HOME": str(folder.parent)}) == DELIVERED
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["events.jsonl"]
