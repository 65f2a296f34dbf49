import shlex
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from hermes_observability.cli.screen import remark
from hermes_observability.config.profile import load_profile
from hermes_observability.journal.database import Journal
from hermes_observability.journal.outbox import Outbox
from hermes_observability.model.spans import Kind
from hermes_observability.shipping.delivery import deliver
from hermes_observability.worker.delivery.drain import Limits
from hermes_observability.worker.delivery.timing import Timing
from support.backends import Hang, LoseReply, Reset, Status
from support.commands import COMMAND, ago
from support.otlp_sink import OtlpSink
from support.sandbox import wait_until
from support.spans import TURN_TOKENS, make_span, sample_turn

OPEN = {"end_ns": None, "outcome": None}


def delivered(home, **limits):
    specs = load_profile(home.path).destinations
    with Journal(home.data) as journal:
        (delivery,) = deliver(journal, specs, specs, Limits(**limits), remark)
    return delivery


def test_sends_to_every_destination_once(home, langfuse, sink):
    home.configure(langfuse.env(), destinations={"tempo": sink.settings(signals=["traces", "metrics"])})
    home.record(sample_turn())
    ran = home.run("ship")
    assert ran.out == "tempo: sent 9 spans, nothing waiting, metrics pushed\nlangfuse: sent 9 spans, nothing waiting\n"
    again = home.run("ship", "--json")
    assert (ran.code, again.code, [entry["sent"] for entry in again.json["destinations"]]) == (0, 0, [0, 0])
    assert (len(sink.spans), langfuse.total_tokens()) == (9, TURN_TOKENS)
    assert "/v1/metrics" in {request.path for request in sink.requests}


def test_closes_and_sends_what_a_dead_process_left_open(home, sink):
    home.configure(destinations={"tempo": sink.settings()})
    home.record([make_span(kind=Kind.TURN, **OPEN), make_span("sleep", **OPEN)]).leave()
    assert home.run("ship").code == 0
    assert [span.attributes["error.type"] for span in sink.spans] == ["process_died"] * 2


def test_one_that_hangs_holds_up_neither_the_others_nor_the_command(home, langfuse, sink):
    """The hung request's own time-out is longer than this test may take."""
    home.configure(langfuse.env(), destinations={"hung": sink.settings(timeout=300)})
    home.record(sample_turn())
    sink.fault = Hang()
    ran = subprocess.run([*COMMAND, "ship", "--timeout", "20"], capture_output=True, text=True, timeout=200)
    assert (ran.returncode, len(langfuse.spans)) == (1, 9)
    assert "hung: 9 spans still waiting (9 in doubt)\n  Time ran out while" in ran.stdout
    status = home.run("status")
    assert status.code == 1
    assert "was never answered" in status.out


def test_tries_at_once_and_then_keeps_to_retry_after(home, sink):
    home.configure(destinations={"tempo": sink.settings()})
    home.record(sample_turn())
    sink.script(Status(429, retry_after=900), Status(429, retry_after=1))
    first = home.run("ship")
    assert (first.code, len(sink.requests)) == (1, 1)
    assert "It asks us to wait 1" in first.out
    assert home.run("ship").code == 0
    assert sink.requests[2].at - sink.requests[1].at >= 1


def test_settles_a_lost_reply_without_sending_twice(home, langfuse):
    home.configure(langfuse.env())
    home.record(sample_turn())
    langfuse.script(LoseReply())
    assert home.run("ship").code == 0
    assert (len(langfuse.spans), langfuse.duplicates()) == (9, {})


def test_only_the_settling_of_earlier_doubts_is_waited_out(home, langfuse):
    home.configure(langfuse.env())
    home.record(sample_turn())
    langfuse.script(Reset())
    first = delivered(home, patience=3, timing=Timing(settle=600))
    assert (first.ok, first.account.stats.in_doubt) == (False, 9)
    second = delivered(home, patience=3, timing=Timing(settle=8, between_questions=0.2))
    assert (second.ok, second.sent, langfuse.duplicates()) == (True, 9, {})


def test_gives_up_without_progress_and_says_why(home, sink):
    home.configure(destinations={"tempo": sink.settings()})
    home.record(sample_turn())
    with Journal(home.data) as journal:
        (lock := Outbox(journal, 1).lock).acquire()
        assert delivered(home, patience=2).trouble == "Another process is sending to it."
        lock.close()
    sink.refuse()
    refused = delivered(home, patience=3)
    assert (refused.ok, refused.account.stats.waiting) == (False, 9)
    assert str(sink.port) in refused.trouble


def test_reports_spans_that_the_backend_refused(home, sink):
    home.configure(destinations={"tempo": sink.settings()})
    home.record(spans := sample_turn())
    sink.rejected.add(spans[3].span_id)
    out = home.run("ship").out
    assert out.startswith("tempo: sent 8 spans, dropped 1 span, nothing waiting\n")
    assert "400" in out


@pytest.mark.parametrize("entry", [{"type": "otpl"}, {"type": "langfuse", "base_url": "http://127.0.0.1:9"}])
def test_broken_settings_fail_though_nothing_waits(home, entry):
    home.record(sample_turn())
    home.configure(destinations={"broken": entry})
    ran = home.run("ship")
    assert ran.code == 1
    assert "destinations.broken" in ran.out


