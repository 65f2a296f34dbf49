"""Relay destinations, from the settings or the variables of Hermes's bundled plugin.

ATOF, ATIF and plugins.toml each get an outbox of their own, so that one that fails neither holds back nor repeats
the others.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

from hermes_observability._util.variables import truthy
from hermes_observability.config.settings import DESTINATION_SAFE, variable
from hermes_observability.config.validation import validate
from hermes_observability.model.destination import Destination, DestinationSpec, Found, Unavailable, View
from hermes_observability.model.problems import Problem
from hermes_observability.relay.options import Atif, Atof, RelayOptions
from hermes_observability.relay.plugins_toml import read_plugins
from hermes_observability.relay.targets import AtifTarget, AtofTarget, PluginsTarget, Target

TYPE = "relay"
PREFIX = "HERMES_NEMO_RELAY_"
PLUGINS_TOML = f"{PREFIX}PLUGINS_TOML"
_MIGRATED_FILE = "relay-plugins.toml"
_BUNDLED = ("observability/nemo_relay", "nemo_relay")


def from_settings(name: str, raw: Mapping[str, object], env: Mapping[str, str]) -> Found:
    """An entry that names no output takes those of the variables."""
    where = f"destinations.{name}"
    options, problems = validate(RelayOptions, raw, where, safe=DESTINATION_SAFE)
    if options is None:
        return Found(problems=problems)
    if options.atof or options.atif or options.plugins_toml:
        targets = _targets(options, f"{where}.atif.directory", problems)
    else:
        targets = _from_variables(env, problems)
    if not targets and not problems and options.enabled:
        problems.append(Problem(where, "It has no output, so nothing is written.", "Add atif, atof or plugins_toml."))
    names = {kind: name if len(targets) == 1 else f"{name}-{kind}" for kind in targets}
    return _found(targets, names, options, env, f"{where}.plugins_toml", problems)


def from_environment(env: Mapping[str, str]) -> Found:
    problems: list[Problem] = []
    targets = _from_variables(env, problems)
    names = {kind: f"{TYPE}-{kind}" for kind in targets}
    return _found(targets, names, RelayOptions(type=TYPE), env, PLUGINS_TOML, problems)


def taken_by(spec: DestinationSpec, env: Mapping[str, str], plugins: Collection[str]) -> str | None:
    """The bundled plugin writes wherever the variables point. Newer Hermes lacks it, whatever config.yaml lists."""
    plugin = next((plugin for plugin in _BUNDLED if plugin in plugins), None)
    if plugin and _hermes_source("plugins", "observability/nemo_relay/__init__.py"):
        theirs = [_place(target) for target in _from_variables(env, []).values()]
        return plugin if (spec.address, spec.project) in theirs else None
    return None


def _from_variables(env: Mapping[str, str], problems: list[Problem]) -> dict[str, Target]:
    raw: dict[str, object] = {"type": TYPE, "plugins_toml": variable(env, PLUGINS_TOML)}
    for section, model in (("atof", Atof), ("atif", Atif)):
        switch = _variable_of(f"{section}.enabled")
        if truthy(variable(env, switch)):
            keys = [key for key in model.model_fields if key != "enabled"]
            raw[section] = {key: variable(env, _variable_of(f"{section}.{key}")) for key in keys}
        elif (variable(env, switch) or "0").lower() not in ("0", "false", "no", "off"):
            problems.append(Problem(switch, "This is neither true nor false, so it is off.", "Write 1 or 0."))
    options, mistakes = validate(RelayOptions, raw, "")
    problems += [replace(mistake, subject=_variable_of(mistake.subject)) for mistake in mistakes]
    return _targets(options, _variable_of("atif.directory"), problems) if options else {}


def _variable_of(key: str) -> str:
    return PREFIX + key.replace("directory", "output_directory").replace(".", "_").upper()


def _targets(options: RelayOptions, directory_key: str, problems: list[Problem]) -> dict[str, Target]:
    targets: dict[str, Target] = {}
    # The default folder is wherever Hermes happens to run: no place to fall back to from a mistyped one.
    mistyped = any(re.search(r"\.atof\.|_ATOF_", problem.subject) for problem in problems)
    if (atof := options.atof) and atof.enabled and (not mistyped or "directory" in atof.model_fields_set):
        targets["atof"] = AtofTarget(_path(atof.directory) / atof.filename, atof.mode == "overwrite")
    if (atif := options.atif) and atif.enabled:
        if atif.directory:
            named = atif.agent_name, atif.agent_version, atif.model_name
            alone = atif.subagent_export_mode == "all"
            targets["atif"] = AtifTarget(_path(atif.directory), atif.filename_template, *named, alone)
        else:
            problems.append(Problem(directory_key, "It is not set, so no trajectory is written.", "Name a folder."))
    if options.plugins_toml:
        targets["plugins"] = PluginsTarget(_path(options.plugins_toml))
    return targets


def _found(
    targets: Mapping[str, Target],
    names: Mapping[str, str],
    options: RelayOptions,
    env: Mapping[str, str],
    toml_key: str,
    problems: list[Problem],
) -> Found:
    specs = {kind: _spec(names[kind], target, options, env) for kind, target in targets.items()}
    if options.enabled and isinstance(plugins := targets.get("plugins"), PluginsTarget):
        idle = _check_plugins(plugins, targets.get("atof"), env, toml_key, problems)
        specs |= {kind: replace(specs[kind], signals=frozenset()) for kind in idle}
    return Found(list(specs.values()), problems)


def _check_plugins(
    target: PluginsTarget, atof: Target | None, env: Mapping[str, str], key: str, problems: list[Problem]
) -> list[str]:
    """The kinds of output that must stay idle, since they would double another's events."""
    theirs = variable(env, PLUGINS_TOML)
    if theirs and _path(theirs) == target.path and "RELAY_PLUGINS_" in _hermes_source("agent", "relay_runtime.py"):
        problems.append(_left_to_hermes(key, target.path))
        return ["plugins"]
    try:
        file = read_plugins(target.path)
    except Unavailable as error:
        problems.append(Problem(key, error.result.cause, error.result.fix))
        return []
    if unused := file.unused():
        cause = f"We only observe, so these parts of it are not used: {', '.join(unused)}."
        problems.append(Problem(key, cause, "They need Hermes's own Relay support.", notice=True))
    if file.has_stream() and any(each.version.startswith("0.10.") for each in distributions(name="nemo-relay")):
        cause = "Relay 0.10 does not report a stream that fails, so its events may be lost unnoticed."
        problems.append(Problem(key, cause, "Upgrade nemo-relay to 0.11 or later.", notice=True))
    if isinstance(atof, AtofTarget) and atof.path in file.atof_files():
        problems.append(Problem(key, f"It writes {atof.path} itself, so our ATOF options are unused.", notice=True))
        return ["atof"]
    return []


