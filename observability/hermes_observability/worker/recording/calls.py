"""Model calls: a span for each attempt, on our own clock, and one for each wait between attempts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from hermes_observability.hermes import stream_drops
from hermes_observability.hermes.usage import service_tier
from hermes_observability.model import attributes as attr
from hermes_observability.model.events import (
    ADVISER,
    AGGREGATOR,
    ReplyAccepted,
    Request,
    RequestFailed,
    RequestRaised,
    RequestSent,
    Response,
    ResponseReceived,
    Route,
    SideCall,
    Source,
)
from hermes_observability.model.ids import span_id
from hermes_observability.model.messages import CUT_OFF, reply_of
from hermes_observability.model.spans import AttributeValue, Kind, Message, Outcome
from hermes_observability.pricing.pricer import route_attributes
from hermes_observability.worker.recording import mixture
from hermes_observability.worker.recording.content import ContentRecorder
from hermes_observability.worker.recording.open_spans import Agent, FailedAttempt, OpenAttempt, OpenSpan, TurnContext
from hermes_observability.worker.recording.tools import Tools

_NUMBERS = {
    "temperature": attr.TEMPERATURE,
    "top_p": attr.TOP_P,
    "max_tokens": attr.MAX_TOKENS,
    "max_completion_tokens": attr.MAX_TOKENS,
    "max_output_tokens": attr.MAX_TOKENS,
}
# The SDKs wrap a failure before the reply begins in an error of their own. These come from reading it.
_BROKEN_STREAM = ("RemoteProtocolError", "ReadError", "ReadTimeout", "IncompleteRead", "APIError")
_SERVED_UNCOUNTED: dict[str, AttributeValue] = {attr.USAGE_INCOMPLETE: True, attr.COST_STATUS: "unknown"}


class Calls:
    """The assembler's part for model calls."""

    def __init__(self, content: ContentRecorder, context: TurnContext, tools: Tools) -> None:
        self._content, self._context, self._tools = content, context, tools

    def sent(self, agent: Agent, event: RequestSent) -> None:
        attempt = self._begin(agent, event.source, event.id, event.route, event.source.at)
        attempt.span.span_id = event.span_id or attempt.span.span_id
        agent.offered = self._describe_request(agent, attempt.span, event.request, agent.session, event.source)
        agent.show(attempt.span)

    def received(self, agent: Agent, event: ResponseReceived) -> None:
        if agent.attempt:
            agent.attempt.end_ns, agent.attempt.response = event.source.at, event.response
            agent.attempt.outcome = Outcome.OK
            if event.streams > 1 or _stream_broke(agent.attempt.span, event.source.at):
                event.response.billing = replace(event.response.billing, incomplete=True)

    def raised(self, agent: Agent, event: RequestRaised) -> None:
        if attempt := agent.attempt:
            attempt.end_ns = event.source.at
            attempt.outcome = Outcome.CANCELLED if event.interrupted else _failure(event.error_type)
            agent.interrupted |= event.interrupted
            self._describe_error(agent, attempt.span, event.error_type, event.message, event.status, event.source)
            if event.streams and not event.interrupted:
                attempt.span.attributes |= _SERVED_UNCOUNTED

    def accepted(self, agent: Agent, event: ReplyAccepted) -> None:
        attempt = agent.attempt or self._unseen(agent, event)
        span, response, raw = attempt.span, event.response, attempt.response or Response()
        response.id, response.billed_usd, response.billing = raw.id, raw.billed_usd, raw.billing
        response.usage = raw.usage or response.usage
        if attr.MIXTURE in span.attributes:
            self._complete_mixture(agent, attempt, event)
        end_ns, reply = attempt.end_ns or event.source.at, reply_of(response.reply)
        if event.first_chunk_ns and span.start_ns <= event.first_chunk_ns <= end_ns:
            span.note(attr.FIRST_CHUNK, round((event.first_chunk_ns - span.start_ns) / 1e9, 6))
        span.note(attr.CONTEXT_LENGTH, event.context_length or self._context.context_length(attempt.route))
        self._tools.asked(agent, reply.get("tool_calls", []) if reply else [], event.source, event.id)
        self._describe_response(agent, span, attempt.route, response, reply, event.source.bare)
        agent.attempt, agent.truncated = None, response.finish_reason in CUT_OFF
        agent.last_reply = None if agent.tools else span.content.get("reply", {"role": "assistant", "content": None})
        agent.finish(span, end_ns, Outcome.OK)

    def failed(self, agent: Agent, event: RequestFailed) -> None:
        attempt = agent.attempt or self._unseen(agent, event)
        attempt.end_ns, attempt.outcome = attempt.end_ns or event.source.at, _failure(event.error_type, event.reason)
        attempt.span.note(attr.FAILURE_REASON, self._content.label(event.reason))
        self._describe_error(agent, attempt.span, event.error_type, event.message, event.status, event.source)
        self.close(agent, attempt.end_ns, attempt.outcome, final=event.final)
        if agent.failure:
            agent.failure.outage = event.outage

    def close(self, agent: Agent, at: int, outcome: Outcome, error_type: str = "", *, final: bool = False) -> None:
        """End an attempt whose reply Hermes did not accept. The arguments hold if nothing more is known of it."""
        if (attempt := agent.attempt) is None:
            return
        agent.attempt, span = None, attempt.span
        end_ns, outcome = attempt.end_ns or at, attempt.outcome or outcome
        if response := attempt.response:
            self._describe_response(agent, span, attempt.route, response, reply_of(response.reply), bare=False)
            agent.truncated = response.finish_reason in CUT_OFF
        agent.finish(span, end_ns, outcome, error_type)
        if outcome in (Outcome.ERROR, Outcome.TIMEOUT):
            reason = span.attributes.get(attr.FAILURE_REASON) or span.attributes[attr.ERROR_TYPE]
            agent.failure = FailedAttempt(end_ns, outcome, str(reason), span.content.get("error"), final)

    def side_call(self, agent: Agent, event: SideCall) -> None:
        if event.task == AGGREGATOR and agent.attempt and attr.MIXTURE in agent.attempt.span.attributes:
            self._reroute(agent, agent.attempt, event.route)
            return
        if event.task == ADVISER and not (event.error or event.error_type):
            agent.advisers.hooked.append(event.route.model)
        start_ns = event.source.at - int(event.seconds * 1e9)
        self._finish_side_call(agent, self._span(agent, event.task, event.route, start_ns), event)

    def _complete_mixture(self, agent: Agent, attempt: OpenAttempt, event: ReplyAccepted) -> None:
        """Add the advisers that no hook reported. They had answered by the time that the aggregator was asked."""
        if attempt.route.provider == mixture.PROVIDER and event.response.model:
            self._reroute(agent, attempt, replace(attempt.route, model=event.response.model))
        source = replace(event.source, at=attempt.span.start_ns - 1)
        for number, call in enumerate(agent.advisers.unrecorded(event.advisers)):
            span = self._span(agent, f"{call.task} {number}", call.route, source.at)
            span.note(attr.APPROXIMATE, True)
            self._finish_side_call(agent, span, replace(call, source=source))

    def _reroute(self, agent: Agent, attempt: OpenAttempt, route: Route) -> None:
        attempt.route = route
        self._describe_route(attempt.span, route)
        agent.span.note(attr.REQUEST_MODEL, self._content.label(route.model))

    def _finish_side_call(self, agent: Agent, span: OpenSpan, event: SideCall) -> None:
        source = event.source
        span.note(attr.SIDE_TASK, self._content.label(event.task or "other"))
        if event.request:
            self._describe_request(agent, span, event.request, "", source)
        if event.error or event.error_type:
            self._describe_error(agent, span, event.error_type, event.error, None, source)
            agent.finish(span, source.at, _failure(event.error_type))
        else:
            reply = reply_of(event.response.reply)
            event.response.usage = event.response.usage or self._context.side_usage(event)
            self._describe_response(agent, span, event.route, event.response, reply, source.bare)
            agent.finish(span, source.at, Outcome.OK)

    def _unseen(self, agent: Agent, event: ReplyAccepted | RequestFailed) -> OpenAttempt:
        """An attempt whose start we missed."""
        start_ns = max(event.source.at - int(event.seconds * 1e9), agent.failure.end_ns if agent.failure else 0)
        return self._begin(agent, event.source, event.id, event.route, start_ns)

    def _begin(self, agent: Agent, source: Source, request_id: str, route: Route, start_ns: int) -> OpenAttempt:
        self.close(agent, start_ns, Outcome.INCOMPLETE, "no_reply_seen")
        self._tools.close(agent, None, Outcome.INCOMPLETE, "not_run")
        preset = route.model if route.provider == mixture.PROVIDER else ""
        route = (preset and self._context.aggregator(preset)) or route
        span = self._span(agent, request_id, route, start_ns)
        span.note(attr.MIXTURE, self._content.label(preset))
        if failure := agent.failure:
            wait = agent.step(span_id(span.span_id, "wait"), Kind.RETRY_WAIT, "retry wait", failure.end_ns)
            wait.note(attr.FAILURE_REASON, failure.reason)
            wait.note(attr.REQUEST_MODEL, agent.span.attributes.get(attr.REQUEST_MODEL))
            agent.finish(wait, start_ns, Outcome.OK)
        agent.calls, agent.attempts = (agent.calls, agent.attempts + 1) if failure else (agent.calls + 1, 1)
        span.attributes |= {attr.CALL_NUMBER: agent.calls, attr.ATTEMPT: agent.attempts}
        agent.span.note(attr.REQUEST_MODEL, span.attributes.get(attr.REQUEST_MODEL))
        agent.failure, agent.last_reply, agent.interrupted, agent.finalized = None, None, False, False
        agent.attempt, agent.truncated = OpenAttempt(span, route), False
        return agent.attempt

    def _span(self, agent: Agent, request_id: str, route: Route, start_ns: int) -> OpenSpan:
        # Retries share their request id, and Hermes uses it again after a call that it does not count.
        identity = span_id(agent.span.span_id, request_id, start_ns, agent.calls, agent.attempts)
        span = agent.step(identity, Kind.MODEL, "", start_ns)
        self._describe_route(span, route)
        return span

    def _describe_route(self, span: OpenSpan, route: Route) -> None:
        label = self._content.label
        span.name = f"chat {label(route.model)}".strip()
        span.note(attr.REQUEST_MODEL, label(route.model))
        span.note(attr.PROVIDER, label(route.provider))
        span.note(attr.API_MODE, label(route.api_mode))
        span.attributes |= route_attributes(route, label)

    def _describe_request(
        self, agent: Agent, span: OpenSpan, request: Request, history: str, source: Source
    ) -> frozenset[str]:
        parameters = request.parameters
        for key, name in _NUMBERS.items():
            value = parameters.get(key)
            if isinstance(value, int | float) and abs(value) < 2**53 and math.isfinite(value):
                span.note(name, int(value) if name == attr.MAX_TOKENS else float(value))
        span.note(attr.REASONING_LEVEL, self._content.label(_effort(parameters)))
        span.note(attr.SERVICE_TIER, self._content.label(service_tier(parameters)))
        span.note(attr.MESSAGE_COUNT, len(request.messages) + bool(request.system) or None)
        return self._content.put_request(agent, span, request, history, bare=source.bare)

    def _describe_response(
        self, agent: Agent, span: OpenSpan, route: Route, response: Response, reply: Message | None, bare: bool
    ) -> None:
        label = self._content.label
        span.note(attr.RESPONSE_ID, label(response.id))
        span.note(attr.RESPONSE_MODEL, label(response.model))
        span.note(attr.FINISH_REASONS, [label(response.finish_reason)] if response.finish_reason else None)
        if response.usage:
            span.attributes |= response.usage.attributes()
        if not response.billing.service_tier:  # Hermes drops it from a streamed reply, so the request's stands
            response.billing = replace(response.billing, service_tier=str(span.attributes.get(attr.SERVICE_TIER, "")))
        # Hermes calls a mixture's aggregator as it does a side task.
        task = AGGREGATOR if attr.MIXTURE in span.attributes else str(span.attributes.get(attr.SIDE_TASK, ""))
        span.attributes |= self._context.cost(route, response, span.start_ns, task)
        self._content.put_reply(agent, span, reply, bare=bare)

    def _describe_error(
        self, agent: Agent, span: OpenSpan, error_type: str, message: str, status: int | None, source: Source
    ) -> None:
        span.note(attr.ERROR_TYPE, self._content.label(error_type))
        span.note(attr.STATUS_CODE, status)
        if status == 200 or (error_type in _BROKEN_STREAM and not status) or _stream_broke(span, source.at):
            span.attributes |= _SERVED_UNCOUNTED
        self._content.put(agent, span, "error", message, bare=source.bare)


def _failure(error_type: str, reason: str = "") -> Outcome:
    # Hermes also gives the reason "timeout" to a refused connection.
    timed_out = "timeout" in error_type.lower() or (reason == "timeout" and not error_type)
    return Outcome.TIMEOUT if timed_out else Outcome.ERROR


def _stream_broke(span: OpenSpan, end_ns: int) -> bool:
    return stream_drops.broke(span.start_ns, end_ns, str(span.attributes.get(attr.SUBAGENT_ID, "")))


def _effort(parameters: Mapping[str, object]) -> str:
    extra = parameters.get("extra_body")
    nested = (
        parameters.get("reasoning"),
        parameters.get("output_config"),
        isinstance(extra, dict) and extra.get("reasoning"),
    )
    efforts = parameters.get("reasoning_effort"), *(part.get("effort") for part in nested if isinstance(part, dict))
    return next((effort for effort in efforts if isinstance(effort, str)), "")
