"""Carries out a plan: a few calls at once, within its limit, with each reply stored as it comes."""

from __future__ import annotations

import secrets
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue

from hermes_observability._util.jsonable import field
from hermes_observability._util.progress import Progress
from hermes_observability._util.terminal import one_line
from hermes_observability._util.units import money
from hermes_observability.hermes.conversation_secrets import ConversationSecrets
from hermes_observability.hermes.usage import reply_billing, reply_usage, stated_charge
from hermes_observability.journal.database import Journal
from hermes_observability.journal.queries import NoSuchTurn
from hermes_observability.journal.replays import begin_replay, save_attempt
from hermes_observability.model import attributes as attr
from hermes_observability.model.messages import CUT_OFF, reply_of
from hermes_observability.model.pricing import estimate
from hermes_observability.model.replay import Match
from hermes_observability.model.spans import AttributeValue, Content, Outcome, Span, Usage
from hermes_observability.pricing.pricer import Pricer, route_attributes
from hermes_observability.replaying.matching import match
from hermes_observability.replaying.plan import PlannedCall, ReplayPlan
from hermes_observability.reports.replays import Replay, read_replay

_AT_ONCE = 4
_TOKENIZER_MARGIN = 1.4  # another model may count that many more tokens in the same prompt
_REPLY_TOKENS = 8192  # room for a model that reasons where the original did not
_ATTEMPTS, _LONGEST_WAIT_SECONDS = 3, 30
#: After these, the next call would fare no better.
_REFUSALS = {401: "the key", 402: "the payment", 403: "access", 404: "the model's name", 429: "more calls for now"}


@dataclass(frozen=True)
class _Sent:
    """A call with the dollars set aside for it, and later its response or error."""

    call: PlannedCall
    max_tokens: int
    reserved_usd: float
    start_ns: int
    end_ns: int = 0
    response: object = None
    error: Exception | None = None

    @property
    def status(self) -> int | None:
        status = getattr(self.error, "status_code", None)
        return status if isinstance(status, int) else None

    @property
    def served(self) -> bool:
        """Whether it may be billed: the provider neither refused it nor was out of reach."""
        cause = type(self.error and self.error.__cause__).__name__
        return self.status is None and cause not in ("ConnectError", "ConnectTimeout")


