"""Checks settings so that a wrong key costs only itself, and gets one message with the likely fix."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from types import MappingProxyType
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from hermes_observability.config.coercion import bare, fields_of, spelling, tidy
from hermes_observability.model.problems import Problem

M = TypeVar("M", bound=BaseModel)
Keys = tuple[str, ...]

_NOT_A_MAPPING = ("model_type", "dict_type", "model_attributes_type")
_MAPPING_FIX = "Write `key: value` lines, indented below it, with a space after each colon."


class Options(BaseModel):
    """A section of the settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

    #: For a key that has a safe value: words that suggest an unknown or misplaced key was meant to do its job.
    lookalikes: ClassVar[Mapping[str, tuple[str, ...]]] = {}


@dataclass(frozen=True, slots=True)
class _Fault:
    """One mistake in the settings."""

    keys: Keys  # what to take out; empty when nothing can be saved
    subject: Keys
    cause: str
    fix: str
    unknown: bool
    value: object


def validate(
    model: type[M], raw: object, where: str, *, safe: Mapping[str, object] = MappingProxyType({})
) -> tuple[M | None, list[Problem]]:
    """A wrong key gets its value in `safe` (by dotted key), else its default. None if a required one is wrong."""
    tidied = tidy(model, {} if raw is None else raw, safe)
    data: dict[str, Any] = tidied if isinstance(tidied, dict) else {}
    problems: list[Problem] = []
    if not isinstance(tidied, dict):
        held = _hold(data, safe)
        problems.append(Problem(where or "settings", f"This must be a mapping.{held}", _MAPPING_FIX))
    removed: set[Keys] = set() if isinstance(tidied, dict) else {(key,) for key in fields_of(model)}
    while True:
        try:
            return model.model_validate(data), problems
        except ValidationError as error:
            faults = {fault.subject: fault for fault in (_fault(model, data, each) for each in error.errors())}
        fresh = [fault for fault in faults.values() if fault.subject not in removed]
        hopeless = any(not fault.keys or fault.keys in removed for fault in faults.values())
        for fault in faults.values():
            _remove(data, fault.keys)
            removed.add(fault.keys)
        for fault in fresh:
            held = _hold(data, {key: safe[key] for key in _endangered(model, data, fault, safe)})
            subject = ".".join(filter(None, (where, *map(shown, fault.subject)))) or "settings"
            problems.append(Problem(subject, fault.cause + held, fault.fix))
        if hopeless:
            return None, problems


def shown(key: str) -> str:
    """A key for a message. A slip of the hand can make a key out of a secret."""
    plain = re.fullmatch(r"[\w./@ -]{1,64}(:[\w.-]{1,12})?", key) and not re.search(r"[^\W_]{20}|-[0-9a-f]{12}", key)
    return key if plain else "(key not shown)"


def _fault(model: type[BaseModel], data: object, error: ErrorDetails) -> _Fault:
    keys: Keys = ()
    kind: Any = model
    parent: Any = None
    for step in error["loc"]:
        if not (isinstance(data, dict) and isinstance(step, str) and step in data):
            break
        keys, data, parent = (*keys, step), data[step], kind
        kind = bare(get_args(kind)[1]) if get_origin(kind) in (dict, Mapping) else fields_of(kind).get(step)
    if error["type"] == "missing":
        return _Fault(keys, (*keys, str(error["loc"][-1])), "This is required.", "Add it.", False, data)
    if error["type"] == "extra_forbidden" and keys:
        return _Fault(keys, keys, "This is not a setting here.", _key_fix(keys[-1], fields_of(parent)), True, data)
    return _Fault(keys, keys, *_explain(error, kind), False, data)


def _key_fix(key: str, fields: Mapping[str, Any]) -> str:
    if spelling(key) in fields:
        return f"`{spelling(key)}` is given twice: keep one."
    if f"{spelling(key)}_env" in fields:
        return f"Did you mean `{spelling(key)}_env`, the name of a variable that holds the value?"
    nested = {f"{name}.{inner}": f"{name}: {{{inner}: ...}}" for name in fields for inner in fields_of(fields[name])}
    inner = {dotted.partition(".")[2]: form for dotted, form in nested.items()}
    forms = inner | nested | {name: name for name in fields}
    if close := get_close_matches(spelling(key), forms, n=1):
        return f"Did you mean `{forms[close[0]]}`?"
    return f"Check its indentation. The keys here are {', '.join(fields)}."


def _explain(error: ErrorDetails, kind: Any) -> tuple[str, str]:
    if error["type"] in _NOT_A_MAPPING:
        return "This must be a mapping.", _MAPPING_FIX
    if error["type"] == "string_type" and not isinstance(error["input"], dict | list | None):
        return "YAML does not read this as text, and may have changed it.", "Put it in quotes."
    if error["type"] in ("value_error", "assertion_error"):
        cause, _, fix = error["msg"].partition(", ")[2].partition(". ")
        return cause.rstrip(".") + ".", fix
    cause = error["msg"].replace("Input should", "This must").partition(", unable to")[0] + "."
    if get_origin(kind) is Literal and isinstance(error["input"], str):
        close = get_close_matches(error["input"].lower(), [str(choice) for choice in get_args(kind)], n=1)
        return cause, f"Did you mean `{close[0]}`?" if close else "Choose one of them."
    if kind in (int, float) and error["type"].endswith(("_parsing", "_type")):
        return cause, "Write digits alone, with no unit or comma."
    return cause, "Write true or false." if kind is bool else "Correct it, or remove it to get the default."


def _endangered(model: type[BaseModel], data: dict[str, Any], fault: _Fault, safe: Mapping[str, object]) -> list[str]:
    """The safe keys that the user may have been trying to set."""
    if not fault.keys:
        return []
    dotted = ".".join(fault.keys)
    typed = [spelling(key) for key in (fault.keys[-1], *_keys_in(fault.value))]
    found = []
    for key in safe:
        section, _, name = key.rpartition(".")
        words = (name, *(model.lookalikes.get(key, ()) if issubclass(model, Options) else ()))
        if section and name in data.get(section, ()):
            continue
        if fault.unknown:
            meant = fault.keys[0] in words or any(_resembles(each, word) for each in typed for word in words)
        else:
            meant = dotted == section or (not section and any(each in words for each in (fault.keys[0], *typed)))
        if meant or dotted == key:
            found.append(key)
    return found


def _resembles(typed: str, word: str) -> bool:
    return word in typed or bool(get_close_matches(word, [typed, *re.split(r"[_.:]", typed)], n=1, cutoff=0.7))


def _keys_in(value: object, depth: int = 3) -> Iterator[object]:
    if depth and isinstance(value, Mapping):
        for key, item in value.items():
            yield key
            yield from _keys_in(item, depth - 1)


def _remove(data: dict[str, Any], keys: Keys) -> None:
    for key in keys[:-1]:
        data = data.get(key, {})
    if keys:
        data.pop(keys[-1], None)


def _hold(data: dict[str, Any], values: Mapping[str, object]) -> str:
    """Sets these dotted keys, and says so."""
    for dotted, value in values.items():
        *sections, name = dotted.split(".")
        target = data
        for section in sections:
            target = target.setdefault(section, {})
        target[name] = value
    held = " and ".join(f"`{key}` is {str(value).lower()}" for key, value in values.items())
    return f" To be safe, {held} until this is fixed." if held else ""
