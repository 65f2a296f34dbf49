"""The watch's heartbeat. It stops with the gateway, and the service that misses it raises the alarm."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

from hermes_observability.config.profile import Profile
from hermes_observability.health.checks import Check, failed, ok
from hermes_observability.model.destination import Result, Unavailable
from hermes_observability.net.connection import Connection, choose_proxy, parse_address

_NAME = "heartbeat"
_FIX = "Check `watch.heartbeat_url`."


def send_heartbeat(profile: Profile) -> Iterator[Check]:
    """One GET with no data, if an address is set. Its path is a secret, so no message repeats it."""
    if not (typed := profile.settings.watch.heartbeat_url):
        return
    from hermes_observability.net.http import HttpClient  # slow to import

    try:
        address = parse_address(typed)
        proxy = choose_proxy(address, None, profile.env)
        with closing(HttpClient(Connection(address.origin, address.query, address.headers, proxy=proxy))) as client:
            reply = client.exchange("GET", address.path or "/")
    except (ValueError, Unavailable) as error:
        yield failed(_NAME, str(error), _FIX)
        return
    if isinstance(reply, Result):
        yield failed(_NAME, f"{address.origin} could not be reached.", _FIX)
    elif not 200 <= reply.status < 300:
        yield failed(_NAME, f"{address.origin} answered {reply.status}.", _FIX)
    else:
        yield ok(_NAME, f"{address.origin} takes it.")
