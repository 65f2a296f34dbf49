"""What Hermes's names of providers and models mean for billing."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from hermes_observability._util.address import address
from hermes_observability.model.route import Route

#: Hermes's providers that genai-prices calls otherwise.
PROVIDER_IDS = {
    "azure-foundry": "azure",
    "bedrock": "aws",
    "copilot": "github-copilot",
    "copilot-acp": "github-copilot",
    "gemini": "google",
    "kimi-coding": "moonshotai",
    "kimi-coding-cn": "moonshotai",
    "meta-ai": "meta",
    "minimax-cn": "minimax",
    "moonshot": "moonshotai",
    "openai-api": "openai",
    "openai-codex": "openai",
    "vertex": "google",
    "xai": "x-ai",
}
_UNNAMED = ("", "auto", "custom", "local", "lmstudio", "ollama", "vllm", "llamacpp")
_PLAN_PROVIDER = re.compile(r"openai-codex|copilot-acp|opencode-go|.+-oauth|.+(coding|token)-?plan(-cn)?")
_PLAN_ADDRESS = re.compile(
    r"chatgpt\.com/|api\.kimi\.com/coding|(api\.z\.ai|open\.bigmodel\.cn)/api/coding/|api\.stepfun\.\w+/step_plan"
    r"|opencode\.ai/zen/go|coding(-intl)?\.dashscope\.aliyuncs\.com/"
)
_BEDROCK_PREFIX = re.compile(r"^(?:([a-z-]+)\.)?(?:anthropic|amazon|openai|meta|mistral|qwen|cohere)\.")
_VERSION = re.compile(r"(-v\d+(?=:)|-v1$)?(:.*)?$")
_DATE = re.compile(r"[-@](20\d\d-?\d\d-?\d\d|latest)$")
_COMPACT_DATE = re.compile(r"-(20\d\d)(\d\d)(\d\d)$")
_DOTTED = re.compile(r"(?<=\d)\.(?=\d)")
#: Hermes's names for a mode of a model: a longer context, or more reasoning at the same rates.
_MODE = re.compile(r"-900k$|\[1m\]$|(?:(?<=-sol)|(?<=-terra)|(?<=-luna))-pro$")


def is_own_server(route: Route) -> bool:
    """Whether nothing points to a public provider: Hermes names none, and every provider's address is HTTPS."""
    return route.provider.partition(":")[0] in _UNNAMED and not route.base_url.startswith("https://")


def is_subscription(route: Route) -> bool:
    host, _, path = address(route.base_url)
    return bool(_PLAN_PROVIDER.fullmatch(route.provider) or _PLAN_ADDRESS.match(f"{host}{path}/"))


def side_route(route: Route, main_routes: Iterable[Route]) -> Route:
    """Hermes's ledger often names no provider for a side call. One to the session's own model went where its did."""
    if route.provider not in ("", "auto"):
        return route
    for main in main_routes:
        same_server = not route.base_url or address(route.base_url)[:2] == address(main.base_url)[:2]
        if same_server and family(main.model) == family(route.model):
            return Route(route.model, main.provider, route.base_url or main.base_url)
    return route


def has_regional_premium(route: Route) -> bool:
    """Whether the address is one where the provider charges more for some models, and genai-prices does not say so."""
    host = address(route.base_url).host
    return host.endswith(".api.openai.com") or (host.endswith("-aiplatform.googleapis.com") and "claude" in route.model)


def is_regional_profile(model: str) -> bool:
    """Whether it is a Bedrock id that keeps a call within a region, which can cost more than the global one."""
    return bool((prefix := _BEDROCK_PREFIX.match(model.lower())) and prefix[1] != "global")


@lru_cache(maxsize=256)
def family(model: str) -> str:
    """The name without vendor, region, date or version: the same for `gpt-4.1` and `openai/gpt-4.1-2025-04-14`."""
    name = _BEDROCK_PREFIX.sub("", model.lower().rpartition("/")[2])
    return _DOTTED.sub("-", _MODE.sub("", _DATE.sub("", _VERSION.sub("", name, count=1))))


@lru_cache(maxsize=256)
def billed_names(asked: str, answered: str) -> tuple[str, ...]:
    """The names to look a call's price up under, the best first.

    The model that answered is billed. But its name lacks what only the request says: a Bedrock region, or `:free`.
    """
    if not answered:
        return (asked,)
    if family(answered) != family(asked):
        return (answered,)
    return (asked, answered) if ":" in asked or _BEDROCK_PREFIX.match(asked.lower()) else (answered, asked)


@lru_cache(maxsize=256)
def spellings(model: str) -> tuple[str, ...]:
    """The name as given, then as a price list may have it."""
    bare = _MODE.sub("", model.lower().rpartition("/")[2])
    names = model, _COMPACT_DATE.sub(r"-\1-\2-\3", model), bare, _DOTTED.sub("-", bare), _DATE.sub("", bare)
    return tuple(dict.fromkeys(names))
