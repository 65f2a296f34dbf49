"""The prices of genai-prices, without importing it.

The import takes about a second and 100 MB. So a child process copies its prices to a file, once for each version of
the package, and we read one provider's line of that file at a time.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import lru_cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from hermes_observability._util.file_permissions import make_folder
from hermes_observability._util.guard import log
from hermes_observability.model.pricing import Rates

SOURCE = "genai-prices"
_FORMAT = 2  # of the file
_PATIENCE_SECONDS = 20.0
_FRESH_SECONDS = 60.0
# The package gives its data no date, but its comments say when prices were checked.
_CHECKED = re.compile(rb"(?:[Vv]erified|[Cc]hecked|[Aa]s of)[^.]{0,40}(20\d\d-[01]\d-[0-3]\d)")
_NEEDED_TO_START = ("PATH", "SYSTEMROOT", "PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")

_Prices = Mapping[str, Sequence[Sequence[float]]]


class NotReady(Exception):
    """The file is still being written."""


class UpdateFailed(Exception):
    """The prices could not be downloaded. The text is the cause."""


@dataclass(frozen=True, slots=True)
class Edition:
    """Which prices these are."""

    version: str  # of the package
    day: date | None  # when they were downloaded, or else the latest day on which the package says it checked one
    downloaded: bool


@dataclass(frozen=True, slots=True)
class Schedule:
    """One model's prices over time and by service tier. `export.py` describes the parts."""

    prices: Sequence[Any]
    variants: Sequence[Any]

    def rates(self, at_ns: int, service_tier: str = "") -> Rates | None:
        """None for a service tier that had no published price then."""
        at = datetime.fromtimestamp(at_ns // 10**9, UTC)
        prices = next((prices for when, prices in reversed(self.prices) if _holds(when, at)), self.prices[0][1])
        if service_tier:
            selectors = {"service_tier": service_tier}, {"speed": service_tier}, {"processing": service_tier}
            fitting = [own for selector, when, own in self.variants if selector in selectors and _holds(when, at)]
            if not fitting:
                return None
            for own in reversed(fitting):  # the first wins
                prices = {**prices, **own}
        starts = sorted({int(start) for steps in prices.values() for start, _ in steps[1:]})
        return _rates(prices, 0, tuple((start, _rates(prices, start)) for start in starts))


class Catalogue:
    """The copy of genai-prices in one data directory. Without the package it knows no provider.

    One that is `passive` never makes the copy or waits for it, and knows no provider until another process has.
    """

    def __init__(self, directory: Path, *, passive: bool = False) -> None:
        self._passive = passive
        self.path = directory / "prices" / "genai-prices.jsonl"
        self._child: subprocess.Popen[bytes] | None = None
        self._failed = False
        self._give_up_at = self._fresh_until = 0.0
        self._header: dict[str, Any] = {}
        self._modified: int | None = None
        self._lock = threading.Lock()
        self.schedule = lru_cache(maxsize=128)(self._schedule)

    def refresh(self) -> None:
        """Notice a new file, and start writing one if there is none for the installed package. It does not wait."""
        with self._lock:
            stamp, self._fresh_until = package_stamp(), time.monotonic() + _FRESH_SECONDS
            if self._child and self._child.poll() is not None:
                self._failed, self._child = self._child.returncode != 0, None
                if self._failed:
                    log.warning(
                        "genai-prices could not be read, so Hermes's prices are used. Run `hermes trace doctor`."
                    )
            self._read_header(stamp)
            if self._passive:
                self._fresh_until = self._fresh_until if self._header else 0.0
            elif stamp and not (self._header or self._child or self._failed):
                try:
                    self._child = self._start(stamp, "", subprocess.DEVNULL)
                    self._give_up_at = time.monotonic() + _PATIENCE_SECONDS
                except OSError as error:
                    self._failed = True
                    log.warning("The prices of genai-prices could not be copied, so Hermes's are used: %s", error)

    def reread(self) -> None:
        """Make the next use notice prices that another process has downloaded. Otherwise that takes a minute."""
        self._fresh_until = 0.0

    def update(self, url: str = "") -> None:
        """Download the latest prices. Raises UpdateFailed."""
        if not (stamp := package_stamp()):
            raise UpdateFailed("The package genai-prices is not installed.")
        try:
            child = self._start(stamp, url or "default", subprocess.PIPE)
        except OSError as error:
            raise UpdateFailed(str(error)) from error
        said = child.communicate()[1].decode(errors="replace").strip()
        if child.returncode:
            raise UpdateFailed(said[-500:] or f"The download ended with code {child.returncode}.")
        self.refresh()

    def edition(self) -> Edition | None:
        """None without the package. It writes nothing."""
        from importlib.metadata import version

        if not (data := _package_data()):
            return None
        with self._lock:
            self._read_header(package_stamp())
        if downloaded := self._header.get("downloaded"):
            return Edition(version(SOURCE), date.fromisoformat(downloaded), True)
        days = (day.decode() for day in _CHECKED.findall(data.read_bytes()))
        latest = max((day for day in days if day <= date.today().isoformat()), default=None)
        return Edition(version(SOURCE), date.fromisoformat(latest) if latest else None, False)

    def works(self) -> bool:
        """Whether there is a copy, or one could be made. Raises NotReady, like the methods below."""
        return bool(self._providers())

    def has(self, provider: str) -> bool:
        return provider in self._providers()

    def provider_at(self, host: str, path: str) -> str | None:
        """The provider whose API is at that address."""
        origin = f"https://{host}"
        for provider, (pattern, _, _) in self._providers().items():
            match = host and re.match(pattern, origin + path)
            # Some patterns would also fit a longer host name, such as api.openai.com.example.org.
            if match and (match.end() >= len(origin) or match[0].endswith(".")):
                return provider
        return None

    def maker_of(self, model: str) -> str | None:
        """The provider that makes the models with such names."""
        providers = self._providers().items()
        return next((provider for provider, (_, _, match) in providers if match and _fits(match, model.lower())), None)

    def _schedule(self, provider: str, model: str) -> Schedule | None:
        for seller in provider, *self._providers()[provider][1]:
            for match, prices, variants in self._models(seller):
                if prices and _fits(match, model.lower()):
                    # Where a reseller falls back on the maker's prices, the maker's service tiers do not apply.
                    return Schedule(prices, variants if seller == provider else ())
        return None

    def _providers(self) -> Mapping[str, Any]:
        if time.monotonic() >= self._fresh_until:
            self.refresh()
        while not self._header and (child := self._child):
            if child.poll() is not None:
                self.refresh()
            elif time.monotonic() > self._give_up_at:
                raise NotReady
            else:
                time.sleep(0.02)
        providers: Mapping[str, Any] = self._header.get("providers", {})
        return providers

    def _models(self, provider: str) -> Sequence[Any]:
        with suppress(OSError, ValueError, StopIteration), self.path.open("rb") as file:
            line = [*json.loads(file.readline())["providers"]].index(provider)
            models: Sequence[Any] = json.loads(next(islice(file, line, None)))
            return models
        return ()

    def _read_header(self, stamp: str) -> None:
        header: dict[str, Any] = {}
        modified = 0
        with suppress(OSError, ValueError), self.path.open("rb") as file:
            modified = os.fstat(file.fileno()).st_mtime_ns
            header = self._header if self._header and modified == self._modified else _whole_header(file.read())
        if modified != self._modified:
            self.schedule.cache_clear()
        self._modified = modified
        self._header = header if header.get("stamp") == stamp else {}

    def _start(self, stamp: str, url: str, errors: int) -> subprocess.Popen[bytes]:
        make_folder(self.path.parent)
        # A download needs the user's proxy and certificates. Otherwise the child gets none of the agent's keys.
        env = {name: value for name, value in os.environ.copy().items() if url or name in _NEEDED_TO_START}
        return subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("export.py"), self.path, stamp, url],
            env=env | {"PYTHONPATH": os.pathsep.join(str(entry) for entry in sys.path if Path(entry).is_absolute())},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=not url,  # Ctrl-C at the agent must not end it
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )


