"""Prices and context windows, from what Hermes already knows.

Its own look-up can fetch a provider's model list, and would cache a failed fetch of ours for itself. It has fetched
that list by the time it reports a call, so we read its cache and never touch the network.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from hermes_observability.model.events import Route
from hermes_observability.model.pricing import Rates

_MOVED = (ImportError, AttributeError, TypeError)  # none of this is public in Hermes


def hermes_rates(route: Route) -> Rates:
    try:
        from agent import usage_pricing

        billing = usage_pricing.resolve_billing_route(route.model, provider=route.provider, base_url=route.base_url)
        if billing.billing_mode == "subscription_included":
            return Rates(included=True)
        entry = None
        if listed := _listed(billing.provider, billing.base_url, billing.model):
            entry = usage_pricing._pricing_entry_from_metadata({"m": listed}, "m", source_url="", pricing_version="")
        entry = entry or usage_pricing._lookup_official_docs_pricing(billing)
        if entry is None:
            return Rates()
        buckets = "input", "output", "cache_read", "cache_write"
        rates = {name: _price(getattr(entry, f"{name}_cost_per_million")) for name in buckets}
        return Rates(per_request=_price(entry.request_cost) or 0.0, included=False, **rates)
    except _MOVED:
        return Rates()


def context_length(route: Route) -> int | None:
    try:
        from agent.model_metadata import get_cached_context_length

        length = _listed(route.provider, route.base_url, route.model).get("context_length")
        length = length or get_cached_context_length(route.model, route.base_url)
    except _MOVED:
        return None
    return length if isinstance(length, int) and 0 < length < 2**40 else None


def _listed(provider: str, base_url: str, model: str) -> Mapping[str, Any]:
    from agent import model_metadata

    if provider == "openrouter":
        models = model_metadata._model_metadata_cache
    else:
        models = model_metadata._endpoint_model_metadata_cache.get(base_url.strip().rstrip("/"), {})
    listed: Mapping[str, Any] = models.get(model) or {}
    return listed


def _price(amount: Any) -> float | None:
    """OpenRouter lists -1 for a model whose price varies."""
    return float(amount) if amount is not None and 0 <= amount < 1e9 else None
