"""The workers of this process, one for each Hermes home, and which of them a hook call belongs to."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from hermes_observability._util.guard import guarded, report
from hermes_observability.agent.exits import ExitWatch, handover
from hermes_observability.agent.hooks import prepare
from hermes_observability.agent.supervisor import Supervisor
from hermes_observability.agent.wire import STOPS, Notice
from hermes_observability.hermes.home import current_home, scoped_environment, secret_scope
from hermes_observability.hermes.hooks import Arguments
from hermes_observability.hermes.loading import raw_settings
from hermes_observability.hermes.stopping import may_stop
from hermes_observability.journal import folder

_IDS_KEPT = 5000
_AFTER_THE_WORK = ("on_session_finalize", "on_session_reset", "on_session_end", "subagent_stop")
_ISOLATED_EXIT_SECONDS = 2.0


class BudgetGuard(Protocol):
    """A guard that sees a home's hook calls before its worker does."""

    def note(self, hook: str, at: int, arguments: Arguments) -> str:
        """The hook that the worker is to hear of, or "" for none."""


class Live:
    """The plugin in a running Hermes. It starts nothing until the first hook call."""

    def __init__(self) -> None:
        self.settings: Mapping[str, object] = {}
        self.details: Mapping[str, Any] = {}
        #: Given a home and what its worker shares. None where no call could be stopped.
        self.make_guard: Callable[[Path, Mapping[str, object]], BudgetGuard] | None = None
        self._guards: dict[Supervisor, BudgetGuard] = {}
        self._exits = ExitWatch(self.shut_down)
        self._lock = threading.RLock()
        self._by_home: dict[Path, Supervisor] = {}
        self._by_id: dict[str, Supervisor] = {}
        self._local_session: str | None = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def accept(self, hook: str, at: int, arguments: Arguments) -> None:
        if (supervisor := self.supervisor_of(hook, arguments)) is not None:
            prepare(hook, arguments)
            if STOPS not in supervisor.shared or (hook := self._guard(supervisor, hook, at, arguments)):
                supervisor.put(hook, at, arguments)
            if not self._exits.armed:
                self._exits.arm()

    def accept_in_isolation(self, hook: str, at: int, arguments: Arguments) -> None:
        """The process of isolated plugins ends without notice, and a side call can still come after this sign of it."""
        self.accept(hook, at, arguments)
        if hook == "on_session_finalize" and arguments.get("reason") == "shutdown":
            self._notify(Notice.LEAVING)
            self.flush(_ISOLATED_EXIT_SECONDS)

    def supervisor_of(self, hook: str, arguments: Arguments) -> Supervisor | None:
        """That of the call's home. None for a call that says nothing unless a worker is running."""
        return self._by_id.get(arguments.get("turn_id") or "") or self._find(hook, arguments)

    def setting(self, name: str) -> object:
        return self.settings.get(name)

    def local_session(self) -> str | None:
        """The session of the last turn in this process's REPL."""
        from hermes_observability.hermes.state import first_session

        return self._local_session and first_session(current_home(), self._local_session)

    def flush(self, timeout: float) -> bool:
        """Wait until all that is queued now is in the journal."""
        deadline = time.monotonic() + timeout
        return all(each.flush(max(0, deadline - time.monotonic())) for each in list(self._by_home.values()))

    def ship_now(self) -> None:
        self._notify(Notice.WAKE)

    def shut_down(self) -> None:
        """One wait for all homes. A later turn starts afresh."""
        with guarded("shutting down"):
            began = time.monotonic()
            with self._lock:
                supervisors, self._by_home = list(self._by_home.values()), {}
            for supervisor in supervisors:
                supervisor.begin_exit()
            for supervisor in supervisors:
                supervisor.await_exit(began, handover(self.settings))

    def _guard(self, supervisor: Supervisor, hook: str, at: int, arguments: Arguments) -> str:
        """If the guard fails, the call goes through and is recorded."""
        if self.make_guard is None:
            return hook
        try:
            with self._lock:
                if supervisor not in self._guards:
                    self._guards[supervisor] = self.make_guard(supervisor.home, supervisor.shared)
            return self._guards[supervisor].note(hook, at, arguments)
        except Exception as error:
            report("holding the budget")
            cause = f"The plugin failed with {type(error).__name__}. Hermes's errors.log has the details."
            folder.note_budget_failure(folder.data_directory(supervisor.home), cause)
            return hook

    def _notify(self, notice: Notice) -> None:
        for supervisor in list(self._by_home.values()):
            supervisor.notify(notice)

    def _find(self, hook: str, arguments: Arguments) -> Supervisor | None:
        """A subagent's thread, or that of a script's tools, knows nothing of its profile. Their ids do."""
        session, turn, task = (str(arguments.get(name) or "") for name in ("session_id", "turn_id", "task_id"))
        child = str(arguments.get("child_session_id") or "")
        with self._lock:
            inherited = self._by_id.get(f"child {child or session}")
            supervisor = (
                inherited
                or self._by_id.get(str(arguments.get("parent_turn_id") or "") if hook == "subagent_start" else "")
                or (self._by_id.get(f"task {task}") if not (turn or session) else None)
                or self._of_home(create=hook not in _AFTER_THE_WORK or bool(turn))
            )
            if supervisor is not None:
                for key in (turn, turn and task and f"task {task}", child and f"child {child}"):
                    self._remember(key, supervisor)
            if hook == "on_session_reset":
                self._local_session = None
            elif hook == "pre_llm_call" and arguments.get("platform") == "cli" and not inherited:
                self._local_session = session
        return supervisor

    def _of_home(self, *, create: bool) -> Supervisor | None:
        home = current_home()
        if create and home not in self._by_home:
            self._by_home[home] = Supervisor(home, scoped_environment(secret_scope()), self.details)
            if self.make_guard and may_stop(raw_settings()):  # if it is set later, the worker says so
                self._by_home[home].shared[STOPS] = True
        found = self._by_home.get(home)
        return found if found and (create or not found.idle) else None

    def _remember(self, key: str, supervisor: Supervisor) -> None:
        if key:
            self._by_id[key] = supervisor
            if len(self._by_id) > _IDS_KEPT:
                del self._by_id[next(iter(self._by_id))]

    def _reset(self) -> None:
        """A forked child has none of its parent's threads, and must not finish its parent's turns."""
        for supervisor in self._by_home.values():
            supervisor.forget()
        self._lock, self._by_home, self._by_id, self._local_session = threading.RLock(), {}, {}, None
