"""A private Telegram chat: as much of the Bot API, on loopback, as Hermes's own adapter needs."""

import itertools
import time
from urllib.parse import parse_qsl

from support.backends import HttpBackend, json_response
from support.drivers import TASK
from support.sandbox import TIMEOUT

_USER = {"id": 42, "is_bot": False, "first_name": "User"}
_BOT = {"id": 7, "is_bot": True, "first_name": "Bot", "username": "a_bot"}
_CHAT = {"id": _USER["id"], "type": "private"}


class Telegram(HttpBackend):
    """`sent` has the text of each of the bot's messages, by its id."""

    def __init__(self):
        super().__init__()
        self.sent, self._updates, self._numbers = {}, [], itertools.count(100)

    def say(self, text):
        self._update("message", {"message_id": next(self._numbers), "from": _USER, "text": text})

    def react(self, message_id, emoji):
        change = {"old_reaction": [], "new_reaction": [{"type": "emoji", "emoji": emoji}]}
        self._update("message_reaction", {"message_id": message_id, "user": _USER, **change})

    def answer(self, request, fault):
        method, form = request.path.rpartition("/")[2], dict(parse_qsl(request.body.decode()))
        result = {"getMe": _BOT, "getWebhookInfo": {"url": "", "pending_update_count": 0}}.get(method, True)
        if method == "getUpdates":
            time.sleep(0.2)
            result = [update for update in self._updates if update["update_id"] >= int(form.get("offset", 0))]
        elif method in ("sendMessage", "editMessageText"):
            number = int(form.get("message_id") or next(self._numbers))
            self.sent[number] = form["text"]
            result = {"message_id": number, "date": int(time.time()), "chat": _CHAT, "text": form["text"]}
        return json_response(200, {"ok": True, "result": result})

    def _update(self, kind, fields):
        self._updates.append(
            {"update_id": len(self._updates) + 1, kind: {"date": int(time.time()), "chat": _CHAT, **fields}}
        )


def thumbs_down(box):
    """The user asks, and gives the reply a thumbs down."""
    with Telegram() as telegram:
        box.configure({"platforms": {"telegram": {"enabled": True, "extra": {"base_url": f"{telegram.url}/bot"}}}})
        box.env |= {"TELEGRAM_BOT_TOKEN": "7:bot", "HERMES_TELEGRAM_DISABLE_FALLBACK_IPS": "1"}
        box.env |= dict.fromkeys(("TELEGRAM_ALLOWED_USERS", "TELEGRAM_HOME_CHANNEL"), str(_USER["id"]))
        box.env["TELEGRAM_PROXY"] = telegram.url  # the adapter would use the dead proxy that keeps a sandbox offline
        process = box.start("gateway", "run")
        box.wait_for(lambda: sum(each.path.endswith("getUpdates") for each in telegram.requests) > 5, "polling")
        telegram.say(TASK)
        replies = box.wait_for(lambda: [id for id, text in telegram.sent.items() if "All done" in text], "the reply")
        telegram.react(replies[0], "👎")
        box.wait_for_hook("gateway_platform_event")
        time.sleep(1)
        process.terminate()
        process.wait(TIMEOUT)
