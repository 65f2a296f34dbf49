"""Something that does not work and how to fix it, and the reasons for which something is dropped."""

from dataclasses import dataclass, field

LOSS_REASONS = {
    "rejected": "spans that the backend refused",
    "vanished": "spans that the backend accepted four times, and never stored",
    "too_large": "spans too large for the backend even without content",
    "expired": "spans past `retention.days` that could not be sent in the days after",
    "size_cap": "spans still unsent when the journal reached `retention.megabytes`",
    "purged": "spans purged before they were sent",
    "unreadable": "spans whose row in the journal could not be read",
    "corrupt": "spans in the part of a corrupt journal that could not be read",
    "events_dropped": "hook calls left unread at exit, or dropped because the queue in memory was full",
    "events_unreadable": "hook calls that could not be understood",
    "content_pressure": "hook calls or spans kept without their content, because the queue in memory was full",
    "content_at_exit": "spans kept without their larger content, because exit could not wait for it",
    "content_unreadable": "fields left out because they could not be read or redacted",
    "content_size_cap": "unsent spans that lost their content at `retention.megabytes`",
    "unwritten": "spans that never reached the journal, because it could not be written",
    "writer_failed": "failures of the worker, each of which may have cost a hook call",
}


@dataclass(frozen=True, slots=True)
class Problem:
    """What is wrong, where, and what to do. Tell problems apart by `subject` and `rival`, never by their words."""

    subject: str  # a settings key such as `destinations.cloud.base_url`, a variable, or a part such as `journal`
    cause: str  # never holds a secret or content
    fix: str = ""
    notice: bool = False  # worth saying, but nothing is broken
    rival: str | None = field(default=None, compare=False)  # the plugin to which a destination is left

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause} {self.fix}".rstrip()
