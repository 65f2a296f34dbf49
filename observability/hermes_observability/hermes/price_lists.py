"""The lists of models and prices that Hermes offers in its menus, or has fetched from endpoints."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from hermes_observability.model.route import Route

#: By an endpoint's address, then by model: the entry's `pricing` and `context_length`.
Lists = dict[str, dict[str, dict[str, Any]]]

OPENROUTER = "openrouter"  # in place of an address

_given: Lists = {}


def known_lists() -> Lists:
    """In a worker those of its agent, and elsewhere this process's own."""
    return _given or _caches()


def use(lists: Lists) -> None:
    _given.clear()
    _given.update(lists)


def fetched_lists() -> Lists:
    """This process's own, without what pricing does not read."""
    return {
        url: {model: {name: entry.get(name) for name in ("pricing", "context_length")} for model, entry in entries}
        for url, models in _caches().items()
        if (entries := [item for item in models.copy().items() if isinstance(item[1], Mapping)])
    }


def lists_stamp() -> object:
    """A value that changes with the lists. Hermes replaces a list whole, so comparing two is nearly free."""
    return _caches()


def _caches() -> Lists:
    metadata = sys.modules.get("agent.model_metadata")  # a process that has not imported it has fetched nothing
    lists = {OPENROUTER: getattr(metadata, "_model_metadata_cache", {})}
    for key, models in getattr(metadata, "_endpoint_model_metadata_cache", {}).copy().items():
        url = key[0] if isinstance(key, tuple) else key  # newer Hermes adds a fingerprint of the API key
        lists[url] = lists[url] | models if url in lists else models
    return lists


def offered_routes() -> list[Route]:
    """Each provider's models, at its usual address. Empty without Hermes, or if it keeps its lists elsewhere."""
    try:
        from hermes_cli import models
        from hermes_cli.auth import PROVIDER_REGISTRY

        offered = {**models._PROVIDER_MODELS, "openrouter": [model for model, _ in models.OPENROUTER_MODELS]}
    except (ImportError, AttributeError):
        return []
    return [
        Route(model, provider, getattr(PROVIDER_REGISTRY.get(provider), "inference_base_url", "") or "")
        for provider, names in offered.items()
        for model in dict.fromkeys(names)
    ]
