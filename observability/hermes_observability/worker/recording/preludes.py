"""Side calls that come before their turn: the gateway has a photo described, and puts the words into the prompt."""

from __future__ import annotations

from hermes_observability.model.events import VISION, Event, SideCall, TurnStarted
from hermes_observability.model.messages import reply_of, text_of

_WAIT_NS = 120 * 10**9  # for the other photos of an album
_FAILED_WAIT_NS = 15 * 10**9
_MOST = 50


class Preludes:
    """The side calls that name no session, held until a prompt shows whose they are."""

    def __init__(self) -> None:
        self.waiting: list[SideCall] = []

    def hold(self, event: Event) -> bool:
        """Whether the event is one of them."""
        source = event.source
        if not isinstance(event, SideCall) or event.task != VISION or source.turn or source.session:
            return False
        if room := len(self.waiting) < _MOST:
            self.waiting.append(event)
        return room

    def claim(self, turn: TurnStarted) -> list[SideCall]:
        """Those whose words are in its prompt. One that failed has none, and goes to the next turn in a chat."""
        prompt = text_of(turn.prompt) if self.waiting else ""

        def fits(call: SideCall) -> bool:
            reply = reply_of(call.response.reply)
            if words := ((reply and reply["content"]) or "").strip()[:200]:
                return words in prompt
            return bool(turn.conversation) and turn.source.at - call.source.at < _FAILED_WAIT_NS

        return self._take([call for call in self.waiting if fits(call)])

    def unclaimed(self, now_ns: int | None) -> list[SideCall]:
        """Those that have waited in vain; with None, all."""
        return self._take([call for call in self.waiting if now_ns is None or now_ns - call.source.at > _WAIT_NS])

    def _take(self, calls: list[SideCall]) -> list[SideCall]:
        self.waiting = [call for call in self.waiting if not any(call is taken for taken in calls)]
        return calls
