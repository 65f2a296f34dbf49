"""What `ship` and `demo --send` print while they deliver, and afterwards."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from hermes_observability._util.guard import log
from hermes_observability._util.units import counted, number
from hermes_observability.cli.screen import Line, local_time, remark
from hermes_observability.shipping.delivery import Delivery


def delivery_lines(delivery: Delivery) -> Iterator[Line]:
    account, entry = delivery.account, delivery.account.stats
    said = [f"sent {counted(delivery.sent, 'span')}"] if delivery.sent else []
    if delivery.dropped:
        said.append(f"dropped {counted(delivery.dropped, 'span')}")
    if entry.waiting:
        doubt = f" ({number(entry.in_doubt)} in doubt)" if entry.in_doubt else ""
        said.append(f"{counted(entry.waiting, 'span')} {'still waiting' if account.in_use else 'stranded'}{doubt}")
    elif account.in_use:
        said.append("nothing waiting")
    if delivery.metrics:
        said.append("metrics pushed" if delivery.metrics == "pushed" else "metrics not pushed")
    name = account.name if account.in_use or delivery.metrics else f"{account.name} ({entry.address})"
    yield [(f"{name}: ", "bold"), (", ".join(said), "green" if delivery.ok else "red")]
    notes = [
        delivery.trouble,
        delivery.dropped and entry.error_cause,
        delivery.metrics != "pushed" and delivery.metrics,
    ]
    notes += account.why_stranded() if account.state == "stranded" else []
    yield from ([f"  {note}"] for note in dict.fromkeys(notes) if isinstance(note, str))


class _RemarkHandler(logging.Handler):
    """A log handler that prints each line on stderr, with its time."""

    def emit(self, record: logging.LogRecord) -> None:
        for line in f"{local_time(int(record.created * 1e9))} {self.format(record)}".split("\n"):
            remark(line)


@contextmanager
def logged(level: int) -> Iterator[None]:
    """Our log on stderr, from that level up."""
    handler = _RemarkHandler(level)
    log.logger.addHandler(handler)
    try:
        yield
    finally:
        log.logger.removeHandler(handler)
