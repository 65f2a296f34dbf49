"""The example destination, installed as a package of its own."""

import shutil
import sys
from pathlib import Path

import pytest

from hermes_observability.config.profile import load_profile
from hermes_observability.model.destination import DELIVERED
from hermes_observability.testing import DeliveryContract
from support.environments import ROOT
from support.installs import run
from support.json_sink import JsonBackend, JsonSink
from support.replay import recorded
from support.scenarios import SCENARIOS
from support.spans import sample_turn

EXAMPLE = ROOT / "examples" / "webhook"
ENV = {"HOOK": "canary-" + "value"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, folder / "source")
    flags = ["--offline", "--no-cache", "--no-deps", "--no-build-isolation", "--python", sys.executable]
    run(Path(sys.prefix, "bin", "uv"), "pip", "install", *flags, "--target", folder / "site", source)
    return folder / "site"


@pytest.fixture
def sink(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    with JsonSink() as sink:
        yield sink


def entry(sink, **more):
    return {"type": "webhook", "url": sink.url, "token_env": "HOOK", **more}


def test_the_example_is_short():
    assert sum(len(path.read_text().splitlines()) for path in EXAMPLE.glob("*.*")) < 60


class TestWebhook(DeliveryContract):
    @pytest.fixture
    def backend(self, sink):
        return JsonBackend(sink, entry(sink), ENV)


@pytest.mark.parametrize("test", ["test_all_arrives_once", "test_an_outage_is_explained_and_loses_nothing"])
def test_the_contract_fails_a_destination_that_only_claims_to_deliver(sink, tmp_path, monkeypatch, test):
    monkeypatch.setattr("hermes_webhook.Webhook.send", lambda self, spans: DELIVERED)
    with pytest.raises(AssertionError, match="Missing|reported no failure"):
        getattr(DeliveryContract(), test)(JsonBackend(sink, entry(sink), ENV), tmp_path)


def test_doctor_asks_it_and_its_key_is_masked(home, sink):
    home.configure(ENV, destinations={"mine": entry(sink)})
    assert "OK       destination mine" in home.run("doctor").out
    assert load_profile(home.path).destinations[0].secrets == (ENV["HOOK"],)
    assert sink.requests[0].headers["authorization"] == f"Bearer {ENV['HOOK']}"


@pytest.mark.parametrize(("env", "more", "words"), [({}, {}, "HOOK is not set"), (ENV, {"urll": "x"}, "urll")])
def test_after_a_mistake_spans_wait(home, sink, env, more, words):
    home.configure(env, destinations={"mine": entry(sink, **more)})
    home.record(sample_turn())
    ran = home.run("ship")
    assert (ran.code, sink.spans) == (1, []) and words in " ".join((ran.out + ran.err).split())
    home.configure(ENV, destinations={"mine": entry(sink)})
    assert (home.run("ship").code, len(sink.spans)) == (0, 9)


def test_while_its_package_cannot_be_imported_spans_wait(home, sink, monkeypatch):
    home.configure(ENV, destinations={"mine": entry(sink)})
    with monkeypatch.context() as broken:
        broken.setitem(sys.modules, "hermes_webhook", None)
        home.record(sample_turn())
        assert "cannot be imported" in " ".join(home.run("status").out.split())
    assert (home.run("ship").code, len(sink.spans)) == (0, 9)


def test_a_mistyped_type_suggests_it(home, sink):
    home.configure(ENV, destinations={"mine": entry(sink, type="webhok")})
    assert "Did you mean `type: webhook`?" in [problem.fix for problem in load_profile(home.path).problems]


@pytest.mark.slow
def test_real_hermes_sends_to_it(site, sink):
    settings = {"destinations": {"mine": entry(sink)}, "exit_wait_seconds": 120}
    with SCENARIOS["retry_429"].played(env={**ENV, "PYTHONPATH": str(site)}, settings=settings) as box:
        assert sorted(row["id"] for row in sink.spans) == sorted(span.id for span in recorded(box.home)) != []
