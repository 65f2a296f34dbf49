"""Who asks, and so which turns they may see. Where that is in doubt, there is no conversation."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from hermes_observability.api import Filters, JournalReader, Turn
from hermes_observability.config.profile import Profile, load_profile
from hermes_observability.config.user_ids import Identities
from hermes_observability.hermes.context import asker_key
from hermes_observability.hermes.home import current_home, scoped_environment, secret_scope

FLUSH_SECONDS = 3.0

_RECENT = 200
# Without a header that names the session, the API server hashes the opening message. Strangers who both begin with
# "hi" then share an id.
_GUESSED_SESSION = re.compile("api-[0-9a-f]{16}")


@dataclass(frozen=True)
class Conversation:
    """The turns that one asker may see."""

    profile: Profile
    filters: Filters

    def turns(self, journal: JournalReader) -> list[Turn]:
        """The newest first, without Hermes's hidden reviews."""
        return [turn for turn in journal.turns(limit=_RECENT, **self.filters) if turn.kind != "background_review"]


def current_profile() -> Profile:
    return load_profile(current_home(), scoped_environment(secret_scope()))


def of_terminal(hermes_session: str | None) -> Conversation | None:
    return Conversation(current_profile(), Filters(session=hermes_session)) if hermes_session else None


def of_message(gateway: Any, source: Any) -> Conversation | None:
    """The gateway's own methods give the key and the profile that a turn in the same chat would get."""
    multiplexing = getattr(getattr(gateway, "config", None), "multiplex_profiles", False)
    needed = ["_session_key_for_source", *(["_resolve_profile_home_for_source"] if multiplexing else [])]
    if source is None or not all(hasattr(gateway, name) for name in needed):
        return None
    if hasattr(gateway, "_normalize_source_for_session_key"):
        source = gateway._normalize_source_for_session_key(source)
    if not (key := gateway._session_key_for_source(source)):
        return None
    profile = load_profile(gateway._resolve_profile_home_for_source(source)) if multiplexing else current_profile()
    # A client of the API server may choose any key, that of a chat too.
    chat = Identities(profile).conversation(key)
    return Conversation(profile, Filters(conversation=chat, platform=source.platform.value)) if chat else None


def of_tool_call(profile: Profile, journal: JournalReader, hermes_session: str | None) -> Conversation | None:
    """The session of the turn that is calling, as far as it was held under the caller's key and on its platform."""
    key = asker_key()
    if not hermes_session or (_GUESSED_SESSION.fullmatch(hermes_session) and key in ("", hermes_session)):
        return None
    chat = Identities(profile).conversation(key) if key else None
    recent = journal.turns(session=hermes_session, conversation=chat, limit=_RECENT)
    calling = {turn.platform for turn in recent if turn.end_ns is None and turn.conversation == chat}
    if len(calling) != 1 or None in calling or any(turn.conversation != chat for turn in recent):
        return None
    return Conversation(profile, Filters(session=hermes_session, conversation=chat, platform=calling.pop()))
