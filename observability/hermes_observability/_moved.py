"""Keeps released names working after they have moved, with a DeprecationWarning that gives the new one.

A package that lost a module calls `serve_moved_modules`, and a module that lost a name calls `serve_moved_names`.
The namespace package has no `__init__.py` to do that in, so each top-level package that is gone keeps a stub.
"""

import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_PACKAGE = "hermes_observability."

#: Released module -> today's.
MODULES = {
    "cli.accounts": "insights.health.destinations",
    "cli.survey": "insights.health.summary",
    "core.assembly": "recording",
    "core.assembly.assembler": "recording.assembler",
    "core.assembly.calls": "recording.calls",
    "core.assembly.drafts": "recording.open_spans",
    "core.assembly.endings": "recording.endings",
    "core.assembly.roster": "recording.open_turns",
    "core.assembly.scribe": "recording.content",
    "core.assembly.tools": "recording.tools",
    "core.attributes": "model.attributes",
    "core.courtesy": "_util.gil_yield",
    "core.cutting": "privacy.cutting",
    "core.destination": "model.destination",
    "core.events": "model.events",
    "core.forks": "_util.forks",
    "core.guard": "_util.guard",
    "core.ids": "model.ids",
    "core.install": "_util.install",
    "core.json_text": "_util.json_text",
    "core.measurements": "model.measurements",
    "core.media": "model.media",
    "core.messages": "model.messages",
    "core.metrics": "model.metrics",
    "core.plain": "_util.jsonable",
    "core.prefix": "_util.prefix",
    "core.pricing": "model.pricing",
    "core.private": "_util.file_permissions",
    "core.problems": "model.problems",
    "core.redaction": "privacy.redaction",
    "core.rollup": "model.rollup",
    "core.secret_fields": "privacy.secret_fields",
    "core.secret_names": "privacy.secret_names",
    "core.secret_rules": "privacy.secret_rules",
    "core.settings": "config.settings",
    "core.spans": "model.spans",
    "core.terminal": "_util.terminal",
    "core.typed": "config.coercion",
    "core.units": "_util.units",
    "core.validation": "config.validation",
    "core.values": "privacy.values",
    "core.variables": "_util.variables",
    "core.version": "_util.version",
    "core.views": "privacy.views",
    "health.activity": "insights.health.activity",
    "health.checks": "insights.health.checks",
    "health.config_file": "config.config_file",
    "health.configuration": "insights.health.configuration",
    "health.connecting": "setup.connecting",
    "health.doctor": "doctor.checkup",
    "health.env_file": "config.env_file",
    "health.files": "config.files",
    "health.footprint": "doctor.footprint",
    "health.installation": "insights.health.installation",
    "health.maskings": "insights.maskings",
    "health.packages": "insights.health.packages",
    "health.presets": "setup.presets",
    "health.probes": "doctor.probes",
    "health.proposal": "setup.proposal",
    "health.questions": "config.questions",
    "health.relay_outputs": "doctor.relay_outputs",
    "health.round_trip": "doctor.round_trip",
    "health.spending": "insights.health.spending",
    "health.storage": "insights.health.storage",
    "health.watch": "watch.report",
    "health.watch_job": "watch.job",
    "health.watch_script": "watch.script",
    "insights.recorded": "journal.fields",
    "otlp.connection": "net.connection",
    "otlp.deadline": "net.deadline",
    "otlp.http": "net.http",
    "otlp.replies": "net.replies",
    "otlp.tls": "net.tls",
    "runtime.catch_up": "recording.catch_up",
    "runtime.crew": "delivery.pool",
    "runtime.discovery": "config.discovery",
    "runtime.identity": "config.user_ids",
    "runtime.inbox": "recording.event_queue",
    "runtime.ledger": "recording.ledger",
    "runtime.placement": "config.placement",
    "runtime.profile": "config.profile",
    "runtime.recorder": "recording.recorder",
    "runtime.runtime": "plugin.runtime",
    "runtime.side_calls": "recording.side_calls",
    "runtime.surroundings": "recording.turn_context",
    "runtime.workers": "delivery.workers",
    "shipping.doubt": "delivery.unconfirmed",
    "shipping.drain": "delivery.drain",
    "shipping.shipper": "delivery.shipper",
    "shipping.splitting": "delivery.splitting",
    "shipping.timing": "delivery.timing",
}

