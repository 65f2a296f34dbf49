"""Where and how to connect, worked out from what people type. Nothing here opens anything."""

from __future__ import annotations

import base64
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote, urlsplit

from hermes_observability._util.install import install_command
from hermes_observability.model.destination import Unavailable

Signal = Literal["traces", "metrics"]
SIGNALS: tuple[Signal, ...] = ("traces", "metrics")
DEFAULT_TIMEOUT = 10.0

_SCHEMES = {"http": "http", "https": "https", "grpc": "http", "grpcs": "https"}
_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f:.]+")
_HEADER_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
_PRINTABLE = re.compile(r"[ -~]*")
_SECRET_NAME = re.compile("auth|key|token|secret|password|cookie|dsn|honeycomb-team")


@dataclass(frozen=True, slots=True)
class Connection:
    """All that is needed to reach one backend."""

    url: str  # without credentials or a query, so it may be shown
    query: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # names in lower case
    grpc: bool = False
    timeout: float = DEFAULT_TIMEOUT
    gzip: bool = True
    certificate: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None
    proxy: str | None = field(default=None, repr=False)

    @property
    def secure(self) -> bool:
        return self.url.startswith("https:")

    def secrets(self) -> tuple[str, ...]:
        """The values to mask in content. A tenant's or project's name is not one of them."""
        values = [value for name, value in self.headers.items() if _SECRET_NAME.search(name)]
        pairs = (pair.partition("=") for pair in self.query.split("&"))
        values += [value for name, _, value in pairs if _SECRET_NAME.search(name.lower())]
        tokens = (value.rpartition(" ")[2] for value in values)
        return tuple(dict.fromkeys(token for token in tokens if len(token) >= 8))


@dataclass(frozen=True, slots=True)
class Address:
    """A typed address, taken apart."""

    scheme: str
    host: str
    port: int | None
    path: str  # no trailing slash
    query: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)  # what stands for a user and password in the URL
    grpc: bool  # typed as grpc:// or grpcs://

    @property
    def origin(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        usual = self.port in (None, 443 if self.scheme == "https" else 80)
        return f"{self.scheme}://{host}" if usual else f"{self.scheme}://{host}:{self.port}"

    @property
    def local(self) -> bool:
        return _is_local(self.host)


def unquoted(text: str) -> str:
    return text.strip().strip("\"'“”‘’").strip()


def parse_address(typed: str, *, insecure: bool | None = None) -> Address:
    """Without a scheme, only this machine is reached in the clear. A ValueError never repeats the text."""
    text = unquoted(typed)
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        host, port = parts.hostname or "", parts.port
        host = host if host.isascii() else host.encode("idna").decode()
    except ValueError:
        raise ValueError("It is not a URL with a valid host and port.") from None
    if not _HOST.fullmatch(host) or host in _SCHEMES or re.search(r"[^!-~]", parts.path + parts.query):
        raise ValueError("It is not a URL with a valid host and path.")
    if "@" in parts.path + parts.query + parts.fragment:
        raise ValueError("A user or password in it holds /, ? or #, which must be percent-encoded.")
    if parts.scheme and parts.scheme not in _SCHEMES:
        raise ValueError("Its scheme is not http or https.")
    clear = _is_local(host) if insecure is None else insecure
    scheme = _SCHEMES.get(parts.scheme) or ("http" if clear else "https")
    login = {"authorization": basic(unquote(parts.username), unquote(parts.password or ""))} if parts.username else {}
    return Address(scheme, host, port, parts.path.rstrip("/"), parts.query, login, parts.scheme.startswith("grpc"))


def signal_path(address: Address, signal: Signal) -> str:
    return re.sub("/v1(/traces|/metrics)?$", "", address.path) + f"/v1/{signal}"


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode(errors="replace")).decode()


def parse_headers(text: str) -> dict[str, str]:
    """`name=value,name=value`, percent-encoded or not. A ValueError never repeats the text."""
    pairs = [re.fullmatch(r"([^=:]*)[=:](.*)", entry, re.S) for entry in unquoted(text).split(",") if entry.strip()]
    if not all(pairs):
        raise ValueError("It is not a list of name=value pairs.")
    return checked_headers({unquoted(pair[1]): unquote(unquoted(pair[2])) for pair in pairs if pair})


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    clean = {name.strip().lower(): value.strip() for name, value in headers.items()}
    if not all(_HEADER_NAME.fullmatch(name) and _PRINTABLE.fullmatch(value) for name, value in clean.items()):
        raise ValueError("A header holds a character that HTTP does not allow.")
    return clean


def choose_proxy(address: Address, setting: str | None, env: Mapping[str, str]) -> str | None:
    """The setting, else the usual variables, which never apply to this machine."""

    def first(*names: str) -> str:
        values = (unquoted(env.get(spelling) or "") for name in names for spelling in (name, name.upper()))
        return next(filter(None, values), "")

    if setting is None and (address.local or _bypassed(address, first("no_proxy"))):
        return None
    proxy = first(f"{address.scheme}_proxy", "all_proxy") if setting is None else unquoted(setting)
    if proxy.lower() in ("", "none"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def missing_package(error: ImportError) -> Unavailable:
    return Unavailable(f"The package {error.name or 'that it needs'} cannot be imported.", f"Run: {install_command()}")


def _bypassed(address: Address, no_proxy: str) -> bool:
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.removesuffix(f":{address.port}").lstrip("*.").strip("[]")
        if entry == "*" or f".{address.host}".endswith(f".{name}") or _within(address.host, name):
            return True
    return False


def _is_local(host: str) -> bool:
    return f".{host}".endswith(".localhost") or any(_within(host, net) for net in ("127.0.0.0/8", "::1", "0.0.0.0"))


def _within(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
