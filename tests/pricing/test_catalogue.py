"""Our copy of genai-prices: that it says what the library does, and what happens without it."""

import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from hermes_observability.config.profile import load_profile
from hermes_observability.health.prices import check_prices
from hermes_observability.model import attributes as attr
from hermes_observability.model.events import Route
from hermes_observability.model.pricing import estimate
from hermes_observability.model.spans import Usage
from hermes_observability.pricing import catalogue as module
from hermes_observability.pricing.catalogue import catalogue
from hermes_observability.pricing.pricer import Pricer
from support.prices import with_catalogue

SONNET = Route("claude-sonnet-4-5", "anthropic", "https://api.anthropic.com")


def cost(home, route=SONNET, prompt=1000):
    found = Pricer(load_profile(home)).cost(route, Usage(prompt))
    return found[attr.COST_STATUS], found.get(attr.COST_SOURCE), found.get(attr.COST)


@pytest.mark.parametrize("at", [datetime(2025, 3, 1, 3, tzinfo=UTC), datetime(2026, 12, 1, 18, tzinfo=UTC)])
def test_every_model_costs_what_the_library_says(commands, at):
    with_catalogue(commands.path)
    copy, compared = catalogue(commands.data), 0
    usage = Usage(200_000, 700, cache_read=90_000, cache_write=10_000)
    theirs = genai_prices.Usage(
        input_tokens=300_000, output_tokens=700, cache_read_tokens=90_000, cache_write_tokens=10_000
    )
    for provider in get_snapshot().providers:
        for model in provider.models[::7]:
            if copy.has(provider.id) and provider.find_model(model.id.lower()) is model:
                ours = estimate(usage, copy.schedule(provider.id, model.id).rates(int(at.timestamp()) * 10**9))
                if ours:
                    right = model.calc_price(theirs, provider, genai_request_timestamp=at).total_price
                    assert ours.usd == pytest.approx(float(right)), (provider.id, model.id)
                    compared += 1
    assert compared > 100


def test_without_the_package_hermess_table_is_used_and_doctor_says_so(home, monkeypatch):
    monkeypatch.setattr(module, "find_spec", lambda name: None)
    assert cost(home) == ("estimated", "hermes", 0.003)
    assert cost(home, prompt=300_000) == ("lower_bound", "hermes", 0.9)
    assert "genai-prices is not installed" in check_prices(load_profile(home)).detail


def test_doctor_says_how_old_the_prices_are(home):
    assert " old: genai-prices " in check_prices(load_profile(home)).detail


def test_prices_are_downloaded_when_asked_and_a_failed_download_changes_nothing(home, trace):
    model = {"id": "new", "match": {"starts_with": "claude"}, "prices": {"input_mtok": 7, "output_mtok": 9}}
    provider = {
        "id": "anthropic",
        "name": "Anthropic",
        "api_pattern": r"https://api\.anthropic\.com",
        "models": [model],
    }

    class Prices(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/prices.json" else 404)
            self.end_headers()
            self.wfile.write(json.dumps([provider]).encode())

        def log_message(self, *_):
            pass

    with_catalogue(home)
    with HTTPServer(("127.0.0.1", 0), Prices) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        origin = f"http://127.0.0.1:{server.server_port}"
        assert "404" in trace("costs", "--update-prices", f"{origin}/missing", code=1)
        assert cost(home)[2] == 0.003
        assert "downloaded on" in trace("costs", "--update-prices", f"{origin}/prices.json")
        server.shutdown()
    assert cost(home)[2] == 0.007


@pytest.mark.parametrize("tear", [lambda whole: whole[:8192], lambda whole: whole[:-20] + bytes(19) + b"\n"])
def test_a_torn_copy_is_made_again(commands, tear):
    with_catalogue(commands.path)
    path = catalogue(commands.data).path
    path.write_bytes(tear(whole := path.read_bytes()))
    assert (cost(commands.path), path.read_bytes()) == (("estimated", "genai-prices", 0.003), whole)
