"""What Hermes's installer reads."""

import json
import re
import tomllib

import pytest
import yaml
from tools.skills_guard import THREAT_PATTERNS

from hermes_observability._util.install import EXPORT_PACKAGES
from hermes_observability._util.version import VERSION
from hermes_observability.hermes.hooks import NEWER_HOOKS, SIDE_CALL_HOOKS
from support.environments import ROOT
from support.installs import project_files
from support.scenarios import SCENARIOS

MANIFEST = yaml.safe_load((ROOT / "plugin.yaml").read_text())
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REGISTERED = """
import json
from hermes_cli.plugins import VALID_HOOKS, discover_plugins, get_plugin_manager
discover_plugins()
manager = get_plugin_manager()
def names(table):
    return [name for name, callbacks in table.items() for _ in callbacks]
found = names(manager._hooks), names(manager._middleware), list(manager._plugin_tool_names)
print(json.dumps([*found, list(VALID_HOOKS)]))
"""
# Beside those that Hermes's scanner has.
KEY_SHAPES = (
    r"\b[sp]k-[a-z]+-[\w-]{20,}|xox[abp]-[\w-]{20,}|AIza[\w-]{35}|nvapi-[\w-]{30,}|eyJ[\w-]{15,}\.eyJ[\w-]{15,}"
)


def registered(**settings):
    with SCENARIOS["one_tool"].sandbox(listener=None, settings=settings) as box:
        return json.loads(box.run("-c", REGISTERED, program="python").stdout)


@pytest.mark.slow
def test_declares_what_is_registered():
    hooks, middleware, tools, known = registered()
    usual_tools, declared = set(tools), sorted(set(MANIFEST["provides_hooks"]) & set(known))
    assert set(MANIFEST["provides_hooks"]) - set(known) == {*SIDE_CALL_HOOKS, *NEWER_HOOKS} - set(known)
    assert (sorted([*hooks, "pre_api_request"]), middleware) == (declared, MANIFEST["provides_middleware"])
    hooks, middleware, tools, _ = registered(requests="hook", agent_tool=True)
    assert (sorted(hooks), middleware, sorted(set(tools) - usual_tools)) == (declared, [], MANIFEST["provides_tools"])


def test_agrees_with_the_package():
    assert (MANIFEST["name"], MANIFEST["version"]) == (PROJECT["name"], VERSION)
    assert list(PROJECT["entry-points"]["hermes_agent.plugins"]) == [MANIFEST["name"]]
    assert not {"manifest_version", "requires_hermes"} & set(MANIFEST)
    assert MANIFEST["python_dependencies"] == list(EXPORT_PACKAGES)
    assert set(EXPORT_PACKAGES) == {name for name in PROJECT["dependencies"] if "<" in name}


def test_hermess_package_manager_can_lock_two_copies_beside_its_own_relay():
    """It renames a copy only if that names no build backend, and its lock covers our extras."""
    assert "build-system" not in tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert (PROJECT["version"], PROJECT.get("dynamic")) == (VERSION, None)
    assert PROJECT["optional-dependencies"] == {"relay": ["nemo-relay"]}


def test_no_file_has_a_key_shaped_string_or_a_destructive_command():
    theirs = [rule[0] for rule in THREAT_PATTERNS if rule[3] in ("credential_exposure", "destructive")]
    pattern = re.compile("|".join([*theirs, KEY_SHAPES]), re.IGNORECASE)
    assert pattern.search("AKIA" + "A" * 16)
    texts = {name: (ROOT / name).read_text(errors="ignore") for name in project_files()}
    assert {str(name): found[0] for name, text in texts.items() if (found := pattern.search(text))} == {}


def test_the_product_has_no_new_text_for_which_newer_hermes_may_refuse_the_install():
    """One grave finding is enough. Add to this list only what `hermes plugins install` on 0.22 has let pass."""
    passed = {
        "dump_all_env": {"catalogue.py", "secret_names.py", "shell.py"},
        "ruby_env_secret": {"hermes_webhook.py"},
        "python_environ_get_secret": {"stopping.py"},
        "sudo_usage": {"command_effects.py", "shell.py", "tools.py"},
    }
    too_broad = ("python_os_environ", "dns_exfil")  # the scan of plugins exempts or narrows these
    rules = [rule for rule in THREAT_PATTERNS if rule[2] in ("high", "critical") and rule[1] not in too_broad]
    rules.append((r"!\x60[^\x60\s][^\x60]*\x60", "inline_shell_exec"))  # a rule that only newer Hermes has
    names = [name for name in project_files() if name.parts[0] not in ("tests", "docs") and name.suffix != ".md"]
    texts = {name: (ROOT / name).read_text(errors="ignore") for name in names}
    found = {
        rule: files
        for pattern, rule, *_ in rules
        if (files := {name.name for name, text in texts.items() if _on_a_line(pattern, text)} - passed.get(rule, set()))
    }
    assert found == {}


def _on_a_line(pattern, text):
    search = re.compile(pattern, re.IGNORECASE).search
    return bool(search(text)) and any(map(search, text.split("\n")))
