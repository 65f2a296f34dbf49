"""What a tool call changed, in the agent itself or in the world."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from hermes_observability._util.units import counted
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Span

#: The kinds of change in the order in which they are shown, each with the noun that counts it.
KINDS = {
    "memory": "memory change",
    "skill": "skill change",
    "cron": "cron job change",
    "file": "file change",
    "message": "message",
    "command": "command",
    "tool": "other tool call",
}
HEADINGS = dict(
    zip(KINDS, ("Memory", "Skills", "Cron jobs", "Files", "Messages", "Commands", "Other tools"), strict=True)
)
#: The kinds by which the agent changes itself.
OWN_KINDS = ("memory", "skill", "cron")
#: What `hermes.change.kinds` holds for a call that changed nothing. A call without the attribute was never judged.
NONE = "none"


@dataclass(frozen=True, slots=True, kw_only=True)
class Effect:
    """One thing that a tool call changed. What is not known is None."""

    kind: str
    target: str | None = None
    action: str | None = None  # such as "added", "patched" or "ran"
    detail: str | None = None  # a job's schedule, a skill's file, or where a file was moved to
    text: str | None = None  # what was added or sent; a job's prompt; a tool's arguments
    old_text: str | None = None  # what was replaced or removed, as far as the call quoted it
    diff: str | None = None  # the hunks of a unified diff
    marks: Sequence[str] = ()  # of a command: some of `command_effects.MARKS`

    @property
    def lines_added(self) -> int | None:
        return self._lines("+")

    @property
    def lines_removed(self) -> int | None:
        """None for a file that was written whole, since the journal does not hold what was there before."""
        return None if self.action == "written" else self._lines("-")

    @property
    def lines(self) -> list[str]:
        """Its diff or its texts to show, each line with the sign that a diff would give it."""
        if self.diff:
            return self.diff.replace("\r\n", "\n").split("\n")
        texts = ("-", self.old_text), ("+" if self.kind == "memory" else " ", self.text)
        return [f"{sign}{line}" for sign, text in texts if text for line in text.splitlines()]

    def _lines(self, sign: str) -> int | None:
        return None if self.diff is None else f"\n{self.diff}".count(f"\n{sign}")


def kinds_of(tools: Iterable[Span]) -> list[str]:
    """The kind of each change that these calls were recorded with."""
    return [kind for span in tools for kind in span.texts(attr.CHANGE_KINDS) if kind in KINDS]


def changed_itself(span: Span) -> bool:
    """Whether a tool call, or an agent by its totals, changed a memory, a skill or a cron job."""
    return any(kind in span.texts(attr.CHANGE_KINDS) or span.count(attr.TOTAL_CHANGES[kind]) for kind in OWN_KINDS)


def count_text(counts: Mapping[str, int]) -> str:
    """Such as "1 memory change, 2 commands"."""
    return ", ".join(counted(counts[kind], noun) for kind, noun in KINDS.items() if counts.get(kind))
