"""The tab in the real `hermes dashboard`, on a turn that real Hermes has just recorded."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import sysconfig

import httpx
import pytest
from playwright.sync_api import expect

from hermes_observability._util.version import VERSION
from hermes_observability.config.installed_files import TAB_SOURCE, tab_folder
from hermes_observability.viewer.tab import install_tab
from support.commands import Home
from support.environments import ROOT, bare_hermes
from support.installs import make_repository, unpacked_wheel
from support.sandbox import TIMEOUT, free_port, listening
from support.scenarios import SCENARIOS
from support.spans import sample_turn


def files_in(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def test_the_manifest_has_our_version():
    assert json.loads((TAB_SOURCE / "manifest.json").read_text())["version"] == VERSION


def test_the_wheel_installs_the_tab_and_writes_a_page(tmp_path):
    home, site = Home(), unpacked_wheel(tmp_path)
    home.record(sample_turn())
    # -S leaves out the editable install, which would make up for whatever the wheel lacks.
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    main = "from hermes_observability.cli.main import main; raise SystemExit(main())"
    for args in (["--install-tab"], ["last", "--session", "--out", "page.html"]):
        subprocess.run([sys.executable, "-S", "-c", main, "view", *args], env=env, cwd=tmp_path, check=True)
    assert files_in(tab_folder(home.path) / "dashboard") == files_in(ROOT / "dashboard")
    assert "List the files" in (tmp_path / "page.html").read_text()
    for folder in ("templates", "assets"):
        inside = f"hermes_observability/viewer/{folder}"
        assert files_in(site / inside) == files_in(ROOT / "observability" / inside)


def test_the_tab_can_be_installed_twice_and_removed():
    home = Home()
    assert [home.run("view", "--install-tab").code for _ in range(2)] == [0, 0]
    assert files_in(tab_folder(home.path) / "dashboard") == files_in(TAB_SOURCE)
    assert "removed" in home.run("view", "--remove-tab").out
    assert list((home.path / "plugins").iterdir()) == []


def test_a_clone_needs_no_second_folder(tmp_path):
    shutil.copytree(ROOT / "dashboard", tmp_path / "plugins" / "hermes-observability" / "dashboard")
    assert install_tab(tmp_path).name == "hermes-observability"
    assert not tab_folder(tmp_path).exists()


def test_installing_says_when_the_plugin_is_not_enabled():
    home = Home()
    (home.path / "config.yaml").unlink()
    assert "hermes plugins enable" in home.run("view", "--install-tab").out


def start_dashboard(box, host="127.0.0.1"):
    assert box.oneshot("Please do the task.").returncode == 0
    port = free_port()
    box.start("dashboard", "--host", host, "--port", str(port), "--no-open", "--skip-build")
    box.wait_for(lambda: listening(port, host), "the dashboard")
    url = f"http://{host}:{port}"
    assert httpx.get(f"{url}/api/plugins/hermes-observability/page", timeout=TIMEOUT).status_code == 401
    return url


def use_the_tab(page, url):
    page.get_by_role("link", name="Traces").click()
    tab = page.frame_locator("iframe[title=Traces]")
    expect(tab.locator(".turns .figure b")).to_have_text("1")
    tab.get_by_label("Pages").get_by_text("Turns").click()
    tab.get_by_label("Search").fill("the task")
    tab.get_by_label("Search").press("Enter")
    expect(page).to_have_url(f"{url}/traces#/turns?q=the+task")
    tab.get_by_role("link", name="Please do the task.").click()
    tab.get_by_role("treeitem").filter(has_text="terminal").click()
    expect(tab.locator(".detail")).to_contain_text("echo hello")
    page.reload()
    expect(tab.locator(".detail")).to_contain_text("echo hello")
    assert tab.locator("body").evaluate("() => window.origin") == "null"
    page.context.grant_permissions(["clipboard-read"])
    tab.locator(".detail .copy").first.click()
    assert "echo hello" in page.evaluate("navigator.clipboard.readText()")
    page.go_back()
    expect(tab.locator(".detail h2")).to_have_text("Turn")
    page.go_back()
    expect(tab.get_by_label("Search")).to_have_value("the task")
    page.get_by_role("link", name="Traces").click()
    expect(tab.get_by_role("heading", level=1)).to_have_text("Overview")


@pytest.mark.slow
def test_the_tab_of_a_pip_install_works_and_disturbs_nothing(page):
    with SCENARIOS["one_tool"].sandbox() as box:
        listed = box.run("plugins", "list", "--json").stdout
        assert box.trace("view", "--install-tab").returncode == 0
        assert "hermes-observability" in listed and box.run("plugins", "list", "--json").stdout == listed
        url = start_dashboard(box)
        page.goto(f"{url}/sessions")
        use_the_tab(page, url)


@pytest.mark.slow
def test_the_tab_of_a_git_install_works_behind_the_dashboards_login(page, tmp_path):
    login = {"HERMES_DASHBOARD_BASIC_AUTH_USERNAME": "me", "HERMES_DASHBOARD_BASIC_AUTH_PASSWORD": secrets.token_hex()}
    with SCENARIOS["one_tool"].sandbox(venv=bare_hermes(), observed=False, env=login) as box:
        assert box.run("plugins", "install", make_repository(tmp_path / "git").as_uri(), "--enable").returncode == 0
        (box.home / "profiles" / "work").mkdir(parents=True)
        url = start_dashboard(box, "127.0.0.2")  # still this machine, but Hermes asks for a login on it
        page.goto(f"{url}/sessions")
        for name, value in zip(("Username", "Password"), login.values(), strict=True):
            page.get_by_label(name).fill(value)
        page.get_by_role("button", name="Sign in").click()
        use_the_tab(page, url)
        tab = page.frame_locator("iframe[title=Traces]")
        tab.get_by_label("Profile").select_option("work")
        expect(tab.get_by_text("No turns yet")).to_be_visible()
        page.context.clear_cookies()
        expect(tab.get_by_role("alert")).to_contain_text("Reload this page to sign in")
