"""Where a model call goes. It stands apart from the events, which are slow to import and which reports do not need."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Route:
    """A model, and the provider, address and API through which it is called. What is not known is ""."""

    model: str = ""
    provider: str = ""
    base_url: str = ""
    api_mode: str = ""
