"""The runtimes of this process, one for each Hermes home, and which of them a hook call belongs to."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hermes_observability._util import forks
from hermes_observability._util.guard import guarded, log
from hermes_observability.hermes.home import current_home, secret_scope
from hermes_observability.hermes.hooks import Arguments
from hermes_observability.plugin.exits import ExitWatch
from hermes_observability.plugin.runtime import Runtime

_IDS_KEPT = 5000
_AFTER_THE_WORK = ("on_session_finalize", "on_session_reset", "on_session_end", "subagent_stop")


class Live:
    def __init__(self) -> None:
        self.settings: Mapping[str, object] = {}
        self.details: Mapping[str, Any] = {}
        self._exits = ExitWatch(self.shut_down)
        self._lock = threading.RLock()
        self._by_home: dict[Path, Runtime] = {}
        self._by_id: dict[str, Runtime] = {}
        self._local_session: str | None = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def accept(self, hook: str, at: int, arguments: Arguments) -> None:
        runtime = self._by_id.get(arguments.get("turn_id") or "") or self._find(hook, arguments)
        if runtime is not None and not runtime.stopping:
            runtime.queue.put(hook, at, arguments)
            if not runtime.started:
                runtime.start()
        if not self._exits.armed and runtime is not None:
            self._exits.arm()

    def setting(self, name: str) -> object:
        return self.settings.get(name)

    def local_session(self) -> str | None:
        """The session of the last turn in this process's REPL."""
        from hermes_observability.hermes.state import first_session

        return self._local_session and first_session(current_home(), self._local_session)

    def flush(self, timeout: float) -> bool:
        """Wait until all that is queued now is in the journal."""
        deadline = time.monotonic() + timeout
        late = [r for r in list(self._by_home.values()) if not r.flush(max(0, deadline - time.monotonic()))]
        return not late

    def ship_now(self) -> None:
        for runtime in list(self._by_home.values()):
            runtime.ship_now()

    def shut_down(self) -> None:
        """One wait for all homes and destinations, the disk first. A later turn starts afresh."""
        with guarded("shutting down"):
            began = time.monotonic()
            with self._lock:
                runtimes, self._by_home = list(self._by_home.values()), {}
            for runtime in runtimes:
                runtime.begin_exit()
            for runtime in runtimes:
                runtime.await_disk(began)
            for runtime in runtimes:
                runtime.ship_now()
            for runtime in runtimes:
                runtime.await_delivery(began)

    def _find(self, hook: str, arguments: Arguments) -> Runtime | None:
        """A subagent's thread, or that of a script's tools, knows nothing of its profile. Their ids do."""
        session, turn, task = (str(arguments.get(name) or "") for name in ("session_id", "turn_id", "task_id"))
        child = str(arguments.get("child_session_id") or "")
        with self._lock:
            inherited = self._by_id.get(f"child {child or session}")
            runtime = (
                inherited
                or self._by_id.get(str(arguments.get("parent_turn_id") or "") if hook == "subagent_start" else "")
                or (self._by_id.get(f"task {task}") if not (turn or session) else None)
                or self._of_home(create=hook not in _AFTER_THE_WORK or bool(turn))
            )
            if runtime is not None:
                for key in (turn, turn and task and f"task {task}", child and f"child {child}"):
                    self._remember(key, runtime)
            if hook == "on_session_reset":
                self._local_session = None
            elif hook == "pre_llm_call" and arguments.get("platform") == "cli" and not inherited:
                self._local_session = session
        return runtime

    def _of_home(self, *, create: bool) -> Runtime | None:
        home = current_home()
        if create and home not in self._by_home:
            if not forks.sound():
                log.warning("This process was forked while the journal was in use, and so records no traces.")
                return None
            self._by_home[home] = Runtime(home, secret_scope(), self.details)
        return self._by_home.get(home)

    def _remember(self, key: str, runtime: Runtime) -> None:
        if key:
            self._by_id[key] = runtime
            if len(self._by_id) > _IDS_KEPT:
                del self._by_id[next(iter(self._by_id))]

    def _reset(self) -> None:
        """A forked child has none of its parent's threads, and must not finish its parent's turns."""
        self._lock, self._by_home, self._by_id, self._local_session = threading.RLock(), {}, {}, None
