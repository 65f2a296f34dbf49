"""The models that Hermes offers in its own menus."""

from __future__ import annotations

from hermes_observability.model.route import Route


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
