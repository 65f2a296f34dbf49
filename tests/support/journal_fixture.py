"""Writes a journal of today's format into tests/journal/formats/, for every later version to open.

    python -m support.journal_fixture      in tests/, once for each new format

Beside N.db it writes N.json, with what can be read from it. Neither is changed once the format is released.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from hermes_observability.demo.turn import PRICES
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.outboxes import delivery_stats
from hermes_observability.journal.queries import list_turns
from hermes_observability.journal.schema import MIGRATIONS
from hermes_observability.reports.costs import costs
from hermes_observability.worker.recording.recorder import Recorder
from support.environments import ROOT
from support.replay import calls_of, configure, recorded, replay_into

FOLDER = ROOT / "tests" / "journal" / "formats"
SETTINGS = {"prices": PRICES, "destinations": {"kept": {"type": "otlp", "endpoint": "http://127.0.0.1:9"}}}


def readable(home):
    with Journal(data_directory(home), read_only=True) as journal:
        found = {
            "turns": [asdict(turn) for turn in list_turns(journal)],
            "spans": [asdict(span) for span in recorded(home)],
            "books": [asdict(each) for each in delivery_stats(journal)],
            "costs": costs(journal, "model").total._asdict(),
        }
    return json.loads(json.dumps(found))


def main():
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        configure(home, SETTINGS)
        replay_into(home, "demo", "approval_manual", "anthropic_messages", "provider_rejects_401", "cron")
        killed = Recorder(home, None, {})
        for call in calls_of("oneshot_sigterm")[0][0]:
            killed.handle(*call)
        killed.commit()
        killed.close()
        path = data_directory(home) / "journal.db"
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.executescript("""
                UPDATE processes SET host = 'host', directory = '"/home/user"', details = '{}',
                  resource = json_set(resource, '$."host.name"', 'host');
                VACUUM;
            """)
        (FOLDER / f"{len(MIGRATIONS)}.json").write_text(json.dumps(readable(home), separators=(",", ":")) + "\n")
        shutil.copyfile(path, FOLDER / f"{len(MIGRATIONS)}.db")


if __name__ == "__main__":
    main()
