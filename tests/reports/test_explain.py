from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermes_observability.journal.content import ContentReader
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import find_turn
from hermes_observability.journal.span_reader import SpanReader
from hermes_observability.journal.writer import Writer
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome, Usage
from hermes_observability.reports.explain import explain, explain_turn
from support.big_journal import add_long_turn
from support.conversations import conversation
from support.spans import START_NS, TOOLS, make_span, model_span

HIT, MISS = Usage(input=100, output=10, cache_read=5000), Usage(input=5200, output=10)


def root(seconds=5, **fields):
    return make_span(kind=Kind.TURN, seconds=seconds, **fields)


def tool(key, name="terminal", attributes=None, **fields):
    return make_span(key, attributes={attr.TOOL_NAME: name, **(attributes or {})}, **fields)


def request(system="You are Hermes. The time is 09:00.", tools=TOOLS):
    return {"messages": [{"role": "system", "content": system}, {"role": "user", "content": "Hello"}], "tools": tools}


def texts(spans, **options):
    return {found.kind: found.text for found in explain(spans, **options).findings}


def test_a_healthy_turn_has_a_summary_and_no_finding():
    priced = {attr.COST: 0.01, attr.CONTEXT_LENGTH: 100_000}
    calls = [model_span("a", HIT, attributes=priced), model_span("b", HIT, at=3, attributes=priced)]
    found = explain([root(4), *calls, tool("t", at=1, seconds=1.9)])
    assert found.lines() == [
        "The turn took 4.0 s: 2.0 s on the model and 1.9 s on terminal. "
        "It made 2 model calls and 1 tool call, with 10,220 tokens, for $0.0200.",
        "Nothing stands out.",
    ]


def test_an_unknown_cost_is_called_unknown():
    assert explain([root(), model_span("a", HIT)]).summary.endswith("5,110 tokens. Its cost is unknown.")


def test_of_tools_that_ran_together_only_the_longest_is_on_the_critical_path():
    slow = tool("slow", at=1, seconds=50, content={"input": {"command": "make"}})
    found = explain([root(51), model_span(), slow, tool("quick", "read_file", at=1, seconds=20)])
    assert [(part.name, part.seconds) for part in found.critical_path] == [("terminal", 50), ("the model", 1)]
    (finding,) = found.findings
    assert finding.text == '98% of the time went on terminal. Its longest call took 50.0 s: {"command": "make"}.'
    assert finding.span_ids == (slow.span_id,)


@pytest.mark.parametrize(("waited", "slowest"), [(40, "the model in the subagent"), (0.1, "the model")])
def test_a_subagent_is_on_the_path_only_if_the_turn_waited_for_it(waited, slowest):
    spans = [
        root(waited + 5),
        tool("delegate", "delegate_task", seconds=waited),
        make_span("child", Kind.SUBAGENT, parent="delegate", seconds=40),
        model_span("inner", parent="child", seconds=39),
        model_span("answer", at=waited, seconds=5),
    ]
    assert explain(spans).critical_path[0].name == slowest


@given(st.lists(st.tuples(st.sampled_from(list(Kind)[1:]), st.integers(-5, 30), st.integers(0, 30), st.integers(0, 9))))
def test_the_critical_path_adds_up_to_the_turn(shapes):
    spans = [
        make_span(number, kind, at=at, seconds=seconds, parent=parent if parent < number else None)
        for number, (kind, at, seconds, parent) in enumerate(shapes, 1)
    ]
    assert sum(part.seconds for part in explain([root(20), *spans]).critical_path) == pytest.approx(20)


def test_the_same_call_three_times_is_a_loop_and_twice_is_not():
    same = [tool(n, at=n, content={"input": {"a": 1, "b": 2}, "output": "no"}) for n in range(3)]
    same[1] = replace(same[1], content={"input": {"b": 2, "a": 1}, "output": "no"})
    assert texts([root(), *same]) == {
        "repeated_tool": "terminal was called 3 times with the same arguments, and gave the same result each time: "
        '{"a": 1, "b": 2}.'
    }
    assert texts([root(), *same[:2], tool(2, content={"input": {"a": 2}})]) == {}


