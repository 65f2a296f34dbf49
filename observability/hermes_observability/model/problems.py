"""Something that does not work, and how to fix it."""

from dataclasses import dataclass, field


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
