"""The standard OTEL_* variables."""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import unquote

from hermes_observability._util.variables import truthy
from hermes_observability.config.settings import variable
from hermes_observability.model.problems import Problem
from hermes_observability.model.spans import Capture
from hermes_observability.net.connection import DEFAULT_TIMEOUT, Connection, Signal, signal_path, unquoted
from hermes_observability.otlp.options import NetworkOptions, Resolver

CAPTURE_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_PREFIX = "OTEL_EXPORTER_OTLP"


def resource_from_environment(env: Mapping[str, str]) -> dict[str, str]:
    """What OTEL_RESOURCE_ATTRIBUTES and OTEL_SERVICE_NAME say. An entry without `=` is left out."""
    text = (variable(env, "OTEL_RESOURCE_ATTRIBUTES") or "").encode(errors="replace").decode()
    pairs = (entry.partition("=") for entry in text.split(","))
    resource = {key.strip(): unquote(value.strip().strip("\"'")) for key, _, value in pairs}
    if name := variable(env, "OTEL_SERVICE_NAME"):
        resource["service.name"] = name.encode(errors="replace").decode()
    return {key: value for key, value in resource.items() if key and value}


def capture(env: Mapping[str, str]) -> Capture:
    """These variables are often set for other programs, so content needs a word of its own."""
    value = (variable(env, CAPTURE_CONTENT) or "").lower()
    return "full" if value in ("true", "span_only", "span_and_event") else "metadata"


def value_limit(resolver: Resolver) -> int | None:
    """The most characters in an attribute's value. So many bytes keep within it."""
    names = "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
    for name in names:
        if (text := variable(resolver.env, name)) and re.fullmatch("[0-9]{1,10}", text):
            return int(text)
        if text:
            resolver.problems.append(Problem(name, "This is not a whole number.", "Write digits alone, such as 4096."))
    return None


def sample_rate(resolver: Resolver) -> float:
    sampler = (variable(resolver.env, "OTEL_TRACES_SAMPLER") or "always_on").lower().removeprefix("parentbased_")
    if sampler == "traceidratio":
        return resolver.ratio("OTEL_TRACES_SAMPLER_ARG")
    if sampler not in ("always_on", "always_off"):
        cause = "This sampler is not supported. To be safe, no trace is sent until this is fixed."
        resolver.problems.append(Problem("OTEL_TRACES_SAMPLER", cause, "Use always_on or traceidratio."))
    return float(sampler == "always_on")


def connection(resolver: Resolver, signal: Signal) -> Connection | None:
    """None unless the variables ask for this signal."""

    def name(setting: str) -> str:
        own = f"{_PREFIX}_{signal.upper()}_{setting}"
        return own if variable(resolver.env, own) else f"{_PREFIX}_{setting}"

    def value(setting: str) -> str | None:
        return variable(resolver.env, name(setting))

    exporters = re.findall(r"\w+", (variable(resolver.env, f"OTEL_{signal.upper()}_EXPORTER") or "").lower())
    if not (any(each.startswith("otlp") for each in exporters) if exporters else value("ENDPOINT")):
        return None
    grpc = _is_grpc(resolver, name("PROTOCOL"))
    typed = value("ENDPOINT") or f"localhost:{4317 if grpc else 4318}"
    address = resolver.address(name("ENDPOINT"), typed, truthy(value("INSECURE")) if value("INSECURE") else None)
    grpc = grpc or address.grpc
    # The specification has a signal's own endpoint used as it stands, be its path empty or closed by a slash.
    closed = not address.path or re.split("[?#]", unquoted(typed))[0].endswith("/")
    exact = address.path + "/" * closed if name("ENDPOINT") != f"{_PREFIX}_ENDPOINT" else ""
    options = NetworkOptions(
        type="otlp",
        timeout=_timeout(resolver, name("TIMEOUT")),
        certificate=value("CERTIFICATE"),
        client_certificate=value("CLIENT_CERTIFICATE"),
        client_key=value("CLIENT_KEY"),
    )
    if compression := value("COMPRESSION"):
        options = options.model_copy(update={"compression": "none" if compression.lower() == "none" else "gzip"})
    headers = resolver.header_list(name("HEADERS"), value("HEADERS") or "")
    return resolver.connection(options, address, "" if grpc else exact or signal_path(address, signal), headers, grpc)


def _is_grpc(resolver: Resolver, name: str) -> bool:
    protocol = (variable(resolver.env, name) or "http").lower()
    if protocol == "http/json":
        resolver.problems.append(Problem(name, "Protobuf is sent over HTTP in place of JSON.", notice=True))
    elif protocol not in ("grpc", "http", "http/protobuf"):
        resolver.block(name, "This is not an OTLP protocol.", "Write grpc or http/protobuf.")
    return protocol == "grpc"


def _timeout(resolver: Resolver, name: str) -> float:
    text = variable(resolver.env, name)
    if text is None:
        return DEFAULT_TIMEOUT
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s)?", text)
    if not match or not float(match[1]):
        resolver.problems.append(Problem(name, "This is not a time above zero.", "Write milliseconds, such as 10000."))
        return DEFAULT_TIMEOUT
    # The specification says milliseconds, but Python's own exporters read seconds, and people follow either.
    in_seconds = match[2] == "s" or (match[2] is None and float(match[1]) <= 120)
    return min(float(match[1]) / (1 if in_seconds else 1000), 600)
