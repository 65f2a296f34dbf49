"""The viewer across reloads, links and profiles, on a phone and by keyboard."""

import json
import re

import pytest
from playwright.sync_api import expect

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Kind, Usage
from hermes_observability.viewer.pages import page_at
from support.backends import Status
from support.commands import Home, ago
from support.conversations import conversation, cron
from support.otlp_sink import OtlpSink
from support.replay import calls_of, recorded, replay_into
from support.spans import make_span, model_span, sample_turn

pytestmark = pytest.mark.slow

LS = "terminal", {"command": "ls"}, "notes.txt"
FAILS = "terminal", {"command": "rsync"}, "", "Disk full"


def test_periods_filters_and_find_outlast_a_reload_an_old_link_and_another_profile(page, serving):
    home = Home()
    home.record(conversation("backup", [LS, FAILS], shared=cron("backup"), usage=Usage(777, 10)))
    replay_into(home.path / "profiles" / "work", "plain_answer")
    with serving(home.path, all_profiles=True) as viewer:
        page.goto(viewer.link("/?range=30d"))
        expect(page).to_have_title(re.compile("Overview"))
        page.get_by_label("Pages").get_by_text("Errors").click()
        page.get_by_label("Cron job").select_option("backup")
        expect(page).to_have_url(f"{viewer.url}#/errors?range=30d&cron_job=backup")
        page.get_by_label("Profile").select_option("All profiles")
        expect(page).to_have_url(f"{viewer.url}#/@*/errors?range=30d&cron_job=backup")
        expect(page.locator(".group .facts")).to_contain_text("Profile default")
        page.locator("[data-row]").click()
        page.get_by_label("Find a step").fill("777")
        expect(page.get_by_role("treeitem")).to_have_count(0)
        page.get_by_label("Find a step").fill("terminal")
        page.get_by_label("Problems only").check()
        other = page.context.new_page()
        other.goto(f"{viewer.url}#token=old/turns")
        expect(other.locator("[data-row]")).to_have_count(1)
        page.reload()
        expect(page.get_by_label("Find a step")).to_have_value("terminal")
        expect(page.locator(".row .note")).to_have_text(["Check the disk.", "Disk full · rsync"])


def test_a_phone_shows_jobs_filters_and_costs_and_keeps_the_focus_in_its_sheet(page, serving):
    home = Home()
    home.record(conversation("backup", shared=cron("backup")))
    call = model_span(usage=Usage(10, 1), parent="sub", attributes={attr.COST: 0.25, attr.COST_STATUS: "billed"})
    home.record([call, make_span("sub", Kind.SUBAGENT, content={"input": "Count"}), make_span(kind=Kind.TURN)])
    page.set_viewport_size({"width": 390, "height": 800})
    with serving(home.path) as viewer:
        page.goto(viewer.link("/turns?cron_job=backup&sort=cost"))
        for shown in page.locator("tbody").get_by_text("backup"), page.get_by_label("Order"):
            expect(shown).to_be_in_viewport(ratio=1)
        expect(page.get_by_label("Pages").get_by_text("Context")).to_be_in_viewport(ratio=0.9)
        page.goto(viewer.link(f"/trace/{call.root_id}"))
        subagent = page.get_by_role("treeitem").filter(has_text="Subagent")
        expect(subagent.get_by_text("$0.25")).to_be_visible()
        subagent.click()
        expect(page.get_by_role("dialog")).to_contain_text("Count")
        for key in ["Tab"] * 6 + ["Shift+Tab"] * 6:
            page.keyboard.press(key)
            assert page.locator(".detail :focus").count() == 1
        page.keyboard.press("Escape")
        expect(page.get_by_role("tree")).to_be_focused()


def test_the_arrows_move_between_turns_and_tab_reaches_the_charts_first(page, serving):
    home = Home()
    home.record([span for number in range(3) for span in sample_turn(f"turn-{number}", ago(900 - 100 * number))])
    with serving(home.path) as viewer:
        for address, title in ("/turns", "Turns"), ("/session?id=session-1", "Session"):
            page.goto(viewer.link(address))
            expect(page).to_have_title(re.compile(title))
            for key in "ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp":
                page.keyboard.press(key)
            expect(page.locator("[data-row]").nth(1)).to_be_focused()
        page.keyboard.press("c")
        expect(page.locator(".chart :focus")).to_have_count(1)
        page.locator(".crumbs a").press("Tab")
        expect(page.locator(".chart :focus")).to_have_count(1)


def test_copy_gives_what_is_shown(page, serving):
    home, diff, output = Home(), "@@ -1 +1 @@\r\n-old\r\n+new\r\n", '\nStörung "1.10"\n'
    patch = "patch", {"path": "a.py", "diff": diff}, json.dumps({"output": output, "exit_code": 0})
    home.record(conversation("turn", [patch]))
    page.context.grant_permissions(["clipboard-read"])
    with serving(home.path) as viewer:
        page.goto(viewer.link("/trace/last"))
        page.get_by_role("treeitem").filter(has_text="patch").click()
        expect(page.locator(".detail h2")).to_have_text("patch")
        copies = []
        for button in page.locator(".detail .copy:visible").all():
            button.click()
            copies.append(page.evaluate("navigator.clipboard.readText()"))
    assert copies == [f"path: a.py\ndiff:\n{diff}", diff, output]


def test_without_turns_the_overview_still_shows_spending_and_a_failing_destination():
    home = Home()
    with OtlpSink() as sink:
        home.configure(destinations={"sink": sink.settings()})
        home.record(sample_turn(start_ns=ago(600)))
        sink.fault = Status(401)
        home.run("ship", "--timeout", "1")
    assert home.run("purge", "--older-than", "1m", "--yes").code == 0
    assert home.run("list", "--json").json == []
    overview = page_at(home.path, "/")[1]
    assert "<b>$0.0530+</b>" in overview and "401" in overview
    assert "401" in page_at(home.path, "/turns")[1]


def test_a_call_to_an_unknown_tool_has_an_error_wherever_its_turn_is_listed(tmp_path):
    name = "invalid_tool_gives_up"
    replay_into(tmp_path, name, shift_ns=ago(600) - calls_of(name)[0][1])
    tool = next(span for span in recorded(tmp_path) if span.kind is Kind.TOOL)
    assert "Hermes had not offered it" in page_at(tmp_path, f"/span/{tool.root_id}/{tool.span_id}")[1]
    for address in "/", "/turns", f"/session?id={tool.session_id}":
        assert "unknown tool · no_such_tool" in page_at(tmp_path, address)[1]


@pytest.mark.parametrize("address", ["/context/last", "/session?id=session-turn"])
def test_a_prompts_bar_names_the_tool_that_made_it_jump(address):
    home, spans = Home(), conversation("turn", [LS, ("read_file", {"path": "big.log"}, "word " * 9000)])
    last = [span for span in spans if span.kind is Kind.MODEL][-1]
    last.attributes.update(Usage(10_000, 10).attributes())
    home.record(spans)
    tips = re.findall(r'data-tip="((?:Call|Request) .*)', page_at(home.path, address)[1])
    assert [tip.partition(", ")[2] for tip in tips] == ["", "", "+9k after read_file big.log"]
