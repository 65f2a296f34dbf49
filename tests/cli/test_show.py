import os
import subprocess
from dataclasses import replace

import pytest
from inline_snapshot import snapshot
from rich.cells import cell_len

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome, Usage
from support.commands import COMMAND, ago
from support.spans import hex_id, make_span, model_span, sample_turn, score_span

ROOT = hex_id(("turn", "root"))
OPEN = {"end_ns": None, "outcome": None}


def row(ran, text):
    return next(line for line in ran.out.splitlines() if text in line)


def test_the_waterfall(home):
    home.record([*sample_turn(), score_span()])
    first, rest = home.run("show", "last").out.split("\n", 1)
    assert first.startswith(f"Turn {ROOT}  ok  2026-09-2")
    assert rest == snapshot("""\
Session session-1 · cli
Prompt  List the files: ファイル 🦀
Answer  There is one file.

ID   STEP                          0              7.0 s   TIME  TOKENS      COST
3975 turn                          ━━━━━━━━━━━━━━━━━━━━  7.0 s   2,500  $0.0530+
278d ├ ✗ chat sample-model         ■■■                   1.0 s       –         –
     │   rate_limit, HTTP 429: Too many requests
446c ├ retry wait                     ┄┄┄                1.0 s
3a62 ├ chat sample-model                 ■■■             1.0 s   1,050   $0.0330
2207 ├ terminal ls                          ■■■■■        2.0 s
90f2 │ └ approval                           ┄┄           1.0 s
f279 ├ subagent Count                            ━━━     1.0 s     220   unknown
7506 │ └ chat sample-model                       ■■■     1.0 s     220   unknown
3a8a ├ chat sample-model                            ■■■  1.0 s   1,230   $0.0200
417f └ score good Right first time

Time    model 3.0 s (43%) · tools 1.0 s (14%) · retry wait 1.0 s (14%)
        approval 1.0 s (14%) · other 1.0 s (14%)
Tokens  2,400 in (600 cached) · 100 out (30 reasoning)
Cost    $0.0200 billed · $0.0330 estimated · 1 call with no price (set `prices`)
Failed  1 step, marked ✗
        hermes trace show 3975ab24 --span 278d
""")


def test_a_failed_turn_names_the_step_and_the_reason(home):
    tool = {attr.TOOL_NAME: "terminal", attr.EXIT_CODE: 2, attr.ERROR_TYPE: "exit_code", attr.MASKED: ["token@output"]}
    content = {"input": {"command": "make"}, "output": "No rule"}
    step = make_span(outcome=Outcome.ERROR, attributes=tool, content=content)
    home.record([step, make_span(kind=Kind.TURN, outcome=Outcome.ERROR, attributes={attr.END_REASON: "max_turns"})])
    ran = home.run("show")
    assert row(ran, "Failed") == "Failed  terminal make: exit_code, exit 2: No rule"
    assert row(ran, "Masked") == f"Masked  token in output of {step.span_id[:4]}"
    assert "max_turns" in ran.out
    assert home.run(*row(ran, "--span").split()[2:], "--json").json["content"] == content


def test_running_spans_are_told_from_those_of_a_dead_process(home):
    when = {"start_ns": ago(30), **OPEN}
    process = home.record([make_span(kind=Kind.TURN, **when), make_span("sleep", at=1, **when)])
    running = home.run("show")
    assert " running " in running.out.splitlines()[0]
    assert row(running, "▸ sleep").endswith("s+")
    assert row(running, "Running") == "Running sleep"
    process.leave()
    dead = home.run("show")
    assert "left open" in dead.out.splitlines()[0]
    assert "hermes trace ship" in row(dead, "has died")
    assert home.run("show", "--json").json["abandoned"] is True


