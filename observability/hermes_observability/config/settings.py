"""The plugin's settings. The reference page is generated from the descriptions here."""

import re
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, ClassVar, Literal, Protocol

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from hermes_observability._util.variables import variable as variable
from hermes_observability.config.coercion import spelling
from hermes_observability.config.patterns import check_pattern
from hermes_observability.config.validation import Options, shown, validate
from hermes_observability.hermes.cron_jobs import names_job
from hermes_observability.hermes.loading import propagated
from hermes_observability.model.destination import View
from hermes_observability.model.problems import Problem
from hermes_observability.model.spans import Capture

_USER_WORDS = ("user", "anonym", "pseudonym", "hash")
_CONTENT_WORDS = ("redact", "patterns", "mask", "privacy", "content", "metadata", "scrub", "sanitize", "pii", "hide")
_AMOUNT = re.compile(
    r"\$? ?([1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?|\d*\.?\d+(?:e\d\d?)?) ?([kmb]?) ?(?:\$|usd)?", re.IGNORECASE
)


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name) or re.search(r"[^_]{32}", name):
        raise ValueError("This must be the name of a variable, not its value. Put the value in .env and name it here.")
    return name


VariableName = Annotated[str, AfterValidator(_variable_name)]


def _separated(items: list[str]) -> list[str]:
    return list(dict.fromkeys(part.strip() for item in items for part in item.split(",") if part.strip()))


class Redact(Options):
    """The `redact` section."""

    patterns: list[str] = Field(default=[], description="Regular expressions to mask, beside the built-in rules.")

    @field_validator("patterns")
    @classmethod
    def _usable(cls, patterns: list[str]) -> list[str]:
        for number, pattern in enumerate(patterns, 1):
            check_pattern(f"Pattern {number}", pattern)
        # YAML's block style ends the text with a line break.
        return [pattern.rstrip("\r\n") for pattern in patterns if pattern.strip()]


class _TokenPrices(Options):
    """The prices that a user gives for a model's tokens."""

    input: float = Field(ge=0, description="Dollars for a million uncached prompt tokens.")
    output: float = Field(ge=0, description="Dollars for a million reply tokens.")
    cache_read: float | None = Field(default=None, ge=0, description="Dollars for a million tokens read from cache.")
    cache_write: float | None = Field(default=None, ge=0, description="Dollars for a million tokens written to cache.")
    cache_write_1h: float | None = Field(default=None, ge=0, description="The same, for a cache kept for an hour.")


class PriceTier(_TokenPrices):
    """The prices of a whole call whose prompt is long."""

    above: int = Field(gt=0, description="The tier holds for a call with more prompt tokens than this.")


class Price(_TokenPrices):
    """One model's entry in the `prices` setting."""

    per_request: float = Field(default=0, ge=0, description="Dollars for each call, on top of its tokens.")
    tiers: list[PriceTier] = Field(
        default=[], description="Prices for long prompts. Each has `above`, a count of prompt tokens, and its prices."
    )

    @field_validator("tiers")
    @classmethod
    def _distinct(cls, tiers: list[PriceTier]) -> list[PriceTier]:
        if len({tier.above for tier in tiers}) < len(tiers):
            raise ValueError("Two tiers have the same `above`. Keep one.")
        return tiers


class Retention(Options):
    """The `retention` section."""

    days: float = Field(default=30, gt=0, le=36_500, description="How long the journal keeps a turn.")
    megabytes: float = Field(default=1000, gt=0, description="The size past which the journal drops its oldest turns.")


def typed_amount(typed: object) -> object:
    """A number for `$5`, `5 USD`, `1,500`, `500k`, `2M` or `1e6`. Anything else stays as it is."""
    if not (isinstance(typed, str) and (match := _AMOUNT.fullmatch(typed.strip()))):
        return typed
    return round(float(match[1].replace(",", "")) * {"": 1, "k": 1e3, "m": 1e6, "b": 1e9}[match[2].lower()], 9)


Dollars = Annotated[float, BeforeValidator(typed_amount)]
Tokens = Annotated[int, BeforeValidator(typed_amount)]


