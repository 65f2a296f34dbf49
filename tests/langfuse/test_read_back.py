"""Langfuse answers 200 once a batch is queued, and may drop it afterwards."""

from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest

from hermes_observability.cli.commands import ship
from hermes_observability.config.profile import load_profile
from hermes_observability.langfuse.target import OBSERVATIONS
from hermes_observability.model import attributes as attr
from hermes_observability.worker.delivery.drain import Limits
from hermes_observability.worker.delivery.senders import SpanSender
from hermes_observability.worker.delivery.timing import Timing
from support.backends import Status
from support.commands import ago
from support.delivery import FAST, Line, ids
from support.spans import TURN_COST, model_span, sample_turn, score_span

MINUTE = 60


@pytest.fixture
def line(home, langfuse):
    home.configure(langfuse.env())
    with closing(Line(home.data, load_profile(home.path).destinations[0], Timing())) as line:
        yield line


def send(line, spans):
    line.record(spans)
    line.drain()
    return spans


def turn(name):
    return sample_turn(name, ago(100))


def move_clock(line, seconds):
    with line.journal.write() as connection:
        connection.execute("UPDATE unverified SET accepted_ns = accepted_ns - ?", (seconds * 10**9,))
        connection.execute(
            "UPDATE read_backs SET next_ns = next_ns - ?1, listed_ns = listed_ns - ?1", (seconds * 10**9,)
        )


def later(line, seconds):
    """Moves the clock on, and lets a new process look once."""
    move_clock(line, seconds)
    shipper = line.new_shipper()
    shipper.connect()
    shipper.verify()
    line.drain(shipper)


def dropped(line, langfuse, spans):
    langfuse.drops = True
    send(line, spans)
    langfuse.drops = False
    return spans


def questions(langfuse):
    return sum(request.path == OBSERVATIONS for request in langfuse.requests)


def test_all_processes_together_ask_at_most_once_a_minute_and_once_for_each_span(line, langfuse):
    send(line, turn("a"))
    later(line, 30)
    assert questions(langfuse) == 0
    send(line, turn("b"))
    asked = []
    for seconds in (31, 31, 31, 600):
        later(line, seconds)
        asked.append(questions(langfuse))
    assert (asked, line.stats.missed, langfuse.duplicates()) == ([1, 1, 2, 2], 0, {})


def test_a_dropped_batch_goes_again_once_a_later_one_is_listed(home, line, langfuse):
    lost = dropped(line, langfuse, [*turn("a"), score_span(turn="a", start_ns=ago(100))])
    kept = send(line, turn("b"))
    later(line, 4 * MINUTE)
    assert (langfuse.ids(), line.stats.unlisted) == (ids(kept), 0)  # Langfuse may still be retrying it
    later(line, 2 * MINUTE)
    assert (langfuse.ids(), len(langfuse.scores), langfuse.duplicates()) == (ids(lost[:-1] + kept), 1, {})
    assert (
        "ファイル"
        in next(s for s in langfuse.spans if s.span_id == lost[-2].span_id).attributes["langfuse.observation.input"]
    )
    status = home.run("status")
    assert "Resent 10 spans that it had accepted" in " ".join(status.out.split())
    assert (line.stats.missed, line.stats.accepted - line.stats.delivered) == (10, 10)


def test_a_dropped_verdict_goes_again_and_one_that_it_replaced_does_not(home, line, langfuse):
    root = send(line, turn("a"))[-1]
    for verdict, langfuse.drops in [("bad", False), ("bad", False), ("good", True)]:
        home.run("score", root.id, verdict)
        line.drain()
    langfuse.drops = False
    for _ in range(2):
        later(line, 6 * MINUTE)
    assert [score["body"]["value"] for score in langfuse.scores.values()] == [1]
    assert (line.stats.missed, line.stats.unlisted, line.stats.lost, langfuse.duplicates()) == (1, 0, {}, {})


