"""The arguments of Hermes's hooks as events. It runs in the worker, on plain values."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Callable, Mapping
from types import SimpleNamespace

from hermes_observability._util.jsonable import describe
from hermes_observability.hermes import hooks, log_notices, stream_drops
from hermes_observability.hermes.hooks import Arguments
from hermes_observability.hermes.tool_results import ToolVerdict, judge, reported_by
from hermes_observability.hermes.usage import canonical_usage, reply_billing, reply_usage, stated_charge
from hermes_observability.model import events
from hermes_observability.model.events import ChatMessage, CronRun, Event, Request, Response, Route, Source
from hermes_observability.model.messages import text_of
from hermes_observability.model.spans import Outcome, Usage

_NOT_PARAMETERS = {
    "messages",
    "input",
    "system",
    "instructions",
    "tools",
    "toolConfig",
    "model",
    "extra_headers",
    "timeout",
}
_INTERRUPTIONS = {"KeyboardInterrupt", "InterruptedError", "SystemExit", "CancelledError"}
_STATUSES = {
    "ok": Outcome.OK,
    "completed": Outcome.OK,
    "timeout": Outcome.TIMEOUT,
    "timed_out": Outcome.TIMEOUT,
    "blocked": Outcome.BLOCKED,
    "cancelled": Outcome.CANCELLED,
    "interrupted": Outcome.CANCELLED,
}
_APPROVING = {"once", "session", "always", "approve", "approved", "smart_approve", "smart_escalate"}
_SKILL = re.compile(r'\[IMPORTANT: The user has invoked the "([^"\n]{1,200})" skill')
_TYPED = {"submitted": Outcome.OK, "provided": Outcome.OK, "skipped": Outcome.BLOCKED}
_OUTAGES = {"overloaded", "server_error", "timeout"}
_THUMBS = {"👍": "good", "👎": "bad"}
_WAITING = 100  # how many calls are kept until the one that they belong to
# What Hermes says in the model's place, in a turn that it still calls completed.
_NO_ANSWER = re.compile(r"\(empty\)$|⚠️ No reply: |I apologize, but I encountered (an error while processing|repeated)")
# Newer Hermes says that in the user's language, and gives one of these reasons.
_NO_ANSWER_REASONS = ("empty_response_exhausted", "local_processing_error")
_HALTED = re.compile(r"I stopped retrying .{1,200} because it hit the tool-call guardrail")


class Translator:
    """A reader of hook calls, in order, as events. Some calls only add to one that comes later."""

    def __init__(self) -> None:
        self._side_requests: dict[tuple[object, ...], Request] = {}
        self._skills: deque[tuple[str, str]] = deque(maxlen=_WAITING)
        self._script_tools: deque[tuple[str, str]] = deque(maxlen=_WAITING)
        self._readers: dict[str, Callable[[Source, Arguments], Event | None]] = {
            **_READERS,
            "pre_auxiliary_call": self._side_request,
            "post_auxiliary_call": self._side_call,
            "on_skill_lifecycle": self._skill_loaded,
            "pre_llm_call": self._turn_started,
            hooks.SCRIPT_TOOL: self._script_tool_ended,
            "post_tool_call": self._tool_ended,
        }

    def event(self, hook: str, at: int, arguments: Arguments) -> Event | None:
        if (reader := self._readers.get(hook)) is None:
            return None
        stream_drops.remember(arguments.get("_drops", ()))
        ids = (_text(arguments.get(name)) for name in ("session_id", "turn_id", "task_id", "platform"))
        source = Source(at, next(ids), next(ids), next(ids), next(ids), "_bare" in arguments)
        return reader(source, arguments)

    def _skill_loaded(self, source: Source, given: Arguments) -> None:
        """By `--skills`, a slash command or a cron job, before the turn. A tool's own load names its session."""
        if source.task and not source.session:
            self._skills.append((source.task, _text(given.get("skill_name"))))

    def _turn_started(self, source: Source, given: Arguments) -> Event:
        turn = _turn_started(source, given)
        # Hermes gives as the task the session's id, the gateway's key for the chat, or the cron job's id.
        for task, skill in list(self._skills):
            if task in (source.session, source.task, turn.conversation) or source.session.startswith(f"cron_{task}_"):
                self._skills.remove((task, skill))
                turn.skills = [*dict.fromkeys([*turn.skills, skill])]
        return turn

    def _script_tool_ended(self, source: Source, given: Arguments) -> Event:
        self._script_tools.append((source.task, _text(given.get("tool_name"))))
        if error := given.get("error"):
            verdict = ToolVerdict(Outcome.ERROR, _text(_field(error, "type")), _text(_field(error, "message")))
            return _tool_event(source, given, verdict)
        return _tool_event(source, given, reported_by(given.get("result")))

    def _tool_ended(self, source: Source, given: Arguments) -> Event | None:
        key = source.task, _text(given.get("tool_name"))
        if not given.get("tool_call_id") and key in self._script_tools:
            self._script_tools.remove(key)
            return None  # up to Hermes 0.19, a script's tools reach this hook as well as the middleware
        outcome = _STATUSES.get(_text(given.get("status")) or "ok", Outcome.ERROR)
        verdict = ToolVerdict(outcome, _text(given.get("error_type")), _text(given.get("error_message")))
        return _tool_event(source, given, verdict)

    def _side_request(self, source: Source, given: Arguments) -> None:
        self._side_requests[_side_key(given)] = _hooked_request(given)
        if len(self._side_requests) > _WAITING:
            del self._side_requests[next(iter(self._side_requests))]

    def _side_call(self, source: Source, given: Arguments) -> Event:
        response = _accepted(given, _field(given.get("response"), "assistant_message"))
        request, seconds = self._side_requests.pop(_side_key(given), None), _seconds(given.get("api_duration"))
        failure = _text(given.get("error_type")), _text(given.get("error"))
        return events.SideCall(
            source, _text(given.get("aux_task")), _route(given), seconds, request, response, *failure
        )


