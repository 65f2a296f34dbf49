"""A mixture of agents: advisers answer first, and then the aggregator's call stands as the agent's own.

Hermes names that call after the preset, and reports it again as a side call. It reports the advisers as side calls
too, but skips a hook that overlaps another, so they are checked against the list that comes with the reply.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from hermes_observability.model.events import SideCall

PROVIDER = "moa"


@dataclass(slots=True)
class Advisers:
    """Which of an agent's advisers have been recorded."""

    hooked: list[str] = field(default_factory=list)  # the models that side calls named since the last reply
    listed: int | None = None  # a hash of the last list, which Hermes repeats until it asks them again

    def unrecorded(self, listed: Sequence[SideCall]) -> list[SideCall]:
        """Those of a reply's list that no side call has reported."""
        digest = hash(repr([(call.route, call.response) for call in listed]))
        hooked, repeated = self.hooked, digest == self.listed and not self.hooked
        self.hooked, self.listed = [], digest
        missing = []
        for call in () if repeated else listed:
            if call.route.model in hooked:
                hooked.remove(call.route.model)
            elif call.response.usage:
                missing.append(call)
        return missing
