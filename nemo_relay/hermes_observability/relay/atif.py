"""ATIF files. `send` converts turns and stages them on disk; `flush` merges them into their sessions' files."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from hermes_observability.model.destination import DELIVERED, Result, Verdict
from hermes_observability.model.spans import Json, Span
from hermes_observability.relay.files import alone_in, probe, resolved, write_json, writing_to
from hermes_observability.relay.runner import Failed, Relay, RelayDestination
from hermes_observability.relay.steps import Converted, convert
from hermes_observability.relay.targets import AtifTarget
from hermes_observability.relay.trajectory import Trajectory, TrajectoryPart, subagents

_NO_FILE = "A late score or side call is left out, because its session's trajectory was moved away or is damaged."
_EXPORT = "`hermes trace export --format atif` writes all that the journal has of the session."


class _Damaged(Failed):
    """A session's file that cannot be read as a trajectory."""

    def __init__(self, path: Path) -> None:
        cause = f"{path} is damaged or is no ATIF trajectory, so it is not replaced."
        super().__init__(Verdict.BLOCKED, cause, f"Move it away. {_EXPORT}")


class AtifDestination(RelayDestination):
    """A destination that keeps an ATIF file for each session."""

    def __init__(self, target: AtifTarget, relay: Relay, state: Path) -> None:
        self._target, self._relay, self._staged = target, relay, state / "staged"

    def send(self, spans: Sequence[Span]) -> Result:
        try:
            # While nothing could be written, the turns are better kept in the journal, where they are counted.
            for directory in {resolved(self._target.directory, span) for span in spans}:
                with writing_to(directory, relative=not self._target.directory.is_absolute()):
                    probe(directory)
            sessions: dict[tuple[Path, str], list[Converted]] = defaultdict(list)
            for turn in convert(self._relay, spans):
                sessions[resolved(self._target.directory, turn.spans[0]), turn.spans[0].session_id].append(turn)
            lost = sum(self._take(*place, turns) for place, turns in sessions.items())
        except Failed as failure:
            return failure.result
        return Result(Verdict.DELIVERED, _NO_FILE, _EXPORT, refused=lost) if lost else DELIVERED

    def flush(self) -> Result:
        """A file that cannot be written does not hold back the others."""
        result = DELIVERED
        for folder in sorted(self._staged.glob("*")):
            try:
                with writing_to(folder):
                    self._publish(folder)
            except Failed as failure:
                result = failure.result
        return result

    def _take(self, directory: Path, session_id: str, turns: Sequence[Converted]) -> int:
        """How many spans are lost."""
        place = {"directory": str(directory), "session_id": session_id}
        folder, parts = self._staged / _digest(place), [part for turn in turns for part in turn.parts]
        with writing_to(folder):
            if any(part["steps"] for part in parts) or any(folder.glob("*.json")):
                for turn in turns:
                    name = f"{turn.spans[0].root_id}-{_digest([span.span_id for span in turn.spans])}.json"
                    write_json(folder / name, place | {"parts": turn.parts})
                return 0
            # Without a step they can only join a file. Only `send` can count a loss, so they are not left to `flush`.
            with suppress(_Damaged):
                if publish(self._target, directory, session_id, parts):
                    return 0
        return sum(len(turn.spans) for turn in turns)

    def _publish(self, folder: Path) -> None:
        if staged := [json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))]:
            parts = (part for each in staged for part in each["parts"])
            publish(self._target, Path(staged[0]["directory"]), staged[0]["session_id"], parts)
        shutil.rmtree(folder)


def publish(target: AtifTarget, directory: Path, session_id: str, parts: Iterable[TrajectoryPart]) -> list[Path]:
    """Add the parts to what the session's file holds. Gives the files written. Raises Failed."""
    with writing_to(directory), alone_in(directory):
        return _merge(target, directory, session_id, parts)


def _merge(target: AtifTarget, directory: Path, session_id: str, parts: Iterable[TrajectoryPart]) -> list[Path]:
    session = Trajectory(session_id, target)
    path, earlier = _file_of(target, directory, session_id)
    if earlier:
        try:
            session.load(earlier)
        except (LookupError, TypeError, AttributeError):
            raise _Damaged(path) from None
    for part in parts:
        session.add(part)
    if not session.has_steps:  # a late score or side call, after the file was moved away
        return []
    document = session.document()
    documents = {}
    for subagent in subagents(document) if target.subagents_alone else ():
        name = subagent["session_id"] if subagent["session_id"] != session_id else subagent["trajectory_id"]
        own_path, theirs = _file_of(target, directory, name, subagent["session_id"])
        if theirs != subagent and len(theirs.get("steps", ())) <= len(subagent["steps"]):
            documents[own_path] = subagent
    for place, each in {path: document, **documents}.items():
        with writing_to(place):
            write_json(place, each)
    return [path, *documents]


def _file_of(target: AtifTarget, directory: Path, name: str, session_id: str | None = None) -> tuple[Path, Json]:
    """Another session may have the name: a template may lack {session_id}, and a file system may ignore case."""
    usual = directory / target.filename(name)
    spare = usual.with_stem(f"{usual.stem}-{_digest(name)}")
    if not spare.exists() and (session_id is None or "{session_id}" in target.template):
        earlier = _read(usual)
        if not earlier or earlier["session_id"] == (session_id or name):
            return usual, earlier
    return spare, _read(spare)


def _read(path: Path) -> Json:
    try:
        with writing_to(path):
            text = path.read_bytes() if path.exists() else b""
        document = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError):
        raise _Damaged(path) from None
    if document != {} and not (isinstance(document, dict) and {"session_id", "steps"} <= document.keys()):
        raise _Damaged(path)
    return document


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
