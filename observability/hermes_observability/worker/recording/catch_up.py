"""What earlier processes left undone."""

from hermes_observability.config.profile import Profile
from hermes_observability.journal.copies import note_location, settle_inherited
from hermes_observability.journal.database import Journal
from hermes_observability.journal.losses import collect_notes
from hermes_observability.journal.processes import remove_dead_locks
from hermes_observability.journal.recovery import recover
from hermes_observability.worker.recording.failed_runs import record_failed_runs
from hermes_observability.worker.recording.late_flags import raise_late_flags
from hermes_observability.worker.recording.ledger import Ledger


def catch_up(profile: Profile, journal: Journal, *, cron_runs: bool = True) -> int:
    """Close dead processes' spans, add the side calls that came too late for them, and count their losses.

    With `cron_runs` it records those that failed without a turn, and raises the flags that are learnt late.
    Gives the number of spans that it finished.
    """
    note_location(journal)
    settle_inherited(journal)
    closed = recover(journal)
    closed += record_failed_runs(profile, journal) if cron_runs else 0
    closed += raise_late_flags(profile, journal)
    collect_notes(journal)
    remove_dead_locks(journal)
    return closed + Ledger(profile, journal, profile.cleaner().label).collect_all()
