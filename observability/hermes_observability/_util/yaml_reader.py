"""Reads YAML 1.1 as Hermes does: with PyYAML, or with ruamel.yaml, which is all that newer Hermes comes with."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, TypeAlias

#: A node of either library's syntax tree. Both have `id` (scalar, sequence or mapping), `value` and `start_mark`.
Node: TypeAlias = Any


class InvalidYaml(ValueError):
    """Text that is not YAML. The parser's own message is left out: it quotes the line, which may hold a key."""

    def __init__(self, error: Exception) -> None:
        mark = getattr(error, "problem_mark", None)
        super().__init__("not valid YAML" + (f" near line {mark.line + 1}" if mark else ""))


def load(source: str | bytes) -> Any:
    """The document's value. Raises InvalidYaml."""
    with _parser() as parser:
        return parser.load(source)


def compose(source: str | bytes) -> Node | None:
    """The document as it was written, with repeated keys and line numbers. Raises InvalidYaml."""
    with _parser() as parser:
        return parser.compose(source)


class _PyYaml:
    """PyYAML behind ruamel.yaml's interface. It is preferred because its C parser is many times faster."""

    def __init__(self) -> None:
        import yaml

        self._yaml, self._loader = yaml, getattr(yaml, "CSafeLoader", yaml.SafeLoader)

    def load(self, source: str | bytes) -> Any:
        return self._yaml.load(source, self._loader)

    def compose(self, source: str | bytes) -> Node | None:
        return self._yaml.compose(source, self._loader)


@contextmanager
def _parser() -> Iterator[Any]:
    parser: Any
    if find_spec("yaml"):
        parser = _PyYaml()
    else:
        from ruamel.yaml import YAML

        parser = YAML(typ="safe", pure=True)
        parser.version = (1, 1)
    try:
        yield parser
    except Exception as error:  # beside their own errors, both let ValueError and RecursionError through
        raise InvalidYaml(error) from None
