"""Lists the public names of the installed package, as tests/released/names.txt holds them.

After a release: cd tests && python -m support.public_names >> released/names.txt, and remove repeated lines.
"""

import ast
import dataclasses
import inspect
from importlib import import_module

from support.environments import ROOT


def parameters(value):
    """The parameter names of a function or class in order, with `=` after those that have a default."""
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return []
    marks = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**", "KEYWORD_ONLY": ":"}
    return [marks.get(p.kind.name, "") + p.name + ("" if p.default is p.empty else "=") for p in found]


def members(cls):
    """The methods, properties, constants and fields of a class, inherited ones too."""
    return {*dir(cls), *(field.name for field in (dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()))}


def _defined(body):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in getattr(node, "targets", None) or [node.target]:
                yield from ((name.id, node) for name in ast.walk(target) if isinstance(name, ast.Name))


def _lines(prefix, owner, body):
    for name, node in dict(_defined(body)).items():
        if name.startswith("_") or (inspect.isclass(owner) and name not in members(owner)):
            continue
        value = getattr(owner, name, None)
        described = not isinstance(node, ast.Assign | ast.AnnAssign) and callable(value)
        yield " ".join([prefix + name, *(parameters(value) if described else ())])
        if isinstance(node, ast.ClassDef):
            yield from _lines(f"{prefix}{name}.", value, node.body)


def listed():
    for root in ROOT.glob("*/hermes_observability"):
        for path in root.rglob("*.py"):
            module = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
            if not module.startswith("_"):
                body = ast.parse(path.read_bytes()).body
                yield from _lines(f"{module}:", import_module(f"hermes_observability.{module}"), body)


if __name__ == "__main__":
    print(*sorted(set(listed())), sep="\n")
