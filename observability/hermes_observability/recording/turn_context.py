"""What a home's settings and Hermes's own records add to a turn."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from hermes_observability.config.profile import Profile
from hermes_observability.config.user_ids import Identities
from hermes_observability.host import prices, state
from hermes_observability.host.home import dig
from hermes_observability.model import attributes as attr
from hermes_observability.model.events import Response, Route, TurnStarted
from hermes_observability.model.ids import parse_traceparent
from hermes_observability.model.pricing import Rates
from hermes_observability.model.spans import AttributeValue
from hermes_observability.pricing.pricer import Pricer
from hermes_observability.pricing.pricer import own_rates as own_rates

_CONTEXT_SECONDS = 600


class HomeTurnContext:
    def __init__(self, profile: Profile, label: Callable[[str], str]) -> None:
        self._profile, self._label = profile, label
        self._identities, self._pricer = Identities(profile), Pricer(profile)
        self._pricer.prepare()
        self._first_session = lru_cache(maxsize=256)(lambda session: state.first_session(profile.home, session))
        self._context_length = lru_cache(maxsize=32)(lambda route, _period: prices.context_length(route))

    def describe(self, turn: TurnStarted) -> dict[str, AttributeValue]:
        source, settings = turn.source, self._profile.settings
        session = source.session and self._first_session(source.session)
        job, job_name = state.cron_job(self._profile.home, session) if source.platform == "cron" else ("", "")
        texts = {
            attr.SESSION_ID: session,
            attr.USER_ID: self._identities.user(turn.user),
            attr.PLATFORM: source.platform,
            attr.PROFILE: self._profile.name,
            attr.ENVIRONMENT: settings.environment,
            attr.RELEASE: settings.release,
            attr.TURN_KIND: turn.kind,
            attr.CRON_JOB_ID: job,
            attr.CRON_JOB_NAME: job_name,
            attr.CONVERSATION: self._identities.conversation(turn.conversation),
        }
        described: dict[str, AttributeValue] = {name: self._label(text) for name, text in texts.items() if text}
        if settings.tags:
            described[attr.TAGS] = [self._label(tag) for tag in settings.tags]
        return described

    def caller(self, turn: TurnStarted) -> tuple[str, str] | None:
        """Only a command-line run joins: a gateway would put every conversation into the trace that started it."""
        joins = turn.source.platform == "cli" and turn.kind == "user"
        return parse_traceparent(self._profile.env.get("TRACEPARENT", "")) if joins else None

    def rates(self, route: Route, response_model: str) -> Rates:
        return self._pricer.rates(route, answered=response_model)

    def cost(self, route: Route, response: Response, at_ns: int) -> dict[str, AttributeValue]:
        stated, billing = response.billed_usd, response.billing
        billing = replace(billing, service_tier=self._label(billing.service_tier), region=self._label(billing.region))
        return self._pricer.cost(
            route, response.usage, at_ns=at_ns, answered=response.model, billed_usd=stated, billing=billing
        )

    def context_length(self, route: Route) -> int | None:
        model = dig(self._profile.config, "model")
        if dig(model, "default") == route.model and isinstance(length := dig(model, "context_length"), int):
            return length if 0 < length < 2**40 else None
        return self._context_length(route, time.monotonic() // _CONTEXT_SECONDS)
