"""Reads values as people type them and YAML parses them, guided by the field that each is meant for."""

import re
from collections.abc import Mapping
from datetime import date
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel


def spelling(key: object) -> str:
    return re.sub(r"[\s-]+", "_", str(key).strip().lower())


def bare(annotation: Any) -> Any:
    """The type itself, without `Annotated` and `| None`."""
    if get_origin(annotation) is Annotated:
        return bare(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        options = [option for option in get_args(annotation) if option is not NoneType]
        return bare(options[0]) if len(options) == 1 else annotation
    return annotation


def fields_of(annotation: Any) -> dict[str, Any]:
    """The keys of a section and their types; empty for anything else."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {field.alias or name: bare(field.annotation) for name, field in annotation.model_fields.items()}
    return {}


def tidy(kind: Any, value: object, strict: Mapping[str, object], path: str = "") -> object:
    """A copy in the form that pydantic expects. A blank means the default, except at the dotted keys in `strict`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if isinstance(value, Mapping):
        if fields := fields_of(kind):
            return _section(fields, value, strict, path)
        if origin in (dict, Mapping) and bare(arguments[1]) is not object:
            return {str(key).strip(): tidy(bare(arguments[1]), item, {}) for key, item in value.items()}
        return {str(key): item for key, item in value.items()}
    if origin in (list, tuple, set, frozenset):
        items = value if isinstance(value, list | tuple | set | frozenset) else [value]
        item_kind = bare(arguments[0])
        # Spaces at the ends of a pattern count.
        return [
            item if item_kind is str and isinstance(item, str) else tidy(item_kind, item, {})
            for item in items
            if item is not None
        ]
    return _scalar(kind, value)


def _section(
    fields: Mapping[str, Any], raw: Mapping[object, object], strict: Mapping[str, object], path: str
) -> dict[str, object]:
    section: dict[str, object] = {}
    for typed, value in raw.items():
        key = spelling(typed)
        if key not in fields or key in section or (key != typed and key in raw):
            section[str(typed)] = value
        elif (value is not None and value != "") or path + key in strict:
            section[key] = tidy(fields[key], value, strict, f"{path}{key}.")
    return section


def _scalar(kind: Any, value: object) -> object:
    if isinstance(value, bool):
        # pydantic would read `days: yes` as one day.
        return str(value) if kind in (int, float) else value
    if isinstance(value, str) and kind is not object:
        text = value.strip()
        choices = get_args(kind) if get_origin(kind) is Literal else ()
        return next((choice for choice in choices if spelling(choice) == spelling(text)), text)
    if kind is str and type(value) in (int, date):
        return str(value)
    return value
