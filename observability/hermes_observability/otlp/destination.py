"""Any OTLP backend. It cannot be asked what arrived, so a batch in doubt is sent again."""

from __future__ import annotations

from collections.abc import Sequence

from hermes_observability.model.destination import Destination, Result
from hermes_observability.model.spans import Span
from hermes_observability.otlp.attributes import GenAiMapping
from hermes_observability.otlp.encoding import UNENCODABLE, encode, unencodable
from hermes_observability.otlp.transport import Resolved, Transport


class OtlpDestination(Destination):
    batch_bytes = 1_800_000  # some content is sent under two names, and gRPC servers stop at 4 MiB

    def __init__(self, resolved: Resolved) -> None:
        self._transport = Transport(resolved, ["traces"])
        self._resource = resolved.resource
        self._mapping = GenAiMapping()

    def send(self, spans: Sequence[Span]) -> Result:
        try:
            payload = encode(spans, self._mapping, self._resource)
        except UNENCODABLE as error:
            return unencodable(error)
        return self._transport.send("traces", payload)

    def close(self) -> None:
        self._transport.close()
