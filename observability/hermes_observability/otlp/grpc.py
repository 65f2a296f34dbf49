"""One gRPC attempt, with the library's own retries off."""

from __future__ import annotations

import encodings.idna  # noqa: F401 - or the first look-up of a host would import it
import re
import socket
import ssl
import time
from pathlib import Path
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

from hermes_observability._util.version import VERSION
from hermes_observability.model.destination import Result, Unavailable, Verdict
from hermes_observability.net import replies, tls
from hermes_observability.net.connection import Connection, Signal

_METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "metrics": "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
}
_BY_CODE = {
    "INVALID_ARGUMENT": (Verdict.REJECTED, replies.REJECTED_FIX),
    "UNAUTHENTICATED": (Verdict.BLOCKED, replies.KEYS_FIX),
    "PERMISSION_DENIED": (Verdict.BLOCKED, "Check the keys' rights and the account's quota."),
    "NOT_FOUND": (Verdict.BLOCKED, replies.ADDRESS_FIX),
    "FAILED_PRECONDITION": (Verdict.BLOCKED, replies.REJECTED_FIX),
    "UNIMPLEMENTED": (Verdict.BLOCKED, "Check the address, `compression`, and that the backend takes this signal."),
    "UNAVAILABLE": (Verdict.RETRY, replies.LATER_FIX),
    "RESOURCE_EXHAUSTED": (Verdict.RETRY, replies.LATER_FIX),
    "ABORTED": (Verdict.RETRY, replies.LATER_FIX),
    "OUT_OF_RANGE": (Verdict.RETRY, replies.LATER_FIX),
}
# gRPC gives UNAVAILABLE for a busy server, a failed connection and a broken one. Only its text tells them apart.
_NEVER_CONNECTED = re.compile("failed to connect|resolution failed|errors resolving|name resolution")
_BROKEN = re.compile("socket closed|reset|recvmsg|sendmsg|broken pipe|goaway|stream removed|cancelling all|end of tcp")
_TOO_LARGE = re.compile("larger than max|too large|exceeds maximum")


