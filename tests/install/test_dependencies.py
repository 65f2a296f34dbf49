"""pyproject.toml declares what the code imports, and nothing else."""

import ast
import sys
import tomllib
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.environments import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SOURCES = [*ROOT.glob("*/hermes_observability/**/*.py"), *ROOT.glob("dashboard/*.py")]
# The host is never our dependency, and the dashboards are built before they are shipped.
UNDECLARED = {"hermes-agent", "grafana-foundation-sdk"}
# Modules of newer Hermes, which the installed one lacks, are imported only here.
HOST = ROOT / "observability" / "hermes_observability" / "hermes"


def imports(path):
    """Dotted names. `from a import b` gives `a.b`, since `b` may be a module of another distribution."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (each.value for each in node.args[:1] if isinstance(each, ast.Constant))


def owners():
    """The distribution of each installed module. Several share the namespaces `google` and `opentelemetry`."""
    found = {}
    for distribution in metadata.distributions():
        name = canonicalize_name(distribution.name)
        for line in (distribution.read_text("RECORD") or "").splitlines():
            if (file := line.partition(",")[0]).endswith((".py", ".so")):
                *folders, last = file.split("/")
                found[".".join([*folders, last.partition(".")[0]]).removesuffix(".__init__")] = name
    return found


def owner(name, known):
    while name and name not in known:
        name = name.rpartition(".")[0]
    return known.get(name)


def test_we_declare_what_we_import_and_import_what_we_declare():
    known, ours = owners(), {*sys.stdlib_module_names, "hermes_observability"}
    found = [(path, name) for path in SOURCES for name in imports(path) if name.partition(".")[0] not in ours]
    assert [name for path, name in found if not owner(name, known) and not path.is_relative_to(HOST)] == []
    imported = {owner(name, known) for _, name in found} - {None}
    requirements = [*PROJECT["dependencies"], *sum(PROJECT["optional-dependencies"].values(), [])]
    assert imported - UNDECLARED == {canonicalize_name(Requirement(line).name) for line in requirements}
