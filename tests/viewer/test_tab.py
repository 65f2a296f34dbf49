"""The tab in the real `hermes dashboard`, on a turn that real Hermes has just recorded."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import httpx
import pytest
from playwright.sync_api import expect

from hermes_observability._util.version import VERSION
from hermes_observability.viewer.tab import FILES, install_tab, tab_folder
from support.commands import Home
from support.environments import ROOT, bare_hermes
from support.installs import unpacked_wheel
from support.sandbox import TIMEOUT, free_port, listening
from support.scenarios import SCENARIOS
from support.spans import sample_turn

CLONED = ("__init__.py", "plugin.yaml", "dashboard", "observability", "langfuse_plugin", "nemo_relay", "dashboards")


def files_in(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def test_the_manifest_has_our_version():
    assert json.loads((FILES / "manifest.json").read_text())["version"] == VERSION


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
    assert files_in(tab_folder(home.path) / "dashboard") == files_in(FILES)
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


def use_the_tab(box, page):
    assert box.oneshot("Please do the task.").returncode == 0
    port = free_port()
    box.start("dashboard", "--port", str(port), "--no-open", "--skip-build")
    box.wait_for(lambda: listening(port), "the dashboard")
    url = f"http://127.0.0.1:{port}"
    assert httpx.get(f"{url}/api/plugins/hermes-observability/page", timeout=TIMEOUT).status_code == 401

    page.goto(f"{url}/sessions")
    page.get_by_role("link", name="Traces").click()
    tab = page.frame_locator("iframe[title=Traces]")
    expect(tab.locator(".turns .figure b")).to_have_text("1")
    tab.get_by_label("Pages").get_by_text("Turns").click()
    tab.get_by_label("Search").fill("the task")
    tab.get_by_label("Search").press("Enter")
    expect(page).to_have_url(f"{url}/traces#/turns?q=the+task")
    tab.get_by_text("Please do the task.").click()
    tab.get_by_role("treeitem").filter(has_text="terminal").click()
    expect(tab.locator(".detail")).to_contain_text("echo hello")
    page.reload()
    expect(tab.locator(".detail")).to_contain_text("echo hello")
    assert tab.locator("body").evaluate("() => window.origin") == "null"
    page.go_back()
    expect(tab.get_by_label("Search")).to_have_value("the task")


@pytest.mark.slow
def test_the_tab_of_a_pip_install_works_and_disturbs_nothing(page):
    with SCENARIOS["one_tool"].sandbox() as box:
        listed = box.run("plugins", "list", "--json").stdout
        assert box.trace("view", "--install-tab").returncode == 0
        assert "hermes-observability" in listed and box.run("plugins", "list", "--json").stdout == listed
        use_the_tab(box, page)


@pytest.mark.slow
def test_the_tab_of_a_git_install_works_without_our_dependencies(page):
    with SCENARIOS["one_tool"].sandbox(venv=bare_hermes()) as box:
        ignore = shutil.ignore_patterns("__pycache__")
        clone = box.home / "plugins" / "hermes-observability"
        clone.mkdir()
        for name in CLONED:
            source = ROOT / name
            shutil.copytree(source, clone / name, ignore=ignore) if source.is_dir() else shutil.copy(source, clone)
        use_the_tab(box, page)
