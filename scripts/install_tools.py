"""Install the servers and extra environments that the tests use, under .tools/.

    python scripts/install_tools.py [NAME ...]

What is already there is left alone. Outside CI, a tool that cannot be had is reported and its tests skip.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"
UV = (sys.executable, "-m", "uv")
HERMES = "hermes-agent==0.19.0"
PHOENIX = (  # Phoenix does not start with OpenTelemetry 1.46
    "arize-phoenix==20.26.1",
    "opentelemetry-sdk==1.45.2",
    "opentelemetry-exporter-otlp==1.45.2",
    "opentelemetry-instrumentation==0.66b2",
)
FLOOR = ("opentelemetry-sdk==1.39.1", "opentelemetry-proto==1.39.1", "langfuse>=4,<5", "nemo-relay==0.10.4")
# The bundled plugins break on later SDKs.
PEERS = ("langfuse==4.18.0", "nemo-relay==0.5.0", "agento11y-hermes==0.21.0")
# `make fleet` builds the versions that the stack pins.
IMAGES = dict(re.findall(r"image: (\S+):v?(\S+)", (ROOT / "dashboards/stack/compose.yaml").read_text("utf-8")))
COLLECTOR = IMAGES["otel/opentelemetry-collector-contrib"]
COLLECTOR_PARTS = {
    "receivers": ["go.opentelemetry.io/collector/receiver/otlpreceiver"],
    "processors": ["go.opentelemetry.io/collector/processor/memorylimiterprocessor"],
    "exporters": [f"go.opentelemetry.io/collector/exporter/{name}exporter" for name in ("otlp", "otlphttp")],
    "extensions": ["github.com/open-telemetry/opentelemetry-collector-contrib/extension/bearertokenauthextension"],
}
JAEGER = "github.com/jaegertracing/jaeger/cmd/jaeger@v1.75.0"
# Debian's has no OTLP receiver. As a Go module, Prometheus 3.5.0 is v0.305.0.
PROMETHEUS = "github.com/prometheus/prometheus/cmd/prometheus@v0.{}{:0>2}.{}".format(
    *IMAGES["prom/prometheus"].split(".")
)
GRAFANA_PACKAGES = ROOT / "tests/drawing/page/package.json"
DEBIAN_SUITE = "trixie"  # the first to package VictoriaMetrics with OTLP
DEBIAN_SOURCES = Path("/etc/apt/sources.list.d/debian.sources")
DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Unavailable(Exception):
    """This machine lacks what the installation needs."""


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def output(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    return result.stdout.strip() if result.returncode == 0 else ""


def conda(prefix: Path, package: str) -> None:
    if not shutil.which("micromamba"):
        raise Unavailable(f"micromamba is needed to install {package} from conda-forge")
    run("micromamba", "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", package)


def python(version: str) -> str | Path:
    if found := output(*UV, "python", "find", "--system", "--no-python-downloads", version):
        return found
    if shutil.which("pyenv") and (prefix := output("pyenv", "prefix", version)):
        return Path(prefix, "bin", "python")
    installed = TOOLS / f"python-{version}" / "bin" / "python"
    if not installed.exists():
        conda(installed.parent.parent, f"python={version}")
    return installed


def environment(folder: Path, interpreter: str | Path, *packages: str, compiled: bool = True) -> None:
    run(*UV, "venv", "-q", "--python", interpreter, folder)
    run(*UV, "pip", "install", "-q", "--python", folder, *(["--compile-bytecode"] if compiled else []), *packages)


def debian(folder: Path, *packages: str) -> None:
    """Unpack Debian's packages into `folder`, without root and without touching the system."""
    mirror = re.search(r"^URIs: (\S+)", DEBIAN_SOURCES.read_text(), re.M) if DEBIAN_SOURCES.exists() else None
    if not mirror:
        raise Unavailable(f"this is not Debian; put {' and '.join(packages)} on PATH")
    with tempfile.TemporaryDirectory() as name:
        apt = Path(name)
        for part in ("lists/partial", "cache/archives/partial"):
            (apt / part).mkdir(parents=True)
        (apt / "status").touch()
        (apt / "sources.list").write_text(f"deb [signed-by={DEBIAN_KEYRING}] {mirror[1]} {DEBIAN_SUITE} main\n")
        apt.chmod(0o755)
        options = [
            f"-oDir::Etc::sourcelist={apt}/sources.list",
            "-oDir::Etc::sourceparts=-",
            f"-oDir::State::lists={apt}/lists",
            f"-oDir::State::status={apt}/status",
            f"-oDir::Cache={apt}/cache",
        ]
        run("apt-get", *options, "update")
        run("apt-get", *options, "download", *packages, cwd=apt)
        for archive in apt.glob("*.deb"):
            run("dpkg", "-x", archive, folder)


def chromium(folder: Path) -> None:
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise Unavailable("install Chromium and put it on PATH")
    run("apt-get", "update")
    run("apt-get", "install", "-y", "--no-install-recommends", "chromium")


def go_program(folder: Path, package: str) -> None:
    """Build PACKAGE@VERSION into `folder`/bin, as a tool of an empty module: `go install` refuses many programs."""
    if not shutil.which("go"):
        raise Unavailable("it is built with Go 1.26 or later; install that from https://go.dev/dl/ and put it on PATH")
    folder.mkdir()
    run("go", "mod", "init", "tools", cwd=folder)
    run("go", "get", "-tool", package, cwd=folder)
    run("go", "build", "-o", "bin/", package.partition("@")[0], cwd=folder)


