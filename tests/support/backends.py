"""What the stand-in backends share: scripted faults, received spans, and an HTTP server on 127.0.0.1.

    with LangfuseStandIn() as backend:       # or OtlpSink(), GrpcSink()
        backend.script(Status(429, retry_after=2), LoseReply())   # the next two requests, then normal again
        backend.fault = Hang()               # every request, until set to None
        backend.refuse(); backend.resume()   # close the port, and open it again
        backend.max_bytes = 10_000           # 413 above this size, after decompression
        backend.rejected.add(span_id)        # 400 for any batch that holds this span
        backend.fatal.add(span_id)           # 500 for any batch that holds this span
        backend.wait_for(5); backend.spans; backend.duplicates(); backend.requests

`settings()` and `env()` point a destination at it. For a bad certificate, pass `tls=Certificates(folder)` and leave
`certificate` out of the settings.
"""

import contextlib
import gzip
import json
import socket
import struct
import threading
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, urlsplit

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass(frozen=True)
class Status:
    """Answer this HTTP status, or its gRPC twin, and store nothing."""

    code: int
    retry_after: float | None = None
    as_date: bool = False
    body: str = '{"message": "scripted"}'


@dataclass(frozen=True)
class Hang:
    """Never answer."""

    store: bool = False


@dataclass(frozen=True)
class Drip:
    """Answer a byte at a time, for ever: in the headers, or in the body of a 200."""

    store: bool = False
    in_body: bool = False


@dataclass(frozen=True)
class Reset:
    """Read the request, then reset the connection."""

    store: bool = False


@dataclass(frozen=True)
class LoseReply(Reset):
    store: bool = True


@dataclass(frozen=True)
class Redirect:
    code: int = 302
    to: str = "/sign-in"


@dataclass(frozen=True)
class Html:
    """A web page with status 200."""


@dataclass(frozen=True)
class Partial:
    """Drop the last spans of the batch, and say so."""

    refused: int = 1


@dataclass(frozen=True)
class Received:
    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int
    error: str | None  # the description of an error status
    attributes: dict
    resource: dict
    at: float = field(default_factory=time.monotonic)

    def json(self, name):
        return json.loads(self.attributes[name]) if name in self.attributes else None


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict
    headers: dict  # names in lower case
    body: bytes  # decompressed; empty if `keep_content` is off
    at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Response:
    """As a fault of an HTTP backend: answer just this, and store nothing."""

    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})


def json_response(status, value):
    return Response(status, json.dumps(value).encode())


