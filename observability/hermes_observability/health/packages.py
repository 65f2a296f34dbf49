"""The packages that sending needs. An update that rebuilds Hermes's environment drops them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from importlib import import_module, metadata

from hermes_observability._util.install import EXPORT_PACKAGES, RELAY_PACKAGES, install_command
from hermes_observability.health.checks import Check, failed, ok
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.otlp.transport import Resolved

NAME = "packages"
#: The types of destination (`grpc` is OTLP over gRPC) that need a package, and a module that shows whether it works.
_NEEDS = {
    "opentelemetry-proto": (("otlp", "langfuse"), "opentelemetry.proto.trace.v1.trace_pb2"),
    "grpcio": (("grpc",), ""),  # slow to import
    "googleapis-common-protos": (("grpc",), "google.rpc.status_pb2"),
    "nemo-relay": (("relay",), ""),  # only its own child process imports it
}
_EXTRAS = {
    "langfuse": "reading back from Langfuse",
    "prometheus-client": "`hermes trace metrics`",
    "genai-prices": "the price list",
}


def release(version: str) -> tuple[int, ...]:
    numbers = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, numbers[0].split("."))) if numbers else ()


def types_of(specs: Iterable[DestinationSpec]) -> set[str]:
    """The types of those destinations, as `faults` takes them."""
    types = set()
    for spec in specs:
        connections = spec.options.connections.values() if isinstance(spec.options, Resolved) else ()
        types |= {spec.type, *("grpc" for connection in connections if connection.grpc)}
    return types


def wanted_for(type: str, *others: str) -> list[str]:
    """What `setup` offers to install for a destination: all of its group, so that the versions agree."""
    group = RELAY_PACKAGES if type == "relay" else EXPORT_PACKAGES
    return list(group) if faults([type, *others]) else []


def faults(types: Collection[str], *, importing: bool = True) -> dict[str, str]:
    """By requirement, what keeps these types of destination from sending. Without `importing`, by versions alone."""
    found = {}
    for requirement in (*EXPORT_PACKAGES, *RELAY_PACKAGES):
        users, module = _NEEDS.get(_name(requirement), ((), ""))
        module = module if importing else ""
        if set(users) & set(types) and (fault := _version_fault(requirement) or _import_fault(module)):
            found[requirement] = f"{_name(requirement)} {fault}."
    return found


def check_packages(types: Collection[str], *, importing: bool = True) -> Iterator[Check]:
    broken = faults(types, importing=importing)
    for group in (EXPORT_PACKAGES, RELAY_PACKAGES):
        if causes := " ".join(broken[requirement] for requirement in group if requirement in broken):
            yield failed(NAME, f"{causes} Spans are kept meanwhile.", f"Run: {install_command(group)}", causes)
    if broken:
        return
    notes = [
        f" Only {use} needs {_name(requirement)}, which {fault}."
        for requirement in EXPORT_PACKAGES
        if (use := _EXTRAS.get(_name(requirement))) and (fault := _version_fault(requirement))
    ]
    yield ok(NAME, "No destination lacks a package." + "".join(notes), f"Run: {install_command()}" if notes else "")


def _name(requirement: str) -> str:
    return requirement.partition(">=")[0]


def _version_fault(requirement: str) -> str | None:
    name, least, below = re.split(">=|,<", requirement)
    try:
        version = metadata.version(name)
    except metadata.PackageNotFoundError:
        return "is not installed"
    if release(least) <= release(version) < release(below):
        return None
    return f"is at {version}, but must be at least {least} and below {below}"


def _import_fault(module: str) -> str | None:
    try:
        if module:
            import_module(module)
    except Exception as error:  # a protobuf of another version raises errors of its own
        return f"is installed, but cannot be imported ({type(error).__name__}: {error})"
    return None
