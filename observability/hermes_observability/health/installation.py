"""Whether Hermes is fit for the plugin, has it enabled, and really loads it."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from hermes_observability._util.variables import truthy
from hermes_observability._util.version import VERSION
from hermes_observability.config.profile import Profile
from hermes_observability.health.checks import Check, failed, ok, unknown
from hermes_observability.health.packages import release
from hermes_observability.hermes import inspection
from hermes_observability.hermes.home import (
    PLUGIN_NAME,
    Unanswered,
    config_source,
    dig,
    enabled_plugins,
    parse_config,
    profile_homes,
)

OLDEST, NEWEST_TRIED = "0.16", "0.22"
NEEDED_HOOKS = frozenset(
    {
        *("pre_llm_call", "post_llm_call", "post_api_request", "api_request_error", "post_tool_call"),
        *("pre_approval_request", "post_approval_response", "subagent_start", "subagent_stop"),
        *("on_session_end", "on_session_finalize"),
    }
)
_APART = f"Hermes is not installed for this Python, {sys.executable}."
_ROUTES = {"entrypoint": "the pip install", "user": "the clone"}


def check_enabled(profile: Profile) -> Check:
    name, path = "plugin", profile.home / "config.yaml"
    if not profile.config and any(problem.subject == "config.yaml" for problem in profile.problems):
        return failed(name, f"{path} cannot be read, so Hermes enables no plugin.", "Fix it; see `settings`.")
    if not isinstance(dig(profile.config, "plugins", "enabled"), list | None):
        return failed(name, "`plugins.enabled` is not a list, so Hermes ignores it.", f"Write [{PLUGIN_NAME}].")
    if PLUGIN_NAME not in profile.plugins:
        return failed(name, f"The plugin is not enabled in {path}.", f"Run `hermes plugins enable {PLUGIN_NAME}`.")
    if truthy(profile.env.get("HERMES_SAFE_MODE")):
        return failed(name, "HERMES_SAFE_MODE is set, so Hermes loads no plugin.", "Unset it.")
    return ok(name, f"It is enabled in {path}.")


def check_loaded(profile: Profile, *, read_only: bool) -> Check:
    name = "loaded"
    loading = inspection.loaded_here()
    if loading is None:
        if inspection.hermes_version() is None:
            return unknown(name, _APART, "Run `hermes trace doctor`, which asks Hermes itself.")
        if read_only:
            return unknown(name, "Not tried, since starting Hermes writes files.", "Run without --read-only.")
        try:
            loading = inspection.load_afresh(profile.home, profile.env)
        except Unanswered as error:
            return failed(name, str(error), "Run `hermes plugins list` to see why.")
    if loading is None:
        return failed(name, "Hermes finds no copy of the plugin.", "Install it, or unset HERMES_SAFE_MODE.")
    route = _ROUTES.get(loading.source, f"the {loading.source} copy")
    if not loading.loaded or not loading.hooks:
        cause = f"Hermes finds {route}, but does not load it: {loading.error or 'it registered no hook'}"
        return failed(name, cause, "Enable it if it is not. Otherwise Hermes's logs/errors.log has the error.")
    detail = f"Hermes loads {route} at {loading.folder}, with {loading.hooks} hooks."
    used = loading.folder.resolve().parents if loading.folder else ()
    if idle := [str(clone) for clone in inspection.clones(profile.home) if clone.resolve() not in used]:
        return ok(name, f"{detail} The clone at {', '.join(idle)} is not used.", "Updating it changes nothing.")
    return ok(name, detail)


def check_profiles(profile: Profile) -> Iterator[Check]:
    """Other profiles that enable the plugin but have no copy, as `hermes profile create --clone` can leave them."""
    clones = inspection.clones(profile.home)
    if not clones or inspection.installed_by_pip():
        return
    source = shlex.quote(inspection.clone_source(clones[0]))
    for name, home in profile_homes(profile.home, every=True).items():
        if not inspection.clones(home) and _enables_us(home):
            cause = f"The profile {name} enables the plugin but has no copy of it, so nothing is recorded there."
            command = f"hermes -p {shlex.quote(name)} plugins install {source} --enable"
            yield failed("profiles", cause, f"Run: {command}", name)


def _enables_us(home: Path) -> bool:
    try:
        return PLUGIN_NAME in enabled_plugins(parse_config(config_source(home), {})[0])
    except ValueError:  # then Hermes enables nothing there
        return False


def check_hermes() -> Iterator[Check]:
    name, version, hooks = "hermes", inspection.hermes_version(), inspection.offered_hooks()
    if version is None:
        yield unknown(name, _APART, "Install the plugin with the Python that runs Hermes.")
    elif any(release(version)) and release(version) < release(OLDEST):
        yield failed(name, f"Hermes {version} is older than {OLDEST}, and does not name its turns.", "Update Hermes.")
    elif hooks is None:
        yield unknown(name, f"Hermes {version} does not list its hooks.", "See `last hook` after a turn.")
    elif missing := ", ".join(sorted(NEEDED_HOOKS - hooks)):
        cause = f"Hermes {version} lacks the hooks {missing}, so traces are incomplete."
        yield failed(name, cause, f"Update {PLUGIN_NAME}, which is at {VERSION}.", missing)
    else:
        untried = release(version)[:2] > release(NEWEST_TRIED)
        note = f" It is newer than {NEWEST_TRIED}, the last that this plugin was run on." if untried else ""
        yield ok(name, f"Hermes {version} has every hook that we need.{note}")
