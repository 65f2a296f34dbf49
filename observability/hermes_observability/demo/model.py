"""A model server on loopback that answers from a script, in any of Hermes's three wire formats.

with ScriptedModel({"List the files": [call("terminal", command="ls"), say("Done.")]}) as model:
    ...              # point a client at model.base_url
    model.exchanges  # what was asked and answered
"""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

from hermes_observability.demo import anthropic_messages, chat_completions, responses
from hermes_observability.demo.script import MODEL_NAME, Exchange, Json, Script, say


@dataclass(frozen=True)
class WireFormat:
    """One of the formats in which a provider answers."""

    api_mode: str  # Hermes's name for it
    whole: Callable[[Exchange], Json]
    stream: Callable[[Exchange], Iterator[str]]


FORMATS = {
    "completions": WireFormat("chat_completions", chat_completions.whole, chat_completions.stream),
    "messages": WireFormat("anthropic_messages", anthropic_messages.whole, anthropic_messages.stream),
    "responses": WireFormat("codex_responses", responses.whole, responses.stream),
}

# Hermes's side calls quote the conversation, so they are recognised first, by their own prompts.
SIDE_PROMPTS = {
    "aux:title": "Generate a short, descriptive title",
    "aux:compression": "You are a summarization agent",
    "aux:approval": "You are a security reviewer",
}
_REWORDED_PROMPTS = {"aux:title": "You name chat sessions"}  # since Hermes 0.20
DEFAULT_SCRIPT: Script = {
    "aux:title": [say("Scripted session")],
    "aux:compression": [say("Summary of the earlier steps.")],
    "aux:approval": [say("ESCALATE")],
    "unscripted": [say("OK.")],
}


class ScriptedModel:
    """A model server that answers from a script. It serves inside a `with` block."""

    def __init__(self, script: Script, *, context_length: int = 128_000, port: int = 0) -> None:
        self.context_length = context_length
        self.exchanges: list[Exchange] = []
        self.other_requests: list[str] = []  # everything but model calls
        self._markers = [marker for marker in script if marker not in DEFAULT_SCRIPT]
        self._script = {**DEFAULT_SCRIPT, **script}
        self._served: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", port), partial(_ModelHandler, self))

    @property
    def origin(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    @property
    def base_url(self) -> str:
        return f"{self.origin}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), name="scripted-model", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, api_mode: str, request: Json, headers: dict[str, str]) -> Exchange:
        route = self._route(request)
        with self._lock:
            replies = self._script[route]
            reply = replies[min(self._served[route], len(replies) - 1)]
            self._served[route] += 1
            exchange = Exchange(len(self.exchanges) + 1, time.time(), route, api_mode, request, headers, reply)
            self.exchanges.append(exchange)
        return exchange

    def pause(self, seconds: float) -> None:
        self._closing.wait(seconds)

    def _route(self, request: Json) -> str:
        messages = request.get("messages") or request.get("input") or [{}]
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        if not request.get("tools"):
            opening = str([request.get("system"), request.get("instructions"), messages[0].get("content")])
            for route, prompt in (*SIDE_PROMPTS.items(), *_REWORDED_PROMPTS.items()):
                if prompt in opening:
                    return route
        prompts = (_text(message) for message in reversed(messages) if message.get("role") == "user")
        return next((marker for text in prompts for marker in self._markers if marker in text), "unscripted")


def _text(message: Json) -> str:
    """Leaves out tool results, which Anthropic's format puts in user messages."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


class _ModelHandler(BaseHTTPRequestHandler):
    """One HTTP connection to the scripted model."""

    def __init__(self, model: ScriptedModel, *connection: Any) -> None:
        self.model = model
        super().__init__(*connection)

    def log_message(self, format: str, *args: object) -> None:
        """Keep the terminal for the demo's own output."""

    def handle(self) -> None:
        with suppress(ConnectionError):  # an interrupted client hangs up in mid-reply
            super().handle()

    def do_GET(self) -> None:
        self.model.other_requests.append(f"GET {self.path}")
        if urlsplit(self.path).path != "/v1/models":
            return self._send_error(404, "not found", {})
        entry = {"id": MODEL_NAME, "object": "model", "context_length": self.model.context_length}
        return self._send_json(200, {"object": "list", "data": [entry]}, {})

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        wire = FORMATS.get(urlsplit(self.path).path.rpartition("/")[2])
        if wire is None:
            self.model.other_requests.append(f"POST {self.path}")
            return self._send_error(404, "not found", {})
        exchange = self.model.answer(wire.api_mode, json.loads(body), dict(self.headers))
        reply = exchange.reply
        self.model.pause(reply.delay)
        if reply.status != 200:
            return self._send_error(reply.status, reply.text or "", reply.headers)
        if not exchange.request.get("stream"):
            return self._send_json(200, wire.whole(exchange), reply.headers)
        self._start(200, {"Content-Type": "text/event-stream", **reply.headers})
        for event in wire.stream(exchange):
            self.wfile.write(event.encode())
            self.model.pause(reply.chunk_delay)
        return None

    def _start(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_json(self, status: int, payload: Json, headers: Mapping[str, str]) -> None:
        body = json.dumps(payload).encode()
        self._start(status, {"Content-Type": "application/json", "Content-Length": str(len(body)), **headers})
        self.wfile.write(body)

    def _send_error(self, status: int, message: str, headers: Mapping[str, str]) -> None:
        self._send_json(status, {"error": {"message": message, "type": "scripted_error"}}, headers)
