"""Types of destination that are one class each, as other packages add them through an entry point."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, ClassVar

from hermes_observability.config.settings import DESTINATION_SAFE, DestinationOptions, variable
from hermes_observability.config.stored_keys import SET_IT
from hermes_observability.config.validation import shown, validate
from hermes_observability.model.destination import Destination, DestinationSpec, Found, Unavailable
from hermes_observability.model.problems import Problem

GROUP = "hermes_observability.destinations"
_OURS = [EntryPoint("exporter", "hermes_observability.otlp.exporter:ExporterDestination", GROUP)]
_SAFE = {**DESTINATION_SAFE, "max_chars": 100}


class CustomDestination(Destination):
    """The base of a package's own type of destination. Override `send`, and whatever else the backend needs.

    An instance is made on a background thread, and may raise `Unavailable`. `send([])` should check the address and
    the keys and store nothing: `hermes trace doctor` calls it.
    """

    #: Its settings. One whose name ends in `_env` names a variable, which must be set, and whose value is masked.
    Options: ClassVar[type[DestinationOptions]] = DestinationOptions

    def __init__(self, options: Any, env: Mapping[str, str], state: Path) -> None:
        self.options = options  #: an instance of `Options`
        self.env = env  #: the profile's variables, those of its .env file included
        self.state = state  #: a folder of its own, not yet made


def installed_types() -> dict[str, EntryPoint]:
    return {entry.name.lower(): entry for entry in (*entry_points(group=GROUP), *_OURS)}


class CustomType:
    """The type of a CustomDestination. Its outbox belongs to its name, since we do not know its address."""

    def __init__(self, entry: EntryPoint) -> None:
        self._entry = entry

    def from_settings(self, name: str, raw: Mapping[str, object], env: Mapping[str, str]) -> Found:
        """After a mistake the spans wait: a default in place of a mistyped setting could send them anywhere."""
        where = f"destinations.{shown(name)}"
        kind, problems = self._load(where)
        if problems:
            raw = {key: value for key, value in raw.items() if key in DestinationOptions.model_fields}
        options, mistakes = validate(kind.Options, raw, where, safe=_SAFE)
        problems += mistakes
        if options is None:
            return Found(problems=problems)
        values = {key: variable(env, key) or "" for key in _variables(options)}
        unset = (key for key, value in values.items() if not value and options.enabled)
        problems += [Problem(where, f"The variable {shown(key)} is not set.", SET_IT) for key in unset]
        spec = DestinationSpec(
            name=name,
            type=self._entry.name.lower(),
            address=name,
            project="",
            connect=partial(_refuse, problems[0]) if problems else partial(kind, options, env),
            view=options.view(),
            sample_rate=options.sample_rate,
            signals=frozenset({"traces"} if options.enabled else ()),
            secrets=tuple(value for value in values.values() if len(value) >= 8),
            options=(options.model_dump(), values, problems),
        )
        return Found([spec], problems)

    def from_environment(self, env: Mapping[str, str]) -> Found:
        return Found()

    def taken_by(self, spec: DestinationSpec, env: Mapping[str, str], plugins: Collection[str]) -> str | None:
        return None

    def _load(self, where: str) -> tuple[type[CustomDestination], list[Problem]]:
        try:
            kind = self._entry.load()
        except Exception as error:
            cause = f"{self._entry.value} cannot be imported ({type(error).__name__}: {error})."
        else:
            if isinstance(kind, type) and issubclass(kind, CustomDestination):
                return kind, []
            cause = f"{self._entry.value} is not a subclass of hermes_observability.api.CustomDestination."
        return CustomDestination, [Problem(f"{where}.type", cause, "Update or reinstall that package.")]


def _variables(options: DestinationOptions) -> Iterator[str]:
    for key, value in options:
        if key.endswith("_env") and value:
            yield from map(str, value.values() if isinstance(value, dict) else [value])


def _refuse(problem: Problem, state: Path) -> Destination:
    raise Unavailable(f"{problem.subject}: {problem.cause}", problem.fix)