def plain(pairs):
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value):
    kind = value.WhichOneof("value")
    return [_value(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)


def decode_spans(payload, keep_content=True):
    return [
        Received(
            span.trace_id.hex(),
            span.span_id.hex(),
            span.parent_span_id.hex() or None,
            span.name,
            span.start_time_unix_nano,
            span.end_time_unix_nano,
            span.status.message if span.status.code == 2 else None,
            plain(span.attributes) if keep_content else {},
            resource,
        )
        for group in ExportTraceServiceRequest.FromString(payload).resource_spans
        for resource in [plain(group.resource.attributes)]
        for scope in group.scope_spans
        for span in scope.spans
    ]


class Backend:
    def __init__(self, *, tls=None, require_client_certificate=False, keep_content=True):
        """Benchmarks turn `keep_content` off: then only ids, names and times are decoded and kept."""
        self.tls, self.require_client_certificate, self.keep_content = tls, require_client_certificate, keep_content
        self.spans, self.requests = [], []
        self.fault, self.max_bytes, self.rejected = None, None, set()
        self.fatal, self.port = set(), 0
        self._scripted = deque()
        self._changed = threading.Condition()
        self._closed = threading.Event()

    def __enter__(self):
        self.resume()
        return self

    def __exit__(self, *error):
        self.close()

    def close(self):
        self._closed.set()
        self.refuse()

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    def script(self, *faults):
        """One for each of the next requests, on any route. None is a normal answer."""
        self._scripted.extend(faults)

    def wait_for(self, condition, timeout=60):
        """Until it has that many spans, or a function of no arguments is true."""
        done = condition if callable(condition) else lambda: len(self.spans) >= condition
        with self._changed:
            assert self._changed.wait_for(done, timeout), f"still only {len(self.spans)} spans"
        return list(self.spans)

    def ids(self):
        return {span.span_id for span in self.spans}

    def duplicates(self):
        counts = Counter((span.trace_id, span.span_id) for span in self.spans)
        return {span_id: count for (_, span_id), count in counts.items() if count > 1}

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def _keep(self, target, items):
        with self._changed:
            target.extend(items)
            self._changed.notify_all()

    def _next_fault(self, request):
        with self._changed:
            fault = self._scripted.popleft() if self._scripted else self.fault
        kept = request if self.keep_content else Request(request.method, request.path, request.query, {}, b"")
        self._keep(self.requests, [kept])
        return fault

    def _take_spans(self, payload, fault):
        """Stores a batch and returns None, or returns the status that refuses it."""
        if self.max_bytes is not None and len(payload) > self.max_bytes:
            return 413
        spans = decode_spans(payload, self.keep_content)
        if any(s.span_id in self.rejected or (len(s.trace_id), len(s.span_id)) != (32, 16) for s in spans):
            return 400
        if any(span.span_id in self.fatal for span in spans):
            return 500
        self._keep(self.spans, spans[: max(0, len(spans) - fault.refused)] if isinstance(fault, Partial) else spans)
        return None


class HttpBackend(Backend):
    _server = None

    def answer(self, request, fault):
        raise NotImplementedError

    def resume(self):
        if self._server is None:
            self._server = _Server(self)
            self.port = self._server.server_address[1]
            threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def refuse(self):
        server, self._server = self._server, None
        if server:
            server.shutdown()
            server.server_close()
            server.cut_connections()


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, backend):
        super().__init__(("127.0.0.1", backend.port), _Handler)
        self.backend, self.connections = backend, set()
        self.context = backend.tls and backend.tls.server_context(backend.require_client_certificate)

    def get_request(self):
        connection, address = super().get_request()
        if self.context:
            connection = self.context.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        self.connections.add(connection)
        return connection, address

    def shutdown_request(self, request):
        self.connections.discard(request)
        super().shutdown_request(request)

    def cut_connections(self):
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):  # clients time out, get killed and refuse certificates
            super().handle()

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        backend, length = self.server.backend, int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionError
        url, headers = urlsplit(self.path), {name.lower(): value for name, value in self.headers.items()}
        try:
            body = gzip.decompress(body) if headers.get("content-encoding") == "gzip" else body
        except (OSError, EOFError):
            return self._send(json_response(400, {"error": "bad gzip"}))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
        fault = backend._next_fault(request)
        if isinstance(fault, Response):
            return self._send(fault)
        if fault is None or isinstance(fault, Partial):
            return self._send(backend.answer(request, fault))
        if getattr(fault, "store", False):
            backend.answer(request, None)
        return self._fail(fault)

    do_GET = do_POST

    def _fail(self, fault):
        match fault:
            case Status(code, seconds, as_date, body):
                headers = {"content-type": "application/json"}
                if seconds is not None:
                    headers["retry-after"] = (
                        formatdate(time.time() + seconds, usegmt=True) if as_date else f"{seconds:g}"
                    )
                return self._send(Response(code, body.encode(), headers))
            case Redirect(code, to):
                return self._send(Response(code, b"", {"location": to}))
            case Html():
                return self._send(Response(200, b"<!DOCTYPE html><h1>Sign in</h1>", {"content-type": "text/html"}))
            case Hang():
                self.rfile.read(1)  # until either side closes
            case Drip(_, in_body):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n" + (b"content-length: 999999\r\n\r\n" if in_body else b"x-a: "))
                while not self.server.backend._closed.wait(0.05):
                    self.wfile.write(b"a")
            case Reset():
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.rfile.close()
                self.connection.close()
        self.close_connection = True
        return None

    def _send(self, response):
        self.send_response(response.status)
        for name, value in {**response.headers, "content-length": len(response.body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)
