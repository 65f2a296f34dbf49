"""Whom a connection trusts, and what it presents."""

from __future__ import annotations

import ssl
from pathlib import Path

import certifi

from hermes_observability.model.destination import Result, Unavailable, Verdict
from hermes_observability.net.connection import Connection

TRUST_FIX = "Check the host name. For a private CA, give its PEM file as `certificate`."
CLIENT_FIX = "Set `client_certificate` and `client_key` to a pair that the server accepts."
SCHEME_FIX = "If the server does not use TLS, start the address with http://."


def tls_context(connection: Connection) -> ssl.SSLContext:
    """The system's authorities, certifi's (some Pythons on macOS see no others) and the private one."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    try:
        if connection.certificate:
            context.load_verify_locations(Path(connection.certificate).expanduser())
    except OSError as error:
        raise _unreadable(connection.certificate, error) from error
    try:
        if connection.client_certificate:
            key = Path(connection.client_key or connection.client_certificate).expanduser()
            # Without a password, OpenSSL would ask for one on the agent's terminal.
            context.load_cert_chain(Path(connection.client_certificate).expanduser(), key, password="")
    except OSError as error:
        raise _unreadable(f"{connection.client_certificate} or its key", error) from error
    return context


def refusal(error: OSError, url: str) -> Result | None:
    """None unless one side refused the other, which waiting does not fix."""
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = f"The certificate of {url} is refused: {error.verify_message.rstrip('.')}."
        return Result(Verdict.BLOCKED, cause, TRUST_FIX)
    reason = getattr(error, "reason", None) or ""
    if "ALERT" in reason and any(word in reason for word in ("CERTIFICATE", "UNKNOWN_CA", "HANDSHAKE")):
        return Result(Verdict.BLOCKED, f"{url} refused the TLS handshake: {reason}.", CLIENT_FIX)
    if reason in ("WRONG_VERSION_NUMBER", "PACKET_LENGTH_TOO_LONG"):
        return Result(Verdict.BLOCKED, f"{url} does not speak TLS.", SCHEME_FIX)
    return None


def _unreadable(what: str | None, error: OSError) -> Unavailable:
    reason = "it is not valid, unencrypted PEM" if isinstance(error, ssl.SSLError) else error.strerror
    return Unavailable(f"Cannot load the certificate {what}: {reason}.", "Give the path of a readable PEM file.")
