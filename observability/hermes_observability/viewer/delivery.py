"""The health of each destination. Good means that something arrived, and that nothing waits or was lost."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from hermes_observability._util.units import counted, duration
from hermes_observability.config.profile import Profile
from hermes_observability.host.home import PLUGIN_NAME
from hermes_observability.journal.database import Journal
from hermes_observability.journal.losses import REASONS, recording_losses
from hermes_observability.journal.outboxes import DeliveryStats, delivery_stats
from hermes_observability.model.destination import DestinationSpec
from hermes_observability.viewer.rendering import when

_PATIENCE_NS = 60 * 10**9


class Health(NamedTuple):
    name: str
    type: str
    tone: Literal["good", "idle", "warn", "bad"]
    state: str
    notes: Sequence[str]


def health(journal: Journal, profile: Profile, now_ns: int) -> list[Health]:
    outboxes, found = delivery_stats(journal), []
    if lost := recording_losses(journal):
        found.append(Health("Recording", "journal", "warn", "Some was lost", _losses(lost)))
    for spec in profile.destinations:
        outbox = next((outbox for outbox in outboxes if outbox.belongs_to(spec)), None)
        if outbox and (outbox.waiting or "traces" in spec.signals):
            found.append(_of_outbox(outbox, spec, now_ns))
        else:
            state = "Nothing sent yet" if "traces" in spec.signals else "Takes no traces" if spec.signals else "Off"
            found.append(Health(spec.name, spec.type, "idle", state, ()))
    # These may be in use all the same, through the variables of another shell or a service.
    others = [outbox for outbox in outboxes if not any(map(outbox.belongs_to, profile.destinations))]
    found += [_of_outbox(outbox, None, now_ns) for outbox in others if outbox.recorded]
    return [*setup_problems(profile), *found]


def setup_problems(profile: Profile) -> list[Health]:
    found = [
        Health(
            problem.subject,
            "",
            "idle" if problem.notice else "bad",
            "Note" if problem.notice else "Needs fixing",
            [f"{problem.cause} {problem.fix}"],
        )
        for problem in profile.problems
    ]
    if PLUGIN_NAME not in profile.plugins:
        fix = f"Run `hermes plugins enable {PLUGIN_NAME}`, then restart Hermes."
        found.insert(0, Health("Recording", "", "bad", "Not enabled", [fix]))
    return found


def _of_outbox(outbox: DeliveryStats, spec: DestinationSpec | None, now_ns: int) -> Health:
    last = f", the last on {when(outbox.delivered_ns)}" if outbox.delivered_ns else ""
    notes = [f"{counted(outbox.delivered, 'span')} delivered{last}.", *_losses(outbox.lost)]
    age = now_ns - (outbox.oldest_ns or now_ns)
    if outbox.waiting:
        notes.append(f"{counted(outbox.waiting, 'span')} waiting, the oldest for {duration(max(age, 0) / 1e9)}.")
    named = outbox.name, outbox.type
    if outbox.failing_since_ns and (spec or outbox.waiting):
        return Health(*named, "bad", "Failing", [f"{outbox.error_cause or ''} {outbox.error_fix or ''}", *notes])
    if outbox.waiting and not (spec and "traces" in spec.signals):
        fix = "The settings here send no traces to it. `hermes trace status` says what to do."
        return Health(*named, "warn", "Not in use here", [*notes, fix])
    if age > _PATIENCE_NS:
        return Health(*named, "warn", "Behind", [*notes, "`hermes trace ship` sends them now."])
    if outbox.lost:
        return Health(*named, "warn", "Some were lost", notes)
    if outbox.waiting:
        return Health(*named, "idle", "Waiting", notes)
    if not spec:
        return Health(*named, "idle", "Not in use here", notes)
    return (
        Health(*named, "good", "Up to date", notes)
        if outbox.delivered
        else Health(*named, "idle", "Nothing sent yet", ())
    )


def _losses(lost: Mapping[str, int]) -> list[str]:
    return [
        f"{REASONS.get(reason, reason)[0].upper()}{REASONS.get(reason, reason)[1:]}: {count:,}."
        for reason, count in lost.items()
    ]
