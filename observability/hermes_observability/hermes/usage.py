"""Tokens and billing details in a provider's own reply. Hermes's normalised usage drops several of them."""

from __future__ import annotations

from collections.abc import Mapping

from hermes_observability.model.pricing import Billing
from hermes_observability.model.spans import Usage

_TICKS_A_DOLLAR = 1e10  # xAI's unit
_DETAILS = "prompt_tokens_details", "input_tokens_details"
_READ = (
    *(f"{details}.cached_tokens" for details in _DETAILS),
    *("cache_read_input_tokens", "prompt_cache_hit_tokens", "cached_tokens"),
)
_WRITE = (
    *(
        f"{details}.{name}"
        for details in _DETAILS
        for name in ("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
    ),
    *("cache_creation_input_tokens", "cache_write_tokens"),
)
_REASONING = "completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens"


def reply_usage(reply: object, api_mode: str) -> Usage | None:
    """From a reply in the Chat Completions, Responses or Anthropic format. None if it has no token counts."""
    usage = _at(reply, "usage")
    prompt, output = _count(usage, "prompt_tokens", "input_tokens"), _count(usage, "completion_tokens", "output_tokens")
    read, write, reasoning = _count(usage, *_READ), _count(usage, *_WRITE), _count(usage, *_REASONING)
    unexplained = max(0, _count(usage, "total_tokens") - prompt - output)
    anthropic = api_mode == "anthropic_messages" and not _count(usage, "prompt_tokens")
    # Anthropic counts cached tokens apart from the prompt. So do some proxies for it, and their total shows that.
    if anthropic or (read + write and (unexplained == read + write or read + write > prompt)):
        prompt, unexplained = prompt + read + write, max(0, unexplained - read - write)
    if prompt and unexplained:  # Gemini and xAI leave thinking out of the reply's count, and bill it
        output, reasoning = output + unexplained, max(reasoning, unexplained)
    found = Usage(prompt - read - write, output, read, write, reasoning)
    return found if found.total else None


def canonical_usage(usage: object) -> Usage | None:
    """From Hermes's own form, whose buckets are ours. All zeros means that the provider sent none."""
    names = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens"
    found = Usage(*(_count(usage, name) for name in names))
    return found if found.total else None


def service_tier(parameters: Mapping[str, object]) -> str:
    """The one that a request asks for."""
    extra = parameters.get("extra_body")
    places = parameters, extra if isinstance(extra, dict) else {}
    tiers = (place.get(name) for name in ("speed", "service_tier") for place in places)
    return next((tier.lower() for tier in tiers if isinstance(tier, str) and tier != "auto"), "")


def reply_billing(reply: object) -> Billing:
    usage = _at(reply, "usage")
    fast = _at(usage, "speed") == "fast"  # Anthropic's name for its faster tier
    tier = "fast" if fast else _text(reply, "service_tier") or _text(usage, "service_tier") or _text(usage, "speed")
    hour = _amount(usage, "cache_creation.ephemeral_1h_input_tokens")
    region = _text(usage, "inference_geo")
    return Billing(
        tier,
        "" if region == "not_available" else region,
        None if hour is None else int(hour),
        _count(usage, "server_tool_use.web_search_requests"),
        incomplete=_text(reply, "id").startswith("partial-stream"),  # Hermes's stand-in for a stream that broke
    )


def stated_charge(reply: object) -> float | None:
    """The dollars that the provider says it charged: OpenRouter, xAI, Perplexity and DeepInfra do."""
    usage = _at(reply, "usage")
    if (ticks := _amount(usage, "cost_in_usd_ticks")) is not None:
        return ticks / _TICKS_A_DOLLAR
    amounts = (_amount(usage, path) for path in ("cost", "cost.total_cost", "estimated_cost"))
    charge = next((amount for amount in amounts if amount is not None), None)
    if charge is not None and _at(usage, "is_byok") is True:  # then `cost` is only OpenRouter's fee
        charge += _amount(usage, "cost_details.upstream_inference_cost") or 0
    return charge


def _at(holder: object, path: str) -> object:
    for name in path.split("."):
        holder = holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
        if holder is None:
            break
    return holder


def _text(holder: object, path: str) -> str:
    return value.strip().lower() if isinstance(value := _at(holder, path), str) else ""


def _amount(holder: object, path: str) -> float | None:
    value = _at(holder, path)
    return (
        float(value) if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e12 else None
    )


def _count(holder: object, *paths: str) -> int:
    """The first that is above zero."""
    return next((int(amount) for path in paths if (amount := _amount(holder, path))), 0)
