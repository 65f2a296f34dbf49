import logging
from contextlib import closing
from dataclasses import replace

import pytest

from hermes_observability.langfuse import api, config
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import Verdict
from support.backends import Html, LoseReply, Redirect, Reset, Status
from support.certificates import Certificates
from support.langfuse_standin import LangfuseStandIn
from support.spans import START_NS, TURN_COST, TURN_TOKENS, many_spans, sample_turn, score_span

TURN = sample_turn()


def spec_for(backend, env=None, **settings):
    return config.from_settings("test", backend.settings(timeout=60, **settings), backend.keys() | (env or {})).specs[0]


def ids(spans):
    return {span.span_id for span in spans}


@pytest.fixture
def backend():
    with LangfuseStandIn() as backend:
        yield backend


@pytest.fixture
def destination(backend, tmp_path):
    with closing(spec_for(backend).connect(tmp_path)) as destination:
        yield destination


def test_tokens_and_cost_add_up_once_and_twice_if_sent_twice(backend, destination):
    destination.send(TURN)
    assert (backend.total_tokens(), backend.total_cost()) == (TURN_TOKENS, pytest.approx(TURN_COST))
    destination.send(TURN)
    assert (backend.total_tokens(), len(backend.duplicates())) == (2 * TURN_TOKENS, len(TURN))


def test_after_a_lost_reply_it_says_what_arrived(backend, destination):
    backend.script(LoseReply())
    assert destination.send(TURN[:4]).verdict is Verdict.IN_DOUBT
    assert destination.can_confirm and destination.arrived(TURN) == ids(TURN[:4])


def test_spans_still_in_ingestion_have_not_arrived(backend, destination):
    backend.ingestion_delay = 3600
    destination.send(TURN)
    assert destination.arrived(TURN) == set()


@pytest.mark.parametrize(("traces", "requests"), [(1, 1), (150, 1), (400, 3)])
def test_many_traces_take_few_requests(backend, destination, traces, requests):
    spans = many_spans(traces * 2, per_turn=2)
    destination.send(spans[1:])
    assert destination.arrived(spans) == ids(spans[1:])
    assert len(backend.requests) == 1 + requests


@pytest.mark.parametrize("can_filter", [True, False])
def test_pages_are_followed_with_or_without_the_filter(backend, destination, can_filter):
    backend.page_size, backend.can_filter, spans = 7, can_filter, many_spans(30)
    destination.send(TURN + spans[1:])
    assert destination.arrived(spans) == ids(spans[1:])


def test_a_server_without_the_route_can_never_say(backend, destination):
    backend.can_read = False
    destination.send(TURN)
    assert destination.arrived(TURN) == ()


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [(fault, Verdict.RETRY) for fault in (Status(429, 30), Status(504), Reset())]
    + [(fault, Verdict.BLOCKED) for fault in (Status(401), Status(400), Status(200), Html())],
    ids=str,
)
def test_a_failed_look_up_is_never_taken_for_absence(backend, destination, fault, verdict):
    backend.page_size = 4
    destination.send(TURN)
    backend.script(None, fault)
    result = destination.arrived(TURN)
    assert (result.verdict, result.retry_after) == (verdict, getattr(fault, "retry_after", None))


def test_a_score_sent_twice_is_one_score_and_no_observation(backend, destination):
    score = score_span()
    assert [destination.send([score]).verdict for _ in range(2)] == [Verdict.DELIVERED] * 2
    (event,) = backend.scores.values()
    assert (event["timestamp"], backend.spans) == ("2026-09-21T14:14:20.000Z", [])
    expected = {"traceId": score.trace_id, "observationId": score.root_id, "value": 1, "comment": "Right first time"}
    assert event["body"].items() >= expected.items()


def test_the_latest_verdict_replaces_the_others_and_their_comments(backend, destination):
    verdicts = [(0.0, "Wrong"), (1.0, "Right after all"), (0.0, "")]
    scores = [score_span(day, *given, start_ns=START_NS + day * 86_400 * 10**9) for day, given in enumerate(verdicts)]
    for score in [*scores, scores[1], score_span(turn="another")]:  # the second comes once more, late
        destination.send([score])
    assert [(e["body"]["value"], e["body"]["comment"]) for e in backend.scores.values()] == [
        (0, None),
        (1, "Right first time"),
    ]


def test_a_flag_is_a_boolean_score_beside_the_verdict(backend, destination):
    own = {attr.SCORE_NAME: "loop", attr.SCORE_FLAG: "loop", attr.SCORE_VALUE: 1.0, attr.SCORE_REASON: "It repeated."}
    destination.send([score_span(), replace(score_span("flag"), attributes=own, content={})])
    assert [[e["body"][key] for key in ("name", "dataType", "comment")] for e in backend.scores.values()] == [
        ["feedback", "NUMERIC", "Right first time"],
        ["loop", "BOOLEAN", "It repeated."],
    ]


