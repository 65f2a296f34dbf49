"""A scripted model that counts each request's tokens, and caches its start, as a provider would."""

import json
import re
import time
from dataclasses import replace

from hermes_observability._util.prefix import common_prefix
from hermes_observability.demo.model import ScriptedModel
from hermes_observability.demo.script import Usage
from hermes_observability.model.messages import system_message, to_messages, tool_definitions

_WORD_PIECES = re.compile(r" ?[A-Za-z]{1,8}|\d| ?[^\w\s]{1,2}|\s+|.", re.S)


def word_pieces(text):
    """Cuts text about as a BPE tokenizer does. The benchmark `context` uses real ones."""
    return _WORD_PIECES.findall(text)


def rendered(request):
    """The request as a chat template writes it: the tools, then each message."""
    blocks = [json.dumps(tool, ensure_ascii=False) + "\n" for tool in tool_definitions(request.get("tools") or [])]
    messages = [message for item in request["messages"] for message in to_messages(item)]
    for message in filter(None, [system_message(request.get("system")), *messages]):
        calls = "".join(json.dumps(call["function"]) for call in message.get("tool_calls", ()))
        blocks.append(f"<{message['role']}\n{message['content'] or ''}{calls}>\n")
    return blocks


class MeteredModel(ScriptedModel):
    """With `cache`, a request reads what it shares with the one before and writes the rest.

    `pause_cache(seconds)` ages the cache, which lasts five minutes, or an hour where the request asks for that.
    """

    def __init__(self, script, *, tokenize=word_pieces, cache=False, **options):
        super().__init__(script, **options)
        self._tokenize, self._caching, self._cached, self._expires = tokenize, cache, [], 0

    def pause_cache(self, seconds):
        self._expires -= seconds

    def answer(self, api_mode, request, headers):
        exchange = super().answer(api_mode, request, headers)
        tokens = [token for block in rendered(request) for token in self._tokenize(block)]
        read = write = 0
        if self._caching and request.get("tools"):
            read = common_prefix(self._cached, tokens) if time.time() < self._expires else 0
            write, self._cached = len(tokens) - read, tokens
            self._expires = time.time() + (3600 if '"ttl": "1h"' in json.dumps(request) else 300)
        usage = Usage(prompt=len(tokens), completion=20, cached=read, reasoning=0, cache_write=write)
        self.exchanges[exchange.number - 1] = replace(exchange, reply=replace(exchange.reply, usage=usage))
        return self.exchanges[exchange.number - 1]
