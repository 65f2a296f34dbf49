from hermes_observability.journal.losses import leave_note
from hermes_observability.model.spans import Kind
from support.backends import Status
from support.commands import ago
from support.spans import make_span, many_spans, sample_turn


def test_a_fresh_home_is_fine_and_stays_untouched(home, langfuse):
    home.configure(langfuse.env())
    ran = home.run("status")
    assert (ran.code, home.data.exists(), langfuse.requests) == (0, False, [])
    for text in ("Recording  enabled", "none seen yet", "not made yet", "langfuse  unused"):
        assert text in ran.out
    assert langfuse.secret_key not in ran.out + home.run("status", "--json").out


def test_says_when_the_plugin_is_not_enabled(home):
    (home.path / "config.yaml").unlink()
    ran = home.run("status")
    assert "hermes plugins enable hermes-observability" in ran.out and ran.code == 1


def test_the_books_balance(home, sink):
    home.configure(destinations={"tempo": sink.settings(sample_rate=0.5)})
    spans = many_spans(200, start_ns=ago(600))
    sink.rejected = {span.span_id for span in spans[::10]}
    home.record(spans)
    home.run("ship")
    home.record(many_spans(100, prefix="later", start_ns=ago(301)))
    (stats,) = home.run("status", "--json").json["destinations"]
    sent, waiting, left_out, lost = (
        stats["delivered"],
        stats["waiting"],
        stats["sampled_out"],
        stats["lost"]["rejected"],
    )
    assert (sent, lost * 9, sent + waiting + left_out + lost) == (len(sink.spans), sent, 300)
    assert min(sent, waiting, left_out) > 0
    assert stats["lag_seconds"] >= 300
    ran = home.run("status")
    assert ran.code == 1  # for a day after the loss
    assert f"300 = {sent} delivered + {waiting} waiting + {left_out} sampled out + {lost} lost" in ran.out
    assert f"{lost} spans that the backend refused" in ran.out


def test_a_failing_destination_shows_its_error_and_fix_until_it_is_fixed(home, langfuse):
    home.configure(langfuse.env())
    home.record(sample_turn())
    langfuse.script(Status(503, retry_after=900))
    home.run("ship")
    ran, error = home.run("status"), home.run("status", "--json").json["destinations"][0]["last_error"]
    assert ran.code == 1
    assert "langfuse  failing" in ran.out
    assert "503" in error["cause"]
    assert f"Error     {error['cause']}\n  Fix       " in ran.out
    assert home.run("ship").code == 0
    fixed = home.run("status")
    assert fixed.code == 0
    assert f"Earlier   {error['cause']}" in fixed.out


def test_a_failing_push_of_metrics_fails(home, sink):
    home.configure(destinations={"mimir": sink.settings(signals=["metrics"])})
    home.record(sample_turn())
    sink.script(Status(401))
    assert home.run("ship").code == 1
    ran = home.run("status")
    assert ran.code == 1
    assert "Metrics   failing; never pushed" in ran.out
    assert home.run("ship").out == "mimir: metrics pushed\n"
    assert home.run("status").code == 0


def test_a_wrong_setting_fails_and_names_its_key(home):
    home.configure(captrue="metadata")
    ran = home.run("status")
    assert ran.code == 1
    assert "Problem  captrue" in ran.out


def test_shows_what_a_dead_process_and_a_bad_disk_left(home):
    home.record([make_span(kind=Kind.TURN, end_ns=None, outcome=None)]).leave()
    leave_note(home.data, {"unwritten": 4})
    (aside := home.data / "journal.corrupt-1.db").touch()
    out = home.run("status").out
    for text in ("1 turn of a process that died", "4 spans that never reached the journal", str(aside)):
        assert text in out


def test_a_corrupt_journal_fails_and_shows_no_books(home, langfuse):
    home.configure(langfuse.env())
    home.data.mkdir(parents=True)
    (home.data / "journal.db").write_bytes(b"not a database" * 1000)
    ran = home.run("status", "--json")
    assert (ran.code, ran.json["destinations"]) == (1, [])
    assert "is corrupt" in ran.json["problems"][0]["cause"]