class ReplaySender:
    """Sends one plan. Its threads only wait for the provider; all else happens in `run`."""

    def __init__(self, plan: ReplayPlan) -> None:
        self._profile, self._plan, self._id = plan.profile, plan, secrets.token_hex(4)
        self._pricer, self._cleaner = Pricer(plan.profile), plan.profile.cleaner()
        self._secrets = ConversationSecrets(plan.profile.home)
        self._waiting = deque(plan.calls)
        self._running: dict[int, _Sent] = {}  # by the id of the planned call
        self._ended = SimpleQueue[_Sent]()
        self._stopping, self._stopped = threading.Event(), list[str]()
        self._left_usd = plan.max_usd  # less what is set aside for the calls under way
        self._margin = _TOKENIZER_MARGIN
        self._answering: set[object] = set()  # the routes that have given a reply

    def stop(self, reason: str) -> None:
        """Send no more. The calls under way are paid for, so `run` still waits for them."""
        self._stopped.append(reason)
        self._stopping.set()

    def run(self, progress: Progress) -> Replay:
        """After KeyboardInterrupt, the calls under way are stored as failed, at a cost that is unknown."""
        plan = self._plan
        with Journal(self._profile.directory, wal=self._profile.wal) as journal:
            begin_replay(journal, self._id, plan.trial, plan.workload, (call.attempt for call in plan.calls))
            try:
                with progress("Replaying", len(plan.calls)) as advance:
                    while self._running or (self._waiting and not self._stopped):
                        if self._step(journal):
                            advance(1)
            except KeyboardInterrupt:
                left = InterruptedError("The replay was stopped before this reply came.")
                for sent in list(self._running.values()):
                    self._settle(journal, replace(sent, end_ns=time.time_ns(), error=left))
                raise
            if not (replay := read_replay(journal, self._id)):
                raise NoSuchTurn("The turns were removed from the journal while they were being replayed.")
        return replace(replay, stopped=self._stopped[0] if self._waiting else None)

    def _step(self, journal: Journal) -> bool:
        """Start the next call, or else wait a moment for one to end. Gives whether one ended."""
        if self._waiting and not self._stopped and (sent := self._reserve(self._waiting[0], len(self._running))):
            self._running[id(self._waiting.popleft())] = sent
            threading.Thread(target=self._ask, args=(sent,), daemon=True).start()
        elif self._running:
            with suppress(Empty):  # on Windows, a wait with no end would hold up Ctrl-C
                self._settle(journal, self._ended.get(timeout=0.5))
                return True
        else:
            self.stop(f"The next call could pass {money(self._plan.max_usd)}. --max-usd raises that limit.")
        return False

    def _reserve(self, call: PlannedCall, running: int) -> _Sent | None:
        """Set aside the most that the call can cost. None if it must wait, or cannot be afforded.

        A model's first call goes alone: it finds a wrong name or key, fills the cache, and shows how it counts tokens.
        """
        unbounded = call.client.uses_responses and call.expected.usd
        if running >= (_AT_ONCE if call.client.route in self._answering and not unbounded else 1):
            return None
        prompt, max_tokens = round(call.request.tokens * self._margin), max(_REPLY_TOKENS, 4 * call.output_tokens)
        max_tokens = min(max_tokens, call.original.count(attr.MAX_TOKENS) or max_tokens)
        while (usd := call.price(prompt, max_tokens).known_usd) > self._left_usd:
            max_tokens //= 2
            if running or max_tokens < max(64, 2 * call.output_tokens):
                return None
        self._left_usd -= usd
        return _Sent(call, max_tokens, usd, time.time_ns())

    def _ask(self, sent: _Sent) -> None:
        call, original = sent.call, sent.call.original
        same_model = call.client.route.model == original.text(attr.REQUEST_MODEL)
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                send = call.client.prepare(
                    call.request.messages,
                    call.request.tools,
                    max_tokens=sent.max_tokens,
                    temperature=original.number(attr.TEMPERATURE),
                    effort=original.text(attr.REASONING_LEVEL) if same_model else None,
                )
                sent = replace(sent, start_ns=time.time_ns(), error=None)
                sent = replace(sent, response=send(), end_ns=time.time_ns())
            except Exception as error:
                sent = replace(sent, error=error, end_ns=time.time_ns())
            if sent.status != 429 or attempt == _ATTEMPTS:
                break
            if (seconds := _retry_after(sent.error, 2**attempt)) > _LONGEST_WAIT_SECONDS or self._stopping.wait(
                seconds
            ):
                break
        self._ended.put(sent)

    def _settle(self, journal: Journal, sent: _Sent) -> None:
        """Judge and store an ended call, and put its cost in the place of what was set aside."""
        call, usage = sent.call, reply_usage(sent.response, "chat_completions")
        del self._running[id(call)]
        result, content = self._judged(sent)
        if self._profile.settings.capture != "full":
            content.pop("reply", None)
        span = replace(
            call.original,
            start_ns=sent.start_ns,
            end_ns=sent.end_ns,
            outcome=Outcome.OK if result.compared else Outcome.ERROR,
            attributes=self._attributes(sent, usage),
            content=content,
        )
        attempt = replace(call.attempt, match=result, cached_usd=_cached_usd(call, span))
        save_attempt(journal, self._id, attempt, span)
        if usage and _lacks_cached_tokens(call, usage):
            self._left_usd += sent.reserved_usd - call.price(call.request.tokens, usage.output).known_usd
        elif span.cost_usd is not None or not sent.served:
            self._left_usd += sent.reserved_usd - (span.cost_usd or 0.0)
        if usage:
            self._margin = max(self._margin, 1.1 * usage.prompt / max(1, call.request.tokens))
        if sent.error is None:
            self._answering.add(call.client.route)
        elif sent.status in _REFUSALS:
            self.stop(f"The provider refused {_REFUSALS[sent.status]} (HTTP {sent.status}).")

    def _judged(self, sent: _Sent) -> tuple[Match, Content]:
        """The reply is masked and cut first, as the recorded one was."""
        seen = self._secrets.of(sent.call.original.session_id, self._cleaner)
        if sent.error is not None:
            cause = self._cleaner.clean(f"{type(sent.error).__name__}: {sent.error}", seen).value
            return Match.FAILED, {"error": one_line(cause, 500)}
        if not (choices := field(sent.response, "choices")):
            return Match.FAILED, {"error": "The provider's response has no reply in it."}
        given = reply_of(sent.response) or {"role": "assistant", "content": None}
        reply = self._cleaner.clean_message(given, seen).value
        if isinstance(choices, list) and field(choices[0], "finish_reason") in CUT_OFF:
            return Match.FAILED, {
                "reply": reply,
                "error": f"The reply was cut off. Its limit was {sent.max_tokens:,} tokens.",
            }
        return match(sent.call.original.content["reply"], reply, sent.call.request.tools), {"reply": reply}

    def _attributes(self, sent: _Sent, usage: Usage | None) -> dict[str, AttributeValue]:
        route, label = sent.call.client.route, self._cleaner.label
        attributes = route_attributes(route, label) | {attr.PROVIDER: route.provider, attr.REQUEST_MODEL: route.model}
        if answered := label(field(sent.response, "model") or ""):
            attributes[attr.RESPONSE_MODEL] = answered
        if sent.served:
            cache_unknown = sent.call.client.uses_responses and not (usage and usage.cache_read)
            incomplete = bool(usage and _lacks_cached_tokens(sent.call, usage))
            billing = replace(reply_billing(sent.response), cache_unknown=cache_unknown, incomplete=incomplete)
            attributes |= usage.attributes() if usage else {}
            billed = stated_charge(sent.response)
            attributes |= self._pricer.cost(route, usage, answered=answered, billed_usd=billed, billing=billing)
        return attributes


def _retry_after(error: Exception | None, otherwise: float) -> float:
    seconds = str(getattr(getattr(error, "response", None), "headers", {}).get("retry-after"))
    return int(seconds) if seconds.isdecimal() else otherwise


def _lacks_cached_tokens(call: PlannedCall, usage: Usage) -> bool:
    """Some providers of Anthropic's API cache unasked. The count then falls short by more than a tokenizer explains."""
    return call.client.uses_messages and usage.prompt * _TOKENIZER_MARGIN < call.request.tokens


def _cached_usd(call: PlannedCall, span: Span) -> float | None:
    """A replay finds the cache cold, or warmed by itself. In use, the model would find it as the original did."""
    usage, original, rates = span.usage, call.original.usage, call.rates
    if rates.included:
        return 0.0
    if not usage or not original or not original.prompt:
        return span.cost_usd
    prompt = call.request.tokens if _lacks_cached_tokens(call, usage) else usage.prompt
    scale = prompt / original.prompt
    read = 0 if rates.cache_read is None else int(original.cache_read * scale)
    write = 0 if rates.cache_write is None else int(original.cache_write * scale)
    found = estimate(Usage(prompt - read - write, usage.output, read, write), rates)
    return found.usd if found else span.cost_usd
