"""All that a Hermes home says about us."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

from hermes_observability._util.variables import variable
from hermes_observability.config import edits
from hermes_observability.config.discovery import discover
from hermes_observability.config.placement import misplaced, overwritten
from hermes_observability.config.settings import Settings, load_settings
from hermes_observability.config.stored_keys import SET_IT, keys_file, stored_keys
from hermes_observability.config.validation import shown
from hermes_observability.hermes.credentials import StoredCredentials, mcp_credentials
from hermes_observability.hermes.cron_jobs import cron_jobs, names_job
from hermes_observability.hermes.deployment import wal_wanted
from hermes_observability.hermes.home import (
    Unanswered,
    command_environment,
    config_source,
    dig,
    enabled_plugins,
    parse_config,
    plugin_entry,
    profile_name,
    written_variables,
)
from hermes_observability.journal.database import data_directory
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.model.problems import Problem
from hermes_observability.privacy.known import KnownSecrets, secret_values
from hermes_observability.privacy.redaction import Redactor
from hermes_observability.privacy.values import Cleaner

_CAUTIOUS = {"capture": "metadata", "user_ids": "none", "retention": {"days": 36_500, "megabytes": 1_000_000}}


@dataclass(frozen=True)
class Profile:
    """One Hermes home's settings and destinations, and what is wrong with them."""

    home: Path
    settings: Settings
    destinations: Sequence[DestinationSpec]  # also those that are off, which have no `signals`
    problems: Sequence[Problem]
    plugins: frozenset[str]  # the enabled ones
    config: object = field(repr=False)  # the whole of config.yaml
    env: Mapping[str, str] = field(repr=False)
    stamp: edits.Stamp | None = field(default=None, repr=False, compare=False)  # of the files that it was read from

    @property
    def outdated(self) -> bool:
        """Whether config.yaml, .env or the stored keys have changed since."""
        return self.stamp is not None and self.stamp != edits.stamp(self.home)

    @property
    def name(self) -> str:
        return profile_name(self.home)

    @property
    def directory(self) -> Path:
        return data_directory(self.home)

    @property
    def wal(self) -> bool | None:
        """Whether the journal is to use a write-ahead log. None if nothing speaks for or against it."""
        return wal_wanted(self.home, self.config)

    def taking(self, signal: str) -> list[DestinationSpec]:
        return [spec for spec in self.destinations if signal in spec.signals]

    @cached_property
    def secrets(self) -> set[str]:
        """With those in .env that this process has not loaded, as when a key is added while Hermes runs."""
        sources = [self.env, *_written_values(self.config)]
        with suppress(OSError, UnicodeError):  # then Hermes cannot have read it either
            sources.append(written_variables(self.home))
        own = {secret for spec in self.destinations for secret in spec.secrets}
        return own.union(
            *map(secret_values, sources), StoredCredentials(self.home).changed(), mcp_credentials(self.config)
        )

    def cleaner(self, secrets: KnownSecrets | None = None) -> Cleaner:
        redactor = Redactor(self.secrets if secrets is None else secrets, self.settings.redact.patterns)
        return Cleaner(redactor, self.settings.max_message_chars)


def load_profile(home: Path, env: Mapping[str, str] | None = None) -> Profile:
    """Never fails: what is wrong is in `problems`. Without `env`, it reads the shell's variables and .env."""
    problems: list[Problem] = []
    stamp = edits.stamp(home)
    if env is None:
        env = _environment(home, problems)
    env = {**env, **_stored_keys(home, problems)}
    source = b""
    config: object = {}
    try:
        source = config_source(home)
        config, written = parse_config(source, env)
        astray = [*overwritten(written), *misplaced(config)]
    except ValueError as error:
        astray = [Problem("config.yaml", str(error), "Fix it. Until then no content is captured or sent.")]
    raw = dig(plugin_entry(config), "settings")
    settings, mistakes = load_settings({**(raw if isinstance(raw, Mapping) else {}), **_CAUTIOUS} if astray else raw)
    if (name := settings.user_id_key_env) and settings.user_ids == "hashed" and not variable(env, name):
        cause = f"The variable {name} is not set, so users' ids are left out."
        problems.append(Problem("user_id_key_env", cause, SET_IT))
    plugins = enabled_plugins(config)
    unread = source.decode(errors="replace") if astray else repr(raw) if mistakes else ""
    found = discover(settings, env, plugins, unread)
    problems += [*astray, *mistakes, *found.problems, *_unmet_expectations(home, settings)]
    return Profile(home, settings, found.specs, problems, plugins, config, env, stamp)


def _unmet_expectations(home: Path, settings: Settings) -> Iterator[Problem]:
    """Those that can never be checked."""
    try:
        jobs = cron_jobs(home) if settings.jobs else []
    except Unanswered:
        return  # `jobs` and the watch say so
    for typed, expected in settings.jobs.items():
        job, subject = next((job for job in jobs if names_job(typed, job.id, job.name)), None), f"jobs.{shown(typed)}"
        if job is None:
            close = get_close_matches(typed, [job.name for job in jobs if job.named], 1)
            fix = f"Did you mean {close[0]!r}?" if close else "`hermes cron list` has the names and ids."
            yield Problem(subject, "No cron job has this name or id, so nothing is checked.", fix)
        elif not job.named and not names_job(typed, job.id, None):
            yield Problem(subject, "This job has no name of its own, so nothing is checked.", f"Use its id, {job.id}.")
        elif not job.runs_agent and (expected.must_succeed or expected.answer_matches):
            yield Problem(subject, "This job only runs a script, so it has no tools or answer.", "Keep `max_seconds`.")


def _environment(home: Path, problems: list[Problem]) -> Mapping[str, str]:
    try:
        return command_environment(home)
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        problems.append(Problem(".env", f"It cannot be read: {cause}.", "Save it as UTF-8, readable by you."))
        return {}


def _stored_keys(home: Path, problems: list[Problem]) -> dict[str, str]:
    """They win over the shell's variables, and .env wins over them."""
    try:
        stored = stored_keys(home)
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        problems.append(
            Problem(str(keys_file(home)), f"It cannot be read: {cause}.", "Save it as UTF-8, readable by you.")
        )
        return {}
    with suppress(OSError, UnicodeError):
        written = written_variables(home) if stored else {}
        return {name: value for name, value in stored.items() if not written.get(name)}
    return stored


def _written_values(section: object, depth: int = 6) -> Iterator[dict[str, str]]:
    """Each mapping's texts. Keys for providers and MCP servers can be written in config.yaml itself."""
    if isinstance(section, Mapping):
        named = ((str(key), value) for key, value in section.items() if isinstance(value, str))
        yield {key: value for key, value in named if key.isupper() or key in ("api_key", "token", "secret", "password")}
        section = list(section.values())
    for part in section if isinstance(section, list) and depth else ():
        yield from _written_values(part, depth - 1)
