import logging
import os
import signal
import time

import pytest
from hypothesis import HealthCheck, settings

from support.commands import Home
from support.langfuse_standin import LangfuseStandIn
from support.otlp_sink import OtlpSink

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")

FOREIGN_PREFIXES = ("HERMES_", "LANGFUSE_", "OTEL_", "TRACEPARENT", "TRACESTATE")


def pytest_configure():
    """Scrubbed once for the whole run, so that module-scoped fixtures start clean too."""
    for name in list(os.environ):
        if name.upper().startswith(FOREIGN_PREFIXES) or name.upper().endswith("_PROXY"):
            del os.environ[name]
    # A shell starts a background job with SIGINT ignored, and the processes that tests interrupt would inherit that.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _move_home(patch, home):
    (home / ".hermes").mkdir()
    patch.setenv("HOME", str(home))
    patch.setenv("HERMES_HOME", str(home / ".hermes"))


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        _move_home(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(autouse=True)
def _test_home(tmp_path_factory, monkeypatch):
    _move_home(monkeypatch, tmp_path_factory.mktemp("home"))


@pytest.fixture
def home(_test_home):
    return Home()


@pytest.fixture
def midday():
    """A time zone in which it is about noon, for a test that must not see the day or the month change."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", f"NOON{time.gmtime().tm_hour - 12:+}")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def langfuse():
    with LangfuseStandIn() as backend:
        yield backend


@pytest.fixture
def sink():
    with OtlpSink() as backend:
        yield backend


class _Collector(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.records = []

    def emit(self, record):
        self.records.append(record)


@pytest.fixture(autouse=True)
def _guarded(request):
    """What the guard swallows in production fails the test."""
    collector, logger = _Collector(), logging.getLogger("hermes_observability.internal")
    logger.addHandler(collector)
    yield collector.records
    logger.removeHandler(collector)
    if collector.records and "internal_errors" not in request.fixturenames:
        pytest.fail("\n".join(map(collector.format, collector.records)), pytrace=False)


@pytest.fixture
def internal_errors(_guarded):
    """The errors that the guard swallowed, for a test that expects some."""
    return _guarded
