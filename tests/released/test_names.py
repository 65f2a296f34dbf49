"""A program written against a released name keeps working. names.txt was taken from 9d4ca27."""

import inspect
import subprocess
import sys
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import pytest

from support.public_names import members, parameters

RELEASED = defaultdict(list)
for line in Path(__file__).with_name("names.txt").read_text().splitlines():
    module, _, rest = line.partition(":")
    RELEASED[module].append(rest.split())


def accepts(now, released):
    """Whether each call that fitted the released parameters fits those of today."""

    def positional(names):
        return [name.rstrip("=") for name in names if name[0] not in ":*"]

    optional = {name.strip(":=") for name in now if name.endswith("=") or name[0] == "*"}
    required = {name.strip(":=") for name in now} - optional
    return (
        positional(now)[: len(positional(released))] == positional(released)
        and {name.strip(":=") for name in released} <= optional | required
        and required <= {name.strip(":") for name in released if not name.endswith("=")}
    )


def fault(module, path, *released):
    *classes, name = path.split(".")
    owner = module
    for part in classes:
        owner = getattr(owner, part, None)
    if not (hasattr(owner, name) or (inspect.isclass(owner) and name in members(owner))):
        return f"{path} is gone"
    now = parameters(getattr(owner, name)) if released else []
    return None if accepts(now, released) else f"{path} took {released}, and now takes {now}"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", RELEASED)
def test_every_released_name_is_there_and_takes_its_arguments(name):
    module = import_module(f"hermes_observability.{name}")
    assert [found for entry in RELEASED[name] if (found := fault(module, *entry))] == []


@pytest.mark.parametrize("now", [["b", "a"], ["a"], ["a", "b"], ["a", "b=", "c"], ["a", ":b="]])
def test_the_comparison_notices_a_changed_signature(now):
    assert not accepts(now, ["a", "b="])


def warnings_of(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("core.spans import Span", "model.spans"),
        ("core import attributes", "model.attributes"),
        ("core.assembly.scribe import Scribe", "recording.content.ContentRecorder"),
        ("runtime.crew import Crew", "delivery.pool.WorkerPool"),
        ("shipping.timing import Timing", "delivery.timing"),
        ("otlp.http import HttpClient", "net.http"),
        ("journal.outboxes import Books", "journal.outboxes.DeliveryStats"),
    ],
)
def test_an_old_path_works_as_the_first_import_and_names_the_new_one(statement, advice):
    warned = warnings_of(f"from hermes_observability.{statement}")
    assert "DeprecationWarning" in warned and f"hermes_observability.{advice}" in warned


@pytest.mark.parametrize(
    "statement", ["health.watch import report", "viewer.server import routes", "host.home import current_home"]
)
def test_the_copies_in_users_homes_get_no_warning(statement):
    assert (
        warnings_of(
            f"import warnings; warnings.simplefilter('error', DeprecationWarning)\n"
            f"from hermes_observability.{statement}"
        )
        == ""
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_old_path_gives_the_same_module_and_leaves_it_unchanged():
    old, new = (import_module(f"hermes_observability.{name}.spans") for name in ("core", "model"))
    assert old is new and new.__spec__.name == "hermes_observability.model.spans"
