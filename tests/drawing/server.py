"""Stands in for Grafana's server: it serves the page, and turns a panel's queries into data frames."""

import json
import re
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from support.panels import ask

RESOURCES = "/api/datasources/uid/prometheus/resources"


def frames(store, target, start, end):
    if target["datasource"]["uid"] != "prometheus":
        raise ValueError("The dashboard did not take the default data source.")
    step = target["intervalMs"] // 1000
    meta = {"custom": {"resultType": "vector" if target["instant"] else "matrix"}}
    found = []
    for labels, points in ask(store, target, start, end, step, target["utcOffsetSec"]):
        legend = re.sub(r"\{\{(\w+)\}\}", r"%(\1)s", target.get("legendFormat", "")) % labels
        time = {"name": "Time", "type": "time", "config": {"interval": step * 1000}}
        value = {"name": "Value", "type": "number", "labels": labels, "config": {"displayNameFromDS": legend or None}}
        columns = [[round(at * 1000) for at, _ in points], [number for _, number in points]]
        found.append(
            {"schema": {"refId": target["refId"], "meta": meta, "fields": [time, value]}, "data": {"values": columns}}
        )
    return found or [{"schema": {"refId": target["refId"], "fields": []}, "data": {"values": []}}]


class Handler(SimpleHTTPRequestHandler):
    """Answers from the folder `directory`, and from the Prometheus `store`."""

    def __init__(self, store, *args, **options):
        self.store = store
        super().__init__(*args, **options)

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path.startswith(RESOURCES):
            self._send(self.store.get(url.path.removeprefix(RESOURCES), **dict(parse_qsl(url.query))).json())
        else:
            super().do_GET()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        start, end = (int(request[edge]) / 1000 for edge in ("from", "to"))
        results = {}
        for target in request["queries"]:
            try:
                results[target["refId"]] = {"frames": frames(self.store, target, start, end)}
            except ValueError as error:
                results[target["refId"]] = {"error": str(error)[-300:], "status": 400}
        self._send({"results": results})

    def log_message(self, *_):
        pass

    def _send(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@contextmanager
def serving(site, store):
    """Yields the page's address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, store, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()
