"""What Arize Phoenix needs beside OTLP: the link to a trace, and prices.

Phoenix reads no cost from a span. It multiplies the tokens by its own table of models, once, when the span arrives,
and shows $0 for a model that the table lacks. So before such a call is sent, its prices are added to the table.
"""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from hermes_observability._util.guard import log
from hermes_observability.model import attributes as attr
from hermes_observability.model.destination import Result
from hermes_observability.model.spans import Json, Span, Usage
from hermes_observability.net.connection import Connection
from hermes_observability.net.http import HttpClient

#: The provider of our entries, with a number: Phoenix allows a model's name once for each provider.
PROVIDER = "hermes-observability"
#: From the time of an entry, which Phoenix rounds down to the second: it reloads every 5 s, and later when it is busy.
RELOAD_SECONDS = 8
_MOST_ENTRIES = 50  # for one model
_TOLERANCE = 0.005
_ASK_AGAIN_SECONDS = 600
_COSTS = {
    "input": attr.COST_INPUT,
    "output": attr.COST_OUTPUT,
    "cache_read": attr.COST_CACHE_READ,
    "cache_write": attr.COST_CACHE_WRITE,
}
_TIMES = ("startTime", "createdAt")
_FIELDS = "name provider namePattern kind startTime createdAt tokenPrices { tokenType costPerMillionTokens }"
_LIST = "{ generativeModels(first: 5000) { edges { node { " + _FIELDS + " } } } }"
_CREATE = "mutation ($input: CreateModelMutationInput!) { createModel(input: $input) { model { " + _FIELDS + " } } }"

Prices = Mapping[str, float]  # dollars for a million tokens, by Phoenix's type of token


class _PhoenixRefused(Exception):
    """A query that Phoenix did not carry out."""


@dataclass(frozen=True, slots=True)
class _ModelRow:
    """A row of Phoenix's table of models."""

    pattern: str
    prices: Prices
    start: float  # in Unix seconds, as is `created`
    created: float
    custom: bool
    ours: bool

    @classmethod
    def of(cls, node: Json) -> _ModelRow:
        prices = {each["tokenType"]: each["costPerMillionTokens"] for each in node["tokenPrices"]}
        start, created = (datetime.fromisoformat(node[n]).timestamp() if node[n] else 0 for n in _TIMES)
        ours = (node["provider"] or "").startswith(PROVIDER)
        return cls(node["namePattern"], prices, start, created, node["kind"] == "CUSTOM", ours)

    def matches(self, model: str) -> bool:
        try:
            return re.search(self.pattern, model) is not None
        except re.error:
            return False


