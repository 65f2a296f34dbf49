"""`setup`: tries a proposed destination, and saves it only if it works."""

from __future__ import annotations

import importlib
import json
import os
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from hermes_observability._util.install import install_arguments, install_command, is_managed
from hermes_observability.config.config_file import Edit, edited, unshared
from hermes_observability.config.discovery import discover
from hermes_observability.config.env_file import with_variables, without_variables
from hermes_observability.config.files import Refused, check_writable, read_text, replace_file
from hermes_observability.config.placement import misplaced
from hermes_observability.config.profile import Profile
from hermes_observability.config.questions import Questions, say
from hermes_observability.config.settings import load_settings
from hermes_observability.config.stored_keys import HIDDEN_BY_HERMES, keys_file
from hermes_observability.health import configuration, packages
from hermes_observability.health.checks import Status, masker
from hermes_observability.health.doctor.probes import probe
from hermes_observability.health.setup.proposal import Proposal
from hermes_observability.hermes.deployment import is_managed_home
from hermes_observability.hermes.home import PLUGIN_NAME, dig, enabled_plugins, plugin_entry, written_variables
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.model.problems import Problem


def connect(profile: Profile, proposal: Proposal, questions: Questions, *, dry_run: bool, check: bool) -> bool:
    """Whether traces will now reach it, for all that we could see. Raises Refused before anything is written."""
    # What stays the same is left as it is written, which may be with ${VARIABLE}.
    old = profile.settings.destinations.get(proposal.name, {})
    edit = Edit(proposal.name, {key: value for key, value in proposal.entry.items() if old.get(key) != value})
    if not dry_run and is_managed_home(profile.home, profile.env):
        raise Refused(
            f"{profile.home} is managed by a package manager such as Nix, which would undo the change. "
            "Run this with --dry-run, and put what it lists into that configuration. Nothing was changed."
        )
    _texts(profile.home, proposal, edit)
    outlook = _outlook(profile, proposal, edit)
    if mistakes := _mistakes(outlook, proposal):
        raise Refused("\n".join([*map(str, mistakes), "Nothing was changed."]))
    if not proposal.preset.tried:
        say(f"{proposal.preset.title}: this preset follows its documentation, and has not been run against it.")
    spec = _spec(outlook, proposal)
    sound = spec is None or dry_run or _has_packages(spec, questions)
    if spec and sound and check and not dry_run and not _works(spec, outlook):
        sound = False
        if not questions.agrees("Save it all the same? Spans will wait until it works.", default=False):
            say("Nothing was changed. To save it unchecked, add --no-check.")
            return False
    edit = _without_rivals(profile, proposal, edit, questions)
    outlook = _outlook(profile, proposal, edit)
    _describe(profile, proposal, edit, dry_run)
    for note in _consequences(profile, outlook, _spec(outlook, proposal)):
        say(note)
    if dry_run:
        if spec and (wanted := packages.wanted_for(spec.type, *packages.types_of([spec]))):
            say(f"Would offer to run: {install_command(wanted)}")
        say("A dry run: nothing was written, and the destination was not tried.")
        return True
    _save(profile.home, proposal, edit)
    say("Saved. Restart Hermes, the gateway too, and talk to it. `hermes trace doctor` then checks the whole way.")
    return sound and all(each.signals for each in outlook.destinations if spec and each.name == spec.name)


def _outlook(profile: Profile, proposal: Proposal, edit: Edit) -> Profile:
    """The profile as it would be."""
    config, env = unshared(profile.config) or {}, {**profile.env, **proposal.variables}
    edit.apply(config)
    settings, mistakes = load_settings(dig(plugin_entry(config), "settings"))
    plugins = enabled_plugins(config)
    found = discover(settings, env, plugins)
    problems = [*misplaced(config), *mistakes, *found.problems]
    return Profile(profile.home, settings, found.specs, problems, plugins, config, env)


def _spec(outlook: Profile, proposal: Proposal) -> DestinationSpec | None:
    names = (proposal.name, f"{proposal.name}-atif") if proposal.entry else ()  # Relay has one for each output
    return next((spec for spec in outlook.destinations if spec.name in names), None)


def _mistakes(outlook: Profile, proposal: Proposal) -> list[Problem]:
    own, rivals = f"destinations.{proposal.name}", configuration.rivals(outlook)
    return [
        problem
        for problem in outlook.problems
        if problem.subject in (own, *proposal.variables) or problem.subject.startswith(f"{own}.")
        if proposal.entry and not problem.notice and not any(rival in problem.fix for rival in rivals)
    ]


