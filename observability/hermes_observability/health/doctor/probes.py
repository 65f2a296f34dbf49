"""Tries a destination over the connection that ships its spans."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hermes_observability.health.checks import Check, failed, ok, unknown
from hermes_observability.health.doctor.relay_outputs import check_output
from hermes_observability.model.destination import Destination, DestinationSpec, Result, Unavailable, Verdict
from hermes_observability.otlp.transport import transport_for

_OTHERWISE = "Check the address and the backend."


@contextmanager
def connected(spec: DestinationSpec) -> Iterator[Destination]:
    """Apart from the state that the shipper keeps for it. May raise `Unavailable`."""
    with (
        tempfile.TemporaryDirectory(prefix="hermes-doctor-") as folder,
        closing(spec.connect(Path(folder) / "state")) as destination,
    ):
        yield destination


def refusal(name: str, result: Result) -> Check:
    # A fix that promises another attempt is the shipper's: here none follows.
    return failed(name, result.cause, result.fix.removeprefix("It will be tried again. ") or _OTHERWISE)


def probe(spec: DestinationSpec) -> Check:
    """An empty request for each signal, which stores nothing."""
    name = f"destination {spec.name}"
    try:
        results = [_empty_request(spec, signal) for signal in sorted(spec.signals, reverse=True)]
    except Unavailable as error:
        return refusal(name, error.result)
    for result in results:
        if result.verdict not in (Verdict.DELIVERED, Verdict.REJECTED):
            return refusal(name, result)
    for result in results:
        if result.verdict is Verdict.REJECTED:
            cause = f"{result.cause} Some backends refuse a request with nothing in it, as this one was."
            return unknown(name, cause, "Run `hermes trace doctor --send-test`.")
    if spec.type == "relay":
        return check_output(name, spec)
    if spec.type == "exporter":
        return unknown(
            name, "Its exporter was made. Only a span can show more.", "Run `hermes trace doctor --send-test`."
        )
    if spec.type == "file":
        return ok(name, f"{spec.address} can be written.")
    signals = " and ".join(sorted(spec.signals, reverse=True))
    return ok(name, f"{spec.address} accepted an empty request for {signals}.{_project(spec)}")


def _empty_request(spec: DestinationSpec, signal: str) -> Result:
    if signal == "metrics":
        with closing(transport_for(spec)) as transport:
            return transport.send("metrics", b"")
    with connected(spec) as destination:
        return destination.send([])


def _project(spec: DestinationSpec) -> str:
    """A proxy may pass spans and nothing else, so the lack of an answer is no failure."""
    if spec.type != "langfuse":
        return ""
    from hermes_observability.langfuse.api import check_keys

    project = check_keys(spec)
    if isinstance(project, Result):
        return ""
    checked = f'The secret key opens the project "{project.name}"; Langfuse does not check the public key.'
    return f" {checked} Its turns are listed at {project.turns_link(spec.address)}"
