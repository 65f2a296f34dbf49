"""Changes to a home's config.yaml and .env while a process runs."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from hermes_observability._util.jsonable import Json
from hermes_observability.config.stored_keys import keys_file
from hermes_observability.hermes.home import written_variables

Stamp = tuple[tuple[int, int] | None, ...]


def stamp(home: Path) -> Stamp:
    """A value that changes when one of the files does."""
    return _of_file(home / "config.yaml"), _of_file(home / ".env"), _of_file(keys_file(home))


class EnvEdits:
    """The edits of .env, applied to a process's variables. Hermes itself never unsets one that has left the file."""

    def __init__(self, home: Path, memory: Json = None) -> None:
        """`memory` is from an earlier worker of the same agent, since which the file may have changed."""
        self._home, self._stamp = home, (0, -1) if memory else _of_file(home / ".env")
        self._written: Mapping[str, str] = memory["written"] if memory else {}
        self._edits: dict[str, str | None] = memory["edits"] if memory else {}
        with suppress(OSError, UnicodeError):
            self._written = self._written if memory else written_variables(home)

    def memory(self) -> Json:
        return {"written": self._written, "edits": self._edits}

    def applied_to(self, env: Mapping[str, str]) -> dict[str, str]:
        if (now := _of_file(self._home / ".env")) != self._stamp:
            with suppress(OSError, UnicodeError):  # then Hermes cannot read it either
                old, new = self._written, written_variables(self._home)
                self._edits |= {name: new.get(name) for name in {*old, *new} if old.get(name) != new.get(name)}
                self._written, self._stamp = new, now
        return {name: value for name, value in {**env, **self._edits}.items() if value is not None}


def _of_file(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := path.stat()).st_mtime_ns, status.st_size
    return None