def _turn_started(source: Source, given: Arguments) -> events.TurnStarted:
    prompt = text_of(given.get("user_message"))
    kind = hooks.turn_kind(prompt, given)
    who = _text(given.get("sender_id")), _text(given.get("_asker"))
    turn = events.TurnStarted(source, prompt, _text(given.get("model")), *who, kind, _SKILL.findall(prompt))
    run = given.get("_cron_run")
    turn.cron_run = CronRun(*(_text(_field(run, name)) for name in ("execution_id", "source", "scheduled_instant")))
    turn.message = _private_message(*given.get("_message", ("", ""))) if kind == "user" else None
    return turn


def _private_message(chat: object, number: object) -> ChatMessage | None:
    """Of Telegram, where a group's id is negative."""
    chat, number = _text(chat), _text(number)
    return ChatMessage(chat, int(number)) if chat.isdecimal() and number.isdecimal() else None


def _reacted(source: Source, given: Arguments) -> Event | None:
    payload = given.get("payload")
    emojis = _field(payload, "emojis")
    if (source.platform, given.get("event_type")) != ("telegram", "reaction") or not isinstance(emojis, list):
        return None
    verdicts = {_THUMBS[emoji] for emoji in emojis if emoji in _THUMBS}
    message = _private_message(_field(payload, "chat_id"), _field(payload, "message_id"))
    return events.Reacted(source, message, verdicts.pop()) if message and len(verdicts) == 1 else None


def _request_sent(source: Source, given: Arguments) -> Event:
    request, span = _request(given.get("request")), _text(given.get("_span_id"))
    return events.RequestSent(source, _text(given.get("api_request_id")), _route(given), request, span)


def _request_hooked(source: Source, given: Arguments) -> Event:
    return events.RequestSent(source, _text(given.get("api_request_id")), _route(given), _hooked_request(given))


def _request(body: object) -> Request:
    if not isinstance(body, Mapping):
        return Request()
    messages = body.get("messages") or body.get("input") or []
    return Request(
        messages if isinstance(messages, list) else [{"role": "user", "content": messages}],
        body.get("system") or body.get("instructions"),
        body.get("tools") or body.get("toolConfig"),
        {name: value for name, value in body.items() if name not in _NOT_PARAMETERS and value is not None},
    )


def _hooked_request(given: Arguments) -> Request:
    """Hermes shortens `request`, or leaves its body out. `request_messages` is whole."""
    request = _request(_field(given.get("request"), "body"))
    if isinstance(messages := given.get("request_messages"), list):
        request.messages = messages
    if not any(_field(first, "role") in ("system", "developer") for first in request.messages[:1]):
        request.system = given.get("system_prompt") or request.system
    return request


def _returned(source: Source, given: Arguments) -> Event:
    raw = given.get("response")
    choices, identity = _field(raw, "choices"), _text(_field(raw, "id"))
    finish = (
        _field(choices[0], "finish_reason") if isinstance(choices, list) and choices else _field(raw, "stop_reason")
    )
    finish = finish or _field(_field(raw, "incomplete_details"), "reason")
    response = Response(raw, _raw_usage(raw, given), model=_text(_field(raw, "model")), finish_reason=_text(finish))
    response.id = "" if identity.startswith(("stream-", "partial-stream")) else identity  # those are Hermes's own
    response.billed_usd, response.billing = stated_charge(raw), reply_billing(raw)
    return events.ResponseReceived(source, response, _count(given.get("_streams")))