@pytest.mark.parametrize(
    "fault", [LoseReply(), Status(500), Status(429), Status(207, body='{"errors": [{"status": 500}]}')], ids=str
)
def test_a_failed_score_never_makes_spans_go_twice(backend, destination, fault):
    backend.script(fault)
    assert (destination.send([*TURN, score_span()]).verdict, backend.spans) == (Verdict.RETRY, [])
    assert destination.send([*TURN, score_span()]).verdict is Verdict.DELIVERED
    assert (len(backend.spans), len(backend.scores)) == (len(TURN), 1)


@pytest.mark.parametrize("takes_scores", [True, False])
def test_a_refused_score_is_counted_and_holds_nothing_up(backend, destination, takes_scores):
    backend.takes_scores = takes_scores
    result = destination.send([*TURN, replace(score_span(), attributes={attr.SCORE_NAME: "", attr.SCORE_VALUE: 1})])
    assert (result.verdict, result.refused, len(backend.spans)) == (Verdict.DELIVERED, 1, len(TURN))


def test_a_score_for_a_wrong_address_is_kept(backend):
    with closing(spec_for(backend, base_url=backend.url + "/wrong").connect(None)) as destination:
        assert destination.send([score_span()]).verdict is Verdict.BLOCKED


def test_only_cloud_is_paced(backend, destination):
    with closing(spec_for(backend, base_url="https://us.cloud.langfuse.com").connect(None)) as unused:
        assert destination.pace == 0 < 60 / unused.pace < 1000


@pytest.mark.parametrize(("debug", "lines"), [("true", 1), ("", 0)])
def test_debug_logs_each_attempt(backend, caplog, debug, lines):
    spec = spec_for(backend, {"HERMES_LANGFUSE_DEBUG": debug})
    with caplog.at_level(logging.INFO), closing(spec.connect(None)) as destination:
        destination.send(TURN)
    assert caplog.text.count("9 spans, delivered") == lines


def test_checking_keys_names_the_project_over_our_own_connection(tmp_path):
    certificates = Certificates(tmp_path)
    with LangfuseStandIn(tls=certificates) as backend:
        assert "certificate" in api.check_keys(spec_for(backend)).cause
        trusting = spec_for(backend, certificate=str(certificates.authority))
        assert api.check_keys(trusting) == api.Project("project-1", "Sample project")


def test_wrong_or_missing_keys_fail_the_check(backend):
    assert "401" in api.check_keys(spec_for(backend, {"HERMES_LANGFUSE_SECRET_KEY": "placeholder"})).cause
    assert "UNSET" in api.check_keys(spec_for(backend, secret_key_env="UNSET")).cause


@pytest.mark.parametrize("fault", [Html(), Redirect(), Status(200), Status(200, body="OK"), Status(404)], ids=str)
def test_what_is_not_langfuse_fails_the_check_at_the_first_attempt(backend, fault):
    backend.script(fault)
    assert (api.check_keys(spec_for(backend)).verdict, len(backend.requests)) == (Verdict.BLOCKED, 1)


def test_a_trace_is_read_back(backend, destination):
    backend.page_size = 4
    destination.send(TURN + sample_turn("another"))
    rows = api.read_trace(spec_for(backend), TURN[0].trace_id)
    assert sorted((row.id, row.parent_id) for row in rows) == sorted((span.span_id, span.parent_id) for span in TURN)
    assert sum(row.total_tokens or 0 for row in rows) == TURN_TOKENS
    backend.can_read = False
    assert api.read_trace(spec_for(backend), TURN[0].trace_id) is None


@pytest.mark.parametrize("version", [(3, 150), (3, 225), (4, 16)], ids=str)
def test_on_each_version_the_keys_open_and_a_joined_turn_has_a_page(backend, destination, version):
    backend.version, joined = version, replace(TURN[-1], parent_id="a" * 16)
    assert api.check_keys(spec_for(backend)) == api.Project("project-1", "Sample project")
    destination.send([joined])
    assert (destination.trace_link(), backend.traces()) == (backend.link("{trace_id}"), {joined.trace_id})
    assert (api.read_trace(spec_for(backend), joined.trace_id) is None) == (version < (4,))


@pytest.mark.parametrize("body", ["{}", '{"data": []}', '{"data": [{"id": null, "name": "x"}]}', "[]"])
def test_a_reply_without_a_project_is_no_proof_of_the_keys(backend, body):
    backend.script(Status(200, body=body))
    assert api.check_keys(spec_for(backend)).verdict is Verdict.BLOCKED


def test_the_link_is_asked_for_once_across_processes(backend, destination, tmp_path):
    backend.script(Status(429))
    assert destination.trace_link() is None
    with closing(spec_for(backend).connect(tmp_path)) as other:
        assert destination.trace_link() == other.trace_link() == backend.link("{trace_id}")
    assert len(backend.requests) == 2
