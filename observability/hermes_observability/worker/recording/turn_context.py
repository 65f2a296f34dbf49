"""What a home's settings and Hermes's own records add to a turn."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from hermes_observability.config.profile import Profile
from hermes_observability.config.settings import Expectations
from hermes_observability.config.user_ids import Identities
from hermes_observability.hermes import codex, prices, state
from hermes_observability.hermes.home import dig
from hermes_observability.hermes.log_notices import fallback_models
from hermes_observability.model import attributes as attr
from hermes_observability.model.events import Event, Response, Route, SideCall, Source, TurnStarted
from hermes_observability.model.ids import parse_traceparent
from hermes_observability.model.pricing import Rates
from hermes_observability.model.spans import AttributeValue, Span, Usage
from hermes_observability.pricing.pricer import Pricer
from hermes_observability.worker.recording.side_calls import SideUsage

_CONTEXT_SECONDS = 600
# Kanban's dispatcher starts each worker with these.
_KANBAN = {
    attr.KANBAN_BOARD: "HERMES_KANBAN_BOARD",
    attr.KANBAN_TASK: "HERMES_KANBAN_TASK",
    attr.KANBAN_RUN: "HERMES_KANBAN_RUN_ID",
}


class HomeTurnContext:
    """The assembler's source of one home's labels and prices."""

    def __init__(self, profile: Profile, label: Callable[[str], str], *, needs_ledger: bool = False) -> None:
        """`needs_ledger` says that side calls reach no hook."""
        self._profile, self._label = profile, label
        self._misses_side_calls = lru_cache(maxsize=1)(lambda _: needs_ledger and state.hides_side_calls(profile.home))
        self._identities, self._pricer = Identities(profile), Pricer(profile)
        self._pricer.prepare()
        self._side_usage = SideUsage(profile.home)
        self._first_session = lru_cache(maxsize=256)(lambda session: state.first_session(profile.home, session))
        self._context_length = lru_cache(maxsize=32)(lambda route, _period: prices.context_length(route))

    def describe(self, turn: TurnStarted) -> dict[str, AttributeValue]:
        """Of a turn that runs in this process."""
        texts = {attr.RELEASE: self._profile.settings.release}
        if self._profile.env.get(_KANBAN[attr.KANBAN_TASK]):  # any chat has a board
            texts |= {name: self._profile.env.get(variable, "") for name, variable in _KANBAN.items()}
        session = turn.source.session and self._first_session(turn.source.session)
        return self.describe_in(session, turn) | {name: self._label(text) for name, text in texts.items() if text}

    def describe_in(self, session: str, turn: TurnStarted) -> dict[str, AttributeValue]:
        """Of any turn, also a past one, in the conversation that began with that session."""
        source, settings = turn.source, self._profile.settings
        job, job_name = state.cron_job(self._profile.home, session) if source.platform == "cron" else ("", "")
        texts = {
            attr.SESSION_ID: session,
            attr.USER_ID: self._identities.user(turn.user),
            attr.PLATFORM: source.platform,
            attr.PROFILE: self._profile.name,
            attr.ENVIRONMENT: settings.environment,
            attr.TURN_KIND: turn.kind,
            attr.CRON_JOB_ID: job,
            attr.CRON_JOB_NAME: job_name,
            attr.CRON_RUN_ID: turn.cron_run.id,
            attr.CRON_TRIGGER: turn.cron_run.trigger,
            attr.CRON_SCHEDULED_AT: turn.cron_run.scheduled_at,
            attr.CONVERSATION: self._identities.conversation(turn.conversation),
        }
        described: dict[str, AttributeValue] = {name: self._label(text) for name, text in texts.items() if text}
        if settings.tags:
            described[attr.TAGS] = [self._label(tag) for tag in settings.tags]
        return described

    def caller(self, turn: TurnStarted) -> tuple[str, str] | None:
        return parse_traceparent(self._profile.env.get("TRACEPARENT", "")) if turn.joins_caller else None

    def rates(self, route: Route, response_model: str) -> Rates:
        return self._pricer.rates(route, answered=response_model)

    def cost(self, route: Route, response: Response, at_ns: int, task: str = "") -> dict[str, AttributeValue]:
        stated, billing = response.billed_usd, response.billing
        billing = replace(billing, service_tier=self._label(billing.service_tier), region=self._label(billing.region))
        cost = self._pricer.cost(
            route, response.usage, at_ns=at_ns, answered=response.model, billed_usd=stated, billing=billing, task=task
        )
        exact = cost[attr.COST_STATUS] in ("estimated", "billed")
        if exact and self._misses_side_calls(time.monotonic() // _CONTEXT_SECONDS):
            cost[attr.COST_STATUS] = "lower_bound"  # so that every sum of its turn is one
        return cost

    def aggregator(self, preset: str) -> Route | None:
        slot = dig(self._profile.config, "moa", "presets", preset, "aggregator")
        model, provider = dig(slot, "model"), dig(slot, "provider")
        return Route(model, provider) if isinstance(model, str) and isinstance(provider, str) else None

    def codex_route(self, turn: TurnStarted) -> Route | None:
        return codex.codex_route(self._profile.config, turn.model)

    def codex_events(self, start: Source, route: Route, until_ns: int) -> list[Event]:
        return codex.codex_events(self._profile.home, start, route, until_ns)

    def expectations(self, turn: Span) -> Expectations | None:
        if turn.text(attr.TURN_KIND) != "cron":
            return None
        return self._profile.settings.expectations(turn.text(attr.CRON_JOB_ID), turn.text(attr.CRON_JOB_NAME))

    def is_fallback(self, model: str) -> bool:
        return model in fallback_models(self._profile.config)

    def cron_ran(self, since_ns: int) -> bool:
        return state.cron_changed_ns(self._profile.home) > since_ns

    def side_usage(self, call: SideCall) -> Usage | None:
        return self._side_usage.of(call)

    def context_length(self, route: Route) -> int | None:
        model = dig(self._profile.config, "model")
        if dig(model, "default") == route.model and isinstance(length := dig(model, "context_length"), int):
            return length if 0 < length < 2**40 else None
        return self._context_length(route, time.monotonic() // _CONTEXT_SECONDS)