def collector(folder: Path) -> None:
    """The OpenTelemetry Collector, made by its own builder with just the components that the stack uses."""
    go_program(folder, f"go.opentelemetry.io/collector/cmd/builder@v{COLLECTOR}")
    parts = {kind: [{"gomod": f"{name} v{COLLECTOR}"} for name in names] for kind, names in COLLECTOR_PARTS.items()}
    (folder / "builder.yaml").write_text(json.dumps({"dist": {"name": "otelcol", "output_path": "out"}, **parts}))
    run(folder / "bin" / "builder", "--config", "builder.yaml", cwd=folder)
    (folder / "out" / "otelcol").rename(folder / "bin" / "otelcol")


def grafana(folder: Path) -> None:
    """Grafana's front-end libraries. Their peer ranges disagree with each other, and none needs its install script."""
    if not shutil.which("npm"):
        raise Unavailable("it needs Node.js 20 or later, with npm")
    folder.mkdir()
    shutil.copy(GRAFANA_PACKAGES, folder)
    run("npm", "install", "--legacy-peer-deps", "--ignore-scripts", "--no-package-lock", "--no-audit", cwd=folder)


def dependencies() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [*project["dependencies"], *project["optional-dependencies"]["relay"]]


def wheelhouse(folder: Path) -> None:
    """Hermes, our dependencies and our build backend for Python 3.13, so that installs are tested offline."""
    with tempfile.TemporaryDirectory() as name:
        environment(Path(name), python("3.13"), "pip", compiled=False)
        packages = [HERMES, *dependencies(), "setuptools", "pip"]
        run(Path(name, "bin", "python"), "-m", "pip", "wheel", "-q", "-c", "constraints.txt", "-w", folder, *packages)


INSTALLERS: dict[str, Callable[[Path], None]] = {
    "prometheus": lambda folder: debian(folder, "prometheus", "promtool"),
    "victoria-metrics": lambda folder: debian(folder, "victoria-metrics"),
    "phoenix": lambda folder: environment(folder, sys.executable, *PHOENIX, compiled=False),
    "hermes-bare": lambda folder: environment(folder, python("3.13"), "-c", "constraints.txt", HERMES),
    "wheelhouse": wheelhouse,
    "hermes-0.16": lambda folder: environment(folder, python("3.12"), "hermes-agent==0.16.0"),
    "floor": lambda folder: environment(folder, sys.executable, HERMES, "-e", ".", *FLOOR),
    "docker-compose": lambda folder: conda(folder, "docker-compose=5.5.1"),
    "chromium": chromium,
    "peers": lambda folder: environment(folder, sys.executable, HERMES, "-e", ".", *PEERS),
    "collector": collector,
    "jaeger": lambda folder: go_program(folder, JAEGER),
    "prometheus-3": lambda folder: go_program(folder, PROMETHEUS),
    "grafana": grafana,
}
FOR_BENCH, FOR_FLEET, FOR_DASHBOARDS = ["peers"], ["collector", "jaeger", "prometheus-3"], ["grafana"]
FOR_TESTS = [name for name in INSTALLERS if name not in FOR_BENCH + FOR_FLEET + FOR_DASHBOARDS]
PROGRAMS = {
    "prometheus": ("prometheus", "promtool"),
    "victoria-metrics": ("victoria-metrics",),
    "docker-compose": ("docker-compose",),
    "chromium": ("chromium",),
}


def recipe(name: str) -> str:
    """Changes when the tool must be installed again."""
    constraints = (ROOT / "constraints.txt").read_text(encoding="utf-8")
    inputs = {
        "phoenix": PHOENIX,
        "collector": (COLLECTOR, COLLECTOR_PARTS),
        "jaeger": JAEGER,
        "prometheus-3": PROMETHEUS,
        "grafana": GRAFANA_PACKAGES.read_text(encoding="utf-8"),
        "hermes-bare": (HERMES,),
        "wheelhouse": (HERMES, constraints, *dependencies()),
        "floor": (HERMES, *FLOOR, *dependencies()),
        "peers": (HERMES, *PEERS, *dependencies()),
    }
    return hashlib.sha256(repr(inputs.get(name, name)).encode()).hexdigest()


def install(name: str) -> None:
    folder = TOOLS / name
    mark = folder / ".installed"
    if name in PROGRAMS and all(map(shutil.which, PROGRAMS[name])):
        return
    if mark.exists() and mark.read_text() == recipe(name):
        return
    print(f"Installing {name}", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    INSTALLERS[name](folder)
    if folder.exists():
        mark.write_text(recipe(name))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(FOR_TESTS)}")
    names = parser.parse_args().names or FOR_TESTS
    if unknown := set(names) - set(INSTALLERS):
        parser.error(f"no such tool: {', '.join(sorted(unknown))}")
    TOOLS.mkdir(exist_ok=True)
    failed = False
    for name in names:
        try:
            install(name)
        except (Unavailable, subprocess.CalledProcessError) as error:
            print(f"Could not install {name}: {error}", file=sys.stderr)
            failed = True
    return 1 if failed and os.environ.get("CI") else 0


if __name__ == "__main__":
    sys.exit(main())
