"""The messages of one model call, on their way from the recorder to the journal."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import overload

from hermes_observability.model.spans import Message


class RequestMessages(Sequence[Message]):
    """Redacted messages, of which only the last are in memory. The earlier ones are redacted again on demand.

    Each has a serial number that it keeps from one request of a session to the next. By those the journal knows which
    it has stored, so it seldom asks for an earlier one.
    """

    def __init__(self, serials: Sequence[int], last: list[Message], earlier: Callable[[], list[Message]]) -> None:
        self.serials = serials
        self._messages, self._earlier = last, earlier

    def __len__(self) -> int:
        return len(self.serials)

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> list[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | list[Message]:
        return self.since(0)[index]

    def since(self, start: int) -> list[Message]:
        absent = len(self) - len(self._messages)
        if start >= absent:
            return self._messages[start - absent :]
        self._messages = self._earlier() + self._messages
        return self._messages[start:]
