"""The spans of an imported turn. They are named, judged and masked by the rules for a live one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

from hermes_observability._util.guard import report
from hermes_observability.config.profile import Profile
from hermes_observability.hermes.actions import Action, read_action
from hermes_observability.hermes.effects import change_kinds
from hermes_observability.hermes.history import (
    FAILED,
    INTERRUPTED,
    History,
    HistorySnapshot,
    StoredMessage,
    StoredSession,
)
from hermes_observability.hermes.tool_bridge import bridged_call
from hermes_observability.hermes.tool_results import ToolVerdict, judge_stored, stored_result
from hermes_observability.hermes.translation import Translator
from hermes_observability.importing.outline import AgentRun, ImportedCall, LedgerShare, ToolUse
from hermes_observability.model import attributes as attr
from hermes_observability.model.events import Answered, Source, TurnStarted
from hermes_observability.model.flags import flag_attributes
from hermes_observability.model.ids import span_id
from hermes_observability.model.rollup import summarise
from hermes_observability.model.spans import AttributeValue, Content, Json, Kind, Outcome, Span
from hermes_observability.pricing.pricer import route_attributes
from hermes_observability.privacy.known import KnownSecrets
from hermes_observability.reports.flags.rules import decide
from hermes_observability.worker.recording import failed_runs
from hermes_observability.worker.recording.tools import parsed_arguments, tool_attributes
from hermes_observability.worker.recording.turn_context import HomeTurnContext

Values = dict[str, AttributeValue]


@dataclass(slots=True)
class _ImportedTurn:
    """A turn while its spans are made."""

    trace_id: str
    session_id: str  # Hermes's first for the conversation
    shared: Values
    messages: Mapping[int | None, StoredMessage]
    spans: list[Span] = field(default_factory=list)
    actions: dict[str, Action] = field(default_factory=dict)

    def text(self, message: int | None) -> str:
        return self.messages[message].text if message in self.messages else ""


class SpanMaker:
    """A maker of spans from Hermes's history, one conversation at a time."""

    def __init__(self, profile: Profile, history: History) -> None:
        self._history, self._cleaner, self._keep = history, profile.cleaner(), profile.settings.capture == "full"
        self._context, self._translator = HomeTurnContext(profile, self._cleaner.label), Translator()
        self._described: tuple[tuple[str, str], Values] = ("", ""), {}
        self._seen = KnownSecrets()
        self._unread: dict[str, list[int]] = {}  # the conversation's messages, until one of its turns is wanted

    def begin_conversation(self, snapshot: HistorySnapshot) -> None:
        self._seen = KnownSecrets()
        self._unread = snapshot.messages

    def _learn_secrets(self) -> None:
        """From the whole conversation: a turn may use one from the system prompt, or from a turn that is left out."""
        sessions, self._unread = self._unread, {}
        if not sessions:
            return
        for prompt in self._history.system_prompts(list(sessions)):
            self._cleaner.learn(prompt, self._seen)
        for message in self._history.messages(sorted(id for ids in sessions.values() for id in ids)):
            arguments = (call["function"]["arguments"] for call in message.body.get("tool_calls", ()))
            for text in (message.text, message.body.get("reasoning", ""), *arguments):
                self._cleaner.learn(text, self._seen)

    def session_id(self, first: StoredSession) -> str:
        """The id that the journal has for the conversation that began with this session."""
        return self._cleaner.label(first.id)

    def turn(self, first: StoredSession, trace_id: str, run: AgentRun) -> list[Span]:
        self._learn_secrets()
        turn = self._begin(first, trace_id, run)
        given = {"user_message": turn.text(run.prompt), "platform": first.platform}
        started = cast(TurnStarted, self._translator.event("pre_llm_call", 0, given))
        turn.shared[attr.TURN_KIND] = started.kind if run.prompt or run.calls else "other"
        own = {name: value for name, value in self._describe(first, run.user).items() if name not in attr.SHARED}
        own |= {attr.SKILLS: [self._cleaner.label(skill) for skill in started.skills]} if started.skills else {}
        self._agent(turn, run, trace_id[:16], None, own)
        *steps, root = turn.spans
        flags = decide(root, steps, turn.actions, self._context.expectations(root), turn.text(run.answer))
        root = replace(root, attributes={**root.attributes, **flag_attributes(flags)})
        return [*steps, root, *(flag.span(root) for flag in flags)]

    def later_sums(self, first: StoredSession, trace_id: str, run: AgentRun, seed: object) -> list[Span]:
        """Usage that Hermes noted after this turn was imported. `seed` sets their ids apart from earlier ones."""
        turn = self._begin(first, trace_id, AgentRun(first, "", None, 0, 0, user=run.user))
        for number, share in enumerate(share for each in run.with_subagents() for share in each.sums):
            self._sum(turn, share, span_id(seed, number), trace_id[:16], {})
        return turn.spans

    def _begin(self, first: StoredSession, trace_id: str, run: AgentRun) -> _ImportedTurn:
        stored = self._history.messages(run.message_ids())
        shared = {name: value for name, value in self._describe(first, run.user).items() if name in attr.SHARED}
        return _ImportedTurn(trace_id, first.id, shared, {message.id: message for message in stored})

    def _describe(self, first: StoredSession, user: str) -> Values:
        if self._described[0] != (first.id, user):
            turn = TurnStarted(Source(0, platform=first.platform), user=user, conversation=first.chat)
            self._described = (first.id, user), self._context.describe_in(first.id, turn) | {attr.IMPORTED: True}
        return self._described[1]

    def _agent(self, turn: _ImportedTurn, run: AgentRun, id: str, parent: str | None, own: Values) -> None:
        inherited, label, before = own if parent else {}, self._cleaner.label, len(turn.spans)
        tool_ids: dict[ToolUse | None, str] = {None: id}
        for number, call in enumerate(run.calls, 1):
            step = inherited | {attr.CALL_NUMBER: number} | self._in_session(turn, call.session)
            if call.share or call.finished or call.tools:
                self._call(turn, call, span_id(id, number), id, step | {attr.REQUEST_MODEL: label(run.session.model)})
            for place, tool in enumerate(call.tools):
                tool_ids[tool] = span_id(id, number, place)
                self._tool(turn, call, place, tool_ids[tool], id, step)
        for started_by, child in run.subagents:
            role = "orchestrator" if child.subagents else "leaf"
            marks: Values = {attr.SUBAGENT_ID: label(child.session.id), attr.SUBAGENT_ROLE: role}
            self._agent(turn, child, span_id(id, child.session.id), tool_ids[started_by], marks)
        for number, share in enumerate(run.sums):
            self._sum(turn, share, span_id(id, "sum", number), id, inherited)
        outcome, reason = self._ending(turn, run)
        models = (call.share.route.model for call in reversed(run.calls) if call.share)
        own = own | {attr.REQUEST_MODEL: label(next(models, run.session.model)), attr.END_REASON: reason}
        own |= self._in_session(turn, run.session.id) | ({} if outcome is Outcome.OK else {attr.ERROR_TYPE: reason})
        kind, name = (Kind.SUBAGENT, "invoke_agent subagent") if parent else (Kind.TURN, "invoke_agent hermes")
        content = {"input": turn.text(run.prompt), "output": turn.text(run.answer)}
        content |= {"error": run.error} if outcome is Outcome.ERROR else {}
        span = self._span(turn, (id, parent), kind, name, (run.start, run.end), own, content, outcome)
        turn.spans.append(replace(span, attributes={**span.attributes, **summarise(span, turn.spans[before:])}))

    def _ending(self, turn: _ImportedTurn, run: AgentRun) -> tuple[Outcome, str]:
        """Only a cron run has a stored error. Any other failure is known by a missing answer, or a notice for one."""
        if run.error and (run.answer is None or turn.text(run.answer).startswith(FAILED)):
            return Outcome.ERROR, failed_runs.REASON
        if run.answer is None:
            return (Outcome.INCOMPLETE, "no_answer_stored") if run.prompt or run.calls else (Outcome.OK, "completed")
        if run.out_of_calls:
            return Outcome.INCOMPLETE, "max_turns"
        answer = turn.text(run.answer)
        if answer.startswith(FAILED):
            return Outcome.ERROR, "failed"
        if answer.startswith(INTERRUPTED) or not (answer or run.calls[-1].finished):
            return Outcome.CANCELLED, "interrupted"
        answered = cast(Answered, self._translator.event("post_llm_call", 0, {"assistant_response": answer}))
        return answered.outcome, answered.reason

    def _call(self, turn: _ImportedTurn, call: ImportedCall, id: str, parent: str, own: Values) -> None:
        stored = turn.messages.get(call.reply)
        own = own | (self._usage(call.share) if call.share else {attr.COST_STATUS: "unknown"})
        own |= {attr.CALL_COUNT: 1} if self._history.missing_usage else {}  # so a later import does not count it again
        own |= {attr.FINISH_REASONS: [self._cleaner.label(stored.finish_reason)]} if stored and call.finished else {}
        name, content = f"chat {own[attr.REQUEST_MODEL]}".strip(), {"reply": stored and stored.body}
        turn.spans.append(self._span(turn, (id, parent), Kind.MODEL, name, (call.start, call.end), own, content))

    def _sum(self, turn: _ImportedTurn, share: LedgerShare, id: str, parent: str, inherited: Values) -> None:
        own = inherited | self._in_session(turn, share.session) | self._usage(share)
        own |= {attr.SIDE_TASK: self._cleaner.label(share.task), attr.CALL_COUNT: share.calls}
        name = f"chat {own[attr.REQUEST_MODEL]}".strip()
        turn.spans.append(self._span(turn, (id, parent), Kind.MODEL, name, (share.at, share.at), own, {}))

    def _usage(self, share: LedgerShare) -> Values:
        label, route = self._cleaner.label, share.route
        own: Values = {attr.REQUEST_MODEL: label(route.model), attr.APPROXIMATE: True}
        own |= {attr.PROVIDER: label(route.provider)} if route.provider != "auto" else {}
        own |= {attr.CALL_COUNT: share.calls} if share.calls > 1 else {}
        return (
            own | route_attributes(route, label) | share.cost | (share.usage.attributes() if share.usage.total else {})
        )

    def _tool(self, turn: _ImportedTurn, call: ImportedCall, place: int, id: str, parent: str, own: Values) -> None:
        tool, label = call.tools[place], partial(self._cleaner.name, seen=self._seen)
        asked = turn.messages[call.reply].body.get("tool_calls", []) if call.reply in turn.messages else []
        given = asked[place]["function"]["arguments"] if place < len(asked) else "null"
        called, arguments = bridged_call(tool.name, given) or (tool.name, parsed_arguments(given))
        result = stored_result(turn.text(tool.result))
        if tool.result is None:
            verdict = ToolVerdict(Outcome.INCOMPLETE, "no_result_stored")
        else:
            verdict = judge_stored(called, arguments, result)
        own = own | tool_attributes(called, arguments, label) | {attr.TOOL_CALL_ID: self._cleaner.label(tool.id)}
        own |= {attr.CHANGE_KINDS: change_kinds(called, arguments, result, verdict)}
        own |= {} if verdict.exit_code is None else {attr.EXIT_CODE: verdict.exit_code}
        own |= {} if verdict.outcome is Outcome.OK else {attr.ERROR_TYPE: verdict.error_type or verdict.outcome.value}
        name, times = f"execute_tool {label(called)}".strip(), (tool.start, tool.end)
        turn.actions[id] = read_action(called, arguments, result)
        content = {"input": arguments, "output": result, "error": verdict.error}
        turn.spans.append(self._span(turn, (id, parent), Kind.TOOL, name, times, own, content, verdict.outcome))

    def _in_session(self, turn: _ImportedTurn, session: str) -> Values:
        return {} if session == turn.session_id else {attr.RAW_SESSION_ID: self._cleaner.label(session)}

    def _span(
        self,
        turn: _ImportedTurn,
        ids: tuple[str, str | None],
        kind: Kind,
        name: str,
        times: tuple[float, float],
        own: Values,
        raw: Mapping[str, Json],
        outcome: Outcome = Outcome.OK,
    ) -> Span:
        content, notes = self._masked(raw)
        attributes = {key: value for key, value in (turn.shared | own | notes).items() if value not in ("", [])}
        start, end = (round(seconds * 1e9) for seconds in times)
        return Span(turn.trace_id, *ids, turn.trace_id[:16], kind, name, start, end, outcome, attributes, content)

    def _masked(self, raw: Mapping[str, Json]) -> tuple[Content, Values]:
        """What cannot be masked is dropped."""
        content, masked, cut = dict[str, Json](), list[str](), list[str]()
        for name, value in raw.items() if self._keep else ():
            if value is None or value == "":
                continue
            try:
                cleaned = (self._cleaner.clean_message if name == "reply" else self._cleaner.clean)(value, self._seen)
            except Exception:
                report("redacting content")
                return Content(), {attr.DROPPED: "unreadable"}
            content[name] = cleaned.value
            cut += [name] * cleaned.cut
            masked += [f"{kind}@{name}" for kind in cleaned.masked if name != "reply"]  # its parts have their own spans
        return cast(Content, content), {attr.MASKED: masked, attr.CUT: cut}
