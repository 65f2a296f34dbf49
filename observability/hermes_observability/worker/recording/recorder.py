"""Hook calls into spans, and spans into the journal."""

from __future__ import annotations

import os
import socket
import sys
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from hermes_observability._util.guard import log, report
from hermes_observability._util.times import ClockWatch
from hermes_observability._util.version import VERSION
from hermes_observability.config.edits import EnvEdits
from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.hermes.conversation_secrets import ConversationSecrets
from hermes_observability.hermes.credentials import StoredCredentials
from hermes_observability.hermes.hooks import Arguments
from hermes_observability.hermes.translation import Translator
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.losses import JOURNAL, count_loss
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.processes import AgentProcess, ProcessLock, note_clock_step
from hermes_observability.journal.writer import Writer
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.model.problems import Problem
from hermes_observability.model.spans import Json, Origin, Span
from hermes_observability.otlp.environment import resource_from_environment
from hermes_observability.privacy.known import KnownSecrets
from hermes_observability.worker.recording.assembler import Assembler
from hermes_observability.worker.recording.content import ContentRecorder
from hermes_observability.worker.recording.side_calls import SideCalls
from hermes_observability.worker.recording.turn_context import HomeTurnContext

_BEAT_NS = 5 * 10**9


class Recorder:
    """The way from hook calls to committed spans, on one thread. `details` describe the plugin, for `doctor`.

    `env` has the agent's variables; by default they are this process's. `memory` is that of the agent's last worker.
    """

    def __init__(
        self,
        home: Path,
        env: Mapping[str, str] | None,
        details: Mapping[str, Json],
        agent: AgentProcess | None = None,
        memory: Mapping[str, Json] | None = None,
    ) -> None:
        memory = memory or {}
        self.journal = Journal(data_directory(home), patience=2)
        #: Spans that are assembled, and not yet in the journal.
        self.pending: list[Span] = []
        self.losses: Counter[str] = Counter()
        self.outboxes: Mapping[int, DestinationSpec] = {}
        self.opening = 0  # of the journal, in which `outboxes` hold
        self._home, self._details, self._translator = home, details, Translator()
        self._process_lock = ProcessLock(self.journal, agent)
        self._writer = Writer(self.journal, self._process_lock.id)
        self._side_hooks = "post_auxiliary_call" in details.get("hooks", ())
        self._side_calls = SideCalls(self.journal, hooked=self._side_hooks)
        self._said: set[Problem] = set()
        # A key that is replaced stays in the conversations that have it.
        self._secrets: set[str] = set(memory.get("secrets", ()))
        self._own, self._credentials = KnownSecrets(self._secrets), StoredCredentials(home)
        self._conversations = ConversationSecrets(home)
        self._active_ns = self._beat_ns = 0
        self._env, self._edits = os.environ if env is None else env, EnvEdits(home, memory.get("env"))
        self._clock, self._set_back_ns, self._clock_steps = ClockWatch(), 0, list[float]()
        self._assembler = Assembler(*self._load(self._edits.applied_to(self._env)))
        self._assembler.recall(memory.get("turns", ()))

    @property
    def busy(self) -> bool:
        return self._assembler.busy

    @property
    def idle(self) -> bool:
        """Whether there is nothing to do until the next call."""
        return not (self.busy or self.pending or self._side_calls.waiting)

    def open_turns(self) -> set[str]:
        """Their root ids."""
        return self._assembler.open_turns()

    def memory(self) -> dict[str, Json]:
        """What the agent's next worker must know, and cannot read in the journal."""
        return {"secrets": list(self._secrets), "env": self._edits.memory(), "turns": self._assembler.memory()}

    def handle(self, hook: str, at: int, arguments: Arguments) -> str | None:
        """The root id of the turn that the call belongs to."""
        root_id = None
        try:
            self._follow_clock(at)
            if "_env" in arguments:
                self._refresh(arguments["_env"])
            elif hook == "on_session_start":
                self._side_calls.session_started(str(arguments.get("session_id")))
            if hook in ("pre_llm_call", "post_tool_call"):
                self._know(self._credentials.changed())
            if event := self._translator.event(hook, at, arguments):
                root_id = self._assembler.handle(event)
        except Exception:
            report(f"reading {hook}")
            self.losses["events_unreadable"] += 1
        self._active_ns = at
        self.pending += self._assembler.take()
        return root_id

    def tick(self, now_ns: int) -> None:
        """Call it only when no call is waiting, or a turn would seem quiet that is not."""
        self._follow_clock(now_ns)
        self._follow_settings()
        self._assembler.tick(now_ns)
        self.pending += self._assembler.take()
        if self._assembler.busy:
            self._active_ns = now_ns

    def close_turns(self, now_ns: int) -> None:
        self._follow_clock(now_ns)
        self._follow_settings()
        self._assembler.close_all(now_ns)
        self.pending += self._assembler.take()

    def commit(self, *, final: bool = False) -> list[Span]:
        """The spans written. After a JournalError nothing is lost, and it can be called again."""
        if (opening := self.journal.opening()) != self.opening:
            self._announce()
            self.opening = opening
        spans = self.pending
        if spans:
            self._record(spans)
            self.pending = []
            self._side_calls.note(spans)
            self._content.release_ended()
        if self.losses:
            with self.journal.write() as connection:
                for reason, count in self.losses.items():
                    count_loss(connection, JOURNAL, reason, count)
            self.losses.clear()
        while self._clock_steps:
            note_clock_step(self.journal, self._clock_steps[0])
            del self._clock_steps[0]
        self._side_calls.work(self.profile, self._content.label, final=final)
        if abs(self._active_ns - self._beat_ns) > (0 if final else _BEAT_NS):
            self._process_lock.beat(self._active_ns)
            self._beat_ns = self._active_ns
        return spans

    def let_go(self) -> None:
        """Free the requests that running turns keep, to compare the next one with."""
        self._content.let_go()

    def close(self) -> None:
        self.journal.close()
        self._process_lock.leave()

    def _record(self, spans: list[Span]) -> None:
        try:
            self._writer.record(spans, self.outboxes)
        except JournalError:
            raise
        except Exception:
            if len(spans) == 1:
                report("writing a span")
                self.losses["unwritten"] += 1
            else:  # so that a fault of ours costs one span, and not all that follow
                self._record(spans[: len(spans) // 2])
                self._record(spans[len(spans) // 2 :])

    def _follow_clock(self, at: int) -> None:
        """Calls that were queued before the clock was set back lie in its future."""
        self._set_back_ns += self._clock.set_back_by()
        if self._set_back_ns and at <= time.time_ns():
            self._assembler.clock_set_back(self._set_back_ns)
            self._clock_steps.append(self._set_back_ns / 1e9)
            self._set_back_ns = 0

    def _follow_settings(self) -> None:
        if self.profile.outdated:
            self._refresh(self._env)

    def _refresh(self, given: Mapping[str, str]) -> None:
        """A gateway runs for weeks, so it takes up changed settings and keys."""
        self._env, env = given, self._edits.applied_to(given)
        if self.profile.outdated or _relevant(env) != self._loaded:
            self.pending += self._assembler.take()
            self._assembler.configure(*self._load(env))

    def _load(self, env: Mapping[str, str]) -> tuple[ContentRecorder, HomeTurnContext]:
        self.profile: Profile = load_profile(self._home, env)
        self._loaded = _relevant(env)
        self.journal.wal, self.opening = self.profile.wal, 0
        for problem in self.profile.problems:
            if problem not in self._said:
                self._said.add(problem)
                log.warning("%s", problem)
        keep_content = self.profile.settings.capture == "full"
        self._know(self.profile.secrets)
        self._content = ContentRecorder(
            self.profile.cleaner(self._own), self._conversations, keep_content=keep_content, losses=self.losses
        )
        return self._content, HomeTurnContext(self.profile, self._content.label, needs_ledger=not self._side_hooks)

    def _know(self, secrets: set[str]) -> None:
        self._secrets |= secrets
        self._own.update(secrets)

    def _announce(self) -> None:
        profile, label = self.profile, self._content.label
        hermes = str(self._details.get("hermes_version") or "")
        resource = {"service.name": "hermes-agent", "service.version": hermes, "host.name": socket.gethostname()}
        resource |= resource_from_environment(profile.env)
        details = {
            **self._details,
            "version": VERSION,
            "copy": str(Path(__file__).resolve().parents[1]),
            "python": sys.executable,
            "destinations": [spec.name for spec in profile.destinations if spec.signals],
            "problems": [str(problem) for problem in profile.problems],
        }
        with self.journal.write():
            origin = Origin(_working_directory(), {label(k): label(v) for k, v in resource.items() if v})
            self._process_lock.announce(origin, details)
            self.outboxes = bind(self.journal, profile.taking("traces"), self._process_lock.id)


def _relevant(env: Mapping[str, str]) -> dict[str, str]:
    """Hermes rewrites these at every turn."""
    return {name: value for name, value in env.items() if not name.startswith(("HERMES_SESSION_", "HERMES_CRON_"))}


def _working_directory() -> str:
    try:
        return str(Path.cwd())
    except OSError:  # it has been deleted
        return ""
