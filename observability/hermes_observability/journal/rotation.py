"""Hands an outbox's turns to the one for the same project under new keys.

An outbox is made from the settings alone, so it is known by its public key. Its link, which the backend gives, has the
project's id: two outboxes of one destination with the same link are for the same project.
"""

from __future__ import annotations

from contextlib import closing

from hermes_observability.journal.outbox import OTHER_KEYS, Outbox
from hermes_observability.journal.outboxes import move

_REROUTE = """UPDATE turns SET routes = json_remove(json_set(routes, :new,
    ifnull(nullif(json_extract(routes, :new), 0), min(json_extract(routes, :old), 1 + :content))), :old)
  WHERE json_extract(routes, :old) > 0"""


def take_over(outbox: Outbox, *, content: bool) -> None:
    """What waited for the old keys now waits here, and what was sent with them counts as sent here."""
    journal = outbox.journal
    query = f"SELECT other.id FROM outboxes, {OTHER_KEYS} AND outboxes.id = ? AND other.link = outboxes.link"
    with journal.read() as connection:
        others = [other for (other,) in connection.execute(query, (outbox.id,))]
    for other in others:
        with closing(Outbox(journal, other).lock) as lock:
            if not lock.acquire(0):
                continue  # a process with the old keys is sending
            with outbox.write() as connection:
                move(journal, other, outbox.id, content=content)
                connection.execute(_REROUTE, {"old": f'$."{other}"', "new": f'$."{outbox.id}"', "content": content})
                connection.execute("UPDATE OR REPLACE unverified SET outbox = ? WHERE outbox = ?", (outbox.id, other))
