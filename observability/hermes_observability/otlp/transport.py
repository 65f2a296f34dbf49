"""From an OTLP destination's spec to something that sends encoded requests."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from hermes_observability.model.destination import DestinationSpec, Result, Unavailable, Verdict
from hermes_observability.model.problems import Problem
from hermes_observability.net.connection import SIGNALS, Connection, Signal, missing_package


@dataclass(frozen=True, slots=True)
class Resolved:
    """The `options` of an OTLP destination's spec."""

    connections: Mapping[Signal, Connection]
    resource: Mapping[str, str] = field(default_factory=dict)  # laid over each span's own
    obstacle: Problem | None = None  # why it cannot be opened
    max_attribute_bytes: int | None = None
    phoenix: Connection | None = None  # to the web address of what may be Phoenix
    phoenix_prices: bool = False


class _Client(Protocol):
    """What the clients for HTTP and gRPC have in common."""

    def export(self, payload: bytes) -> Result: ...

    def close(self) -> None: ...


class Transport:
    """The way to one OTLP backend, by HTTP or gRPC."""

    def __init__(self, resolved: Resolved, signals: Collection[Signal] = SIGNALS) -> None:
        if resolved.obstacle:
            raise Unavailable(f"{resolved.obstacle.subject}: {resolved.obstacle.cause}", resolved.obstacle.fix)
        self._clients = {s: _open(connection, s) for s, connection in resolved.connections.items() if s in signals}

    def send(self, signal: Signal, payload: bytes) -> Result:
        """One attempt with a serialized export request. An empty one checks the address and the keys."""
        if signal not in self._clients:
            return Result(Verdict.BLOCKED, f"This destination does not take {signal}.", "Add it to `signals`.")
        return self._clients[signal].export(payload)

    def close(self) -> None:
        for client in self._clients.values():
            client.close()


def transport_for(spec: DestinationSpec) -> Transport:
    """Imports what sending needs. May raise `Unavailable`."""
    if not isinstance(spec.options, Resolved):
        raise TypeError(f"{spec.name} is not an OTLP destination")
    return Transport(spec.options)


def _open(connection: Connection, signal: Signal) -> _Client:
    try:
        if connection.grpc:
            from hermes_observability.otlp.grpc import GrpcClient

            return GrpcClient(connection, signal)
        from hermes_observability.net.http import HttpClient

        return HttpClient(connection)
    except ImportError as error:
        raise missing_package(error) from error
