"""Makes a fork safe while another thread uses a database, as `/trace` does in the agent's process.

A child that inherits an SQLite connection believes that it holds locks which are its parent's. So a fork waits for
such work, and the child closes what it inherited.
"""

import os
import sys
import threading
import time
import weakref

_PATIENCE_SECONDS = 2.0


class ForkAware:
    """An object that a fork waits for. Do what a fork must not interrupt `with self.busy`."""

    def __init__(self) -> None:
        self.busy = threading.RLock()
        _members.add(self)

    def forget(self) -> None:
        """Called in the child: let go of what belongs to the parent."""


class _Forking(threading.local):
    """What the thread that forks has taken."""

    def __init__(self) -> None:
        self.held: list[ForkAware] = []
        self.careful = False


class _Members:
    """The set of this process's ForkAware objects."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._all: weakref.WeakSet[ForkAware] = weakref.WeakSet()
        self._forking = _Forking()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before, after_in_parent=self._release, after_in_child=self._in_child)

    def add(self, member: ForkAware) -> None:
        with self._lock:
            self._all.add(member)

    def _before(self) -> None:
        # `subprocess` runs these handlers when it is given a preexec_fn, but its child goes straight on to exec.
        caller = sys._getframe().f_back
        self._forking.careful = caller is None or caller.f_code.co_name != "_execute_child"
        if self._forking.careful:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            with self._lock:
                members = list(self._all)
            self._forking.held = [m for m in members if m.busy.acquire(timeout=max(0, deadline - time.monotonic()))]

    def _release(self) -> None:
        held, self._forking.held = self._forking.held, []
        for member in held:
            member.busy.release()

    def _in_child(self) -> None:
        if not self._forking.careful:
            return
        self._lock = threading.RLock()
        for member in list(self._all):
            if member in self._forking.held or member.busy.acquire(blocking=False):
                member.forget()
            member.busy = threading.RLock()
        self._forking.held = []


_members = _Members()
databases = ForkAware()  # those that are not ours, opened for one query
