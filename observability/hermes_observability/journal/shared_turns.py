"""Finds the turns that a cloned profile has from its original, so that a report on both counts them once."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import combinations

from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.model import attributes as attr


def hide_shared_turns(journals: Mapping[str, Journal]) -> None:
    """Leave such turns to the profile that recorded them, or else to the first. The keys are the profiles' names."""
    hidden = dict.fromkeys(journals, 0)
    for first, second in combinations(journals, 2):
        with suppress(JournalError):  # reading that journal will say what is wrong with it
            row, recorded_by = _last_shared(journals[first], journals[second])
            copy = first if recorded_by == second else second
            hidden[copy] = max(hidden[copy], row)
    for name, row in hidden.items():
        if row:
            journals[name].hide_turns_through(row)


def _last_shared(one: Journal, other: Journal) -> tuple[int, str | None]:
    """Its row, or 0, and its profile. Rows are never used again, so two copies agree up to a row and no further."""
    last = 0
    with one.read() as ours, other.read() as theirs:
        bounds = theirs.execute("SELECT (SELECT min(id) FROM turns), (SELECT max(id) FROM turns)").fetchone()
        for row, root_id in ours.execute("SELECT id, root_id FROM turns WHERE id BETWEEN ? AND ? ORDER BY id", bounds):
            if same := theirs.execute("SELECT root_id = ? FROM turns WHERE id = ?", (root_id, row)).fetchone():
                if not same[0]:
                    break
                last = row
        shared = ours.execute("SELECT shared FROM turns WHERE id = ? AND json_valid(shared)", (last,)).fetchone()
    return last, json.loads(shared[0]).get(attr.PROFILE) if shared else None
