"""Released queries of the viewer that nothing here uses any more. `_moved.NAMES` serves them."""

import sqlite3

from hermes_observability.journal.content import DAMAGED, ContentReader
from hermes_observability.journal.database import Journal
from hermes_observability.journal.processes import alive
from hermes_observability.journal.queries import TurnRow
from hermes_observability.model.spans import Json

_INPUTS = """SELECT span_id, json_object('input', json_extract(content, '$.input')) FROM spans
  WHERE turn = ? AND kind NOT IN ('model', 'turn') AND json_type(content, '$.input') IS NOT NULL"""


def open_turns(journal: Journal) -> dict[int, bool]:
    with journal.read() as connection:
        owners = connection.execute("SELECT DISTINCT turn, owner FROM spans WHERE owner IS NOT NULL").fetchall()
    living = {turn: True for turn, owner in owners if alive(journal.directory, owner)}
    return {turn: False for turn, _ in owners} | living


def inputs_of(connection: sqlite3.Connection, turn: TurnRow) -> dict[str, Json]:
    reader, inputs = ContentReader(), {}
    for span_id, reference in connection.execute(_INPUTS, (turn.id,)).fetchall():
        try:
            inputs[span_id] = reader.read(connection, turn.session_id, reference)["input"]
        except DAMAGED:
            inputs[span_id] = "unreadable"
    return inputs
