"""One HTTP attempt: no retry, no redirect, one deadline for all of it.

This uses httpcore, the engine of httpx, because only there can a deadline cover the reply's headers.
"""

from __future__ import annotations

import ssl
import zlib
from collections.abc import Mapping
from urllib.parse import unquote, urlencode, urlsplit

import httpcore

from hermes_observability._util.version import VERSION
from hermes_observability.model.destination import Result, Unavailable, Verdict
from hermes_observability.net import tls
from hermes_observability.net.connection import Connection
from hermes_observability.net.deadline import DeadlineBackend
from hermes_observability.net.replies import ADDRESS_FIX, LATER_FIX, HttpReply, export_result, failure

MAX_REPLY_BYTES = 4_000_000
_PROXY_FIX = "Check `proxy`, or HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
_FAILURES = (
    httpcore.TimeoutException,
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    OSError,
    UnicodeError,  # a host name that IDNA refuses
)


class HttpClient:
    """An HTTP client for one backend."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._backend = DeadlineBackend()
        needs_tls = connection.secure or (connection.proxy or "").startswith("https:")
        context = tls.tls_context(connection) if needs_tls else None
        self._pool = httpcore.ConnectionPool(
            ssl_context=context,
            proxy=_proxy(connection.proxy, context) if connection.proxy else None,
            # Node closes idle connections after 5 s. A request that crosses the close would be in doubt.
            keepalive_expiry=3,
            network_backend=self._backend,
        )

    def export(self, payload: bytes, path: str = "", *, langfuse: bool = False) -> Result:
        """Post an encoded OTLP request."""
        headers = {"content-type": "application/x-protobuf"}
        if self._connection.gzip:
            headers["content-encoding"] = "gzip"
            payload = zlib.compress(payload, 1, wbits=31)
        reply = self.exchange("POST", path, body=payload, headers=headers)
        if isinstance(reply, Result):
            return reply
        return export_result(reply, self._connection.url + path, langfuse=langfuse)

    def request(self, method: str, path: str, *, query: Mapping[str, str]) -> HttpReply | Result:
        """A successful reply, or what went wrong."""
        return self._checked(self.exchange(method, path, query=query), path)

    def exchange(
        self,
        method: str,
        path: str = "",
        *,
        query: Mapping[str, str] | None = None,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> HttpReply | Result:
        """The reply, whatever its status, or why there is none."""
        connection, progress = self._connection, _Progress()
        url = connection.url + path
        parameters = "&".join(filter(None, (connection.query, urlencode(query or {}))))
        defaults = {"host": urlsplit(url).netloc, "user-agent": f"hermes-observability/{VERSION}"}
        self._backend.start(connection.timeout)
        try:
            with self._pool.stream(
                method,
                f"{url}?{parameters}" if parameters else url,
                headers=list({**defaults, **connection.headers, **(headers or {})}.items()),
                content=body,
                extensions={"trace": progress.note},
            ) as response:
                return _read(response)
        except _FAILURES as error:
            return self._unanswered(error, url, progress.sent)

    def close(self) -> None:
        self._pool.close()

    def _checked(self, reply: HttpReply | Result, path: str) -> HttpReply | Result:
        return reply if isinstance(reply, Result) else failure(reply, self._connection.url + path) or reply

    def _unanswered(self, error: Exception, url: str, sent: bool) -> Result:
        inner = error.args[0] if error.args and isinstance(error.args[0], Exception) else error
        if blocked := _misconfigured(inner, url):
            return blocked
        if isinstance(error, httpcore.TimeoutException):
            reason = f"timed out after {self._connection.timeout:g} s"
        else:
            reason = getattr(inner, "strerror", None) or "the connection was closed"
        if sent:
            return Result(Verdict.IN_DOUBT, f"{url} did not answer: {reason}.", LATER_FIX)
        if self._connection.proxy:
            return Result(Verdict.RETRY, f"Cannot reach {url} through the proxy: {reason}.", _PROXY_FIX)
        return Result(Verdict.RETRY, f"Cannot reach {url}: {reason}.", "Check that it is running, and the address.")


class _Progress:
    """Whether the whole request left. A backend cannot have stored one that did not."""

    def __init__(self) -> None:
        self.sent = False
        self._tunnelling = False

    def note(self, event: str, details: Mapping[str, httpcore.Request]) -> None:
        if event == "http11.send_request_body.started":
            self._tunnelling = details["request"].method == b"CONNECT"
        elif event == "http11.send_request_body.complete":
            self.sent = not self._tunnelling


def _read(response: httpcore.Response) -> HttpReply:
    body = bytearray()
    try:
        for piece in response.iter_stream():
            body += piece
            if len(body) > MAX_REPLY_BYTES:
                break
    except _FAILURES:
        if response.status < 300:  # any other status is a whole answer by itself
            raise
    headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers}
    return HttpReply(response.status, headers, bytes(body))


def _misconfigured(error: Exception, url: str) -> Result | None:
    if isinstance(error, ssl.SSLError):
        return tls.refusal(error, url)
    if isinstance(error, httpcore.ProxyError) and str(error).startswith("4"):
        return Result(Verdict.BLOCKED, f"The proxy answered HTTP {str(error)[:3]} for {url}.", _PROXY_FIX)
    if str(error).startswith(("illegal request line", "illegal status line")):
        return Result(Verdict.BLOCKED, f"{url} does not speak HTTP/1.1.", f"{ADDRESS_FIX} It may need `grpc`.")
    return None


def _proxy(url: str, context: ssl.SSLContext | None) -> httpcore.Proxy:
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https", "socks5", "socks5h") or not parts.hostname:
            raise ValueError(parts.scheme)
        login = (unquote(parts.username).encode(), unquote(parts.password or "").encode()) if parts.username else None
        address = httpcore.URL(scheme=parts.scheme, host=parts.hostname, port=parts.port, target="/")
    except (ValueError, TypeError):
        raise Unavailable("The proxy's address is not an http, https or socks5 URL.", _PROXY_FIX) from None
    if parts.scheme.startswith("socks"):
        import socksio  # noqa: F401 - httpcore would miss it only in mid-request
    return httpcore.Proxy(address, auth=login, ssl_context=context if parts.scheme == "https" else None)
