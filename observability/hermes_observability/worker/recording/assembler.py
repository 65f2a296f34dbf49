"""One trace for each turn. For one thread, and with no clock of its own."""

from __future__ import annotations

from hermes_observability.model import attributes as attr
from hermes_observability.model import events
from hermes_observability.model.events import Event, Source
from hermes_observability.model.ids import span_id, trace_id
from hermes_observability.model.messages import text_of
from hermes_observability.model.rollup import summarise
from hermes_observability.model.spans import Json, Kind, Outcome, Span
from hermes_observability.worker.recording import endings, flagging
from hermes_observability.worker.recording.calls import Calls
from hermes_observability.worker.recording.content import ContentRecorder
from hermes_observability.worker.recording.endings import Ending
from hermes_observability.worker.recording.open_spans import Agent, OpenSpan, OpenTrace, TurnContext
from hermes_observability.worker.recording.open_turns import MOST_OPEN, OpenTurns
from hermes_observability.worker.recording.preludes import Preludes
from hermes_observability.worker.recording.reactions import Reactions
from hermes_observability.worker.recording.tools import Tools

# These add to a turn, but are not enough to make one.
_AFTERTHOUGHTS = (events.ResponseReceived, events.RequestRaised, events.InputAsked, events.CustomSpanEnded)
_WRITTEN_NS = 10**9  # by when Hermes has written all the messages of a Codex turn, once it has begun to


