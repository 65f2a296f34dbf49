"""Which outbox is a destination's, and how much of a turn goes into it."""

import sqlite3

from hermes_observability.model.destination import DestinationSpec
from hermes_observability.model.ids import sampled


def route(spec: DestinationSpec, trace_id: str) -> int:
    """A value of `turns.routes`."""
    return 0 if not sampled(trace_id, spec.sample_rate) else 2 if spec.view.capture == "full" else 1


def identity(spec: DestinationSpec) -> tuple[str, str, str]:
    return spec.type, spec.address, spec.project


def outbox_of(connection: sqlite3.Connection, spec: DestinationSpec, process: str | None) -> int:
    """Made if need be. Where the settings give no link, the one that the destination gave stays."""
    connection.execute(
        """INSERT INTO outboxes (type, address, project, name, link, process) VALUES (?, ?, ?, ?, ?, ?)
           ON CONFLICT (type, address, project)
           DO UPDATE SET name = excluded.name, link = ifnull(nullif(excluded.link, ''), link),
             process = ifnull(excluded.process, process)""",
        (*identity(spec), spec.name, spec.link, process),
    )
    query = "SELECT id FROM outboxes WHERE type = ? AND address = ? AND project = ?"
    return int(connection.execute(query, identity(spec)).fetchone()[0])
