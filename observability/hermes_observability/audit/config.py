"""Destinations of type `file`."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import Field

from hermes_observability.audit.destination import AuditDestination
from hermes_observability.audit.files import Rotation
from hermes_observability.config.settings import DESTINATION_SAFE, DestinationOptions
from hermes_observability.config.validation import validate
from hermes_observability.model.destination import Destination, DestinationSpec, Found, Unavailable
from hermes_observability.model.problems import Problem

TYPE = "file"
FILE_NAME = "audit.jsonl"
_SAFE = {**DESTINATION_SAFE, "max_chars": 100, "keep": 0}


class AuditOptions(DestinationOptions):
    """The settings of a destination of type `file`."""

    path: str = Field(description=f"The log, from `/` or `~`. After a closing slash, `{FILE_NAME}` is added.")
    megabytes: float = Field(default=100, gt=0, le=1_000_000, description="The size at which a new file is begun.")
    keep: int = Field(default=10, ge=0, description="How many full files are kept. 0 keeps them all.")

    lookalikes = {**DestinationOptions.lookalikes, "keep": ("backup", "files", "retain", "retention", "rotate")}


@dataclass(frozen=True, slots=True)
class AuditTarget:
    """The `options` of the spec."""

    path: Path
    rotation: Rotation
    obstacle: Problem | None = None


def from_settings(name: str, raw: Mapping[str, object], env: Mapping[str, str]) -> Found:
    where = f"destinations.{name}"
    options, problems = validate(AuditOptions, raw, where, safe=_SAFE)
    if options is None:
        return Found(problems=problems)
    path = Path(os.path.expanduser(options.path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if options.path.endswith(("/", os.sep)):
        path /= FILE_NAME
    obstacle = _obstacle(f"{where}.path", path)
    target = AuditTarget(path, Rotation(round(options.megabytes * 1e6), options.keep), obstacle)
    spec = DestinationSpec(
        name=name,
        type=TYPE,
        address=os.path.normpath(path),
        project="",
        connect=partial(_connect, target),
        view=options.view(),
        sample_rate=options.sample_rate,
        signals=frozenset({"traces"} if options.enabled else ()),
        options=target,
    )
    return Found([spec], [*problems, obstacle] if obstacle and options.enabled else problems)


def from_environment(env: Mapping[str, str]) -> Found:
    return Found()


def taken_by(spec: DestinationSpec, env: Mapping[str, str], plugins: Collection[str]) -> str | None:
    return None


def _obstacle(subject: str, path: Path) -> Problem | None:
    if "${" in str(path):
        return Problem(subject, "It names a variable that is not set.", "Set it in Hermes's .env file.")
    if not str(path).isprintable():
        return Problem(subject, "It holds a control character.", "Put a path with backslashes in single quotes.")
    if not path.is_absolute():
        return Problem(subject, "It is relative, and Hermes runs in many folders.", "Start it with / or ~/.")
    return None


def _connect(target: AuditTarget, state: Path) -> Destination:
    if target.obstacle:
        raise Unavailable(f"{target.obstacle.subject}: {target.obstacle.cause}", target.obstacle.fix)
    return AuditDestination(target.path, target.rotation)