#: Released module -> released name -> today's name: in the same module, or as `module:name`.
NAMES: dict[str, dict[str, str]] = {
    "cli.accounts": {"Account": "DestinationHealth", "accounts": "match_outboxes"},
    "cli.survey": {"Survey": "Health", "survey": "read_health"},
    "core.assembly.drafts": {"Draft": "OpenSpan", "Surroundings": "TurnContext"},
    "core.assembly.roster": {"Roster": "OpenTurns"},
    "core.assembly.scribe": {"Scribe": "ContentRecorder"},
    "health.proposal": {"Wishes": "SetupOptions"},
    "health.storage": {
        name: f"insights.health.destinations:{name}"
        for name in ("BACKLOG", "check_backlog", "check_outbox", "check_pushes", "outboxes_in_use")
    },
    "health.watch": {"Memory": "WatchState"},
    "insights.costs": {"dearest_sessions": "most_expensive_sessions"},
    "journal.outbox": {"Standing": "OutboxState"},
    "journal.outboxes": {"Books": "DeliveryStats", "books": "delivery_stats"},
    "journal.processes": {"Presence": "ProcessLock"},
    "runtime.crew": {"Crew": "WorkerPool"},
    "runtime.inbox": {"Inbox": "EventQueue"},
    "runtime.surroundings": {"HomeSurroundings": "HomeTurnContext"},
    "runtime.workers": {"Courier": "ExportWorker", "Keeper": "MaintenanceWorker", "MetricsCourier": "MetricsWorker"},
    "shipping.doubt": {"Doubts": "UnconfirmedSpans"},
    "viewer.overview": {name: f"viewer._released:{name}" for name in ("Figures", "overview")},
    "viewer.turns": {
        "open_turns": "journal._released:open_turns",
        "select_turns": "viewer._released:select_turns",
        "turn_list": "viewer._released:turn_list",
    },
    "viewer.waterfall": {
        "PHASES": "viewer._released:PHASES",
        "inputs_of": "journal._released:inputs_of",
        "shares": "viewer._released:shares",
    },
    "metrics.push": {"failing": "journal.pushes:failing"},
}

# `watch --install` has copied a script that imports this into users' homes, where they cannot act on a warning.
_QUIET = {"health.watch"}


def _warn(old: str, new: str) -> None:
    frame, level = sys._getframe(2), 3
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen_importlib")):
        # `warn` itself skips the frames of the import machinery, but not those of `import_module`.
        frame, level = frame.f_back, level + ("_bootstrap" not in frame.f_code.co_filename)
    warnings.warn(f"{_PACKAGE}{old} is now {_PACKAGE}{new}", DeprecationWarning, stacklevel=level)


class _MovedModules:
    """An import finder and loader that answers a released path with today's module."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        known = name.startswith(_PACKAGE) and name.removeprefix(_PACKAGE) in MODULES
        return ModuleSpec(name, self) if known else None  # type: ignore[arg-type]  # importlib.abc is slow to import

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix(_PACKAGE)
        if old not in _QUIET:
            _warn(old, MODULES[old])
        sys.modules[module.__name__] = import_module(_PACKAGE + MODULES[old])
        serve_moved_names(module.__name__)


_FINDER = _MovedModules()


def serve_moved_modules() -> None:
    """Make the released paths in MODULES importable."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def serve_moved_names(module_name: str) -> None:
    """Give a module the released names that NAMES has for it."""
    module = sys.modules[module_name]
    current = module.__name__.removeprefix(_PACKAGE)
    released = {
        name: (old, new) for old in NAMES if MODULES.get(old, old) == current for name, new in NAMES[old].items()
    }

    def moved(name: str) -> object:
        if name not in released:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        old, new = released[name]
        place, _, new_name = new.rpartition(":")
        _warn(f"{old}.{name}", f"{place or current}.{new_name}")
        return getattr(import_module(_PACKAGE + (place or current)), new_name)

    if released:
        vars(module)["__getattr__"] = moved
