"""The plugin's own threads in the test's process, fed with hook calls."""

import threading

from hermes_observability.hermes import hooks
from hermes_observability.hermes.home import current_home
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.plugin.live import Live
from support.hook_calls import Turn
from support.replay import recorded


class Plugin:
    def __init__(self):
        self.live, self.home = Live(), current_home()

    def fire(self, hook, arguments):
        assert hooks.callback(hook, self.live.accept)(**arguments) is None

    def turn(self, session="session", **options):
        return Turn(self.fire, session, **options)

    def spans(self, home=None):
        assert self.live.flush(120)
        return recorded(home or self.home)

    def read(self, query):
        assert self.live.flush(120)
        with Journal(data_directory(self.home), read_only=True) as journal:
            return query(journal)


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("hermes-observability")]
