"""The plugin in the test's process, with a real worker, fed with hook calls."""

import threading

from hermes_observability.agent.hooks import callback
from hermes_observability.agent.live import Live
from hermes_observability.hermes.home import current_home
from hermes_observability.journal.database import Journal, data_directory
from support.hook_calls import Turn
from support.replay import recorded
from support.sandbox import wait_until


class Plugin:
    def __init__(self):
        self.live, self.home = Live(), current_home()

    def fire(self, hook, arguments):
        assert callback(hook, self.live.accept)(**arguments) is None

    def turn(self, session="session", **options):
        return Turn(self.fire, session, **options)

    @property
    def supervisor(self):
        return self.live.supervisor_of("", {})

    def worker_pid(self):
        return wait_until(lambda: self.supervisor.worker_pid, "a worker")

    def spans(self, home=None):
        assert self.live.flush(120)
        return recorded(home or self.home)

    def read(self, query):
        assert self.live.flush(120)
        with Journal(data_directory(self.home), read_only=True) as journal:
            return query(journal)

    def exit(self):
        """As the agent's exit, and then wait until its workers have ended too."""
        self.live.shut_down()
        wait_until(lambda: not our_threads(), "the workers to end")


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("hermes-observability")]
