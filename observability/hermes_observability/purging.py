"""Takes turns back: out of the journal, and out of reach of any later import."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from hermes_observability.config.profile import Profile
from hermes_observability.config.user_ids import Identities
from hermes_observability.hermes.history import History, HistoryError
from hermes_observability.importing.conversations import conversations
from hermes_observability.importing.importer import turns_in
from hermes_observability.importing.outline import AgentRun
from hermes_observability.journal import purges
from hermes_observability.journal.containing import Holders, SoughtText, drop_leftovers, find_text, tables_with
from hermes_observability.journal.database import Journal, dumps
from hermes_observability.journal.errors import Repaired
from hermes_observability.journal.locks import FileLock
from hermes_observability.journal.outboxes import delivery_stats
from hermes_observability.journal.queries import TurnFilter, TurnRow, list_turns
from hermes_observability.journal.retention import purge
from hermes_observability.journal.spend import forget
from hermes_observability.reports.costs import Spend, removed_spend
from hermes_observability.reports.filters import recorded_session


@dataclass(frozen=True)
class PurgeChoice:
    """Which turns go: those that meet every condition that is given."""

    session: str | None = None
    until_ns: int | None = None
    containing: str | None = field(default=None, repr=False)
    user: str | None = None
    sums: bool = False  # their tokens and cost go too


@dataclass(frozen=True)
class PurgePlan:
    """What is about to go, for the user to agree to."""

    turns: Sequence[TurnRow]  # the oldest first
    earlier: Spend  # the sums of turns that are gone already
    files: Sequence[Path]
    bars_history: bool  # turns of Hermes's history may be kept from import


@dataclass(frozen=True)
class PurgeReport:
    """What a purge did, or would do, and what it leaves."""

    dry_run: bool
    turns: int = 0
    wiped: bool | None = None
    unsent_spans: int | None = None
    continuing_sessions: Sequence[str] = ()  # their later turns repeat the earlier ones in their requests
    destinations_with_copies: Sequence[str] = ()
    set_aside_files: Sequence[str] = ()  # that stay
    sums_kept: bool = True  # of tokens and cost, by time, model and provider
    deleted_files: Sequence[str] = ()
    text_remains_in: Sequence[str] = ()
    history_error: str | None = None  # then an import may bring in what the journal never had

    @property
    def complete(self) -> bool:
        return self.wiped is not False and not self.text_remains_in and not self.history_error


class PurgeRefused(Exception):
    """A purge that removed nothing. Its text says why."""


def purge_turns(
    profile: Profile, choice: PurgeChoice, *, dry_run: bool, agrees: Callable[[PurgePlan], bool]
) -> PurgeReport:
    """`agrees` is asked before anything is changed. Raises PurgeRefused and JournalError."""
    with Journal(profile.directory, read_only=dry_run, wal=profile.wal) as journal:
        if not journal.path.exists() and (dry_run or not (profile.home / "state.db").exists()):
            return PurgeReport(dry_run, sums_kept=not choice.sums)
        try:
            return _Purge(profile, journal, choice).run(dry_run, agrees)
        except Repaired:
            return _Purge(profile, journal, choice).run(dry_run, agrees)


class _Purge:
    """One purge, which finds its turns when it is made."""

    def __init__(self, profile: Profile, journal: Journal, choice: PurgeChoice) -> None:
        self._profile, self._journal, self._choice = profile, journal, choice
        self._sought = SoughtText(choice.containing) if choice.containing else None
        self._session = choice.session and recorded_session(journal, choice.session)
        self._identities, self._holders = Identities(profile), Holders()
        self._history_error: str | None = None
        self._by_content = bool(choice.containing or choice.user)
        # Sessions and turns of Hermes's history, in the form that `bar_from_import` takes.
        self._covered = {(self._session or "", "")} if not self._by_content else set()
        self._users_sessions = set[str]()
        if self._by_content and (profile.home / "state.db").exists():
            try:
                self._read_history()
            except HistoryError as error:
                self._history_error = str(error)
        self._where = self._chosen()

    def run(self, dry_run: bool, agrees: Callable[[PurgePlan], bool]) -> PurgeReport:
        journal, choice, where = self._journal, self._choice, self._where
        turns = list_turns(journal, where, sort="oldest")
        # A corrupt file cannot be searched, so it goes whole.
        files = sorted(journal.directory.glob("journal.corrupt-*")) if self._by_content else []
        report = PurgeReport(
            dry_run,
            len(turns),
            continuing_sessions=self._continuing(turns),
            destinations_with_copies=purges.receivers(journal, where),
            set_aside_files=[str(path) for path in journal.set_aside_files() if path not in files],
            sums_kept=not choice.sums,
            deleted_files=list(map(str, files)),
            history_error=self._history_error,
        )
        if dry_run:
            return report
        earlier = removed_spend(journal, where) if choice.sums else Spend()
        bars_history = bool(self._covered) and (self._profile.home / "state.db").exists()
        if not agrees(PurgePlan(turns, earlier, files, bars_history)):
            raise PurgeRefused("Nothing was removed.")
        with closing(FileLock(journal.directory / "locks" / "import")) as lock:
            if not lock.acquire():
                raise PurgeRefused("An import is running, which could bring the turns back. Wait for it to end.")
            return self._carry_out(report, files)

    def _carry_out(self, report: PurgeReport, files: Sequence[Path]) -> PurgeReport:
        journal, choice, unsent = self._journal, self._choice, self._unsent()
        until_ns = min(time.time_ns(), choice.until_ns if choice.until_ns is not None else 2**63)
        purges.bar_from_import(journal, self._covered, until_ns, keep_sums=not choice.sums)
        if choice.sums:
            forget(journal, self._where)
        if self._sought:
            drop_leftovers(journal, self._sought, self._holders)
        purged = purge(journal, self._where)  # also when no turn fits, which finishes an earlier wipe
        for path in files:
            path.unlink(missing_ok=True)
        self._clear_watch()
        remains = self._places_with(self._sought) if self._sought else []
        unsent = self._unsent() - unsent
        return replace(report, turns=purged.turns, wiped=purged.wiped, unsent_spans=unsent, text_remains_in=remains)

    def _read_history(self) -> None:
        """What the purge covers there is noted by ids, so that neither the text nor the user has to be kept."""
        label, choice = self._profile.cleaner().label, self._choice
        with History(self._profile.home) as history:
            for conversation in conversations(history.sessions()):
                if self._session not in (None, session := label(conversation.id)):
                    continue
                if choice.user and any(self._is_user(each.user) for each in conversation.line):
                    self._users_sessions.add(session)
                turns = turns_in(history, conversation)
                self._covered |= {(session, id) for id, run in turns if self._covers(history, session, run)}
            if history.unreadable_rows:
                raise HistoryError(f"A part of Hermes's history in {history.path} cannot be read.")

    def _covers(self, history: History, session: str, run: AgentRun) -> bool:
        choice, sought = self._choice, self._sought
        if choice.until_ns is not None and run.start * 1e9 >= choice.until_ns:
            return False
        if choice.user and not (self._is_user(run.user) if run.user else session in self._users_sessions):
            return False
        return not sought or any(sought.is_in(dumps(each.body)) for each in history.messages(run.message_ids()))

    def _is_user(self, id: str) -> bool:
        return bool(id and self._identities.aliases(id) & self._identities.aliases(self._choice.user or ""))

    def _chosen(self) -> TurnFilter:
        journal, found = self._journal, list[set[int]]()
        if self._sought:
            self._holders = find_text(journal, self._sought)
            found.append(self._holders.turns)
        if self._choice.user:
            ids = list(filter(self._is_user, purges.user_ids(journal)))
            found.append(purges.turns_of_user(journal, ids, self._users_sessions))
        if found:
            return purges.TurnList(session=self._session, until_ns=self._choice.until_ns, rows=set.intersection(*found))
        return TurnFilter(session=self._session, until_ns=self._choice.until_ns)

    def _continuing(self, turns: Sequence[TurnRow]) -> list[str]:
        if (until_ns := self._choice.until_ns) is None:
            return []
        sessions = sorted({turn.session_id for turn in turns})
        return [id for id in sessions if list_turns(self._journal, TurnFilter(session=id, since_ns=until_ns), limit=1)]

    def _unsent(self) -> int:
        return sum(entry.lost.get("purged", 0) for entry in delivery_stats(self._journal))

    def _clear_watch(self) -> None:
        """Remove the watch's notes if they have the text or the user. It then reports once more what is still wrong."""
        from hermes_observability.health.watch.report import STATE_FILE

        choice, path = self._choice, self._journal.directory / STATE_FILE
        texts = [choice.containing, *(self._identities.aliases(choice.user) if choice.user else ())]
        if any(_has(path, SoughtText(text)) for text in texts if text):
            path.unlink()

    def _places_with(self, sought: SoughtText) -> list[str]:
        """Gives the places that have the text and that a purge may not change, such as an audit log in our folder."""
        journal = self._journal
        places = [f"the journal's table `{table}`" for table in tables_with(journal, sought, self._holders)]
        for path in filter(Path.is_file, sorted(journal.directory.rglob("*"))):
            if not path.name.startswith(journal.path.name) and path.parent.name != "prices" and _has(path, sought):
                places.append(str(path))
        return places


def _has(path: Path, sought: SoughtText) -> bool:
    with suppress(FileNotFoundError), path.open(encoding="utf-8", errors="replace") as file:
        return any(map(sought.is_in, file))
    return False