def test_a_late_side_call_counts_but_does_not_squeeze_the_time_line(home):
    side = {attr.SIDE_TASK: "title_generation", attr.APPROXIMATE: True, attr.COST_STATUS: "included"}
    home.record([*sample_turn(), model_span("title", Usage(90, 10), at=3600, attributes=side)])
    ran = home.run("show")
    assert "7.0 s" in row(ran, "STEP")
    assert "2,600" in row(ran, " turn ")
    assert row(ran, "title_generation").split()[-5:] == ["›", "~1.0", "s", "100", "included"]


def test_links_to_langfuse_only_for_a_turn_that_was_queued_for_it(home, langfuse):
    home.record(sample_turn("before", ago(100)))
    home.configure(langfuse.env())
    assert "Link" not in home.run("show").out
    home.record(sample_turn("after", ago(50)))
    assert home.run("ship").code == 0
    home.record(sample_turn("latest", ago(20)))  # another process, which has not yet asked Langfuse anything
    assert row(home.run("show"), "Link") == f"Link    {langfuse.link(hex_id('latest', 32))}"
    assert "Link" not in home.run("show", hex_id(("before", "root"))).out


def test_a_span_is_printed_in_full(home):
    spans = sample_turn()
    long = "word " * 4000 + "end"
    spans[7] = replace(spans[7], content={**spans[7].content, "reply": {"role": "assistant", "content": long}})
    home.record(spans)
    out = home.run("show", ROOT[:6], "--span", spans[7].span_id[:5].upper()).out
    for text in (
        "Message 1: system",
        "You are Hermes.",
        "I should look.",
        '→ terminal {"command": "ls"}',
        long,
        "billed",
    ):
        assert text in out


def test_json_has_the_tree_and_where_the_time_went(home):
    home.record(spans := sample_turn())
    shown = home.run("show", "--json").json
    assert {(s["id"], s["parent_id"]) for s in shown["spans"]} == {(s.span_id, s.parent_id) for s in spans}
    assert shown["time"] == {"model": 3, "tools": 1, "retry_wait": 1, "approval": 1, "other": 1}


def test_hostile_and_wide_text_keeps_the_layout(home):
    text = "\x1b]0;title\x07\r\u202e" + "語" * 200
    content, attributes = {"input": {"path": text}, "error": text}, {attr.TOOL_NAME: text}
    nested = [make_span(n, parent=n - 1 if n > 1 else None, content=content) for n in range(1, 30)]
    failed = make_span(outcome=Outcome.ERROR, content=content, attributes=attributes)
    home.record([*nested, failed, make_span(kind=Kind.TURN, content={"input": text, "output": text})])
    page, span = home.run("show").out, home.run("show", "--span", failed.span_id).out
    assert max(map(cell_len, page.splitlines())) == 80
    assert not set("\x1b\x07\r\u202e") & set(page + span)


def test_a_turn_without_its_root_or_any_length_is_still_shown(home):
    home.record([make_span("lonely", seconds=0)])
    assert "0 ms" in row(home.run("show"), "lonely")


def test_a_pipe_that_takes_only_ascii_gets_the_page(home):
    home.record(sample_turn())
    ran = subprocess.run([*COMMAND, "show"], env={**os.environ, "PYTHONIOENCODING": "ascii"}, capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")
    assert b"terminal ls" in ran.stdout


@pytest.mark.parametrize(("args", "said"), [(["ffff"], "No turn's id"), (["--span", "zz"], "No span's id")])
def test_an_unknown_id_is_wrong_use(home, args, said):
    home.record(sample_turn())
    ran = home.run("show", *args)
    assert (ran.code, ran.out) == (2, "")
    assert said in ran.err


def test_a_failed_command_shows_its_last_line_and_not_its_json(home):
    tool = {attr.TOOL_NAME: "terminal", attr.EXIT_CODE: 2}
    content = {"input": {"command": "make"}, "output": '{"output": "cc main.c\\nNo rule", "exit_code": 2}'}
    step = make_span(outcome=Outcome.ERROR, attributes=tool, content=content)
    home.record([step, make_span(kind=Kind.TURN, outcome=Outcome.ERROR)])
    assert row(home.run("show"), "Failed") == "Failed  terminal make: exit 2: No rule"
