"""A turn's page in Chromium: findings, steps, the history and messages."""

import re

import pytest
from playwright.sync_api import expect

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Outcome
from support.commands import Home
from support.conversations import conversation
from support.replay import recorded, replay_into
from support.spans import hex_id, make_span, model_span

pytestmark = pytest.mark.slow

ANSWER = "## Done\n\n**Two** files:\n\n- a\n- ![b](/b.png)\n\n\u200fהרץ `ls -l`\n\n```sh\ndu -sh *\n```"
ERRORS = {10: "Disk full", 30: "No such host", 50: "Permission denied", 60: "Accès refusé", 61: "Broken pipe"}


def steps():
    for number in range(70):
        error = [ERRORS[number]] if number in ERRORS else []
        yield f"tool_{number}" if error else "terminal", {"command": f"step {number}"}, f"result {number}", *error


@pytest.fixture
def turn(page, serving):
    """A turn of 70 tool calls, of which five failed, open in the browser."""
    home = Home()
    home.record(conversation("long", list(steps()), answer=ANSWER))
    with serving(home.path) as viewer:
        page.goto(viewer.link(f"/trace/{hex_id(('long', 'root'))}"))
        expect(page.locator(".detail h2")).to_have_text("Turn")
        yield viewer


def row(page, text):
    return page.get_by_role("treeitem").filter(has=page.get_by_text(text, exact=True))


def copied(page, button):
    page.context.grant_permissions(["clipboard-read"])
    button.click()
    return page.evaluate("navigator.clipboard.readText()")


def test_a_finding_names_the_row_that_it_opens_and_agrees_with_the_bar(page, serving):
    home = Home()
    subagents = [make_span(name, Kind.SUBAGENT, at=at, seconds=40) for at, name in enumerate("ab")]
    calls = [
        model_span(number, parent="b", at=at, seconds=seconds, attributes={attr.CALL_NUMBER: number})
        for number, at, seconds in ((1, 1, 5), (2, 6, 35))
    ]
    home.record([*calls, *subagents, make_span(kind=Kind.TURN, seconds=41)])
    with serving(home.path) as viewer:
        page.goto(viewer.link("/trace/last"))
        page.locator(".said li", has_text="model call 2 in subagent 2").get_by_role("link").click()
        expect(page.locator(".row b")).to_have_text(
            ["Turn", "Subagent 1", "Subagent 2", "Model call 1", "Model call 2"]
        )
        expect(page.locator(".detail h2")).to_have_text("Model call 2")
        expect(page.locator(".summary")).to_contain_text("40.0 s on the model in subagent 2")
        expect(page.locator(".shares li").first).to_have_text("the model in subagent 2 40.0 s")


def test_a_failed_turns_finding_opens_the_step_that_failed(page, serving, tmp_path):
    replay_into(tmp_path, "provider_rejects_401")
    with serving(tmp_path) as viewer:
        page.goto(viewer.link("/trace/last"))
        page.locator(".said li").first.get_by_role("link").click()
        expect(page.locator(".detail .facts").first).to_contain_text("HTTP 401")


def test_findings_that_do_not_fit_are_counted_and_open_in_one_click(page, turn):
    hidden = page.locator(".said li:not(:visible)").count()
    page.get_by_text(f"{hidden} more findings").click()
    expect(page.locator(".said li:not(:visible)")).to_have_count(0)
    assert page.locator(".findings").evaluate("box => box.scrollHeight <= box.clientHeight")


def test_find_a_step_looks_in_errors_and_keeps_the_readers_place(page, turn):
    tree, search = page.get_by_role("tree"), page.get_by_label("Find a step")
    tree.evaluate("list => list.scrollTo(0, 900)")
    search.fill("refuse acces")
    expect(page.locator(".row b")).to_have_text(["Turn", "tool_60"])
    search.fill("")
    expect(tree).to_have_js_property("scrollTop", 900)
    search.fill("permission")
    search.press("Enter")
    search.fill("")
    expect(row(page, "step 49")).to_be_in_viewport()
    expect(page.locator(".detail .alert")).to_contain_text("Permission denied")