def _has_packages(spec: DestinationSpec, questions: Questions) -> bool:
    if not (wanted := packages.wanted_for(spec.type, *packages.types_of([spec]))):
        return True
    say(" ".join(packages.faults(packages.types_of([spec])).values()))
    if questions.agrees(f"Run {install_command(wanted)}?", default=True):
        try:
            done = subprocess.run(install_arguments(wanted), check=False)
            if is_managed() and done.returncode == 0:
                say("Hermes uses its new packages from its next start, so the destination cannot be tried yet.")
                return False
        except OSError as error:
            say(f"The installer could not be started: {error.strerror}.")
        importlib.invalidate_caches()
        if not packages.faults(packages.types_of([spec])):
            return True
    say(f"The destination cannot be tried, and its spans will wait, until you run: {install_command(wanted)}")
    return False


def _works(spec: DestinationSpec, outlook: Profile) -> bool:
    # One that is left to another tracer has no signals for now, but its keys matter all the same.
    found = probe(replace(spec, signals=spec.signals or frozenset({"traces"})))
    say(f"{found.status}  {masker(outlook)(found.detail)} {found.fix}".rstrip())
    return found.status is not Status.FAILED


def _without_rivals(profile: Profile, proposal: Proposal, edit: Edit, questions: Questions) -> Edit:
    asked: set[str] = set()
    while True:  # one plugin can be enabled under two names, of which the second shows only later
        outlook = _outlook(profile, proposal, edit)
        certain = configuration.rivals(outlook)
        rival = next((name for name in certain + configuration.possible_rivals(outlook) if name not in asked), None)
        if rival is None:
            return edit
        asked.add(rival)
        place = "sends to the same place" if rival in certain else "may send to the same place"
        say(f"The plugin {rival} {place}, where everything would count twice.")
        if questions.agrees(f"Turn {rival} off?", default=rival in certain):
            edit = replace(edit, disable=(*edit.disable, rival))


def _describe(profile: Profile, proposal: Proposal, edit: Edit, dry_run: bool) -> None:
    """No diff, since the lines around a change can hold keys."""
    steps = [] if PLUGIN_NAME in profile.plugins else [f"enable {PLUGIN_NAME}"]
    steps += [f"turn off {plugin}" for plugin in edit.disable]
    if edit.entry:
        steps.append(f"set the destination {proposal.name}: {json.dumps(edit.entry, ensure_ascii=False)}")
    changed = {profile.home / "config.yaml": steps}
    for name in proposal.variables:
        changed.setdefault(_file_for(profile.home, name), []).append(f"set {name}")
    for file, changes in changed.items():
        if changes:
            say("\n  ".join([f"{'Would change' if dry_run else 'Changing'} {file}:", *changes]))
    env_file = profile.home / ".env"
    if env_file in changed and os.name != "nt" and env_file.exists() and env_file.stat().st_mode & 0o004:
        say(f"Note: other users may read {env_file}. Give it the mode 600.")


def _file_for(home: Path, variable: str) -> Path:
    return home / ".env" if variable in HIDDEN_BY_HERMES else keys_file(home)


def _consequences(profile: Profile, outlook: Profile, spec: DestinationSpec | None) -> Iterator[str]:
    if spec and spec.view.capture == "full":
        yield "It gets content, with secrets masked. With --capture metadata it gets none."
    kept = {(each.address, each.project) for each in outlook.destinations}
    for old in profile.taking("traces"):
        if (old.address, old.project) not in kept:
            yield f"Note: this replaces `{old.name}` at {old.address}. To have both, give this one another --name."
    yield from (f"{'Note' if problem.notice else 'Still to fix'}: {problem}" for problem in outlook.problems)


def _texts(home: Path, proposal: Proposal, edit: Edit) -> dict[Path, str]:
    """The files that change. The keys come first, since an entry without them would be broken."""
    env_file, config = home / ".env", home / "config.yaml"
    texts: dict[Path, str] = {}
    for file in (keys_file(home), env_file):
        if variables := {name: value for name, value in proposal.variables.items() if _file_for(home, name) == file}:
            texts[file] = with_variables(read_text(file), variables)
    if moved := (proposal.variables.keys() & written_variables(home).keys()) - {*HIDDEN_BY_HERMES}:
        texts[env_file] = without_variables(texts.get(env_file) or read_text(env_file), moved)
    texts[config] = edited(read_text(config), edit)
    changed = {path: text for path, text in texts.items() if text != read_text(path)}
    for path in changed:
        check_writable(path)
    return changed


def _save(home: Path, proposal: Proposal, edit: Edit) -> None:
    for path, text in _texts(home, proposal, edit).items():
        replace_file(path, text.encode())
