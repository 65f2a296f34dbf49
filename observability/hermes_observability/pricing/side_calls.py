"""What the usage of Hermes's side calls leaves out.

On the Anthropic and Responses formats, its client for them keeps the prompt's and the reply's tokens and drops the
cache's. Anthropic counts cached tokens apart from the prompt, so they go missing. Responses counts them within it, so
they look uncached.
"""

from __future__ import annotations

from dataclasses import replace

from hermes_observability._util.address import address
from hermes_observability.hermes.home import dig
from hermes_observability.model.pricing import Billing
from hermes_observability.model.route import Route
from hermes_observability.model.spans import Usage

_ANTHROPIC, _RESPONSES = "anthropic_messages", "codex_responses"
_ANTHROPIC_PROVIDERS = ("anthropic", "minimax", "minimax-cn", "minimax-oauth")
_RESPONSES_PROVIDERS = ("openai-api", "openai-codex", "xai", "xai-oauth", "copilot")
_MIXTURE_TASKS = "moa"  # how their names begin
_LEAST_CACHED_BY_OPENAI = 1024  # prompt tokens


def side_billing(config: object, task: str, route: Route, usage: Usage, billing: Billing) -> Billing:
    """`billing`, marked where cached tokens may have been dropped from `usage`."""
    if usage.cache_read or usage.cache_write:
        return billing
    api_mode, host = _api_mode(config, task, route), address(route.base_url).host
    if api_mode == _ANTHROPIC:
        # Anthropic itself caches only when asked, and only a mixture of agents asks. Others cache by themselves.
        direct = host == "api.anthropic.com" or (route.provider == "anthropic" and not host)
        return billing if direct and not task.startswith(_MIXTURE_TASKS) else replace(billing, incomplete=True)
    too_short = usage.prompt < _LEAST_CACHED_BY_OPENAI and "gpt-" in route.model.lower()
    return replace(billing, cache_unknown=True) if api_mode == _RESPONSES and not too_short else billing


def _api_mode(config: object, task: str, route: Route) -> str:
    """Hermes's ledger names no format, and its hook only a configured one. In doubt, a bound is still true."""
    own, main = dig(config, "auxiliary", task), dig(config, "model")
    elsewhere = dig(own, "base_url") or dig(own, "provider") not in (None, "", "auto", "main", dig(main, "provider"))
    places = own, None if elsewhere else main, *_custom_providers(config, route.base_url)
    for mode in (route.api_mode, *(dig(place, key) for place in places for key in ("api_mode", "transport"))):
        if mode in (_ANTHROPIC, _RESPONSES):
            return str(mode)
    host, _, path = address(route.base_url)
    if route.provider in _ANTHROPIC_PROVIDERS or host == "api.anthropic.com" or "anthropic" in path.split("/"):
        return _ANTHROPIC
    return _RESPONSES if route.provider in _RESPONSES_PROVIDERS or host in ("api.openai.com", "api.x.ai") else ""


def _custom_providers(config: object, url: str) -> list[object]:
    """The entries of config.yaml for that address."""
    listed, named = dig(config, "custom_providers"), dig(config, "providers")
    entries = [*(listed if isinstance(listed, list) else ()), *(named.values() if isinstance(named, dict) else ())]
    return [each for each in entries if address(str(dig(each, "base_url") or dig(each, "api"))) == address(url)]