class Assembler:
    """The state machine that turns events into spans."""

    def __init__(self, content: ContentRecorder, context: TurnContext) -> None:
        self._open_turns = OpenTurns()
        self._reactions = Reactions()
        self._preludes = Preludes()
        self._fell_back_ns = 0
        self._changes: list[Span] = []
        self._ahead: dict[str, int] = {}  # of the clock, by turn: those that were open when it was set back
        self.configure(content, context)

    def configure(self, content: ContentRecorder, context: TurnContext) -> None:
        """Open turns carry on under the new settings."""
        self._content, self._context = content, context
        self._tools = Tools(content)
        self._calls = Calls(content, context, self._tools)

    @property
    def busy(self) -> bool:
        """Whether any span is open, or waits for its turn."""
        return bool(self._open_turns.open or self._preludes.waiting)

    def open_turns(self) -> set[str]:
        return {agent.trace.root_id for agent in self._open_turns.open}

    def memory(self) -> Json:
        """What a later worker needs to know of the turns that have ended."""
        return self._reactions.memory()

    def recall(self, memory: object) -> None:
        self._reactions.recall(memory, self._changes)

    def take(self) -> list[Span]:
        """The spans that have opened or finished since the last call."""
        changes = self._changes.copy()
        self._changes.clear()
        return changes

    def handle(self, event: Event) -> str | None:
        """The root id of the turn that it belongs to."""
        source, found = event.source, None
        if isinstance(event, events.SessionClosed):
            self._session_closed(source)
        elif isinstance(event, events.SubagentStopped):
            found = self._open_turns.subagent(source.session)
            self._subagent_stopped(event)
        elif isinstance(event, events.Reacted):
            self._reactions.reacted(event, self._context)
        elif isinstance(event, events.TurnEnded) and not source.turn:
            for agent in self._open_turns.of_session(source.session):
                agent.interrupted |= event.interrupted  # the TUI says this when it closes, even after a clean turn
        elif isinstance(event, events.FellBack):
            self._fell_back_ns = source.at
        elif not self._preludes.hold(event):
            found = self._deliver(event)
        while len(self._open_turns.open) > MOST_OPEN:
            self._abandon(next(iter(self._open_turns.open)), "evicted", None)
        return found.trace.root_id if found else None

    def _deliver(self, event: Event) -> Agent | None:
        if agent := self._agent_for(event):
            event.source.at = self._time(agent, event.source.at)
            self._apply(agent, event)
        return agent

    def clock_set_back(self, by_ns: int) -> None:
        """The open turns keep to the time that they began in, so that their durations stay right."""
        for root_id in self.open_turns():
            self._ahead[root_id] = self._ahead.get(root_id, 0) + by_ns

    def tick(self, now_ns: int) -> None:
        """Close the turns that have gone quiet."""
        for call in self._preludes.unclaimed(now_ns):
            self._deliver(call)
        for agent in list(self._open_turns.open):
            if self._read_codex_turn(agent, now_ns, now_ns - _WRITTEN_NS):
                continue
            if self._time(agent, now_ns) - agent.last_ns > endings.patience(agent) * 1e9:
                self._abandon(agent, "session_closed" if agent.finalized else "silence", None)

    def close_all(self, now_ns: int) -> None:
        for call in self._preludes.unclaimed(None):
            self._deliver(call)
        for agent in sorted(self._open_turns.open, key=lambda agent: -agent.span.start_ns):  # children first
            if not self._read_codex_turn(agent, now_ns, now_ns):
                self._abandon(agent, "process_exit", self._time(agent, now_ns))

    def _time(self, agent: Agent, clock_ns: int) -> int:
        return clock_ns + self._ahead.get(agent.trace.root_id, 0)

    def _read_codex_turn(self, agent: Agent, until_ns: int, ended_by_ns: int) -> bool:
        """Whether Hermes's records show that Codex has answered. The turn is then closed."""
        if not (agent.with_codex and agent.codex):
            return False
        start = Source(agent.span.start_ns, agent.session, agent.turn)
        told = self._context.codex_events(start, agent.codex, until_ns)
        if not told or told[-1].source.at > ended_by_ns:
            return False
        agent.inherited[attr.APPROXIMATE] = True
        for event in told:
            self._apply(agent, event)
        return True

    def _agent_for(self, event: Event) -> Agent | None:
        source = event.source
        agent = self._open_turns.find(source)
        if isinstance(event, events.TurnStarted) and not source.turn:
            agent = None
        if agent is None and not isinstance(event, _AFTERTHOUGHTS):
            agent = self._start_turn(event)
        if agent and source.turn and source.session and source.session != agent.session:
            self._open_turns.rename(agent, source.session)  # compression has given the session a new id
            agent.inherited[attr.RAW_SESSION_ID] = self._content.label(source.session)
        return agent

    def _apply(self, agent: Agent, event: Event) -> None:
        self._open_turns.touch(agent)
        match event:
            case events.RequestSent():
                self._calls.sent(agent, event)
            case events.ResponseReceived():
                self._calls.received(agent, event)
            case events.ReplyAccepted():
                self._calls.accepted(agent, event)
            case events.ToolEnded():
                self._tools.ended(agent, event)
            case events.RequestRaised():
                self._calls.raised(agent, event)
            case events.RequestFailed():
                self._calls.failed(agent, event)
            case events.SideCall():
                self._calls.side_call(agent, event)
                if not agent.trace.open_agents and self._changes:
                    flagging.raise_flags(agent.trace, flagging.judge_late_call(self._changes[-1]))
            case events.ApprovalAnswered():
                self._tools.approval_answered(agent, event)
            case events.ApprovalAsked():
                self._tools.approval_asked(agent, event)
            case events.InputAnswered():
                self._tools.input_answered(agent, event)
            case events.InputAsked():
                self._tools.input_asked(agent, event)
            case events.CustomSpanEnded():
                self._tools.custom_span(agent, event)
            case events.SubagentStarted():
                self._start_subagent(agent, event)
            case events.Answered() if not agent.closed:
                agent.answered = event.outcome, event.reason
                agent.answer = None if event.source.bare else text_of(event.answer)
                self._content.put(agent, agent.span, "output", text_of(event.answer), bare=event.source.bare)
        agent.saw(event.source)
        if isinstance(event, events.TurnEnded):
            self._settle_attempt(agent)
            self._close(agent, endings.reported(agent, event, self._content.label(event.reason)), event.source.at)
        elif agent.trace.shared.get(attr.TURN_KIND) == "other" and not agent.working:
            self._close(agent, Ending(Outcome.OK, "completed"), event.source.at)
        elif agent.closed and not (agent.attempt or agent.tools or agent.approvals):
            self._open_turns.retire(agent)

    def _start_turn(self, event: Event) -> Agent:
        source = event.source
        turn = event if isinstance(event, events.TurnStarted) else self._unannounced(event)
        for earlier in self._open_turns.of_session(source.session) if turn is event else ():
            if self._read_codex_turn(earlier, source.at, source.at):
                continue
            if endings.has_given_up(earlier, turn):
                self._abandon(earlier, "silence", None)
            elif endings.is_superseded(earlier, turn):
                self._settle_attempt(earlier)
                earlier.interrupted |= endings.awaits_retry(earlier)
                self._abandon(earlier, "superseded", source.at if earlier.interrupted else None)
        seed = source.turn or (source.session, source.task, source.at)
        trace, parent = self._context.caller(turn) or (trace_id(seed), None)
        described, root_id = self._context.describe(turn), span_id(seed)
        shared = {name: described.pop(name) for name in attr.SHARED & described.keys()}
        preludes = self._preludes.claim(turn)
        start_ns = min(each.source.at - int(getattr(each, "seconds", 0) * 1e9) for each in (event, *preludes))
        span = OpenSpan(root_id, parent, Kind.TURN, "invoke_agent hermes", start_ns, described)
        agent = Agent(OpenTrace(trace, root_id, shared, self._changes), span, source.session, source.at, source.turn)
        agent.announced, agent.codex = turn is event, self._context.codex_route(turn) if turn is event else None
        if turn.message:
            self._reactions.prompted(agent, turn.message)
        span.note(attr.TURN_ID, self._content.label(source.turn))
        span.note(attr.REQUEST_MODEL, self._content.label(turn.model))
        span.note(attr.SKILLS, [self._content.label(skill) for skill in turn.skills])
        if flagging.begins_on_fallback(
            turn, self._open_turns.latest(source.session), self._fell_back_ns, self._context
        ):
            span.note(attr.ON_FALLBACK, True)
        self._content.put(agent, span, "input", text_of(turn.prompt), bare=source.bare)
        self._open(agent)
        for call in preludes:
            self._calls.side_call(agent, call)
        return agent

    def _unannounced(self, event: Event) -> events.TurnStarted:
        """Newer Hermes announces no background review. It shares its session with the turn before it."""
        source = event.source
        if not source.turn:
            return events.TurnStarted(source, kind="other")
        review = isinstance(event, events.RequestSent) and self._open_turns.latest(source.session) is not None
        messages = event.request.messages if isinstance(event, events.RequestSent) else ()
        last = messages[-1] if messages else None
        prompt = last.get("content") if isinstance(last, dict) and last.get("role") == "user" else None
        kind = "background_review" if review else "cron" if source.platform == "cron" else "user"
        return events.TurnStarted(source, prompt, kind=kind)

    def _start_subagent(self, parent: Agent, event: events.SubagentStarted) -> None:
        source, label = event.source, self._content.label
        identity = span_id(parent.trace.root_id, event.child_session, event.child_id)
        above = self._tools.running(parent, "delegate_task") or parent.span
        span = OpenSpan(identity, above.span_id, Kind.SUBAGENT, "invoke_agent subagent", source.at)
        child = Agent(parent.trace, span, event.child_session, source.at)
        child.inherited[attr.SUBAGENT_ID] = label(event.child_id or event.child_session) or identity
        child.inherited[attr.SUBAGENT_ROLE] = label(event.role) or "leaf"
        self._content.put(child, span, "input", text_of(event.goal), bare=source.bare)
        self._open(child)

    def _open(self, agent: Agent) -> None:
        session = self._content.label(agent.session)
        if session and session != agent.trace.shared.get(attr.SESSION_ID):
            agent.inherited[attr.RAW_SESSION_ID] = session
        agent.span.attributes |= agent.inherited
        agent.trace.open_agents += 1
        self._open_turns.add(agent)
        agent.show(agent.span)

    def _subagent_stopped(self, event: events.SubagentStopped) -> None:
        """This comes once the slowest of a batch is done, so a child's own end hook is the better guide."""
        child = self._open_turns.subagent(event.source.session)
        if child is None or child.closed:
            return
        self._settle_attempt(child)
        if "output" not in child.span.content:
            self._content.put(child, child.span, "output", text_of(event.summary), bare=event.source.bare)
        # Hermes calls it completed if an error's text stands as its summary.
        if endings.has_failed(child) or (event.outcome is Outcome.OK and endings.is_stuck(child)):
            self._abandon(child, "silence", None)
        else:
            ending = Ending(event.outcome, self._content.label(event.status))
            self._close(child, ending, self._time(child, event.source.at) if child.working else child.last_ns)

    def _session_closed(self, source: Source) -> None:
        for agent in self._open_turns.of_session(source.session):
            if endings.has_failed(agent):
                self._abandon(agent, "session_closed", None)
            else:
                agent.finalized = True

    def _settle_attempt(self, agent: Agent) -> None:
        if agent.attempt and agent.attempt.end_ns is not None:
            self._calls.close(agent, agent.attempt.end_ns, Outcome.INCOMPLETE, final=True)

    def _abandon(self, agent: Agent, cause: str, now_ns: int | None) -> None:
        self._settle_attempt(agent)
        ending = endings.inferred(agent, "session_closed" if agent.finalized else cause)
        if ending.outcome is Outcome.OK and agent.last_reply and agent.last_reply["content"]:
            agent.span.content.setdefault("output", agent.last_reply["content"])
        running = agent.working or (agent.failure and not agent.failure.final)
        self._close(agent, ending, now_ns if now_ns and running else agent.last_ns)

    def _close(self, agent: Agent, ending: Ending, at: int) -> None:
        unfinished = Outcome.CANCELLED if ending.outcome is Outcome.CANCELLED else Outcome.INCOMPLETE
        why = "not_run" if ending.outcome is Outcome.OK else ending.reason
        self._calls.close(agent, at, unfinished, why)
        self._tools.close(agent, at, unfinished, why)
        if not agent.closed:
            agent.closed, span, trace = True, agent.span, agent.trace
            span.note(attr.END_REASON, ending.reason)
            if ending.error:
                span.content["error"] = ending.error
            span.attributes |= summarise(agent.snapshot(span, at), trace.finished)
            flags = flagging.judge_turn(agent, at, ending.outcome, self._context) if span.kind is Kind.TURN else []
            agent.finish(span, at, ending.outcome, ending.reason)
            trace.open_agents -= 1
            if not trace.open_agents:
                flags = flags if span.kind is Kind.TURN else flagging.judge_again(trace)
                trace.finished.clear()
                trace.actions.clear()
            flagging.raise_flags(trace, flags)
        agent.span.content, agent.failure, agent.last_reply, agent.answer = {}, None, None, None
        self._open_turns.retire(agent)