def test_of_many_loops_the_worst_three_are_named():
    calls = [tool((size, n), content={"input": size}) for size in range(3, 13) for n in range(size)]
    found = explain([root(), *calls]).findings
    assert [len(one.span_ids) for one in found] == [12, 11, 10, sum(range(3, 10))]
    assert found[-1].text == "There are 7 more like these."


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"content": {"input": "x"}, "attributes": {attr.CUT: ["input"]}},
        {"content": {"input": "x"}, "attributes": {attr.MASKED: ["key@input"]}},
    ],
)
def test_arguments_that_were_not_seen_whole_make_no_loop(fields):
    assert texts([root(), *(tool(n, **fields) for n in range(5))]) == {}


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (
            {"content": request("You are Hermes. The time is 09:01.")},
            "Message 1, the system prompt, changed from “…es. The time is 09:00.” to “…es. The time is 09:01.”.",
        ),
        ({"content": request(tools=[*TOOLS, {"function": {"name": "web"}}])}, "The tools changed: web was added."),
        ({"attributes": {attr.REQUEST_MODEL: "other"}}, "The model changed from sample-model to other."),
        ({"at": 601}, "10 min 0 s had passed since the call before, so the cache had probably expired."),
        ({"content": request()}, "No earlier message differs as recorded, so the cause is probably the provider's."),
        ({}, "The requests were not captured, so what changed is unknown."),
    ],
)
def test_a_cache_miss_names_its_call_and_its_cause(second, cause):
    first = model_span("a", HIT, content=request(), attributes={attr.CACHE_SAVINGS: 0.05})
    text = texts([root(), first, model_span("b", MISS, **{"at": 2} | second)])["cache_miss"]
    assert text.startswith("The prompt cache stopped hitting at model call 2: it served 0 of 5,200 prompt tokens")
    assert text.endswith(cause)
    assert ("extra cost of about $0.0500" in text) == ("model changed" not in cause)


def test_a_cache_that_never_hit_or_is_another_agents_has_not_stopped():
    child = make_span("child", Kind.SUBAGENT)
    assert texts([root(), model_span("a", MISS), model_span("b", MISS, at=1)]) == {}
    assert texts([root(), model_span("a", HIT), child, model_span("b", MISS, at=1, parent="child")]) == {}
    assert texts([root(), model_span("a", HIT), model_span("b", MISS, at=1, attributes={attr.SIDE_TASK: "x"})]) == {}


def test_the_cache_is_followed_from_the_turn_before(tmp_path):
    later = {"turn": "later", "start_ns": START_NS + 20 * 10**9}
    title = model_span("title", MISS, at=3, attributes={attr.SIDE_TASK: "title_generation"})
    with Journal(tmp_path) as journal:
        Writer(journal).record([root(), model_span("a", HIT, content=request()), title])
        Writer(journal).record([root(**later), model_span("b", MISS, content=request("Be brief."), **later)])
        (finding,) = explain_turn(journal, find_turn(journal, "last")).findings
    assert "at model call 1" in finding.text
    assert finding.text.endswith("to “Be brief.”.")


def test_a_large_result_and_a_full_context_are_named():
    window = {attr.CONTEXT_LENGTH: 100_000}
    spans = [
        model_span("a", Usage(1000, 10), attributes=window),
        tool("t", "read_file", at=1),
        model_span("b", Usage(91_010, 10), at=2, attributes=window),
    ]
    found = texts([root(), *spans])
    assert found["prompt_growth"].startswith("The prompt grew by 90,000 tokens at model call 2, after read_file ran.")
    assert found["context"] == "The context was 91% full at model call 2: 91,010 of 100,000 tokens."


def test_a_costly_turn_says_who_spent_it():
    spans = [
        model_span("a", HIT, attributes={attr.COST: 0.25}),
        make_span("child", Kind.SUBAGENT),
        model_span("b", MISS, parent="child", attributes={attr.COST: 0.75}),
    ]
    assert texts([root(), *spans])["costly"].startswith("75% of the cost went on 1 call by subagents: 5,200 prompt")
    assert texts([root(), *spans, model_span("unpriced", HIT)])["costly"].startswith("75% of the known cost")


@pytest.mark.parametrize("content", [True, False])
def test_without_content_it_says_what_it_cannot_see(journal, trace, content):
    Writer(journal).record(conversation("turn", [("terminal", {"command": "ls"}, "a.txt")], content=content))
    assert ("No content was kept" in trace("explain", "last")) != content


