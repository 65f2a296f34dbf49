"""The docs describe today's product."""

import argparse
import re
import runpy
import shlex

import pytest
import yaml

from hermes_observability.cli import main as cli
from hermes_observability.config.profile import load_profile
from hermes_observability.hermes.home import plugin_entry
from support.environments import ROOT
from support.replay import configure

PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_reference_is_what_make_docs_writes():
    written = runpy.run_path(str(ROOT / "scripts" / "reference.py"))["pages"]()
    assert {page.name: page.read_text() for page in (ROOT / "docs" / "reference").iterdir()} == written


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES if "docs" in page.parts and str(page.relative_to(ROOT)) not in readme] == []


@each_page
def test_links_lead_somewhere(page):
    def exists(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not (anchor and target.exists()):
            return target.exists()
        headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
        return anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]

    assert [link for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()) if not exists(link)] == []


def test_the_commands_in_the_docs_parse():
    scripts = [block.replace("\\\n", "") for page in PAGES for block in blocks(page, "sh")]
    commands = [line for script in scripts for line in re.findall(r"hermes[ -]trace ([^\n|<>&;]*)", script)]
    assert len(commands) > 20
    for command in commands:
        parser = argparse.ArgumentParser(prog=f"hermes trace {command}")
        cli.configure(parser)
        parser.parse_args(shlex.split(command, comments=True))


def test_the_settings_in_the_docs_are_valid(tmp_path):
    examples = [yaml.safe_load(block) for page in PAGES for block in blocks(page, "yaml")]
    entries = [plugin_entry(example) or example for example in examples]
    checked = [entry.get("settings", entry) for entry in entries if {"settings", "destinations", "prices"} & set(entry)]
    assert len(checked) > 5
    (tmp_path / "cron").mkdir()
    (tmp_path / "cron" / "jobs.json").write_text('[{"id": "a1", "name": "nightly backup"}]')
    for settings in checked:
        configure(tmp_path, settings)
        env = dict.fromkeys(re.findall(r"_env': (?:\{'\w+': )?'(\w+)'", repr(settings)), "name=value")
        env |= {"HERMES_LANGFUSE_PUBLIC_KEY": "public", "HERMES_LANGFUSE_SECRET_KEY": "secret"}
        assert [str(problem) for problem in load_profile(tmp_path, env).problems if not problem.notice] == []
