"""What `status` finds. It reads, and changes nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from importlib import metadata

from hermes_observability._util.install import EXPORT_PACKAGES, RELAY_PACKAGES, install_command
from hermes_observability.cli.accounts import Account, accounts
from hermes_observability.cli.screen import iso_time
from hermes_observability.config.profile import Profile
from hermes_observability.host.home import PLUGIN_NAME
from hermes_observability.journal.database import Journal
from hermes_observability.journal.errors import JournalError
from hermes_observability.journal.losses import noted_losses, recording_losses
from hermes_observability.journal.outbox import Outbox
from hermes_observability.journal.outboxes import delivery_stats
from hermes_observability.journal.processes import recent_processes
from hermes_observability.journal.pushes import PushStatus, failing, push_status
from hermes_observability.journal.recovery import abandoned_turns
from hermes_observability.model.problems import Problem


@dataclass
class Survey:
    profile: Profile
    problems: list[Problem]
    accounts: list[Account]
    set_aside: list[str]
    size: int | None  # None before there is a journal
    recording_losses: Mapping[str, int]
    turns: int | None = None
    last_hook_ns: int | None = None
    abandoned: list[str] = field(default_factory=list)
    pushes: dict[str, tuple[PushStatus, bool]] = field(default_factory=dict)  # and whether it is failing

    @property
    def enabled(self) -> bool:
        return PLUGIN_NAME in self.profile.plugins

    @property
    def ok(self) -> bool:
        return self.enabled and not (
            any(account.state in ("failing", "stranded") for account in self.accounts)
            or any(not problem.notice for problem in self.problems)
            or any(fails for _, fails in self.pushes.values())
        )

    def json(self) -> dict[str, object]:
        journal = {"directory": str(self.profile.directory), "bytes": self.size, "turns": self.turns}
        return {
            "ok": self.ok,
            "enabled": self.enabled,
            "last_hook": iso_time(self.last_hook_ns),
            "journal": {**journal, "set_aside": self.set_aside, "abandoned_turns": self.abandoned},
            "recording_losses": dict(self.recording_losses),
            "destinations": [account.json() | {"metrics": self._push_json(account)} for account in self.accounts],
            "problems": [asdict(problem) for problem in self.problems],
        }

    def push(self, account: Account) -> tuple[PushStatus, bool] | None:
        return self.pushes.get(account.name) if account.spec else None

    def _push_json(self, account: Account) -> dict[str, object] | None:
        if not (found := self.push(account)):
            return None
        status, fails = found
        return {"failing": fails, "last_push": iso_time(status.delivered_ns), "cause": status.cause, "fix": status.fix}


def survey(profile: Profile) -> Survey:
    with Journal(profile.directory, read_only=True) as journal:
        sizes = [path.stat().st_size for path in profile.directory.glob(f"{journal.path.name}*") if path.exists()]
        found = Survey(
            profile,
            [*profile.problems, *_missing_packages(profile)],
            accounts(profile.destinations, ()),
            [str(path) for path in journal.set_aside_files()],
            sum(sizes) if sizes else None,
            noted_losses(profile.directory),
            pushes={spec.name: (PushStatus(), False) for spec in profile.taking("metrics")},
        )
        try:
            _read(journal, found)
        except JournalError as error:
            if error.reason != "missing":
                found.problems.append(error.problem)
                found.accounts = []  # zeros would be a false account
    return found


def _read(journal: Journal, found: Survey) -> None:
    with journal.read() as connection:
        (found.turns,) = connection.execute("SELECT count(*) FROM turns").fetchone()
        found.accounts = accounts(found.profile.destinations, delivery_stats(journal))
        found.recording_losses = recording_losses(journal)
        found.last_hook_ns = next((process.seen_ns for process in recent_processes(journal, 1)), None)
        found.abandoned = sorted({root_id for root_id, _ in abandoned_turns(journal)})
        for spec in found.profile.taking("metrics"):
            found.pushes[spec.name] = push_status(journal, spec), failing(journal, spec)
    found.accounts = [replace(account, unanswered=_unanswered(journal, account)) for account in found.accounts]


def _unanswered(journal: Journal, account: Account) -> bool:
    """Whoever has an attempt under way holds the outbox's lock."""
    if account.books.attempt_ns is None:
        return False
    outbox = Outbox(journal, account.books.id)
    with closing(outbox.lock), outbox.claimed() as ours:
        return ours and outbox.state().attempt_ns is not None


def _missing_packages(profile: Profile) -> Iterator[Problem]:
    types = {spec.type for spec in profile.destinations if spec.signals}
    if missing := _absent(EXPORT_PACKAGES):
        needed = bool(types & {"langfuse", "otlp"}) and any(name.startswith("opentelemetry") for name in missing)
        cause = f"Sending needs {', '.join(missing)}, which this Python lacks."
        yield Problem("packages", cause, f"Run: {install_command()}", notice=not needed)
    if "relay" in types and (missing := _absent(RELAY_PACKAGES)):
        yield Problem("packages", f"This Python lacks {missing[0]}.", f"Run: {install_command(RELAY_PACKAGES)}")


def _absent(requirements: tuple[str, ...]) -> list[str]:
    names = [re.split("[<>=]", requirement)[0] for requirement in requirements]
    return [name for name in names if not list(metadata.distributions(name=name))]
