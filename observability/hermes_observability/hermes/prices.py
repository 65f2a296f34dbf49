"""Prices and context windows, from what Hermes already knows.

Its own look-up can fetch a provider's model list, and would cache a failed fetch of ours for itself. It has fetched
that list by the time it reports a call, so we read its cache and never touch the network.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hermes_observability._util import yaml_reader
from hermes_observability._util.address import address
from hermes_observability.hermes.home import current_home, dig
from hermes_observability.hermes.price_lists import OPENROUTER, known_lists
from hermes_observability.model.pricing import Rates
from hermes_observability.model.route import Route

_MOVED = (ImportError, AttributeError, TypeError)  # none of this is public in Hermes
_KINDS = "input", "output", "cache_read", "cache_write"
_LISTED_NAMES = (
    ("prompt",),
    ("completion",),
    ("cache_read", "cached_prompt", "input_cache_read"),
    ("cache_write", "cache_creation", "input_cache_write"),
)
#: Their lists are in dollars a token, or Hermes converts them to that.
_KNOWN_UNIT = ("openrouter.ai", "inference-api.nousresearch.com", "api.deepinfra.com", "api.novita.ai")
#: Dollars for a million tokens of a model's more expensive kind. Read in the wrong unit, a price falls outside.
_PLAUSIBLE = 0.1, 300
_LONG_PROMPT = 200_000


def listed_rates(route: Route) -> Rates | None:
    """From the endpoint's `/models`, if Hermes has fetched that."""
    pricing = _listed(route).get("pricing")
    if not isinstance(pricing, Mapping):
        return None
    prices = [
        next((p for name in names if (p := _price(pricing.get(name))) is not None), None) for names in _LISTED_NAMES
    ]
    fee, highest = _price(pricing.get("request")) or 0.0, max(prices[0] or 0, prices[1] or 0)
    if prices[:2] == [None, None] and not fee:
        return None
    if not highest or _is_openrouter(route) or route.provider == "nous" or address(route.base_url).host in _KNOWN_UNIT:
        scale: float | None = 1e6
    else:  # a list names no unit: most mean a token, some a million
        scale = next((scale for scale in (1e6, 1) if _PLAUSIBLE[0] <= round(highest * scale, 9) <= _PLAUSIBLE[1]), None)
    if scale is None:
        return None
    prompt, reply, read, write = (None if price is None else round(price * scale, 9) for price in prices)
    return Rates(prompt, reply, read, write, fee, source="endpoint")


def table_rates(route: Route) -> Rates | None:
    """From the table in Hermes's source."""
    try:
        from agent import usage_pricing

        billing = usage_pricing.resolve_billing_route(route.model, provider=route.provider, base_url=route.base_url)
        if billing.billing_mode == "subscription_included":
            return Rates(included=True)
        if (entry := usage_pricing._lookup_official_docs_pricing(billing)) is None:
            return None
        prompt, reply, read, write = base = [_price(getattr(entry, f"{kind}_cost_per_million")) for kind in _KINDS]
        rates = Rates(prompt, reply, read, write, _price(entry.request_cost) or 0.0, source="hermes")
    except _MOVED:
        return None
    if (threshold := getattr(entry, "tier_threshold_tokens", None)) is None:
        # The table leaves out most long-context prices.
        return replace(rates, tiers=((_LONG_PROMPT, replace(rates, lower_bound=True)),))
    above = (_price(getattr(entry, f"{kind}_cost_per_million_above", None)) for kind in _KINDS)
    prompt, reply, read, write = (low if high is None else high for low, high in zip(base, above, strict=True))
    return replace(rates, tiers=((threshold, Rates(prompt, reply, read, write, rates.per_request)),))


def context_length(route: Route) -> int | None:
    length = _listed(route).get("context_length") or _saved_length(current_home(), route)
    return length if isinstance(length, int) and 0 < length < 2**40 else None


def _saved_length(home: Path, route: Route) -> object:
    """From the file in which Hermes keeps what it has found out. Its own reader would import an HTTP client."""
    with suppress(OSError, yaml_reader.InvalidYaml):
        lengths = dig(yaml_reader.load((home / "context_length_cache.yaml").read_bytes()), "context_lengths")
        key = f"{route.model}@{route.base_url.rstrip('/')}"
        return dig(lengths, key) or dig(lengths, f"{key}/")
    return None


def _listed(route: Route) -> Mapping[str, Any]:
    """The model's entry in Hermes's cache of lists. A recorded span has no path, so host and port decide."""
    lists = known_lists()
    if _is_openrouter(route):
        return lists.get(OPENROUTER, {}).get(route.model) or {}
    host, port, path = address(route.base_url)
    listing = {url: models for url, models in lists.items() if url != OPENROUTER and route.model in models}
    entries = {url: models[route.model] for url, models in listing.items() if address(url)[:2] == (host, port)}
    exact = entries.get(route.base_url.strip().rstrip("/"))
    return exact or (next(iter(entries.values())) if len(entries) == 1 and not path else {})


def _is_openrouter(route: Route) -> bool:
    return route.provider == "openrouter" or address(route.base_url).host == "openrouter.ai"


def _price(amount: Any) -> float | None:
    """OpenRouter lists -1 for a model whose price varies."""
    try:
        return float(amount) if 0 <= float(amount) < 1e9 else None
    except (TypeError, ValueError):
        return None
