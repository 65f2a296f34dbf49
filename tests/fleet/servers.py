"""The centre of the fleet: Collectors and Prometheus from the stack's own files, and Jaeger in Tempo's place."""

import itertools
import json
import re
import secrets
import signal
import ssl
from datetime import UTC, datetime, timedelta

import httpx
import psutil

from hermes_observability.grafana.files import stack_directory
from support.certificates import Certificates
from support.environments import TOOLS
from support.forwarder import Forwarder
from support.sandbox import TIMEOUT, free_port, listening, wait_until
from support.servers import MetricStore, Server

STACK = stack_directory()
PROGRAMS = {
    "collector": TOOLS / "collector" / "bin" / "otelcol",
    "jaeger": TOOLS / "jaeger" / "bin" / "jaeger",
    "prometheus-3": TOOLS / "prometheus-3" / "bin" / "prometheus",
}


def _telemetry(port):
    return {"metrics": {"readers": [{"pull": {"exporter": {"prometheus": {"host": "127.0.0.1", "port": port}}}}]}}


class Restartable(Server):
    """A server that can be stopped, and started again on the same ports and data."""

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait(TIMEOUT)

    def start(self):
        self._start()
        wait_until(self._ready, type(self).__name__)

    def cpu_seconds(self):
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])


class OtlpServer(Restartable):
    def __init__(self):
        super().__init__()
        self.ports = {"http": free_port(), "grpc": free_port()}

    def receivers(self):
        return {"otlp": {"protocols": {name: {"endpoint": f"127.0.0.1:{port}"} for name, port in self.ports.items()}}}

    def _ready(self):
        return super()._ready() and all(map(listening, self.ports.values()))


class Credentials:
    """What gateway.yaml needs, and what a host needs to get past it."""

    def __init__(self, folder):
        self.tls, self.token, self.token_file = Certificates(folder), secrets.token_hex(16), folder / "token"
        self.token_file.write_text(self.token + "\n")

    def client(self):
        headers = {"content-type": "application/x-protobuf", "authorization": f"Bearer {self.token}"}
        trust = ssl.create_default_context(cafile=self.tls.authority)
        return httpx.Client(headers=headers, verify=trust, trust_env=False, timeout=TIMEOUT)


class Collector(OtlpServer):
    """collector.yaml with nothing changed but its addresses. With `credentials`, gateway.yaml is laid over it."""

    ready_path = "/metrics"

    def __init__(self, traces_port, prometheus, credentials=None):
        super().__init__()
        self.credentials = credentials
        self.exporters = {
            "otlp_grpc/tempo": {"endpoint": f"127.0.0.1:{traces_port}"},
            "otlp_http/prometheus": {"endpoint": f"{prometheus.url}/api/v1/otlp"},
        }

    def command(self):
        service = {"telemetry": _telemetry(self.port)}
        addresses = {"receivers": self.receivers(), "exporters": self.exporters, "service": service}
        (self.folder / "addresses.yaml").write_text(json.dumps(addresses))
        files = [STACK / "collector.yaml", *([STACK / "gateway.yaml"] if self.credentials else []), "addresses.yaml"]
        return [PROGRAMS["collector"], *(f"--config={file}" for file in files)]

    def environment(self):
        if not (given := self.credentials):
            return {}
        files = {"TOKEN": given.token_file, "CERT": given.tls.server, "KEY": given.tls.server_key}
        return {f"GATEWAY_{name}_FILE": str(path) for name, path in files.items()}


class Jaeger(OtlpServer):
    """Stores spans on disk, with Badger, before it answers."""

    ready_path = "/api/v3/services"

    def __init__(self):
        super().__init__()
        self.telemetry_port = free_port()

    def command(self):
        badger = {"directories": {"keys": "data", "values": "data"}, "ephemeral": False}
        query = {"http": {"endpoint": f"127.0.0.1:{self.port}"}, "grpc": {"endpoint": f"127.0.0.1:{free_port()}"}}
        config = {
            "receivers": self.receivers(),
            "exporters": {"jaeger_storage_exporter": {"trace_storage": "disk"}},
            "extensions": {
                "jaeger_storage": {"backends": {"disk": {"badger": badger}}},
                "jaeger_query": {"storage": {"traces": "disk"}, **query},
            },
            "service": {
                "extensions": ["jaeger_storage", "jaeger_query"],
                "pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"]}},
                "telemetry": _telemetry(self.telemetry_port),
            },
        }
        (self.folder / "jaeger.yaml").write_text(json.dumps(config))
        return [PROGRAMS["jaeger"], "--config=jaeger.yaml"]

    def environment(self):
        return {"OTEL_TRACES_SAMPLER": "always_off"}  # or it sends traces of its own queries to port 4317

    def written(self):
        """How many spans it has written since it last started, repeats included."""
        text = httpx.get(f"http://127.0.0.1:{self.telemetry_port}/metrics", trust_env=False).text
        return round(sum(map(float, re.findall(r"^otelcol_exporter_sent_spans\S*(?:\{.*\})? (\S+)$", text, re.M))))

    def spans(self):
        """All that it stores, in OTLP's JSON. Raw, since it otherwise hides repeats as it reads."""
        now = datetime.now(UTC)
        query = {"service_name": "hermes-agent", "num_traces": 10**6, "raw_traces": "true"}
        query |= {"start_time_min": (now - timedelta(hours=2)).isoformat(), "start_time_max": now.isoformat()}
        return self._spans(self.get("/api/v3/traces", **{f"query.{name}": value for name, value in query.items()}))

    def trace(self, trace_id):
        return self._spans(self.get(f"/api/v3/traces/{trace_id}", raw_traces="true"))

    def bytes_on_disk(self):
        """Call it after `stop`, which writes out what is in memory."""
        return sum(path.stat().st_blocks * 512 for path in (self.folder / "data").iterdir())

    def _spans(self, reply):
        groups = [] if reply.status_code == 404 else reply.raise_for_status().json()["result"]["resourceSpans"]
        return [span for group in groups for scope in group["scopeSpans"] for span in scope["spans"]]


class Prometheus(Restartable, MetricStore):
    """prometheus.yaml and alerts.yaml as they are, with the OTLP receiver that compose.yaml turns on."""

    ready_path = "/-/ready"

    def command(self):
        flags = [f"--config.file={STACK / 'prometheus.yaml'}", "--storage.tsdb.path=data", "--web.enable-otlp-receiver"]
        return [PROGRAMS["prometheus-3"], *flags, f"--web.listen-address=127.0.0.1:{self.port}"]

    def firing(self):
        """Each alert that fires now, with its host."""
        alerts = self.get("/api/v1/alerts").json()["data"]["alerts"]
        return {
            (each["labels"]["alertname"], each["labels"].get("host")) for each in alerts if each["state"] == "firing"
        }

    def rules(self):
        return [rule for group in self.get("/api/v1/rules").json()["data"]["groups"] for rule in group["rules"]]


class LoadBalancer(Forwarder):
    """Gives each connection to the next of these ports that is open."""

    def __init__(self, ports):
        super().__init__(ports)

    @property
    def target(self):
        candidates = [next(self._ports) for _ in range(self._count + 1)]
        return next(filter(listening, candidates), candidates[0])

    @target.setter
    def target(self, ports):
        self._ports, self._count = itertools.cycle(ports), len(ports)