def _raised(source: Source, given: Arguments) -> Event:
    kind, message = (_text(_field(given.get("error"), name)) for name in ("type", "message"))
    status = _count(_field(given.get("error"), "status_code")) or None
    return events.RequestRaised(source, kind, message, status, kind in _INTERRUPTIONS, _count(given.get("_streams")))


def _reply_accepted(source: Source, given: Arguments) -> Event:
    first_chunk = _amount(given.get("first_chunk_at"))
    return events.ReplyAccepted(
        source,
        _text(given.get("api_request_id")),
        _route(given),
        _accepted(given, given.get("assistant_message")),
        _seconds(given.get("api_duration")),
        int(first_chunk * 1e9) if first_chunk else None,
        _count(given.get("context_length")) or None,
        [_adviser(source, reference) for reference in given.get("moa_references") or ()],
    )


def _adviser(source: Source, reference: object) -> events.SideCall:
    route = Route(_text(_field(reference, "model")), _text(_field(reference, "provider")))
    response = Response({"content": _field(reference, "output")}, canonical_usage(_field(reference, "usage")))
    return events.SideCall(source, events.ADVISER, route, 0, None, response)


def _accepted(given: Arguments, reply: object) -> Response:
    model, finish_reason = _text(given.get("response_model")), _text(given.get("finish_reason"))
    return Response(reply, canonical_usage(given.get("usage")), model=model, finish_reason=finish_reason)


def _request_failed(source: Source, given: Arguments) -> Event:
    # The last attempt still says that it is retryable.
    last = _count(given.get("retry_count")) + 1 >= (_count(given.get("max_retries")) or math.inf)
    return events.RequestFailed(
        source,
        _text(given.get("api_request_id")),
        _route(given),
        _text(_field(given.get("error"), "type")),
        _text(_field(given.get("error"), "message")),
        _count(given.get("status_code")) or None,
        _text(given.get("reason")),
        final=last or given.get("retryable") is False,
        seconds=_seconds(given.get("api_duration")),
        outage=bool(given.get("_outage_waits")) and _text(given.get("reason")) in _OUTAGES,
    )


def _tool_event(source: Source, given: Arguments, reported: ToolVerdict) -> Event:
    request, call, name = (_text(given.get(key)) for key in ("api_request_id", "tool_call_id", "tool_name"))
    arguments, result, seconds = given.get("args"), given.get("result"), _seconds(given.get("duration_ms"), 1000)
    verdict = judge(name, arguments, result, reported)
    return events.ToolEnded(source, request, call, name, arguments, result, seconds, **verdict._asdict())


def _input_wait(source: Source, given: Arguments) -> Event | None:
    asked = _text(given.get("request_id")), _text(given.get("kind")), given.get("prompt")
    if given.get("kind") == "approval":  # the approval hooks say more
        return None
    if "outcome" not in given:
        return events.InputAsked(source, *asked)
    choice = _text(given["outcome"])
    return events.InputAnswered(source, *asked, choice, _TYPED.get(choice) or _STATUSES.get(choice, Outcome.ERROR))


def _approval_asked(source: Source, given: Arguments) -> events.ApprovalAsked:
    rule, surface = _text(given.get("pattern_key")), _text(given.get("surface"))
    return events.ApprovalAsked(source, _text(given.get("tool_call_id")), given.get("command"), rule, surface)


def _approval_answered(source: Source, given: Arguments) -> Event:
    asked, choice = _approval_asked(source, given), _text(given.get("choice"))
    outcome = Outcome.OK if choice in _APPROVING else _STATUSES.get(choice, Outcome.BLOCKED)
    answer = choice, _text(given.get("decided_by")), outcome
    return events.ApprovalAnswered(source, asked.call_id, asked.command, asked.rule, asked.surface, *answer)


def _custom_span(source: Source, given: Arguments) -> Event:
    names = "api_request_id", "tool_call_id", "tool_name", "id", "parent_id", "name", "scope", "kind"
    request, call, tool, id, parent, name, scope, kind = (_text(given.get(name)) for name in names)
    times = int(given["start_ns"]), int(given["end_ns"])
    content = given["args"] or None, given["result"], _text(given["error_message"])
    return events.CustomSpanEnded(
        source, request, call, tool, id, parent, name, scope, kind, *times, given["failed"], *content
    )


