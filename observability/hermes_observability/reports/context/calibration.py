"""Corrects the estimates by the providers' own counts, since tokenizers differ most on numbers and other languages.

Two things are known exactly. What a call has more than the call before it are its new messages. And the first call of
a session that began with a few words is the system prompt and the tools alone.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hermes_observability.journal.database import Journal
from hermes_observability.journal.prompt_use import Opening, short_openings
from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Span, Usage
from hermes_observability.model.tokens import estimate
from hermes_observability.reports.context.request import AgentHistory, Measurer
from hermes_observability.reports.findings import model_name

_AGENTS_KEPT = 50
_SAME_PROMPT = 0.01  # the share by which two fixed prompts may differ


@dataclass
class _AgentScale:
    """One agent's history, and how its last call's tokens compared with our estimate."""

    history: AgentHistory
    last: Span | None = None
    scale: float = 1.0  # of its last call: reported tokens for each estimated one


class Calibrator:
    """A corrector of estimates, which follows each agent's history from call to call. Give it the calls in order."""

    def __init__(self, journal: Journal, measurer: Measurer) -> None:
        self.measurer, self._journal = measurer, journal
        self._agents: OrderedDict[tuple[str, str | None], _AgentScale] = OrderedDict()

    def history(self, call: Span, *, exact: bool) -> AgentHistory:
        """The measured messages of a call that has them. It is valid until the next. `exact` is about its usage."""
        key = call.session_id, None if call.parent_id == call.root_id else call.parent_id
        agent = self._agents[key] = self._agents.get(key) or _AgentScale(AgentHistory(self.measurer))
        self._agents.move_to_end(key)
        if len(self._agents) > _AGENTS_KEPT:
            self._agents.popitem(last=False)
        messages, definitions = call.content["messages"], call.content.get("tools", ())
        prompt, tools = call.count(attr.INPUT_TOKENS), sum(self.measurer.tools(definitions).values())
        last, scale, reasoning = agent.last, None, 0
        alike = last and model_name(last) == model_name(call) and last.content.get("tools", ()) is definitions
        if exact and last and alike and agent.history.continues(messages):
            scale, reasoning = agent.scale, (last.usage or Usage()).reasoning
        elif exact:
            scale = self._fixed_scale(call)
        agent.history.update(messages, scale and prompt / scale - tools, reasoning / (scale or 1))
        agent.last, agent.scale = call if exact else None, prompt / (tools + agent.history.tokens)
        return agent.history

    def _fixed_scale(self, call: Span) -> float | None:
        """The least, since a plugin may have added to a user's few words."""
        model, fixed = model_name(call), call.count(attr.FIXED_TOKENS)
        alike = (
            each for each in self._openings if each.model == model and abs(each.fixed - fixed) < fixed * _SAME_PROMPT
        )
        return min((each.tokens / (each.fixed + estimate(each.prompt) + 8) for each in alike), default=None)

    @cached_property
    def _openings(self) -> Sequence[Opening]:
        return short_openings(self._journal)
