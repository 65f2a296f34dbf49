"""`setup` and `doctor --send-test` against real servers, over HTTP and gRPC."""

import json
import os
import re

from fleet.hosts import Host, gateway_settings
from fleet.servers import Collector, Jaeger, Prometheus
from hermes_observability.config.profile import load_profile
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.outboxes import bind
from hermes_observability.journal.writer import Writer
from hermes_observability.model.spans import Kind
from support.spans import make_span, model_span


def check_presets(folder, credentials):
    """Whether each way passed."""
    with (
        Jaeger() as jaeger,
        Prometheus() as prometheus,
        Collector(jaeger.ports["grpc"], prometheus) as collector,
        Collector(jaeger.ports["grpc"], prometheus, credentials) as gateway,
    ):
        passed = {}
        for protocol in ("http", "grpc"):
            for preset, server in {"jaeger": jaeger, "otlp": collector}.items():
                host = Host("laptop", folder / f"{preset}-{protocol}", {})
                saved = host.run(
                    "setup", preset, "--address", f"{protocol}://127.0.0.1:{server.ports[protocol]}", "--yes"
                )
                passed[f"preset {preset} over {protocol}"] = saved.returncode == 0 and _arrives(host, jaeger)

            settings, variables = gateway_settings(f"https://127.0.0.1:{gateway.ports[protocol]}", credentials)
            settings["destinations"]["gateway"]["protocol"] = protocol
            host = Host("laptop", folder / f"gateway-{protocol}", settings, variables)
            passed[f"TLS and a token over {protocol}"] = _arrives(host, jaeger)
            (host.home / ".env").write_text(variables.replace(credentials.token, "mistyped"))
            refusal = _doctor(host)["destination gateway"]
            passed[f"a mistyped token over {protocol} fails doctor"] = (
                refusal["status"] == "FAILED" and "keys" in refusal["fix"]
            )
        passed["preset jaeger carries a long conversation"] = _long_turn_arrives(folder / "jaeger-http", jaeger)
        return passed


def _long_turn_arrives(home, jaeger):
    """Its messages are more than Jaeger takes in one attribute."""
    messages = [{"role": role, "content": os.urandom(5000).hex()} for role in ("user", "assistant") * 6]
    spans = [model_span(content={"messages": messages}), make_span(kind=Kind.TURN)]
    with Journal(data_directory(home)) as journal:
        Writer(journal).record(spans, bind(journal, load_profile(home, {}).taking("traces")))
    return Host("laptop", home).run("ship").returncode == 0 and len(jaeger.trace(spans[0].trace_id)) == len(spans)


def _doctor(host):
    return {check["name"]: check for check in json.loads(host.run("doctor", "--send-test", "--json").stdout)["checks"]}


def _arrives(host, jaeger):
    """OTLP has no way to read a trace back, so doctor only names it."""
    checks = _doctor(host).values()
    named = [re.search("[0-9a-f]{32}", check["detail"]) for check in checks if check["name"].startswith("test trace")]
    return all(check["status"] != "FAILED" for check in checks) and [len(jaeger.trace(each[0])) for each in named] == [
        2
    ]