def test_a_listed_score_does_not_show_that_the_queue_of_spans_has_moved(line, langfuse):
    with langfuse.stalled():
        send(line, turn("a"))
        send(line, [score_span(turn="a", start_ns=ago(100))])
        later(line, 6 * MINUTE)
    assert (len(langfuse.scores), langfuse.total_cost()) == (1, pytest.approx(TURN_COST))


def test_a_refused_score_is_lost_once(line, langfuse):
    langfuse.takes_scores = False
    send(line, [*turn("a"), score_span(turn="a", start_ns=ago(100))])
    later(line, 6 * MINUTE)
    assert (sum(line.stats.lost.values()), line.stats.missed, line.stats.unlisted) == (1, 0, 0)


def test_with_nothing_sent_since_a_span_without_cost_goes_first(line, langfuse):
    lost = dropped(line, langfuse, turn("a"))
    later(line, 6 * MINUTE)
    assert (len(langfuse.spans), langfuse.total_cost(), line.stats.unlisted) == (1, 0, 8)
    later(line, 2 * MINUTE)
    assert (langfuse.ids(), langfuse.duplicates(), line.stats.unlisted) == (ids(lost), {}, 0)
    assert (line.stats.recorded, line.stats.delivered) == (9, 9)


def test_a_stalled_queue_is_reported_and_no_cost_is_doubled(home, line, langfuse):
    with langfuse.stalled():
        send(line, turn("a"))
        for _ in range(6):
            later(line, 30 * MINUTE)
        status = home.run("status")
        assert status.code == 1 and "accepted 9 spans that it does not list" in " ".join(status.out.split())
        assert home.run("ship").code == 1
    later(line, 2 * MINUTE)
    assert (len(langfuse.duplicates()), langfuse.total_cost()) == (1, pytest.approx(TURN_COST))
    assert (len(langfuse.spans), line.stats.unlisted, home.run("ship").code) == (12, 0, 0)


def test_a_lone_model_call_waits_an_hour(line, langfuse):
    dropped(line, langfuse, [model_span(start_ns=ago(100))])
    later(line, 50 * MINUTE)
    assert langfuse.spans == []
    later(line, 11 * MINUTE)
    assert len(langfuse.spans) == 1


def test_a_span_that_never_shows_is_counted_as_lost(line, langfuse):
    never = send(line, turn("a"))[0].span_id
    for round in range(5):
        langfuse.spans[:] = [span for span in langfuse.spans if span.span_id != never]
        send(line, turn(round))
        later(line, 6 * MINUTE)
    assert (line.stats.lost, line.stats.delivered, line.stats.unlisted) == ({"vanished": 1}, 6 * 9 - 1, 0)


@pytest.mark.parametrize("fault", [Status(500), Status(403), Status(429, retry_after=900)], ids=str)
def test_no_answer_is_no_reason_to_send_again(home, line, langfuse, fault):
    send(line, turn("a"))
    langfuse.script(fault)
    later(line, 120 * MINUTE)
    assert "Unchecked" in home.run("status").out and line.stats.failing_since_ns is None
    later(line, 2 * MINUTE)
    assert (questions(langfuse), langfuse.duplicates()) == (2 if fault.code == 500 else 1, {})
    later(line, 120 * MINUTE)
    assert (questions(langfuse), line.stats.read_back_cause) == (2, None)


def test_a_server_that_cannot_list_gets_nothing_twice(line, langfuse):
    langfuse.version = (3, 225)
    send(line, turn("a"))
    for _ in range(2):
        later(line, 120 * MINUTE)
    assert (questions(langfuse), langfuse.duplicates(), line.stats.unlisted) == (1, {}, 0)


def test_the_workers_sender_reads_back_when_idle_but_not_as_it_ends(home, line, langfuse):
    lost = dropped(line, langfuse, turn("a"))
    kept = send(line, turn("b"))
    move_clock(line, 6 * MINUTE)
    with closing(SpanSender(load_profile(home.path), line.id, line.spec, lambda: None)) as sender:
        sender.work(last=True)
        assert questions(langfuse) == 0
        for _ in range(2):
            sender.work(last=False)
    assert langfuse.ids() == ids(lost + kept)


