"""Which frames the agent may forget. A new worker needs all the frames of each open turn, and none of any other."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

# Where these belong to no turn yet, they add to a call that follows.
_PREPARING = ("on_session_start", "on_skill_lifecycle", "pre_auxiliary_call", "post_auxiliary_call")


class Receipt(NamedTuple):
    """What one commit has done."""

    committed: int  # the number of the last frame
    settled: list[int]  # the frames that no new worker would need


class Receipts:
    """The numbers of the frames that have been read, by their turn."""

    def __init__(self) -> None:
        self._by_turn: dict[str | None, list[int]] = {}
        self._preparing: list[int] = []
        self._last = self._reported = 0

    def note(self, number: int, hook: str, root_id: str | None) -> None:
        self._last = number
        if root_id is None and hook in _PREPARING:
            self._preparing.append(number)
            return
        numbers = self._by_turn.setdefault(root_id, [])
        numbers.append(number)
        if root_id:
            numbers += self._preparing
            self._preparing.clear()

    def take(self, open_turns: Container[str], *, final: bool) -> Receipt | None:
        """After a commit. None if there is nothing new to say."""
        ended = [root_id for root_id in self._by_turn if root_id is None or root_id not in open_turns]
        settled = [number for root_id in ended for number in self._by_turn.pop(root_id)]
        if final:
            settled += self._preparing
            self._preparing.clear()
        news, self._reported = bool(settled) or self._last != self._reported, self._last
        return Receipt(self._last, settled) if news else None
