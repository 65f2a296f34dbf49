"""The secrets that each conversation has shown, so that they are masked wherever they come again.

They are never stored. A process that takes over a conversation finds them again in Hermes's own history.
"""

from collections import OrderedDict
from pathlib import Path

from hermes_observability.hermes.state import conversation_texts, system_prompts
from hermes_observability.privacy.known import KnownSecrets
from hermes_observability.privacy.values import Cleaner

_CONVERSATIONS_KEPT = 5000


class ConversationSecrets:
    """The known secrets of each conversation in one home. A subagent shares its parent's."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._known: OrderedDict[str, KnownSecrets] = OrderedDict()
        self._unread: set[str] = set()

    def of(self, session: str, cleaner: Cleaner) -> KnownSecrets:
        """`session` is the conversation's first."""
        if session not in self._known:
            self._known[session] = KnownSecrets()
            self._unread.add(session)
            if len(self._known) > _CONVERSATIONS_KEPT:
                self._unread.discard(self._known.popitem(last=False)[0])
        self._known.move_to_end(session)
        if session in self._unread and (texts := conversation_texts(self._home, session)) is not None:
            self._unread.remove(session)
            for text in texts:
                cleaner.learn(text, self._known[session])
        return self._known[session]


def secrets_shown(home: Path, session: str, cleaner: Cleaner) -> KnownSecrets:
    """Those of one conversation, for a text that is added to one of its turns later."""
    seen = ConversationSecrets(home).of(session, cleaner)
    cleaner.learn(system_prompts(home, [session])[session], seen)  # a running turn has it in its requests
    return seen
