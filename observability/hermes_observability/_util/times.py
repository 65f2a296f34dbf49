"""Converts the journal's Unix nanoseconds to times with an offset. A zone of None is this machine's."""

from datetime import UTC, datetime, tzinfo


def local_datetime(ns: int, zone: tzinfo | None = None) -> datetime:
    return datetime.fromtimestamp(ns / 1e9, UTC).astimezone(zone)


def iso_time(ns: int | None, zone: tzinfo | None = None) -> str | None:
    return None if ns is None else local_datetime(ns, zone).isoformat(timespec="milliseconds")


def times_json(start_ns: int, end_ns: int | None, seconds: float | None, zone: tzinfo | None) -> dict[str, object]:
    """The fields `start`, `end` and `seconds` of a turn or a span."""
    seconds = seconds and round(seconds, 6)
    return {"start": iso_time(start_ns, zone), "end": iso_time(end_ns, zone), "seconds": seconds}
