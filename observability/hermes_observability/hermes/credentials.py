"""The credentials that Hermes keeps for itself, outside .env."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hermes_observability.hermes.home import dig
from hermes_observability.privacy.known import secrets_in_fields, secrets_in_words

_FILES = ("auth.json", ".anthropic_oauth.json", "google_token.json", "slack_tokens.json")
_FOLDERS = ("auth", "mcp-tokens", "shared")


class StoredCredentials:
    """The keys and tokens in Hermes's JSON files, which it rewrites as it renews them."""

    def __init__(self, home: Path) -> None:
        # A profile also uses the logins of the home that it is in.
        homes = [home, home.parents[1]] if home.parent.name == "profiles" else [home]
        self._files = [each / name for each in homes for name in _FILES]
        self._folders = [each / name for each in homes for name in _FOLDERS]
        self._read: dict[Path, tuple[int, int]] = {}

    def changed(self) -> set[str]:
        """Those in the files that have changed since the last call. It is asked after each tool call."""
        found: set[str] = set()
        for path in self._paths():
            with suppress(OSError, ValueError, RecursionError):  # then Hermes cannot read it either
                if (stamp := ((status := path.stat()).st_mtime_ns, status.st_size)) != self._read.get(path):
                    found.update(secrets_in_fields(json.loads(path.read_bytes())))
                    self._read[path] = stamp
        return found

    def _paths(self) -> Iterator[Path]:
        yield from filter(_exists, self._files)
        for folder in filter(_exists, self._folders):
            with suppress(OSError):
                yield from list(folder.glob("*.json"))


def _exists(path: Path) -> bool:
    """Most do not, and `Path.exists` takes several times as long to say so."""
    return os.access(path, os.F_OK)


def mcp_credentials(config: object) -> Iterator[str]:
    """The secrets in the arguments, addresses and headers of the MCP servers in config.yaml."""
    servers = dig(config, "mcp_servers")
    for server in servers.values() if isinstance(servers, dict) else ():
        arguments = dig(server, "args")
        words = [dig(server, "command"), *(arguments if isinstance(arguments, list) else [arguments])]
        yield from secrets_in_words(" ".join(str(word) for word in (*words, dig(server, "url")) if word))
        yield from secrets_in_fields(server)
