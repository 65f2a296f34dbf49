"""A worker from start to end. It takes its locks and reads the pipe before it imports anything slow."""

from __future__ import annotations

import gc
import logging
import os
import signal
import time
from collections import Counter
from pathlib import Path

from hermes_observability.agent.wire import WorkerReply
from hermes_observability.journal import folder
from hermes_observability.worker.connection import AgentConnection, LogHandler

_LEAVING_SECONDS = 0.2  # for an agent that was leaving just as we failed, and did not hear of it


def main() -> int:
    """The exit code."""
    agent = AgentConnection()
    signal.signal(signal.SIGTERM, lambda *_: agent.terminate())
    if (hello := agent.read_hello()) is None:
        return 1
    home, process = Path(hello["home"]), hello["agent"][0]
    directory = folder.data_directory(home)
    _running, recording = folder.hold(directory, "worker", process), folder.hold(directory, "process", process)
    logging.getLogger("hermes_observability").addHandler(LogHandler(agent, home))
    agent.listen()
    agent.reply(WorkerReply.STARTED, True)
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # looking for them reads every installed package's metadata
    try:
        from hermes_observability.worker.loop import Loop

        loop = Loop(agent, hello, recording)
        gc.freeze()
        gc.enable()
        loop.run()
    except BaseException as error:  # a library may raise SystemExit
        agent.reply(WorkerReply.STARTED, False)
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        logging.getLogger("hermes_observability.internal").exception("The worker failed. Hermes is not affected.")
        agent.say(cause)
        folder.note_worker_failure(directory, cause)
        time.sleep(_LEAVING_SECONDS)
        if not folder.is_held(directory, "agent", process):  # or the agent gives it all to the next worker
            folder.note_lost(directory, Counter(writer_failed=1, events_dropped=agent.waiting_calls()))
        return 1
    return 0