@pytest.mark.parametrize(
    ("seconds", "choice", "expected"),
    [
        (1, "once", None),
        (12, "once", "1 approval took 12.0 s: “ls”."),
        (1, "deny", "1 approval took 1.0 s, and 1 was denied or not answered in time: “ls”."),
    ],
)
def test_an_approval_is_a_finding_when_it_was_slow_or_refused(seconds, choice, expected):
    fields = {"seconds": seconds, "attributes": {attr.APPROVAL_CHOICE: choice}, "content": {"input": "ls"}}
    assert texts([root(15), make_span("ask", Kind.APPROVAL, **fields)]).get("approval") == expected


def test_recorded_text_is_harmless_and_can_be_left_out():
    failed = model_span(outcome=Outcome.ERROR, attributes={attr.STATUS_CODE: 401}, content={"error": "bad\x1b[2J\nkey"})
    spans = [root(outcome=Outcome.ERROR), failed]
    opening = "The turn failed: its last step, model call 1, failed (HTTP 401)"
    assert texts(spans) == {"failed": f"{opening}: “bad\\x1b[2J key”."}
    assert texts(spans, quoting=False) == {"failed": f"{opening}."}


def test_each_error_is_given_only_to_the_calls_that_had_it():
    def failed(key, command, error):
        return tool(key, at=key, outcome=Outcome.ERROR, content={"input": {"command": command}, "error": error})

    calls = [failed(0, "make", "no rule"), failed(1, "curl x", "refused"), failed(2, "make all", "no rule")]
    found = explain([root(), *calls]).findings
    assert [(one.text, one.span_ids) for one in found] == [
        ("terminal failed twice running “make” and “make all”: “no rule”.", (calls[0].span_id, calls[2].span_id)),
        ("terminal failed once running “curl x”: “refused”.", (calls[1].span_id,)),
    ]
    assert texts([root(), *calls], quoting=False) == {"tool_failed": "terminal failed 3 times."}


def test_a_finding_lists_first_the_step_that_it_speaks_of():
    asks = [make_span(n, Kind.APPROVAL, seconds=n, content={"input": f"rm {n}"}) for n in (1, 9)]
    last = model_span(at=10, outcome=Outcome.ERROR)
    failed, approval = explain([root(11, outcome=Outcome.ERROR), *asks, last]).findings
    assert failed.span_ids[0] == last.span_id
    assert (approval.text, approval.span_ids[0]) == ("2 approvals took 10.0 s, among them “rm 9”.", asks[1].span_id)


def test_a_running_turn_is_explained_so_far():
    found = explain([root(end_ns=None, outcome=None), model_span(end_ns=None, outcome=None)])
    assert found.lines() == ["The turn has not ended. It made 1 model call and 0 tool calls.", "Nothing stands out."]


def test_a_long_turn_is_explained_from_the_two_requests_that_matter(tmp_path, monkeypatch):
    root_id, unpacked, read = add_long_turn(tmp_path, 600), [], ContentReader.read
    with Journal(tmp_path) as journal:
        whole = explain(SpanReader(journal).of_turn(root_id, content=True))
        monkeypatch.setattr(ContentReader, "read", lambda *given: unpacked.append(given[-1]) or read(*given))
        assert explain_turn(journal, find_turn(journal, root_id)) == whole
    assert {"cache_miss", "repeated_tool", "tool_failed"} <= {found.kind for found in whole.findings}
    assert sum("messages" in references for references in unpacked) == 2


def test_damaged_content_leaves_the_rest_of_the_explanation(tmp_path):
    root_id = add_long_turn(tmp_path, 100)
    with Journal(tmp_path) as journal:
        with journal.write() as connection:
            connection.execute("UPDATE content SET data = x'00'")
        found = {each.kind: each.text for each in explain_turn(journal, find_turn(journal, root_id)).findings}
    assert "what changed is unknown" in found["cache_miss"]


def test_a_turn_left_open_by_a_dead_process_says_so(tmp_path):
    with Journal(tmp_path) as journal:
        Writer(journal, "long-gone").record([root(end_ns=None, outcome=None)])
        (finding,) = explain_turn(journal, find_turn(journal, "last")).findings
    assert finding.text == "The Hermes process died before the turn was done."