def test_with_nothing_recorded_it_makes_no_journal(home, langfuse):
    home.configure(langfuse.env())
    assert (home.run("ship").code, home.data.exists()) == (0, False)


def test_a_corrupt_journal_is_set_aside_and_said(home, langfuse):
    home.configure(langfuse.env())
    home.data.mkdir(parents=True)
    (home.data / "journal.db").write_bytes(b"not a database" * 1000)
    ran = home.run("ship")
    assert ran.code == 1
    assert f"It is kept as {next(home.data.glob('journal.corrupt-*.db'))}" in ran.err


def test_history_goes_only_when_asked_and_twice_only_when_asked_again(home, langfuse):
    home.record(sample_turn("ancient", ago(9 * 86_400)))
    home.record(sample_turn("recent", ago(3600)))
    home.configure(langfuse.env())
    home.record(sample_turn("live", ago(60)))
    assert (home.run("ship").code, len(langfuse.spans)) == (0, 9)
    ran = home.run("ship", "--since", "2d", "--to", "langfuse", "--json")
    assert ran.json["history"] == {"turns": 1, "spans": 9, "skipped_turns": 1, "turns_left": 0}
    assert "They are skipped" in ran.err
    assert (len(langfuse.spans), langfuse.duplicates()) == (18, {})
    again = home.run("ship", "--since", "2d", "--until", "30m", "--to", "langfuse", "--again")
    assert "billed twice" in again.err
    assert len(langfuse.duplicates()) == 9


def test_history_that_time_left_unqueued_is_a_failure(home, langfuse):
    home.record(sample_turn("recent", ago(3600)))
    home.configure(langfuse.env())
    ran = home.run("ship", "--since", "2d", "--to", "langfuse", "--timeout", "0.000001")
    assert (ran.code, langfuse.spans) == (1, [])
    assert "1 turn not queued" in ran.err


def test_unchanged_settings_read_as_the_same_destinations(home, langfuse, sink, tmp_path):
    """Else `--follow` would start each anew, and forget its back-off, whenever it reads them."""
    files = {"audit": {"type": "file", "path": str(tmp_path / "audit.jsonl")}}
    relay = {"evals": {"type": "relay", "atif": {"directory": str(tmp_path)}}}
    home.configure(langfuse.env(), destinations={"tempo": sink.settings(), **files, **relay})
    assert len(specs := load_profile(home.path).destinations) == 4
    assert specs == load_profile(home.path).destinations


def test_a_stranded_backlog_fails_until_the_printed_command_moves_it(home, sink):
    with OtlpSink() as old:
        home.configure(destinations={"tempo": old.settings()})
        home.record(sample_turn("sent"))
        home.run("ship")
    home.record(sample_turn("stranded"))
    home.configure(destinations={"tempo": sink.settings()})
    ship, status = home.run("ship"), home.run("status")
    assert (ship.code, status.code, sink.spans) == (1, 1, [])
    command = status.out.splitlines()[-1].strip()
    assert command in ship.out
    assert "Give its number: 1 was tempo" in home.run("ship", "--move", "7", "--to", "tempo").err
    assert (home.run(*shlex.split(command)[2:]).code, len(sink.spans), home.run("status").code) == (0, 9, 0)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--since 1d", "--since needs --to"),
        ("--again", "--again needs --since"),
        ("--move 1", "--move needs --to"),
        ("--to tempo", "Give one of: langfuse"),
        ("--follow --timeout 5", "cannot be combined"),
        ("--timeout nan", "above 0"),
        ("--timeout 0", "above 0"),
    ],
)
def test_wrong_use(home, langfuse, options, said):
    home.configure(langfuse.env())
    ran = home.run("ship", *options.split())
    assert ran.code == 2
    assert said in ran.err


@contextmanager
def following(log):
    with log.open("w") as output, subprocess.Popen([*COMMAND, "ship", "--follow"], stderr=output) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_follow_picks_up_fixed_keys_recovers_prunes_and_ends_on_sigterm(home, langfuse, tmp_path):
    home.configure(langfuse.env() | {"HERMES_LANGFUSE_SECRET_KEY": "a-wrong-one"})
    home.record(sample_turn("first", ago(3 * 86_400)))
    with following(log := tmp_path / "log") as process:
        wait_until(lambda: "401" in log.read_text(), "the refusal", 120)
        home.configure(langfuse.env())
        langfuse.wait_for(9, 120)
        home.record([make_span(kind=Kind.TURN, start_ns=time.time_ns(), **OPEN)]).leave()
        langfuse.wait_for(10, 120)
        home.configure(langfuse.env(), retention={"days": 1})
        wait_until(lambda: len(home.run("list", "--json").json) == 1, "pruning", 120)
        process.send_signal(signal.SIGTERM)
        assert process.wait(120) == 0
    said = [line.split(" ", 2)[2] for line in log.read_text().splitlines()]
    assert [text[:20] for text in said] == [
        "Sending to langfuse.",
        "Traces do not reach ",
        "Traces reach langfus",
        "Stopped.",
    ]
    assert not langfuse.duplicates()
