"""OTLP destinations, from the settings or the standard variables."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from hermes_observability._util.variables import truthy
from hermes_observability.config.settings import variable
from hermes_observability.config.validation import validate
from hermes_observability.model.destination import Destination, DestinationSpec, Found, View
from hermes_observability.model.problems import Problem
from hermes_observability.net.connection import SIGNALS, Connection, Signal, missing_package, signal_path
from hermes_observability.otlp import environment
from hermes_observability.otlp.options import SAFE, NetworkOptions, Resolver
from hermes_observability.otlp.transport import Resolved

TYPE = "otlp"
_PHOENIX_PROJECT = "openinference.project.name"
_TENANT_HEADERS = ("x-project-name", "x-scope-orgid", "x-mlflow-experiment-id")

ATTRIBUTE_LIMIT = (
    "The longest value that the backend keeps whole. Longer ones are cut so that JSON stays valid. "
    "By default OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT or its SPAN form."
)


class OtlpOptions(NetworkOptions):
    """The settings of a destination of type `otlp`."""

    endpoint: str = Field(description="The backend's URL. Over HTTP, `/v1/traces` or `/v1/metrics` is added to it.")
    protocol: Literal["http", "http/protobuf", "grpc"] = Field(default="http", description="The transport.")
    signals: list[Signal] = Field(default=["traces"], description="What it gets: `traces`, `metrics` or both.")
    insecure: bool | None = Field(
        default=None, description="Whether an endpoint with no scheme goes without TLS. By default, on this machine."
    )
    project: str | None = Field(
        default=None, description="The Phoenix project. It also tells apart two destinations at one address."
    )
    phoenix_url: str | None = Field(
        default=None,
        description="Phoenix's web address, for links and prices. By default an HTTP `endpoint` that has a `project` "
        "or port 6006.",
    )
    phoenix_prices: bool = Field(
        default=True, description="Add a model's prices to Phoenix's table where it would get a call's cost wrong."
    )
    max_attribute_bytes: int | None = Field(default=None, ge=100, description=ATTRIBUTE_LIMIT)
    link: str = Field(default="", description="The URL of a trace in the backend's pages, with `{trace_id}` in it.")

    @field_validator("signals", mode="before")
    @classmethod
    def _separate(cls, typed: list[object]) -> list[str]:
        return [word for item in typed for word in re.split(r"[\s,]+", str(item).lower()) if word]

    @field_validator("link")
    @classmethod
    def _has_placeholder(cls, link: str) -> str:
        if not re.fullmatch(r"https?://[^{}\s]*(\{trace_id\}[^{}\s]*)+", link):
            raise ValueError("This must be a URL with {trace_id} in it. Write any other brace as %7B or %7D.")
        return link


def from_settings(name: str, raw: Mapping[str, object], env: Mapping[str, str]) -> Found:
    """A disabled entry gives a spec with no signals, so that it still overrides the variables."""
    where = f"destinations.{name}"
    options, problems = validate(OtlpOptions, raw, where, safe={**SAFE, "signals": []})
    if options is None:
        return Found(problems=problems)
    resolver = Resolver(env, problems)
    address = resolver.address(f"{where}.endpoint", options.endpoint, options.insecure)
    grpc, headers = options.protocol == "grpc" or address.grpc, resolver.headers(where, options)
    connections = {
        signal: resolver.connection(options, address, "" if grpc else signal_path(address, signal), headers, grpc)
        for signal in SIGNALS
        if signal in (options.signals or SIGNALS)
    }
    phoenix = _maybe_phoenix(connections, options.project)
    if options.phoenix_url:
        pages = resolver.address(f"{where}.phoenix_url", options.phoenix_url)
        phoenix = resolver.connection(options, pages, pages.path, headers if pages.host == address.host else {})
    resource = {_PHOENIX_PROJECT: options.project} if options.project else {}
    limit = options.max_attribute_bytes or environment.value_limit(resolver)
    resolved = Resolved(connections, resource, resolver.obstacle, limit, phoenix, options.phoenix_prices)
    spec = replace(_spec(name, resolved, options.view(), options.sample_rate), link=options.link)
    if not (options.enabled and options.signals):
        return Found([replace(spec, signals=frozenset())], problems)
    return Found([spec], resolver.problems + _port_notice(f"{where}.protocol", resolved))


def from_environment(env: Mapping[str, str]) -> Found:
    if truthy(variable(env, "OTEL_SDK_DISABLED")):
        return Found()
    resolver = Resolver(env)
    connections = {signal: found for signal in SIGNALS if (found := environment.connection(resolver, signal))}
    if not connections:
        return Found()
    # Variables may be meant for another program, so they are no leave to change Phoenix's prices.
    resolved = Resolved(
        connections, {}, resolver.obstacle, environment.value_limit(resolver), _maybe_phoenix(connections, None)
    )
    spec = _spec(TYPE, resolved, View(environment.capture(env)), environment.sample_rate(resolver))
    if "traces" in connections and not variable(env, environment.CAPTURE_CONTENT):
        cause = "OTEL_* variables may be meant for another program, so no prompts or results are sent."
        fix = f"To send them, set {environment.CAPTURE_CONTENT}=true."
        resolver.problems.append(Problem(TYPE, cause, fix, notice=True))
    problems = resolver.problems + _port_notice("OTEL_EXPORTER_OTLP_PROTOCOL", resolved)
    return Found([spec], list(dict.fromkeys(problems)))


def taken_by(spec: DestinationSpec, env: Mapping[str, str], plugins: Collection[str]) -> str | None:
    """No plugin that comes with Hermes sends traces to these addresses by itself."""
    return None


def _spec(name: str, resolved: Resolved, view: View, sample_rate: float) -> DestinationSpec:
    first = next(iter(resolved.connections.values()))
    tenant = next((first.headers[header] for header in _TENANT_HEADERS if header in first.headers), "")
    return DestinationSpec(
        name=name,
        type=TYPE,
        address=_base(first),
        project=resolved.resource.get(_PHOENIX_PROJECT, tenant),
        connect=partial(_connect, resolved),
        view=view,
        sample_rate=sample_rate,
        signals=frozenset(resolved.connections),
        secrets=tuple(dict.fromkeys(secret for each in resolved.connections.values() for secret in each.secrets())),
        options=resolved,
    )


def _base(connection: Connection) -> str:
    return connection.url.rstrip("/").removesuffix("/v1/traces").removesuffix("/v1/metrics")


def _maybe_phoenix(connections: Mapping[Signal, Connection], project: str | None) -> Connection | None:
    """Only an address that looks like Phoenix's is asked anything in Phoenix's own terms."""
    traces = connections.get("traces")
    if (
        traces
        and not traces.grpc
        and (project or "x-project-name" in traces.headers or _base(traces).endswith(":6006"))
    ):
        return replace(traces, url=_base(traces))
    return None


def _port_notice(subject: str, resolved: Resolved) -> list[Problem]:
    if any(re.search(":4317(/|$)", each.url) and not each.grpc for each in resolved.connections.values()):
        return [Problem(subject, "Port 4317 is usually gRPC, but HTTP is used.", "Set grpc, or use port 4318.", True)]
    return []


def _connect(resolved: Resolved, state: Path) -> Destination:
    try:
        from hermes_observability.otlp.destination import OtlpDestination
    except ImportError as error:
        raise missing_package(error) from error
    return OtlpDestination(resolved)
