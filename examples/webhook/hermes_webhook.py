"""A destination of type `webhook`: it posts a JSON list with a summary of each span."""

import httpx

from hermes_observability.api import DELIVERED, CustomDestination, DestinationOptions, Result, Verdict


class WebhookOptions(DestinationOptions):
    url: str
    token_env: str


class Webhook(CustomDestination):
    Options = WebhookOptions

    def send(self, spans):
        """One attempt. The journal keeps the spans, and calls again, until this returns DELIVERED."""
        rows = [{"id": span.id, "name": span.name, "outcome": span.outcome, "cost": span.cost_usd} for span in spans]
        headers = {"authorization": f"Bearer {self.env[self.options.token_env]}"}
        try:
            reply = httpx.post(self.options.url, json=rows, headers=headers, timeout=10)
        except httpx.ConnectError:
            return Result(Verdict.RETRY, "The webhook cannot be reached.", "Check that its server is running.")
        except httpx.HTTPError:
            return Result(Verdict.IN_DOUBT, "The webhook did not answer.", "Check its server's log.")
        if reply.is_success:
            return DELIVERED
        verdict = Verdict.RETRY if reply.is_server_error or reply.status_code == 429 else Verdict.BLOCKED
        return Result(verdict, f"The webhook answered {reply.status_code}.", "Check its URL and token.")
