"""One piece of advice, and how several are joined, ranked and added up."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from hermes_observability._util.units import counted
from hermes_observability.model.amount import Amount
from hermes_observability.model.spans import Json

#: No advice takes an ability away on fewer turns than this. Other advice says that it has fewer.
ENOUGH_TURNS = 20
#: How many items a person is shown.
BEST = 3


class Saving(NamedTuple):
    """What a change saves in a month on one platform or cron job. The shares tell how it overlaps with others there."""

    scope: tuple[str, str]
    usd: float
    tokens: float = 0
    trims: float = 0  # the share of the prompt tokens that it takes out
    replaces: float = 0  # the share of the whole cost that goes, with a script or a cheaper model


class AdviceStep(NamedTuple):
    """One thing to do about a piece of advice: a label, and text to copy."""

    label: str
    text: str
    optional: bool = False


@dataclass(frozen=True, slots=True)
class Advice:
    """A change that would save tokens or money. Either `command` or `config` makes it, unless it `needs_both`."""

    kind: str
    title: str
    evidence: Sequence[str]
    saves_tokens_per_call: int  # 0 where the same tokens only cost less
    savings: Sequence[Saving]
    turns: int  # that it rests on
    loses: str = ""  # what the user gives up, as sentences
    command: str | None = None  # one a line
    config: Mapping[str, Json] | None = None  # to merge into Hermes's config.yaml
    needs_both: bool = False
    replay: str | None = None  # a command that tests it on recorded turns, and changes nothing
    example: str | None = None  # a turn that shows it
    profile: str = "default"
    may_save_more: bool = False  # its dollars leave out calls without a price

    @property
    def saves_tokens_per_month(self) -> int:
        return round(sum(saving.tokens for saving in self.savings))

    @property
    def saves_usd_per_month(self) -> float | None:
        """At the present rate of calls; None where they have no price."""
        return round(sum(saving.usd for saving in self.savings), 6) or None

    @property
    def few_turns(self) -> bool:
        return self.turns < ENOUGH_TURNS

    @property
    def saving(self) -> str:
        """As a sentence."""
        saved = [f"{counted(self.saves_tokens_per_call, 'token')} a call"] if self.saves_tokens_per_call else []
        saved += filter(None, [_a_month(self.saves_usd_per_month, self.saves_tokens_per_month, self.may_save_more)])
        doubt = f" This rests on only {counted(self.turns, 'turn')}." if self.few_turns else ""
        return f"{'Saves ' + ', '.join(saved) if saved else 'The saving is unknown without prices'}.{doubt}"

    @property
    def drawback(self) -> str:
        return f"What you lose: {self.loses}" if self.loses else "You lose nothing by it."

    @property
    def config_yaml(self) -> str | None:
        return "\n".join(_yaml(self.config, "")) if self.config else None

    @property
    def steps(self) -> list[AdviceStep]:
        """How to follow it. The terminal and the viewer show these, and the terminal leaves out the optional ones."""
        commands = {"Try it first": self.replay, "Run": self.command}
        steps = [AdviceStep(label, command) for label, command in commands.items() if command]
        if self.config_yaml:
            verb = "And merge" if self.needs_both else "Or merge" if self.command else "Merge"
            steps.append(
                AdviceStep(f"{verb} into config.yaml", self.config_yaml, bool(self.command) and not self.needs_both)
            )
        return steps

    def json(self) -> dict[str, object]:
        stored = {name: value for name, value in asdict(self).items() if name != "savings"}
        derived = ("saves_tokens_per_month", "saves_usd_per_month", "few_turns")
        return stored | {name: getattr(self, name) for name in derived}


@dataclass(frozen=True, slots=True)
class TotalSaving:
    """What following several items saves in a month."""

    usd: float | None
    tokens: int
    may_be_more: bool

    @property
    def sentence(self) -> str:
        """Empty where nothing is known."""
        saved = _a_month(self.usd, self.tokens, self.may_be_more)
        return saved and f"Together they save {saved}, counting no saving twice."


def total(advice: Sequence[Advice]) -> TotalSaving:
    """A token that is no longer sent cannot also be cached, and a run that is no longer made cannot be trimmed."""
    places: dict[object, list[Saving]] = {}
    for each in advice:
        for saving in each.savings:
            places.setdefault((each.profile, saving.scope), []).append(saving)
    usd = tokens = 0.0
    for savings in places.values():
        trimming = [each for each in savings if each.trims]
        replacing = [each for each in savings if each.replaces]
        cheaper = sum(each.usd for each in savings if not each.trims and not each.replaces)
        still_sent = max(0.0, 1 - sum(each.trims for each in trimming))
        still_paid = max(0.0, 1 - sum(each.replaces for each in replacing))
        usd += sum(each.usd for each in replacing) + still_paid * sum(each.usd for each in trimming)
        usd += still_paid * still_sent * cheaper
        tokens += max(sum(each.tokens for each in replacing), sum(each.tokens for each in trimming))
    return TotalSaving(round(usd, 6) or None, round(tokens), any(each.may_save_more for each in advice))


def ranked(advice: Iterable[Advice]) -> list[Advice]:
    """What costs the user nothing comes first, and then the largest saving."""
    return sorted(advice, key=lambda each: (bool(each.loses), *(-amount for amount in _size(each))))


def joined(items: Sequence[Advice], title: str, tokens_per_call: int = 0) -> Advice:
    """One item from several of a kind, with the largest first, and with its replay. One alone keeps its title."""
    if len(items) == 1:
        return items[0]
    items = sorted(items, key=_size, reverse=True)
    commands = dict.fromkeys(each.command for each in items if each.command)
    configured = [each for each in items if each.config]
    if len(configured) < len(items):  # config.yaml alone will not do, so it gets only what no command does
        configured = [each for each in configured if not each.command]
    elif not all(each.command for each in items):
        commands = {}
    return replace(
        items[0],
        title=title,
        evidence=list(dict.fromkeys(sentence for each in items for sentence in each.evidence)),
        saves_tokens_per_call=tokens_per_call,
        savings=[saving for each in items for saving in each.savings],
        turns=max(each.turns for each in items),
        loses=" ".join(dict.fromkeys(each.loses for each in items if each.loses)),
        command="\n".join(commands) or None,
        config=_merged([each.config for each in configured if each.config]) or None,
        replay=next((each.replay for each in items if each.replay), None),
        needs_both=bool(commands) and 0 < len(configured) < len(items),
    )


def _size(advice: Advice) -> tuple[float, int]:
    return advice.saves_usd_per_month or 0, advice.saves_tokens_per_month


def _a_month(usd: float | None, tokens: int, may_be_more: bool) -> str:
    if usd is None and not tokens:
        return ""
    return f"about {counted(tokens, 'token') if usd is None else Amount(usd, may_be_more)} a month at the present rate"


def _merged(configs: Sequence[Mapping[str, Json]]) -> dict[str, Json]:
    merged: dict[str, Json] = {}
    for key, value in (item for config in configs for item in config.items()):
        merged[key] = _merged([merged[key], value]) if key in merged and isinstance(value, Mapping) else value
    return merged


def _yaml(mapping: Mapping[str, Json], indent: str) -> Iterator[str]:
    """Block style, with values as JSON, which is YAML too."""
    for key, value in mapping.items():
        plain = re.fullmatch(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z][\w-]*", key, re.I | re.A)
        name = key if plain else json.dumps(key)
        if isinstance(value, Mapping):
            yield f"{indent}{name}:"
            yield from _yaml(value, f"{indent}  ")
        else:
            yield f"{indent}{name}: {json.dumps(value)}"
