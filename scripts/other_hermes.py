"""Prepare an environment in which the tests run another Hermes, and print its path.

    python scripts/other_hermes.py VENV

VENV is only read. The new environment, under .tools/, imports Hermes from it and adds this checkout, our
dependencies and the extras of that Hermes which the scenarios use.
"""

import argparse
import hashlib
import json
import subprocess
from pathlib import Path

from install_tools import ROOT, TOOLS, UV, run
from packaging.requirements import Requirement

EXTRAS = ("acp", "anthropic", "mcp")
TELEGRAM = "python-telegram-bot"  # the name of its extra differs between versions
# Runs in VENV. Hermes's distribution is found by what it provides, so that a fork under another name works too.
DESCRIBE = """
import json, sysconfig
from importlib.metadata import distributions

installed = list(distributions())
hermes = next(d for d in installed if any(point.value == "hermes_cli.main:main" for point in d.entry_points))
print(json.dumps({
    "site_packages": sysconfig.get_path("purelib"),
    "versions": {d.name.lower().replace("_", "-"): d.version for d in installed},
    "requires": hermes.requires,
}))
"""
LAUNCHER = "#!{python}\nimport sys\n\nfrom hermes_cli.main import main\n\nsys.exit(main())\n"


def prepare(python: Path, hermes: dict) -> Path:
    folder = TOOLS / f"hermes-{hashlib.sha256(bytes(python)).hexdigest()[:8]}"
    run(*UV, "venv", "-q", "--allow-existing", "--python", python, folder)
    versions = {name: version for name, version in hermes["versions"].items() if name != "hermes-observability"}
    needs = [need for need in map(Requirement, hermes["requires"]) if need.name not in versions]
    optional = [need for need in needs if "extra" in str(need.marker)]
    wanted = [n for n in optional if n.name == TELEGRAM or any(n.marker.evaluate({"extra": e}) for e in EXTRAS)]
    extras = [f"{need.name}{need.specifier}" for need in wanted]
    # A package that both environments hold has the version that Hermes came with.
    pins = folder / "constraints.txt"
    pins.write_text("".join(f"{name}=={version}\n" for name, version in versions.items()), encoding="utf-8")
    run(*UV, "pip", "install", "-q", "--python", folder, "-c", pins, "-e", ROOT, "aiohttp", *extras)

    (site_packages,) = folder.glob("lib/*/site-packages")
    # Named to sort last, so that this checkout comes before a copy of ours in VENV.
    link = f"import site; site.addsitedir({hermes['site_packages']!r})\n"
    (site_packages / "zz_hermes.pth").write_text(link, encoding="utf-8")
    (folder / "bin" / "hermes").write_text(LAUNCHER.format(python=folder / "bin" / "python"), encoding="utf-8")
    (folder / "bin" / "hermes").chmod(0o755)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("venv", type=Path, metavar="VENV", help="a virtual environment that holds Hermes")
    venv = parser.parse_args().venv.expanduser().absolute()
    python = venv / "bin" / "python"
    if not python.exists():
        parser.error(f"{venv} is not a virtual environment: it has no bin/python")
    described = subprocess.run([python, "-I", "-c", DESCRIBE], capture_output=True, text=True)
    if described.returncode:
        parser.error(f"Hermes is not installed in {venv}")
    print(prepare(python, json.loads(described.stdout)))


if __name__ == "__main__":
    main()
