"""The tokens of a side call that Hermes's hook reports without any.

Where a task has the `api_mode` of the Anthropic or the Responses format, the hook reads the usage in the wrong form.
Hermes's ledger, which it writes just after the hook, has the right counts as running totals.
"""

from __future__ import annotations

import time
from dataclasses import astuple
from pathlib import Path

from hermes_observability.hermes.state import ledger_rows
from hermes_observability.model.events import SideCall
from hermes_observability.model.spans import Usage

_MISREAD = ("anthropic_messages", "codex_responses")
_PATIENCE_SECONDS = 0.5  # from the end of the call
_TASKS_KEPT = 1000


class SideUsage:
    """Takes a call's usage from the growth of the ledger, when exactly that one call explains it."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._seen: dict[tuple[str, str, str], list[int]] = {}  # calls, then the fields of Usage

    def of(self, call: SideCall) -> Usage | None:
        # For the provider `anthropic` the ledger makes the same mistake. A streamed call names no model.
        if call.route.api_mode not in _MISREAD or call.route.provider == "anthropic" or not call.response.model:
            return None
        key, ended = (call.source.session, call.task, call.response.model), call.source.at / 1e9
        while not (totals := self._totals(key, since=ended - call.seconds)):
            if not 0 <= time.time() - ended < _PATIENCE_SECONDS:
                return None
            time.sleep(0.02)
        before, self._seen[key] = self._seen.pop(key, [0] * len(totals)), totals
        if len(self._seen) > _TASKS_KEPT:
            del self._seen[next(iter(self._seen))]
        calls, *tokens = (now - then for now, then in zip(totals, before, strict=True))
        return Usage(*tokens) if calls == 1 else None

    def _totals(self, key: tuple[str, str, str], since: float) -> list[int] | None:
        """None until they include a call that ended after `since`."""
        rows = [row for row in ledger_rows(self._home, key[:1]) or () if (row.task, row.route.model) == key[1:]]
        if not any((row.last_seen or 0) >= since for row in rows):
            return None
        return list(map(sum, zip(*((row.calls, *astuple(row.usage)) for row in rows), strict=True)))
