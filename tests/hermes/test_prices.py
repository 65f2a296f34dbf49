import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from json import dumps

from agent.usage_pricing import get_pricing_entry

from hermes_observability.hermes.prices import context_length, listed_rates
from hermes_observability.model.events import Route
from hermes_observability.model.pricing import Rates


def test_a_providers_price_list_is_read_from_hermess_cache_and_never_fetched():
    asked = []

    class Models(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            model = {"id": "listed", "context_length": 9000, "pricing": {"prompt": "0.000002", "completion": "0.00001"}}
            self.send_response(200 if self.path == "/v1/models" else 404)
            self.end_headers()
            self.wfile.write(dumps({"data": [model]}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Models) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        route = Route("listed", "custom", f"http://127.0.0.1:{server.server_port}/v1/")
        assert (listed_rates(route), context_length(route), asked) == (None, None, [])
        get_pricing_entry(route.model, route.provider, route.base_url)  # as Hermes does after each call
        server.shutdown()
    assert (listed_rates(route), context_length(route)) == (Rates(2, 10), 9000)
