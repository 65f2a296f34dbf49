"""Mistakes in the settings and the variables, and other tracers that send to the same place."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from io import StringIO
from urllib.parse import unquote

from dotenv.parser import parse_stream

from hermes_observability.config.env_file import hidden_by_bom
from hermes_observability.config.profile import Profile
from hermes_observability.config.settings import variable
from hermes_observability.config.stored_keys import HIDDEN_BY_HERMES, keys_file
from hermes_observability.config.validation import shown
from hermes_observability.health.checks import Check, Status, from_problem, ok, unknown
from hermes_observability.hermes.home import loaded_by_hermes, written_variables
from hermes_observability.journal.processes import Process
from hermes_observability.langfuse.config import BASE_URL, PUBLIC_KEY, SECRET_KEY
from hermes_observability.model.problems import Problem

_OURS = re.compile("LANGFUSE_|OTEL_|HERMES_NEMO_RELAY_|HERMES_TRACE_", re.I)
_VITAL = (PUBLIC_KEY[0], SECRET_KEY[0], BASE_URL[0], "OTEL_EXPORTER_OTLP_ENDPOINT")
_MISTAKEN = {"HERMES_LANGFUSE_HOST": BASE_URL[0], "HERMES_LANGFUSE_URL": BASE_URL[0]}
_OTLP_TRACER = re.compile("otel|opentelemetry|agento11y")  # they keep their addresses in files of their own


def check_settings(profile: Profile) -> list[Check]:
    others = [problem for problem in profile.problems if not (_about_keys(problem) or problem.rival)]
    return _checks("settings", others, "No mistake found.")


def check_keys(profile: Profile) -> list[Check]:
    problems = [
        *filter(_about_keys, profile.problems),
        *_unfinished(profile),
        *_mistyped(profile),
        *_inherited(profile),
    ]
    return _checks("keys", problems, "None is half set.")


def check_keys_in_use(profile: Profile, processes: Sequence[Process]) -> list[Check]:
    """For the watch, from which cron hides variables: what Hermes's own processes found, and the lines of .env."""
    notices = {str(problem) for problem in profile.problems if problem.notice}
    texts = [text for process in processes for text in process.details.get("problems", ()) if text not in notices]
    problems = [*filter(_about_keys, (Problem(*text.partition(": ")[::2]) for text in texts)), *_mistyped(profile)]
    if processes and not any("langfuse" in process.details.get("destinations", ()) for process in processes):
        problems += _unfinished(profile)
    return _checks("keys", problems, "None is half set.")


def rivals(profile: Profile) -> list[str]:
    """The enabled plugins to which a destination is left."""
    return list(dict.fromkeys(filter(None, (problem.rival for problem in profile.problems))))


def possible_rivals(profile: Profile) -> list[str]:
    """The enabled plugins that speak OTLP as we do, to addresses that we cannot see."""
    speaking = any(spec.type == "otlp" and spec.signals for spec in profile.destinations)
    return sorted(filter(_OTLP_TRACER.search, profile.plugins)) if speaking else []


def check_other_tracers(profile: Profile) -> list[Check]:
    name = "other tracers"
    certain = [
        Check(name, Status.FAILED, f"{problem.subject}: {problem.cause}", problem.fix, rival, problem)
        for problem in profile.problems
        if (rival := problem.rival)
    ]
    possible = [
        unknown(
            name,
            f"The plugin {plugin} also sends OTLP. If it has the same backend, everything counts twice.",
            f"If so, run `hermes plugins disable {plugin}`.",
        )
        for plugin in possible_rivals(profile)
    ]
    return certain + possible or [ok(name, "No tracer that we know of sends to the same place.")]


def _checks(name: str, problems: Iterable[Problem], fine: str) -> list[Check]:
    return [from_problem(name, problem) for problem in dict.fromkeys(problems)] or [ok(name, fine)]


def _about_keys(problem: Problem) -> bool:
    return problem.subject.endswith(("_KEY", "_HEADERS", "_env"))


def _unfinished(profile: Profile) -> Iterator[Problem]:
    types, env = {spec.type for spec in profile.destinations}, profile.env
    if "langfuse" not in types and variable(env, BASE_URL[0]) and not variable(env, *PUBLIC_KEY, *SECRET_KEY):
        cause = "It is set, but the keys are not, so nothing goes to Langfuse."
        yield Problem(BASE_URL[0], cause, "Run `hermes trace setup langfuse`.")
    if "otlp" not in types and variable(env, "OTEL_EXPORTER_OTLP_HEADERS"):
        cause = "It is set, but no OTLP destination is."
        yield Problem("OTEL_EXPORTER_OTLP_HEADERS", cause, "If it is for us, set OTEL_EXPORTER_OTLP_ENDPOINT.", True)


def _inherited(profile: Profile) -> Iterator[Problem]:
    """Keys in .env that every program of the agent's gets, so that the model can read them."""
    secrets = {secret for spec in profile.destinations for secret in spec.secrets}
    named = [entry.get("headers_env") for entry in profile.settings.destinations.values()]
    named.append(profile.settings.user_id_key_env)
    try:
        written = written_variables(profile.home)
    except (OSError, UnicodeError):
        return  # `settings` says why
    for name, value in written.items():
        holds_key = name in named or any(key in value + unquote(value) for key in secrets)
        if holds_key and name not in HIDDEN_BY_HERMES:
            cause = "It is in .env, so the agent's shell inherits it and the model can read it."
            yield Problem(name, cause, f"Move its line to {keys_file(profile.home)}, and restart Hermes.", notice=True)


def _mistyped(profile: Profile) -> Iterator[Problem]:
    """Lines of .env that are meant for a destination and have no effect. They may hold a key, so none is quoted."""
    try:
        whole = (profile.home / ".env").read_text(encoding="utf-8")
    except (OSError, UnicodeError):
        return  # there is none, or `settings` says why it cannot be read
    hidden = hidden_by_bom(whole)
    if hidden and _OURS.search(hidden) and hidden not in (loaded_by_hermes(whole.encode()) or ()):
        cause = f"The file starts with a byte order mark, which hides {shown(hidden)} from Hermes."
        yield Problem(".env, line 1", cause, "Save it as UTF-8 without one, or begin it with an empty line.")
    for binding in parse_stream(StringIO(whole.removeprefix("\ufeff"))):
        text = binding.original.string
        line = f".env, line {binding.original.line + text[: len(text) - len(text.lstrip())].count(chr(10))}"
        if (binding.error or (binding.key and binding.value is None)) and _OURS.search(text):
            yield Problem(line, "It cannot be read, and is skipped.", "Write NAME=value, and close any quote.")
        elif binding.key and (meant := _meant(binding.key)) and not variable(profile.env, meant):
            yield Problem(line, f"Nothing reads {shown(binding.key)}.", f"Did you mean {meant}?")


def _meant(name: str) -> str | None:
    if name in (*_VITAL, *PUBLIC_KEY, *SECRET_KEY, *BASE_URL) or re.search("_(TRACES|METRICS|LOGS)_", name):
        return None
    close = get_close_matches(name.upper(), _VITAL, n=1, cutoff=0.92)
    return _MISTAKEN.get(name.upper()) or next(iter(close), None)