@lru_cache(maxsize=16)
def catalogue(directory: Path) -> Catalogue:
    """One for each data directory, so that a process starts one child at most."""
    return Catalogue(directory)


def package_stamp() -> str:
    """Changes with the installed package's data. Empty without the package."""
    with suppress(OSError):
        if data := _package_data():
            return f"{_FORMAT}-{data.stat().st_size}"
    return ""


def _package_data() -> Path | None:
    with suppress(ImportError, ValueError):
        if (spec := find_spec("genai_prices")) and spec.origin:
            return Path(spec.origin).with_name("data.py")
    return None


def _whole_header(content: bytes) -> dict[str, Any]:
    """Empty for a file that is cut short or has a hole, as after a crash, so that it is written again."""
    header = json.loads(content.partition(b"\n")[0])
    whole = isinstance(header, dict) and content.count(b"\n") == 1 + len(header.get("providers", ()))
    return dict(header) if whole and b"\0" not in content else {}


def _fits(clause: Sequence[Any], name: str) -> bool:
    kind, value = clause
    match kind:
        case "equals":
            return bool(name == value)
        case "or_":
            return any(_fits(part, name) for part in value)
        case "and_":
            return all(_fits(part, name) for part in value)
        case "starts_with":
            return name.startswith(value)
        case "ends_with":
            return name.endswith(value)
        case "contains":
            return value in name
    return kind == "regex" and bool(re.search(value, name))


def _holds(when: str | Sequence[int] | None, at: datetime) -> bool:
    if when is None or isinstance(when, str):
        return at.date().isoformat() >= (when or "")
    start, end = when
    return (at.timestamp() - start) % 86400 < (end - start) % 86400


def _rates(prices: _Prices, above: int, tiers: tuple[tuple[int, Rates], ...] = ()) -> Rates:
    """As in the library, a model without prices is free, and a kind of token without one costs what its parent does."""
    at = {unit: next(usd for start, usd in reversed(steps) if start <= above) for unit, steps in prices.items()}
    at = at or {"input_mtok": 0.0, "output_mtok": 0.0}
    prompt, searches = at.get("input_mtok"), at.get("web_searches_kcount")
    return Rates(
        prompt,
        at.get("output_mtok"),
        at.get("cache_read_mtok", prompt),
        at.get("cache_write_mtok", prompt),
        per_request=at.get("requests_kcount", 0) / 1000,
        cache_write_1h=at.get("cache_write_1h_mtok"),
        per_search=None if searches is None else searches / 1000,
        tiers=tiers,
        lower_bound="output_citation_mtok" in at,  # tokens that no usage of ours counts
        source=SOURCE,
    )
