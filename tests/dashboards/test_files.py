"""The committed files, as far as parsers go. `make fleet` runs the Collector; Grafana and Tempo are not run."""

import json
import re
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import promql_parser
import pytest
import yaml
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from hermes_observability.cli.main import main
from hermes_observability.grafana import alerts
from hermes_observability.grafana.build import generated
from hermes_observability.grafana.files import stack_directory, stack_files
from hermes_observability.grafana.wording import MODEL_COLOURS
from hermes_observability.model.metrics import CATALOGUE, IDENTITY
from support.environments import program
from support.installs import unpacked_wheel
from support.panels import BOARDS, METRIC_PANELS, PANELS, interpolated

STACK = stack_directory()


def load(name):
    return yaml.safe_load((STACK / name).read_text())


def test_the_committed_files_are_what_the_builders_make():
    files = {
        name: (STACK / name).read_text() for name in ["alerts.yaml", *(f"dashboards/hermes-{b}.json" for b in BOARDS)]
    }
    assert files == generated(), "run: python -m hermes_observability.grafana.build"


def test_queries_use_only_the_catalogues_metrics_and_their_labels():
    labels = {
        metric.prometheus + part: {label.prometheus for label in (*IDENTITY, *metric.labels)}
        for metric in CATALOGUE
        for part in (("_bucket", "_sum", "_count") if metric.bounds else ("",))
    }
    queries = [interpolated(target["expr"]) for panel in METRIC_PANELS.values() for target in panel["targets"]]
    for query in queries + [rule["expr"] for group in alerts.rules()["groups"] for rule in group["rules"]]:
        promql_parser.parse(query)
        for name, matchers in re.findall(r"(hermes_\w+)(\{[^}]*\})?", query):
            assert set(re.findall(r"(\w+)[=!]", matchers)) <= labels[name]


@pytest.mark.parametrize("name", BOARDS)
def test_a_dashboard_declares_its_variables_and_lays_out_its_panels(name):
    register_default_plugins()
    board = BOARDS[name]
    panels = [panel for outer in board["panels"] for panel in (outer, *outer.get("panels", ()))]
    assert Dashboard.from_json(board).uid == f"hermes-{name}"
    assert len(panels) == len({panel["id"] for panel in panels}) == len({panel["title"] for panel in panels})
    assert board["templating"]["list"][0]["current"]["value"] == "default"
    declared = {variable["name"] for variable in board["templating"]["list"]}
    assert set(re.findall(r"\$\{?([a-z]+)", json.dumps(board))) == declared >= {"metrics", "host", "profile"}
    assert [link.get("placement") for link in board["links"]] == [None]
    boxes = [panel["gridPos"] for panel in panels]
    cells = [{(b["x"] + x, b["y"] + y) for x in range(b["w"]) for y in range(b["h"])} for b in boxes]
    assert not any(one & other for one, other in combinations(cells, 2))
    assert sum(map(len, cells)) == 24 * max(b["y"] + b["h"] for b in boxes), "the layout has a hole"


def test_every_panel_has_a_description_a_text_for_when_it_is_empty_and_the_filters():
    assert all(panel["description"] and panel["fieldConfig"]["defaults"]["noValue"] for panel in PANELS.values())
    for panel in METRIC_PANELS.values():
        assert all('host=~"$host", profile=~"$profile"' in target["expr"] for target in panel["targets"])


def test_models_of_one_family_do_not_share_a_colour():
    def colours(model):
        return [colour for pattern, colour in MODEL_COLOURS.items() if re.match(pattern.strip("/"), model)]

    known = ["gpt-5", "gpt-5.5", "gpt-5-mini", "gpt-5-nano", "claude-sonnet-5", "anthropic/claude-sonnet-4.5"]
    assert len({colour for model in known for colour in colours(model)}) == len(known)
    assert len(set(MODEL_COLOURS.values())) == len(MODEL_COLOURS)
    assert colours("claude-sonnet-4-5-20250929") == colours("anthropic/claude-sonnet-4.5") == ["blue"]
    assert colours("gpt-5.5-pro") == colours("gpt-5-codex") == colours("claude-sonnet-4-7") == []  # Grafana's choice


def test_the_stack_is_pinned_on_loopback_and_mounts_what_exists():
    command = [program("docker-compose"), "-f", STACK / "compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["services"]
    assert services.keys() == {"collector", "prometheus", "tempo", "grafana"}
    for service in services.values():
        assert re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert all(Path(volume["source"]).exists() for volume in service["volumes"] if volume["type"] == "bind")


def test_the_stacks_parts_point_at_each_other():
    subprocess.run([program("promtool"), "check", "config", STACK / "prometheus.yaml"], check=True)
    collector, tempo = load("collector.yaml"), load("tempo.yaml")
    for pipeline in collector["service"]["pipelines"].values():
        assert all(name in collector[part] for part, names in pipeline.items() for name in names)
    receiver = tempo["distributor"]["receivers"]["otlp"]["protocols"]["grpc"]["endpoint"]
    assert collector["exporters"]["otlp_grpc/tempo"]["endpoint"] == receiver
    sources = {source["type"]: source["url"] for source in load("grafana/datasources.yaml")["datasources"]}
    assert sources["tempo"] == f"http://tempo:{tempo['server']['http_listen_port']}"
    assert collector["exporters"]["otlp_http/prometheus"]["endpoint"] == f"{sources['prometheus']}/api/v1/otlp"
    folder = load("grafana/dashboards.yaml")["providers"][0]["options"]["path"]
    assert f"./dashboards:{folder}:ro" in load("compose.yaml")["services"]["grafana"]["volumes"]


def test_tempo_can_return_the_largest_trace_that_it_stores():
    tempo = load("tempo.yaml")
    limits = [tempo["server"][f"grpc_server_max_{way}_msg_size"] for way in ("recv", "send")]
    limits.append(tempo["querier"]["frontend_worker"]["grpc_client_config"]["max_send_msg_size"])
    assert min(limits) > tempo["overrides"]["defaults"]["global"]["max_bytes_per_trace"]


def test_the_command_keeps_a_file_that_was_edited(tmp_path, capsys):
    assert [main(["dashboards", str(tmp_path / "new")]) for _ in range(2)] == [0, 0]
    rules = tmp_path / "new" / "alerts.yaml"
    rules.write_text("my budget")
    assert main(["dashboards", str(tmp_path / "new")]) == 2
    assert (str(rules) in capsys.readouterr().err, rules.read_text()) == (True, "my budget")
    assert main(["dashboards", str(tmp_path / "new"), "--force"]) == 0
    assert rules.read_bytes() == (STACK / "alerts.yaml").read_bytes()
    assert main(["dashboards", str(rules)]) == 1


@pytest.mark.slow
def test_the_wheel_writes_the_same_files_with_the_standard_library_alone(tmp_path):
    command = [sys.executable, "-S", "-m", "hermes_observability.cli.main", "dashboards", tmp_path / "out"]
    subprocess.run(command, cwd=unpacked_wheel(tmp_path), check=True)
    written = {path.relative_to(tmp_path / "out"): path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}
    assert (len(written), written) == (13, stack_files())