class Phoenix:
    """A server that may be Phoenix. Spans are sent whatever it answers here."""

    def __init__(self, connection: Connection) -> None:
        self._client, self._url = HttpClient(connection), connection.url
        self._entries: list[_ModelRow] = []
        self._matching: dict[str, list[_ModelRow]] = {}
        self._listed_at = self._refused_at = -math.inf

    def trace_link(self) -> str | None:
        reply = self._client.exchange("GET", "/arize_phoenix_version")
        if isinstance(reply, Result):
            return None
        is_phoenix = reply.status == 200 and re.fullmatch(rb"\d+\.\d+\S*", reply.body)
        return f"{self._url}/redirects/traces/{{trace_id}}" if is_phoenix else ""

    def add_prices(self, spans: Sequence[Span]) -> float:
        """The seconds until Phoenix would work out these calls' costs as we did, unless it has refused the prices."""
        calls = sorted((span for span in spans if _prices(span)), key=lambda span: span.start_ns)
        if not calls or time.monotonic() - self._refused_at < _ASK_AGAIN_SECONDS:
            return 0
        try:
            if time.monotonic() - self._listed_at > _ASK_AGAIN_SECONDS:
                self._entries = [_ModelRow.of(edge["node"]) for edge in self._ask(_LIST)["generativeModels"]["edges"]]
                self._matching, self._listed_at = {}, time.monotonic()
            for position, call in enumerate(calls):
                self._price(call, calls[position + 1 :])
        except ConnectionError:
            self._listed_at = -math.inf  # sending fails as well, and says why
        except (_PhoenixRefused, ValueError, LookupError, TypeError):
            self._refused_at = time.monotonic()
            log.warning("%s took no prices, so Phoenix may show wrong costs. Its key must allow writing.", self._url)
        newest = max((entry.created for entry in self._entries if entry.ours), default=0)
        left = newest + RELOAD_SECONDS - time.time()
        return min(left, RELOAD_SECONDS) if 0 < left <= 2 * RELOAD_SECONDS else 0

    def close(self) -> None:
        self._client.close()

    def _price(self, call: Span, later: Sequence[Span]) -> None:
        model, at = call.text(attr.REQUEST_MODEL) or "", call.start_ns / 1e9
        if model not in self._matching:
            self._matching[model] = [entry for entry in self._entries if entry.matches(model)]
        matching = self._matching[model]
        ours = sorted((entry for entry in matching if entry.ours), key=lambda entry: entry.start)
        in_force = [entry for entry in ours if entry.start <= at][-1:] or [e for e in matching if not e.custom]
        if any(entry.custom and not entry.ours for entry in matching) or len(ours) >= _MOST_ENTRIES:
            return  # prices that somebody has typed into Phoenix stand
        if in_force and all(_agree(entry.prices, call) for entry in in_force):
            return
        # One call seldom has every type of token. Those of its neighbours save further entries.
        prices = _prices(call)
        others = [_prices(span) for span in later if span.text(attr.REQUEST_MODEL) == model]
        for other in (*others, *(entry.prices for entry in reversed(ours))):
            if all(math.isclose(other[name], prices[name], rel_tol=_TOLERANCE) for name in other.keys() & prices):
                prices = {**other, **prices}
        entry = self._create(model, {"input": 0.0, "output": 0.0, **prices}, at, len(ours) + 1)
        self._entries.append(entry)
        matching.append(entry)

    def _create(self, model: str, prices: Prices, at: float, number: int) -> _ModelRow:
        start = datetime.fromtimestamp(at - 0.001, UTC).isoformat()
        costs = [
            {"tokenType": name, "costPerMillionTokens": price, "kind": "COMPLETION" if name == "output" else "PROMPT"}
            for name, price in prices.items()
        ]
        names = {"name": f"{model} from {start[:23]}", "provider": f"{PROVIDER} {number}"}
        entry = {**names, "namePattern": f"^{re.escape(model)}$", "costs": costs, "startTime": start}
        return _ModelRow.of(self._ask(_CREATE, input=entry)["createModel"]["model"])

    def _ask(self, query: str, **variables: object) -> Json:
        body = json.dumps({"query": query, "variables": variables}).encode()
        reply = self._client.exchange("POST", "/graphql", body=body, headers={"content-type": "application/json"})
        if isinstance(reply, Result) or reply.status >= 500:
            raise ConnectionError
        if reply.status != 200:
            raise _PhoenixRefused
        return json.loads(reply.body)["data"]


def _tokens(usage: Usage | None) -> Iterator[tuple[str, int]]:
    return ((name, count) for name in _COSTS if usage and (count := getattr(usage, name)) > 0)


def _prices(call: Span) -> dict[str, float]:
    """What its cost implies. Empty unless the cost is known for each type of token that it used."""
    costs = {name: (call.number(_COSTS[name]), count) for name, count in _tokens(call.usage)}
    prices = {name: round(cost / count * 1e6, 6) for name, (cost, count) in costs.items() if cost is not None}
    return prices if len(prices) == len(costs) and call.text(attr.REQUEST_MODEL) else {}


def _agree(prices: Prices, call: Span) -> bool:
    """Phoenix takes the input price for a cache that has none."""
    own, tokens = _prices(call), dict(_tokens(call.usage))
    theirs = sum(count * prices.get(name, prices.get("input", 0)) for name, count in tokens.items())
    return math.isclose(theirs, sum(count * own[name] for name, count in tokens.items()), rel_tol=_TOLERANCE)