def _left_to_hermes(key: str, path: Path) -> Problem:
    """Newer Hermes drives Relay itself, from the file that the variable names."""
    if not path.is_file():
        cause = f"{path} is missing, so Hermes's own Relay writes nothing."
        return Problem(key, cause, "Restore the file, or remove the variable and run `hermes trace setup relay`.")
    if path.name != _MIGRATED_FILE:
        return Problem(key, "This Hermes hands its events to that file itself, so we do not.", notice=True)
    cause = (
        f"`hermes update` moved the {PREFIX}ATIF_* and ATOF_* variables into {path}. "
        "Hermes's own Relay now writes those files, without our masking of secrets."
    )
    fix = "To have ours again, remove this variable from .env and run `hermes trace setup relay`."
    return Problem(key, cause, fix, notice=True)


def _spec(name: str, target: Target, options: RelayOptions, env: Mapping[str, str]) -> DestinationSpec:
    address, project = _place(target)
    return DestinationSpec(
        name=name,
        type=TYPE,
        address=address,
        project=project,
        connect=partial(_connect, target, env),
        view=_view(target, options),
        sample_rate=options.sample_rate,
        signals=frozenset({"traces"} if options.enabled else ()),
        options=target,
    )


def _view(target: Target, options: RelayOptions) -> View:
    """Files take content whole. Servers refuse large requests, so they get the usual limits unless told otherwise."""
    with suppress(Unavailable):  # reported by _check_plugins
        if not isinstance(target, PluginsTarget) or read_plugins(target.path).writes_only_files():
            return options.view()
    return View(options.capture, **options.model_dump(include={"max_chars", "max_span_bytes"}, exclude_unset=True))


def _place(target: Target) -> tuple[str, str]:
    if isinstance(target, AtifTarget):
        return str(target.directory / target.template), "atif"
    return str(target.path), "atof" if isinstance(target, AtofTarget) else "plugins"


def _path(typed: str) -> Path:
    """Still relative, if it was: it is resolved for each turn."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def _hermes_source(package: str, file: str) -> str:
    """Empty if this Hermes has no such file. Importing it would start Relay."""
    spec = find_spec(package)
    paths = [Path(folder, file) for folder in (spec and spec.submodule_search_locations) or ()]
    return next((path.read_text("utf-8", "replace") for path in paths if path.is_file()), "")


def _connect(target: Target, env: Mapping[str, str], state: Path) -> Destination:
    from hermes_observability.relay.destinations import connect

    return connect(target, env, state)
