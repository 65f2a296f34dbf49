"""`setup` and `doctor --send-test` against real servers, over HTTP and gRPC."""

import json
import re

from fleet.hosts import Host, gateway_settings
from fleet.servers import Collector, Jaeger, Prometheus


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
        return passed


def _doctor(host):
    return {check["name"]: check for check in json.loads(host.run("doctor", "--send-test", "--json").stdout)["checks"]}


def _arrives(host, jaeger):
    """OTLP has no way to read a trace back, so doctor only names it."""
    checks = _doctor(host).values()
    named = [re.search("[0-9a-f]{32}", check["detail"]) for check in checks if check["name"].startswith("test trace")]
    return all(check["status"] != "FAILED" for check in checks) and [len(jaeger.trace(each[0])) for each in named] == [
        2
    ]