def test_ship_reads_back_too(home, line, langfuse):
    dropped(line, langfuse, turn("a"))
    send(line, turn("b"))
    move_clock(line, 6 * MINUTE)
    ran = home.run("ship")
    assert (ran.code, len(langfuse.spans)) == (0, 18) and "sent 9 spans" in ran.out


class TestVerify:
    @pytest.fixture(autouse=True)
    def _quick(self, monkeypatch):
        monkeypatch.setattr(ship, "Limits", partial(Limits, timing=replace(FAST, settle=0.1)))

    def test_it_sends_only_what_is_missing_of_the_period(self, home, line, langfuse):
        old, half, whole = (send(line, spans) for spans in (sample_turn("old", ago(9000)), turn("a"), turn("b")))
        later(line, 2 * MINUTE)
        langfuse.spans[:] = [span for span in langfuse.spans if span.span_id in ids(half[:4])]
        ran = home.run("ship", "--verify", "--since", "1h", "--json")
        expected = {"checked": 18, "missing": 14, "unconfirmed": 0, "failure": None}
        assert (ran.code, ran.json["verified"]["langfuse"]) == (0, expected)
        assert (langfuse.ids(), langfuse.duplicates()) == (ids(half + whole), {})
        assert "checked 27 spans; 9 not there" in home.run("ship", "--verify", "--since", "1d").out
        assert (langfuse.ids(), langfuse.duplicates()) == (ids(old + half + whole), {})

    def test_it_sends_a_missing_score_but_not_one_that_an_earlier_version_sent(self, home, line, langfuse):
        old, _ = (send(line, [*turn(name), score_span(turn=name, start_ns=ago(100))])[-1] for name in "ab")
        later(line, 2 * MINUTE)
        langfuse.scores.clear()
        body = {"name": "feedback", "value": old.attributes[attr.SCORE_VALUE], "traceId": old.trace_id}
        langfuse.give_score(f"{old.trace_id}-{old.span_id}", "API", **body)
        ran = home.run("ship", "--verify", "--since", "1h", "--json")
        assert (ran.code, ran.json["verified"]["langfuse"]["missing"], len(langfuse.scores)) == (0, 1, 2)

    def test_behind_a_stalled_queue_it_fails_and_doubles_no_cost(self, home, line, langfuse):
        with langfuse.stalled():
            send(line, turn("a"))
            ran = home.run("ship", "--verify", "--since", "1h")
        assert ran.code == 1 and "9 not listed" in ran.out
        assert langfuse.total_cost() == pytest.approx(TURN_COST)

    @pytest.mark.parametrize("fault", [Status(404), Status(500), Status(401)], ids=str)
    def test_it_fails_where_it_cannot_ask(self, home, line, langfuse, fault):
        send(line, turn("a"))
        langfuse.fault = fault
        ran = home.run("ship", "--verify", "--since", "1h")
        assert ran.code == 1 and "could not be read back" in ran.out

    @pytest.mark.parametrize(("seconds", "code", "asked"), [(0.01, 0, 2), (59, 1, 1)])
    def test_it_waits_out_a_rate_limit_unless_that_passes_the_timeout(self, home, line, langfuse, seconds, code, asked):
        send(line, turn("a"))
        langfuse.script(Status(429, retry_after=seconds))
        ran = home.run("ship", "--verify", "--since", "1h", "--timeout", "50")
        assert (ran.code, questions(langfuse)) == (code, asked)

    @pytest.mark.parametrize(("flags", "words"), [("", "needs --since"), ("--since 1h --again", "combined")])
    def test_wrong_use(self, home, flags, words):
        ran = home.run("ship", "--verify", *flags.split())
        assert ran.code == 2 and words in ran.err
