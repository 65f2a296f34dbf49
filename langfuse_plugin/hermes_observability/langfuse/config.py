"""Langfuse destinations, from the settings or the variables of Hermes's bundled plugin."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

from pydantic import Field

from hermes_observability._util.variables import truthy
from hermes_observability.config.settings import VariableName, variable
from hermes_observability.config.validation import validate
from hermes_observability.langfuse.target import Target
from hermes_observability.model.destination import Destination, DestinationSpec, Found, View
from hermes_observability.model.problems import Problem
from hermes_observability.model.spans import Capture
from hermes_observability.net.connection import Address, basic, missing_package
from hermes_observability.otlp.options import SAFE, NetworkOptions, Resolver

TYPE = "langfuse"
CLOUD = "https://cloud.langfuse.com"
PUBLIC_KEY = ("HERMES_LANGFUSE_PUBLIC_KEY", "LANGFUSE_PUBLIC_KEY")
SECRET_KEY = ("HERMES_LANGFUSE_SECRET_KEY", "LANGFUSE_SECRET_KEY")
BASE_URL = ("HERMES_LANGFUSE_BASE_URL", "LANGFUSE_BASE_URL", "LANGFUSE_HOST")
_ENVIRONMENT = ("HERMES_LANGFUSE_ENV", "LANGFUSE_ENV", "LANGFUSE_TRACING_ENVIRONMENT")
_RELEASE = ("HERMES_LANGFUSE_RELEASE", "LANGFUSE_RELEASE")
_SAMPLE_RATE = ("HERMES_LANGFUSE_SAMPLE_RATE", "LANGFUSE_SAMPLE_RATE")
_CAPTURE = "HERMES_LANGFUSE_CAPTURE"
_MAX_CHARS = "HERMES_LANGFUSE_MAX_CHARS"
_OTHER_PLUGINS = ("observability/langfuse", "langfuse")
_ROUTE = re.compile(r"/(api/public(/.*)?|project/.+)$")  # of the API, or of a page copied from the browser


class LangfuseOptions(NetworkOptions):
    """The settings of a destination of type `langfuse`."""

    base_url: str | None = Field(
        default=None, description="Langfuse's address. By default that in HERMES_LANGFUSE_BASE_URL, else Cloud."
    )
    public_key_env: VariableName | None = Field(
        default=None, description="The variable that holds the public key. By default HERMES_LANGFUSE_PUBLIC_KEY."
    )
    secret_key_env: VariableName | None = Field(
        default=None, description="The variable that holds the secret key. By default HERMES_LANGFUSE_SECRET_KEY."
    )
    environment: str | None = Field(default=None, description="Replaces the `environment` setting, here alone.")
    release: str | None = Field(default=None, description="Replaces the `release` setting, here alone.")


def from_settings(name: str, raw: Mapping[str, object], env: Mapping[str, str]) -> Found:
    """A disabled entry gives a spec with no signals, so that it still overrides the variables."""
    where = f"destinations.{name}"
    options, problems = validate(LangfuseOptions, raw, where, safe=SAFE)
    if options is None:
        return Found(problems=problems)
    resolver = Resolver(env, problems)
    if problems and options.base_url is None:
        resolver.obstacle = problems[0]  # it may be a mistyped address, and the default is on the internet
    spec = _spec(name, options, resolver)
    return Found([spec], resolver.problems if options.enabled else problems)


def from_environment(env: Mapping[str, str]) -> Found:
    if (variable(env, "LANGFUSE_TRACING_ENABLED") or "").lower() == "false":  # the SDK's own switch
        return Found()
    missing = [names[0] for names in (PUBLIC_KEY, SECRET_KEY) if not variable(env, *names)]
    meant_for_us = bool(variable(env, PUBLIC_KEY[0], SECRET_KEY[0]))
    if len(missing) == 1:
        cause = "The other Langfuse key is set, but not this one, so nothing goes to Langfuse."
        return Found(problems=[Problem(missing[0], cause, "Set it in Hermes's .env file.", notice=not meant_for_us)])
    if missing:
        return Found()
    resolver = Resolver(env)
    # Not validated: the bundled plugin takes a smaller MAX_CHARS than the settings do.
    options = LangfuseOptions.model_construct(
        type=TYPE,
        capture=_capture(resolver, meant_for_us),
        sample_rate=resolver.ratio(_first_set(env, _SAMPLE_RATE)),
        max_chars=_max_chars(resolver),
        environment=variable(env, *_ENVIRONMENT),
        release=variable(env, *_RELEASE),
    )
    return Found([_spec(TYPE, options, resolver)], resolver.problems)


def taken_by(spec: DestinationSpec, env: Mapping[str, str], plugins: Collection[str]) -> str | None:
    """The other plugins send wherever the variables point."""
    if any((theirs.address, theirs.project) == (spec.address, spec.project) for theirs in from_environment(env).specs):
        return next((plugin for plugin in _OTHER_PLUGINS if plugin in plugins), None)
    return None


def _spec(name: str, options: LangfuseOptions, resolver: Resolver) -> DestinationSpec:
    where, env = f"destinations.{name}", resolver.env
    public = resolver.required(f"{where}.public_key_env", *_names(options.public_key_env, PUBLIC_KEY))
    secret = resolver.required(f"{where}.secret_key_env", *_names(options.secret_key_env, SECRET_KEY))
    if public.startswith("sk-lf-"):
        # The public key is stored and shown.
        subject = options.public_key_env or PUBLIC_KEY[0]
        resolver.block(subject, "This holds a secret key.", "Give it the public key; the two may be swapped.")
        public, secret = "", public
    address = _address(where, options, resolver)
    headers = resolver.headers(where, options)
    headers |= {"authorization": basic(public, secret), "x-langfuse-ingestion-version": "4"}
    connection = resolver.connection(options, address, _ROUTE.sub("", address.path), headers)
    debug = truthy(variable(env, "HERMES_LANGFUSE_DEBUG"))
    target = Target(connection, options.environment, options.release, debug, resolver.obstacle)
    return DestinationSpec(
        name=name,
        type=TYPE,
        address=connection.url,
        project=public,
        connect=partial(_connect, target),
        view=options.view(),
        sample_rate=options.sample_rate,
        signals=frozenset({"traces"} if options.enabled else ()),
        secrets=tuple(value for value in (secret, *connection.secrets()) if len(value) >= 8),
        options=target,
    )


def _names(chosen: str | None, usual: tuple[str, ...]) -> tuple[str, ...]:
    return (chosen,) if chosen else usual


def _first_set(env: Mapping[str, str], names: tuple[str, ...]) -> str:
    return next((name for name in names if variable(env, name)), names[0])


def _slip(env: Mapping[str, str], words: str) -> str | None:
    """A variable that is set, and whose name is near one of ours."""
    near = re.compile(rf"(HERMES_LANGFUSE_\w*|LANGFUSE_(BASE_?)?)({words})\w*")
    return next((name for name in env if near.fullmatch(name) and variable(env, name)), None)


def _address(where: str, options: LangfuseOptions, resolver: Resolver) -> Address:
    if options.base_url:
        return resolver.address(f"{where}.base_url", options.base_url)
    name = _first_set(resolver.env, BASE_URL)
    if not variable(resolver.env, name) and (slip := _slip(resolver.env, "HOST|UR[LI]|ENDPOINT|ADDRESS")):
        resolver.block(slip, "This is not read, and the address would be Cloud's.", f"Call it {BASE_URL[0]}.")
    return resolver.address(name, variable(resolver.env, name) or CLOUD)


def _capture(resolver: Resolver, meant_for_us: bool) -> Capture:
    if not variable(resolver.env, _CAPTURE) and (slip := _slip(resolver.env, "CAPT|CONTENT|METADATA|REDACT")):
        cause = "This is not read. To be safe, only metadata is sent until this is fixed."
        resolver.problems.append(Problem(slip, cause, f"Did you mean {_CAPTURE}?"))
        return "metadata"
    value = (variable(resolver.env, _CAPTURE) or ("full" if meant_for_us else "")).lower()
    if value in ("full", "sanitized"):
        return "full"
    if not value:
        cause = "Plain LANGFUSE_* keys may be meant for another program, so no prompts or results are sent."
        resolver.problems.append(Problem(TYPE, cause, f"To send them, set {_CAPTURE}=full.", notice=True))
    elif value != "metadata":
        cause = "This is not a capture mode. To be safe, only metadata is sent until this is fixed."
        resolver.problems.append(Problem(_CAPTURE, cause, "Write metadata, sanitized or full."))
    return "metadata"


def _max_chars(resolver: Resolver) -> int:
    text = variable(resolver.env, _MAX_CHARS) or str(View().max_chars)
    if re.fullmatch(r"\d{1,10}|\d{1,3}([,_]\d{3}){1,3}", text):
        return int(re.sub("[,_]", "", text))
    cause = "This is not a whole number. To be safe, fields are cut at 100 characters until this is fixed."
    resolver.problems.append(Problem(_MAX_CHARS, cause, "Write digits alone, such as 12000."))
    return 100


def _connect(target: Target, state: Path) -> Destination:
    try:
        from hermes_observability.langfuse.destination import LangfuseDestination

        return LangfuseDestination(target, state)
    except ImportError as error:
        raise missing_package(error) from error
