"""One model call through Hermes's own providers, credentials and clients.

It does not use `call_llm`. After a rate limit or a lost connection that sends the request on to other providers, and
marks the agent's keys as exhausted. It also leaves out the limit on a reply's length.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

from hermes_observability._util.address import address
from hermes_observability.hermes.home import Unanswered, current_home, dig
from hermes_observability.model.route import Route
from hermes_observability.model.spans import Json

_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class ModelClient:
    """Hermes's client for one model. It takes and gives the Chat Completions shape, whatever the provider's API."""

    route: Route
    client: Any = field(repr=False)

    @property
    def uses_responses(self) -> bool:
        """Hermes's adapter for that API passes on no limit of tokens, and may leave out which were cached."""
        return type(self.client).__name__ == "CodexAuxiliaryClient"

    @property
    def uses_messages(self) -> bool:
        """Hermes's adapter for Anthropic's API may leave the cached tokens out of the usage altogether."""
        return type(self.client).__name__ == "AnthropicAuxiliaryClient"

    def prepare(
        self,
        messages: Sequence[Json],
        tools: Sequence[Json],
        *,
        max_tokens: int,
        temperature: float | None,
        effort: str | None,
    ) -> Callable[[], object]:
        """A function that sends the request. It gives the provider's reply, or raises whatever its SDK does."""
        from agent.auxiliary_client import _build_call_kwargs, auxiliary_max_tokens_param

        request = _build_call_kwargs(
            self.route.provider,
            self.route.model,
            list(messages),
            temperature=temperature,
            tools=list(tools),
            timeout=_TIMEOUT_SECONDS,
            reasoning_config={"enabled": effort != "none", "effort": effort} if effort else None,
            base_url=self.route.base_url,
        )
        limit = auxiliary_max_tokens_param(max_tokens, model=self.route.model)
        return partial(self.client.chat.completions.create, **request, **limit)


def enter_home(home: Path) -> None:
    """Give this process the home and the variables that `hermes` would have. Under `hermes` it has them.

    Raises Unanswered inside a Hermes that runs in another home, whose keys would be used.
    """
    if "hermes_cli.main" not in sys.modules:
        os.environ["HERMES_HOME"] = str(home)
        from hermes_cli.env_loader import load_hermes_dotenv

        load_hermes_dotenv(hermes_home=home)
    elif current_home().resolve() != home.resolve():
        raise Unanswered(f"This process has the providers of {current_home()}, not those of {home}.")


def check_clients() -> None:
    """Raises Unanswered for an older Hermes, whose clients take other arguments and retry by themselves."""
    from agent.auxiliary_client import _build_call_kwargs

    if "reasoning_config" not in signature(_build_call_kwargs).parameters:
        raise Unanswered("A replay needs Hermes 0.19 or later. Run `hermes update`.")


def connect(provider: str, model: str) -> ModelClient:
    """As `hermes --provider` would choose it. Raises Unanswered if Hermes has no such provider, or no key for it."""
    from agent.auxiliary_client import resolve_provider_client
    from hermes_cli.runtime_provider import resolve_runtime_provider

    try:
        found = resolve_runtime_provider(requested=provider, target_model=model)
    except Exception as error:
        raise Unanswered(f"Hermes cannot use the provider {provider}: {error}") from error
    if not str(found.get("base_url")).startswith(("http://", "https://")):
        raise Unanswered(f"The provider {provider} is no model's API, and could run tools or call other models.")
    url, key, api_mode = found["base_url"], found.get("api_key"), found.get("api_mode")
    # Some providers' clients ignore the address of a proxy, which that of a custom provider takes.
    for kind in provider if provider.startswith("custom:") else found["provider"], "custom":
        client, name = resolve_provider_client(
            kind, model, explicit_base_url=url, explicit_api_key=key, api_mode=api_mode
        )
        if client is None:
            raise Unanswered(f"Hermes has no credentials for the provider {provider}. Run `hermes model`.")
        if address(str(getattr(client, "base_url", None) or url))[0] == address(url)[0]:
            return ModelClient(Route(name or model, found["provider"], url, api_mode or ""), client)
    raise Unanswered(f"Hermes has no client for the address of the provider {provider}.")


def provider_names(recorded: str, config: object) -> Iterator[str]:
    """What a recorded provider may be called in config.yaml. Hermes reports each of the user's own as `custom`."""
    if recorded.startswith("custom") or not recorded:
        yield str(dig(config, "model", "provider") or "auto")
        listed, keyed = dig(config, "custom_providers"), dig(config, "providers")
        yield from (f"custom:{dig(entry, 'name')}" for entry in (listed if isinstance(listed, list) else ()))
        yield from (f"custom:{name}" for name in (keyed if isinstance(keyed, dict) else ()))
    else:
        yield recorded
