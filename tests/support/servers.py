"""Real backends for tests. Each is a context manager that returns once the server answers."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx

from hermes_observability.demo.home import CLOSED_PROXY, LOOPBACK
from support.environments import program, tool
from support.sandbox import TIMEOUT, free_port, wait_until


class Server:
    ready_path: str

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def command(self):
        raise NotImplementedError

    def environment(self):
        return {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="hermes-backend-"))
        self.log = self.folder / "server.log"
        self.process = None
        try:
            self._start()
            wait_until(self._ready, type(self).__name__)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def get(self, path, **params):
        return httpx.get(self.url + path, params=params, timeout=TIMEOUT, trust_env=False)

    def _start(self):
        offline = {"HTTP_PROXY": CLOSED_PROXY, "HTTPS_PROXY": CLOSED_PROXY, "NO_PROXY": LOOPBACK}
        env = {"PATH": os.defpath, "HOME": str(self.folder), **offline, **self.environment()}
        with self.log.open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(self.command(), cwd=self.folder, env=env, start_new_session=True, **streams)

    def _ready(self):
        if self.process.poll() is not None:
            raise ChildProcessError(f"{type(self).__name__} did not start:\n{self.log.read_text()[-3000:]}")
        try:
            return self.get(self.ready_path).is_success
        except httpx.TransportError:
            return False


class Phoenix(Server):
    """Takes OTLP over HTTP at `url` and over gRPC at `grpc_url`. Phoenix opens its gRPC port on every interface."""

    ready_path = "/healthz"

    def __init__(self):
        super().__init__()
        self.grpc_port = free_port()
        self.grpc_url = f"http://127.0.0.1:{self.grpc_port}"

    def command(self):
        return [tool("phoenix") / "bin" / "phoenix", "serve"]

    def environment(self):
        return {
            "PHOENIX_WORKING_DIR": str(self.folder),
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(self.port),
            "PHOENIX_GRPC_PORT": str(self.grpc_port),
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
            "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        }

    def spans(self, project="default", trace_id=None):
        """The spans stored so far, as Phoenix's REST API gives them."""
        spans, page = [], {"limit": 1000}
        while (response := self.get(f"/v1/projects/{project}/spans", **page)).status_code != 404:
            body = response.raise_for_status().json()
            spans += body["data"]
            if not body["next_cursor"]:
                break
            page["cursor"] = body["next_cursor"]
        return [span for span in spans if trace_id in (None, span["context"]["trace_id"])]

    def wait_for_spans(self, count, project="default", trace_id=None):
        wait_until(lambda: len(self.spans(project, trace_id)) >= count, f"{count} spans in Phoenix")
        return self.spans(project, trace_id)


class MetricStore(Server):
    def query(self, promql, **params):
        """An instant query's series: [{"metric": {...}, "value": [time, "1"]}]."""
        return self.ask("query", query=promql, **params)

    def ask(self, endpoint, **params):
        """The series from `query` or `query_range`, asked as Grafana does."""
        # It is plain HTTP, and loading the certificates would take longer than the query.
        options = {"timeout": TIMEOUT, "trust_env": False, "verify": False}
        body = httpx.post(f"{self.url}/api/v1/{endpoint}", data=params, **options).json()
        if body["status"] != "success":
            raise ValueError(f"{params['query']}: {body['error']}")
        return body["data"]["result"]


class Prometheus(MetricStore):
    """Scrapes `targets` ("127.0.0.1:9464") every second. `scrape` is laid over that job's settings."""

    ready_path = "/-/ready"

    def __init__(self, targets=(), *, rule_files=(), scrape=None):
        super().__init__()
        job = {"job_name": "hermes", "static_configs": [{"targets": list(targets)}], **(scrape or {})}
        self.config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [job],
            "rule_files": [str(Path(file).absolute()) for file in rule_files],
        }

    def command(self):
        (self.folder / "prometheus.yml").write_text(json.dumps(self.config))
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        return [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{self.port}"]


class VictoriaMetrics(MetricStore):
    """Takes OTLP metrics at `otlp_url` + /v1/metrics."""

    ready_path = "/health"

    def __init__(self, *flags):
        super().__init__()
        self.flags = flags
        self.otlp_url = f"{self.url}/opentelemetry"

    def command(self):
        flags = ["-storageDataPath=data", "-opentelemetry.usePrometheusNaming", "-search.latencyOffset=0s"]
        return [program("victoria-metrics"), *flags, f"-httpListenAddr=127.0.0.1:{self.port}", *self.flags]

    def query(self, promql, **params):
        self.get("/internal/force_flush").raise_for_status()
        return super().query(promql, nocache=1, **params)
