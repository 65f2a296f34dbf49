"""Any OTLP backend. It cannot be asked what arrived, so a batch in doubt is sent again."""

from __future__ import annotations

import time
from collections.abc import Sequence

from hermes_observability.model.destination import Destination, Result
from hermes_observability.model.spans import Span
from hermes_observability.otlp.encoding import UNENCODABLE, encode, unencodable
from hermes_observability.otlp.limits import LimitedMapping
from hermes_observability.otlp.phoenix import Phoenix
from hermes_observability.otlp.transport import Resolved, Transport


class OtlpDestination(Destination):
    """A destination that sends spans over OTLP, by HTTP or gRPC."""

    batch_bytes = 1_800_000  # some content is sent under two names, and gRPC servers stop at 4 MiB

    def __init__(self, resolved: Resolved) -> None:
        self._transport = Transport(resolved, ["traces"])
        self._resource = resolved.resource
        self._mapping = LimitedMapping(resolved.max_attribute_bytes)
        self._phoenix = Phoenix(resolved.phoenix) if resolved.phoenix else None
        self._teach_prices = resolved.phoenix_prices

    def send(self, spans: Sequence[Span]) -> Result:
        try:
            payload = encode(spans, self._mapping, self._resource)
        except UNENCODABLE as error:
            return unencodable(error)
        if self._phoenix and self._teach_prices and (pause := self._phoenix.add_prices(spans)):
            self.paused_until = time.monotonic() + pause
            time.sleep(pause)
        return self._transport.send("traces", payload)

    def trace_link(self) -> str | None:
        return self._phoenix.trace_link() if self._phoenix else ""

    def close(self) -> None:
        self._transport.close()
        if self._phoenix:
            self._phoenix.close()
