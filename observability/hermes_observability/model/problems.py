"""Something that does not work, and how to fix it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Problem:
    subject: str  # a settings key such as `destinations.cloud.base_url`, a variable, or a part such as `journal`
    cause: str  # never holds a secret or content
    fix: str = ""
    notice: bool = False  # worth saying, but nothing is broken

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause} {self.fix}".rstrip()
