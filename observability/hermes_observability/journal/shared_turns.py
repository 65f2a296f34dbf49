"""Finds what a cloned profile has from its original, so that a report on both counts it once."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations, permutations

from hermes_observability.journal.copies import are_related, is_untouched_copy, last_copied_turn
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.spend import AMOUNTS, KEY
from hermes_observability.model import attributes as attr

_EVERY_ROW = 2**63 - 1
# Spans are reached through their turns.
_VIEWS = """CREATE TEMP VIEW turns AS SELECT * FROM main.turns WHERE id > {row};
  CREATE TEMP VIEW tool_use AS SELECT * FROM main.tool_use WHERE turn > {row};
  CREATE TEMP VIEW spend AS SELECT * FROM main.spend WHERE turn > {row};
  CREATE TEMP VIEW spend_totals AS SELECT * FROM temp.spend;
  CREATE TEMP VIEW spend_history AS {history};"""
# Pricing moves calls to another row of their quarter of an hour, so one that is all the original's goes whole.
_OWN_HISTORY = f"""SELECT {KEY}, {", ".join(f"whole.{name} - ifnull(part.{name}, 0) AS {name}" for name in AMOUNTS)}
  FROM main.spend_history AS whole LEFT JOIN copied_history AS part USING ({KEY})
  WHERE whole.calls > ifnull(part.calls, 0) AND (SELECT total(calls) FROM copied_history WHERE start_s = whole.start_s)
    < (SELECT total(calls) FROM main.spend_history WHERE start_s = whole.start_s)"""
_COUNTS = "start_s, calls, prompt_tokens, output_tokens"
_QUARTERS = f"""SELECT start_s, sum(calls), sum(prompt_tokens), sum(output_tokens), max(kept) FROM
  (SELECT 1 AS kept, {_COUNTS} FROM spend_totals UNION ALL SELECT 0, {_COUNTS} FROM spend_history) GROUP BY start_s"""


@dataclass
class _Shared:
    """What one journal leaves to the others."""

    row: int = 0  # its turns up to this one
    quarters: set[int] = field(default_factory=set)  # the history of these quarters of an hour

    def views(self) -> str:
        history = f"SELECT * FROM main.spend_history WHERE start_s NOT IN ({','.join(map(str, self.quarters))})"
        return _VIEWS.format(row=self.row, history=history)


def hide_shared_turns(journals: Mapping[str, Journal]) -> None:
    """Leave such turns, and their sums once they are gone, to the original. The keys are the profiles' names."""
    views: dict[str, str] = {}
    for (name, copy), (_, original) in permutations(journals.items(), 2):
        with suppress(JournalError):  # reading that journal will say what is wrong with it
            if is_untouched_copy(copy, original):
                views[name] = _VIEWS.format(row=_EVERY_ROW, history="SELECT * FROM main.spend_history WHERE 0")
            elif (row := last_copied_turn(copy, original)) is not None:
                views.setdefault(name, _VIEWS.format(row=row, history=_OWN_HISTORY))
    views |= _by_comparing({name: journal for name, journal in journals.items() if name not in views})
    for name, script in views.items():
        journals[name].read_through(script)


def _by_comparing(journals: Mapping[str, Journal]) -> dict[str, str]:
    """For copies that an older version first wrote to, or whose original is gone.

    Turns are left to the profile that recorded them, or else to the first.
    """
    shared = {name: _Shared() for name in journals}
    for first, second in combinations(journals, 2):
        with suppress(JournalError):
            row, recorded_by = _last_shared(journals[first], journals[second])
            if not (row or are_related(journals[first], journals[second])):
                continue
            copy, original = (first, second) if recorded_by == second else (second, first)
            shared[copy].row = max(shared[copy].row, row)
            theirs = _quarters(journals[original])
            for sums, has_turns in _quarters(journals[copy]).items():
                if sums in theirs:
                    shared[original if has_turns and not row else copy].quarters.add(sums[0])
    return {name: each.views() for name, each in shared.items() if each != _Shared()}


def _quarters(journal: Journal) -> dict[tuple[int, ...], bool]:
    """The start and the sums of each quarter of an hour, and whether the journal still has a turn of it."""
    with journal.read() as connection:
        return {row[:-1]: bool(row[-1]) for row in connection.execute(_QUARTERS)}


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