class GrpcClient:
    """A gRPC client for one backend."""

    def __init__(self, connection: Connection, signal: Signal) -> None:
        if not all(re.fullmatch("[a-z0-9_.-]+(?<!-bin)", name) for name in connection.headers):
            raise Unavailable("A header has a name that gRPC does not allow.", "Use letters, digits, - and _.")
        if connection.proxy and not connection.proxy.startswith("http://"):
            raise Unavailable("gRPC works only through an http:// proxy.", "Set `proxy` to one, or to `none`.")
        self._connection = connection
        self._method = _METHODS[signal]
        self._context = tls.tls_context(connection) if connection.secure else None
        self._credentials = _credentials(connection, self._context) if self._context else None
        self._channel: grpc.Channel | None = None
        self._open().close()  # connects to nothing, but does the imports that gRPC puts off

    def export(self, payload: bytes) -> Result:
        connection = self._connection
        deadline = time.monotonic() + connection.timeout
        if not self._channel and (failed := self._try_handshake()):
            return failed
        self._channel = self._channel or self._open()
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(self._method)
        try:
            body = call(payload, timeout=deadline - time.monotonic(), metadata=tuple(connection.headers.items()))
        except grpc.RpcError as error:
            if error.code().name in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
                self.close()  # or the channel's own back-off would fail the next attempt untried
            return _failure(error, connection.url)
        return replies.accepted(body, connection.url)

    def close(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None

    def _try_handshake(self) -> Result | None:
        """gRPC would report a failed handshake on the agent's stderr, so Python tries one first."""
        connection, parts = self._connection, urlsplit(self._connection.url)
        if not self._context or connection.proxy:
            return None
        self._context.set_alpn_protocols(["h2"])
        try:
            with socket.create_connection((parts.hostname, parts.port or 443), connection.timeout / 2) as plain:
                self._context.wrap_socket(plain, server_hostname=parts.hostname).close()
        except OSError as error:
            return tls.refusal(error, connection.url) or _unreached("", connection.url)
        except UnicodeError:  # a host name that IDNA refuses
            return _unreached("", connection.url)
        return None

    def _open(self) -> grpc.Channel:
        connection = self._connection
        parts = urlsplit(connection.url)
        target = parts.netloc if parts.port else f"{parts.netloc}:{443 if connection.secure else 80}"
        options = [
            ("grpc.enable_retries", 0),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.primary_user_agent", f"hermes-observability/{VERSION}"),
            ("grpc.http_proxy", connection.proxy) if connection.proxy else ("grpc.enable_http_proxy", 0),
        ]
        compression = grpc.Compression.Gzip if connection.gzip else grpc.Compression.NoCompression
        if self._credentials:
            return grpc.secure_channel(target, self._credentials, options, compression)
        return grpc.insecure_channel(target, options, compression)


def _credentials(connection: Connection, context: ssl.SSLContext) -> grpc.ChannelCredentials:
    def read(path: str | None) -> bytes | None:
        return Path(path).expanduser().read_bytes() if path else None

    authorities = context.get_ca_certs(binary_form=True)
    roots = "".join(map(ssl.DER_cert_to_PEM_cert, authorities)).encode() + (read(connection.certificate) or b"")
    chain = read(connection.client_certificate)
    return grpc.ssl_channel_credentials(roots, chain and (read(connection.client_key) or chain), chain)


def _failure(error: grpc.RpcError, url: str) -> Result:
    code, text, delay = error.code().name, (error.details() or "").lower(), _retry_delay(error)
    if code == "UNAVAILABLE" and _NEVER_CONNECTED.search(text):
        return _unreached(text, url)
    if code == "UNAVAILABLE" and _BROKEN.search(text):
        return Result(Verdict.IN_DOUBT, f"{url} did not answer: the connection was closed.", replies.LATER_FIX)
    if code == "RESOURCE_EXHAUSTED" and delay is None and _TOO_LARGE.search(text):
        return Result(Verdict.TOO_LARGE, f"{url} gave gRPC {code}: too large.", replies.SIZE_FIX)
    verdict, fix = _BY_CODE.get(code, (Verdict.IN_DOUBT, replies.LATER_FIX))
    return Result(verdict, f"{url} gave gRPC {code}.", fix, delay, server_error=code in ("INTERNAL", "UNKNOWN"))


def _unreached(text: str, url: str) -> Result:
    if "wrong_version_number" in text:
        return Result(Verdict.BLOCKED, f"{url} does not speak TLS.", tls.SCHEME_FIX)
    if re.search("certificate_verify_failed|peer name|hostname verification", text):
        return Result(Verdict.BLOCKED, f"The certificate of {url} is refused.", tls.TRUST_FIX)
    if "alert" in text:
        return Result(Verdict.BLOCKED, f"{url} refused the TLS handshake.", tls.CLIENT_FIX)
    if "http1.x server" in text or "expected settings frame" in text:
        return Result(Verdict.BLOCKED, f"{url} does not speak gRPC.", "Use its gRPC port, or the protocol `http`.")
    fix = "Check that it is running, the address, and whether it wants TLS or a client certificate."
    return Result(Verdict.RETRY, f"Cannot reach {url} over gRPC.", fix)


def _retry_delay(error: grpc.RpcError) -> float | None:
    trailers = {each.key: each.value for each in error.trailing_metadata() or ()}
    try:
        details = Status.FromString(trailers.get("grpc-status-details-bin", b"")).details
        found = [detail.value for detail in details if detail.Is(RetryInfo.DESCRIPTOR)]
        encoded = found[0] if found else trailers.get("google.rpc.retryinfo-bin")
        delay = None if encoded is None else RetryInfo.FromString(encoded).retry_delay
    except DecodeError:
        return None
    return None if delay is None else max(0.0, float(delay.seconds + delay.nanos / 1e9))