def _side_call_failed(source: Source, given: Arguments) -> Event:
    failure = _text(given.get("error_type")), _text(given.get("error"))
    return events.SideCall(source, _text(given.get("aux_task")), _route(given), 0, None, Response(), *failure)


def _subagent_started(source: Source, given: Arguments) -> Event:
    source.session, source.turn = _text(given.get("parent_session_id")), _text(given.get("parent_turn_id"))
    session, identity, role = (_text(given.get(f"child_{name}")) for name in ("session_id", "subagent_id", "role"))
    return events.SubagentStarted(source, session, identity, role, given.get("child_goal"))


def _subagent_stopped(source: Source, given: Arguments) -> Event:
    source.session, status = _text(given.get("child_session_id")), _text(given.get("child_status"))
    return events.SubagentStopped(source, _STATUSES.get(status, Outcome.ERROR), status, given.get("child_summary"))


def _answered(source: Source, given: Arguments) -> Event:
    answer = given.get("assistant_response")
    text = answer if isinstance(answer, str) else ""
    if _HALTED.match(text):
        return events.Answered(source, answer, Outcome.BLOCKED, "guardrail_halt")
    if _NO_ANSWER.match(text) or text.isspace():
        return events.Answered(source, answer, Outcome.ERROR, "no_answer")
    return events.Answered(source, answer, Outcome.OK, "completed")


def _turn_ended(source: Source, given: Arguments) -> Event:
    # Newer Hermes adds details in brackets, which can quote an error.
    reason = _text(given.get("reason") or given.get("turn_exit_reason")).partition("(")[0]
    completed, interrupted, failed = (bool(given.get(name)) for name in ("completed", "interrupted", "failed"))
    unanswered = completed and not failed and reason in _NO_ANSWER_REASONS
    return events.TurnEnded(source, completed, interrupted, failed, "no_answer" if unanswered else reason)


_READERS: Mapping[str, Callable[[Source, Arguments], Event | None]] = {
    hooks.MIDDLEWARE: _request_sent,
    hooks.REQUEST_HOOK: _request_hooked,
    hooks.RETURNED: _returned,
    hooks.RAISED: _raised,
    hooks.STOPPED: lambda source, given: events.Answered(source, given["_answer"], Outcome.BLOCKED, "budget"),
    hooks.CUSTOM_SPAN: _custom_span,
    log_notices.SIDE_CALL_FAILED: _side_call_failed,
    log_notices.FELL_BACK: lambda source, _: events.FellBack(source),
    "post_api_request": _reply_accepted,
    "api_request_error": _request_failed,
    "on_human_input_request": _input_wait,
    "on_human_input_resolved": _input_wait,
    "gateway_platform_event": _reacted,
    "pre_approval_request": _approval_asked,
    "post_approval_response": _approval_answered,
    "subagent_start": _subagent_started,
    "subagent_stop": _subagent_stopped,
    "post_llm_call": _answered,
    "on_session_end": _turn_ended,
    "on_session_finalize": lambda source, _: events.SessionClosed(source),
}


def _side_key(given: Arguments) -> tuple[object, ...]:
    return tuple(str(given.get(name)) for name in ("aux_task", "session_id", "api_request_id", "retry_count"))


def _route(given: Arguments) -> Route:
    return Route(*(_text(given.get(name)) for name in ("model", "provider", "base_url", "api_mode")))


def _raw_usage(reply: object, given: Arguments) -> Usage | None:
    """Hermes's reading is the fallback, for a format that only it knows."""
    if own := reply_usage(reply, _text(given.get("api_mode"))):
        return own
    if not (usage := _field(reply, "usage")):
        return None
    try:
        from agent.usage_pricing import normalize_usage
    except ImportError:
        return None
    return canonical_usage(
        normalize_usage(_as_object(usage), provider=given.get("provider"), api_mode=given.get("api_mode"))
    )


def _as_object(value: object) -> object:
    return SimpleNamespace(**{k: _as_object(v) for k, v in value.items()}) if isinstance(value, dict) else value


def _field(holder: object, name: str) -> object:
    return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)


def _text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else describe(value)


def _amount(value: object) -> float | None:
    usable = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e12
    return float(value) if usable and isinstance(value, int | float) else None


def _count(value: object) -> int:
    return int(_amount(value) or 0)


def _seconds(value: object, in_a_second: int = 1) -> float:
    return min((_amount(value) or 0) / in_a_second, 30 * 86_400)
