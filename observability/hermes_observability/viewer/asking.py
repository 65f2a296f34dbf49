"""The query of a page's address, which people may edit."""

from collections.abc import Collection
from typing import Self
from urllib.parse import parse_qsl

from hermes_observability.model.calendar import Calendar
from hermes_observability.reports.filters import BadFilter, parse_time


class BadAddress(ValueError):
    """An address that names no page, or has a value that is not understood. The message says which."""


class Query(dict[str, str]):
    """The parameters of an address, without the empty ones."""

    def __init__(self, text: str = "") -> None:
        super().__init__((name, value.strip()) for name, value in parse_qsl(text) if value.strip())

    @classmethod
    def of(cls, address: str) -> tuple[list[str], Self]:
        """The parts of an address's path, and its query."""
        path, _, text = address.partition("?")
        return path.strip("/").split("/"), cls(text)

    def choice(self, name: str, choices: Collection[str], default: str = "") -> str:
        value = self.get(name, default).lower()
        if value != default and value not in choices:
            raise BadAddress(f"{name}={value} is not known. Use one of: {', '.join(choices)}.")
        return value

    def count(self, name: str) -> int:
        value = self.get(name, "1")
        if not (value.isdecimal() and len(value) < 10 and int(value)):
            raise BadAddress(f"{name}={value} is not a whole number from 1 to 999,999,999.")
        return int(value)

    def moment(self, name: str, calendar: Calendar | None = None) -> int | None:
        try:
            return parse_time(self[name], calendar) if name in self else None
        except BadFilter as error:
            raise BadAddress(f"{name}: {error}") from None