def test_back_returns_to_the_step_before(page, turn):
    for number in (1, 2):
        row(page, f"step {number}").click()
        expect(page.locator(".detail")).to_contain_text(f"result {number}")
    page.go_back()
    expect(page.locator(".detail")).to_contain_text("result 1")
    page.go_back()
    expect(page.locator(".detail h2")).to_have_text("Turn")
    page.go_forward()
    expect(row(page, "step 1")).to_have_attribute("aria-selected", "true")


def test_a_link_with_short_ids_opens_its_step_and_a_wrong_one_shows_none(page, turn):
    root, span = hex_id(("long", "root")), hex_id(("long", "tool 61"))
    page.goto(f"{turn.url}#/trace/{root[:6]}?span={span[:6].upper()}")
    expect(page.locator(".detail")).to_contain_text("Broken pipe")
    expect(row(page, "Broken pipe · step 61")).to_be_in_viewport()
    page.goto(f"{turn.url}#/trace/{root}?span=0000000")
    expect(page.locator(".detail")).to_have_text("This turn has no step 0000000.")


def test_a_message_is_markdown_with_copy_and_raw(page, turn):
    answer = page.locator(".block", has_text="Answer")
    expect(answer.locator("h5, strong, li")).to_have_text(["Done", "Two", "- a", "- ![b](/b.png)"])
    expect(answer).not_to_contain_text("u200f")
    expect(answer.locator("p", has_text="הרץ")).to_have_css("direction", "rtl")
    expect(answer.locator("code")).to_have_css("direction", "ltr")
    expect(answer.locator(".fence pre")).to_have_css("font-family", re.compile("monospace"))
    assert copied(page, answer.locator(".copy").first) == ANSWER
    assert copied(page, answer.locator(".fence .copy")) == "du -sh *"
    answer.get_by_role("button", name="Raw").click()
    expect(answer.locator("pre:visible")).to_contain_text("**Two** files")
    assert not any("b.png" in url for url in page.requests)


def test_code_keeps_its_order_around_hebrew_and_is_not_covered_by_copy(page, serving):
    home = Home()
    home.record(conversation("code", answer=f'```\n{{"שם": "ערך"}}\n```\n\n```\n{"x" * 200}\n```'))
    with serving(home.path) as viewer:
        page.goto(viewer.link("/trace/last"))
        key, value = (page.get_by_text(word, exact=True).bounding_box() for word in ("שם", "ערך"))
        assert key["x"] < value["x"]
        fence = page.locator(".fence").last
        first_line_end = fence.locator("pre").evaluate(
            "pre => { const all = new Range(); all.selectNodeContents(pre); return all.getClientRects()[0].right }"
        )
        assert first_line_end <= fence.locator(".copy").bounding_box()["x"]


def test_all_earlier_messages_open_in_one_click(page, turn):
    page.get_by_role("tree").press("End")
    page.get_by_role("button", name="Show 140 earlier messages").click()
    expect(page.locator(".request .message[open]")).to_have_count(142)


def test_on_a_phone_a_nested_subagents_rows_show_their_whole_names(page, serving, tmp_path):
    replay_into(tmp_path, "nested_orchestrator")
    root = next(span.root_id for span in recorded(tmp_path) if span.kind is Kind.SUBAGENT)
    page.set_viewport_size({"width": 390, "height": 1400})
    with serving(tmp_path) as viewer:
        page.goto(viewer.link(f"/trace/{root}"))
        expect(page.locator(".row[aria-level='6']").first).to_be_visible()
        assert page.locator(".row b").evaluate_all("names => names.every(b => b.scrollWidth <= b.clientWidth)")
        assert row(page, "Subagent 3").locator(".note").bounding_box()["width"] > 60


def test_a_long_export_says_at_once_what_it_is_doing(tmp_path):
    home = Home()
    home.record([make_span(number, outcome=Outcome.OK) for number in range(1000)])
    ran = home.run("view", "last", "--out", str(tmp_path / "turn.html"))
    assert ran.err.startswith("Writing 1,000 steps.")
    assert (tmp_path / "turn.html").read_text().count('data-address="/span/') == 1000
