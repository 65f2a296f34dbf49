"""Users and chats, as keyed hashes: the same person gets the same id, which cannot be traced back without the key."""

import hmac
import os
from contextlib import suppress
from functools import cached_property

from hermes_observability._util.file_permissions import make_file, make_folder
from hermes_observability._util.guard import log
from hermes_observability._util.variables import variable
from hermes_observability.config.settings import Configured

KEY_FILE = "id.key"


class Identities:
    """Where the key cannot be had, ids are left out."""

    def __init__(self, profile: Configured) -> None:
        self._profile = profile

    def user(self, sender: str) -> str:
        mode, shared = self._profile.settings.user_ids, self._profile.settings.user_id_key_env
        if not sender or mode == "none":
            return ""
        if mode == "plain":
            return sender
        key = (variable(self._profile.env, shared) or "").encode() if shared else self._own_key
        return _hashed(key, sender)

    def aliases(self, user: str) -> set[str]:
        """Each id that this user may have in the journal, under today's settings or earlier ones."""
        shared = self._profile.settings.user_id_key_env
        keys = [(variable(self._profile.env, shared) or "").encode()] if shared else []
        keys += [self._own_key] if (self._profile.directory / KEY_FILE).exists() else []
        return {user, *(_hashed(key, user) for key in keys if key)}

    def pseudonym(self, user: str) -> str:
        """For the budget's count, which a purge does not reach. `user` is the id that the journal has."""
        return _hashed(self._own_key, f"budget {user}")

    def conversation(self, session_key: str) -> str:
        return _hashed(self._own_key, f"conversation {session_key}") if session_key else ""

    @cached_property
    def _own_key(self) -> bytes:
        path = self._profile.directory / KEY_FILE
        try:
            if not path.exists():
                make_folder(path.parent)
                partial = path.with_suffix(f".{os.urandom(4).hex()}")
                try:
                    make_file(partial)
                    partial.write_text(os.urandom(32).hex(), encoding="ascii")
                    with suppress(FileExistsError):  # of processes that start together, the first one's key holds
                        os.link(partial, path)
                finally:
                    partial.unlink(missing_ok=True)
            return path.read_bytes().strip()
        except OSError as error:
            log.warning("User ids are left out of traces, because %s cannot be had: %s", path, error.strerror)
            return b""


def _hashed(key: bytes, text: str) -> str:
    return hmac.new(key, text.encode(errors="replace"), "sha256").hexdigest()[:24] if key else ""