class SpendingLimits(Options):
    """The limits that the whole home and a single job can both have."""

    turn_usd: Dollars | None = Field(default=None, ge=0, description="Dollars for a turn, with its subagents.")
    daily_usd: Dollars | None = Field(default=None, ge=0, description="Dollars for a day.")
    monthly_usd: Dollars | None = Field(default=None, ge=0, description="Dollars for a calendar month.")
    turn_tokens: Tokens | None = Field(default=None, ge=0, description="Prompt and reply tokens for a turn.")
    daily_tokens: Tokens | None = Field(default=None, ge=0, description="Tokens for a day.")
    monthly_tokens: Tokens | None = Field(default=None, ge=0, description="Tokens for a calendar month.")


class Budget(SpendingLimits):
    """Limits on spending, and whether they stop the agent."""

    stop: bool = Field(default=False, description="Make no model call once a limit is spent. Else the watch warns.")
    user_daily_usd: Dollars | None = Field(default=None, ge=0, description="Dollars for each user's day.")
    user_daily_tokens: Tokens | None = Field(default=None, ge=0, description="Tokens for each user's day.")
    jobs: dict[str, SpendingLimits] = Field(default={}, description="A cron job's own limits, by its name or id.")


class Expectations(Options):
    """What the owner of a cron job says that each of its runs must do."""

    must_succeed: list[str] = Field(default=[], description="Tools that must each succeed at least once in a run.")
    answer_matches: str | None = Field(default=None, description="A regular expression to be found in the answer.")
    max_seconds: float | None = Field(default=None, gt=0, description="The longest that a run may take.")

    @field_validator("must_succeed")
    @classmethod
    def _tools(cls, tools: list[str]) -> list[str]:
        return _separated(tools)

    @field_validator("answer_matches")
    @classmethod
    def _usable(cls, pattern: str | None) -> str | None:
        check_pattern("The pattern", pattern or "")
        return pattern


class Watch(Options):
    """The settings of `hermes trace watch`."""

    heartbeat_url: str | None = Field(
        default=None, description="An address that the watch calls at each scheduled run, such as a Healthchecks ping."
    )


class Settings(Options):
    """The top level of the settings."""

    capture: Capture = Field(default="full", description="`full` keeps redacted content; `metadata` keeps none.")
    user_ids: Literal["hashed", "plain", "none"] = Field(default="hashed", description="How users' ids are recorded.")
    user_id_key_env: VariableName | None = Field(
        default=None, description="The variable that holds a key for hashing user ids, for a fleet to share."
    )
    redact: Redact = Field(default=Redact(), description="What else to mask.")
    max_message_chars: int = Field(
        default=200_000, ge=100, le=10_000_000, description="What the journal keeps of one message or result."
    )
    requests: Literal["middleware", "hook"] = Field(
        default="middleware",
        description="How requests are seen. `hook` stays out of the call path, but is slower and sees less.",
    )
    propagate: list[Literal["model", "mcp"]] = Field(
        default=[], description="Which calls get a W3C `traceparent`: `model`, `mcp` or both. Needs a restart."
    )
    environment: str | None = Field(default=None, description="A name such as `production`, put on every span.")
    release: str | None = Field(default=None, description="A version of your own, put on every span.")
    tags: list[str] = Field(default=[], description="Labels put on every span.")
    prices: dict[str, Price] = Field(default={}, description="Prices by model name. They win over every other source.")
    budget: Budget = Field(default=Budget(), description="Limits on spending.")
    jobs: dict[str, Expectations] = Field(default={}, description="What each cron job must do, by its name or id.")
    watch: Watch = Field(default=Watch(), description="The watch's heartbeat.")
    agent_tool: bool = Field(default=False, description="Give the agent a read-only tool for its own traces.")
    exit_wait_seconds: float = Field(
        default=2,
        ge=0,
        le=600,
        description="The longest wait for delivery at exit. Unless it is set, "
        "only a container's or a service's main process waits.",
    )
    retention: Retention = Field(default=Retention(), description="How much the journal keeps.")
    destinations: dict[str, dict[str, object]] = Field(
        default={}, description="Where spans are sent, by a name of your choice. Each has a `type`."
    )

    lookalikes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "capture": _CONTENT_WORDS + _USER_WORDS,
        "user_ids": _USER_WORDS,
        "retention.days": ("retention", "retain", "keep"),
        "retention.megabytes": ("retention", "retain", "keep", "gigabytes"),
    }

    def expectations(self, job_id: str | None, name: str | None) -> Expectations | None:
        """Of that cron job."""
        return next((each for typed, each in self.jobs.items() if names_job(typed, job_id, name)), None)

    @field_validator("propagate", mode="before")
    @classmethod
    def _words(cls, typed: object) -> list[str]:
        return sorted(propagated(typed))

    @field_validator("tags")
    @classmethod
    def _separate(cls, tags: list[str]) -> list[str]:
        return _separated(tags)


class Configured(Protocol):
    """What pricing and users' ids need of a `Profile`. The agent's process can have this much without its imports."""

    @property
    def home(self) -> Path: ...
    @property
    def directory(self) -> Path: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def config(self) -> object: ...
    @property
    def env(self) -> Mapping[str, str]: ...


class DestinationOptions(Options):
    """What every type of destination takes."""

    type: str = Field(description="`langfuse`, `otlp`, `exporter`, `relay`, `file`, or one from another package.")
    enabled: bool = Field(default=True, description="Whether new spans go to it.")
    capture: Capture = Field(default="full", description="`metadata` sends no content, whatever the journal keeps.")
    sample_rate: float = Field(default=1.0, ge=0, le=1, description="The share of traces that it gets, from 0 to 1.")
    max_chars: int = Field(default=View().max_chars, ge=100, description="The most characters in a field or message.")
    max_span_bytes: int = Field(default=View().max_span_bytes, ge=1000, description="The most content in one span.")
    history: Literal["whole", "new"] = Field(
        default="whole",
        description="`whole` sends each model request in full. `new` sends the user's message and what the call added, "
        "and the system prompt and tools with an agent's first call only.",
    )

    lookalikes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "capture": _CONTENT_WORDS,
        "enabled": ("disabled",),
        "sample_rate": ("sampling",),
    }

    @field_validator("type")
    @classmethod
    def _lower(cls, name: str) -> str:
        return name.lower()

    def view(self) -> View:
        return View(self.capture, self.max_chars, self.max_span_bytes, self.history)


DESTINATION_SAFE: Mapping[str, object] = MappingProxyType({"capture": "metadata", "enabled": False, "sample_rate": 0})
_SAFE = {"capture": "metadata", "user_ids": "none", "retention.days": 36_500, "retention.megabytes": 1_000_000}


def load_settings(raw: object) -> tuple[Settings, list[Problem]]:
    """Always gives usable settings. A mistake never makes them capture, send or delete more."""
    settings, problems = validate(Settings, raw, "", safe=_SAFE)
    assert settings is not None  # no setting is required
    for name, entry in settings.destinations.items():
        places = {f"{shown(name)}.{spelling(key)}": spelling(key) for key in entry} | {shown(name): spelling(name)}
        for place, key in places.items():
            if key in ("redact", "user_ids"):
                held = {"capture": "metadata"} | ({"user_ids": "none"} if key == "user_ids" else {})
                settings = settings.model_copy(update=held)
                now = " and ".join(f"`{setting}` is {value}" for setting, value in held.items())
                cause = f"This has no effect here. To be safe, {now} until this is fixed."
                problems.append(Problem(f"destinations.{place}", cause, f"Move `{key}` up, beside `destinations`."))
    return settings, problems + _propagation_problems(settings)


def _propagation_problems(settings: Settings) -> list[Problem]:
    if settings.propagate and settings.requests == "hook":
        return [Problem("propagate", "It has no effect beside `requests: hook`.", "Remove one of the two.")]
    if "mcp" in settings.propagate and any(each.version.startswith("1.") for each in distributions(name="mcp")):
        cause = "This Hermes has mcp 1, whose client sends trace context only if a library instruments it."
        return [Problem("propagate", cause, "Update Hermes to 0.22 or later.", notice=True)]
    return []
