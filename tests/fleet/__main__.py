"""Runs the fleet's path on real Collectors, Jaeger and Prometheus. It exits 1 on any loss or failed check."""

import argparse
import sys
import tempfile
from pathlib import Path

from fleet import faults, presets, sizing
from fleet.servers import PROGRAMS, Credentials

PARTS = ("presets", "faults", "sizing")


def show(figures):
    for name, value in figures.items():
        print(f"  {name}: {value}", flush=True)


def run(parts, folder):
    credentials, passed, summary = Credentials(folder / "credentials"), {}, ""
    if "presets" in parts:
        faults.say("Trying `setup` and `doctor --send-test`.")
        passed |= presets.check_presets(folder, credentials)
    if "faults" in parts:
        figures, checks = faults.run(folder, credentials)
        show(figures)
        passed |= checks
        summary = "; Jaeger holds {spans:,} spans of {traces:,} traces from {hosts} hosts".format_map(figures)
    if "sizing" in parts:
        faults.say("Measuring one Collector.")
        for heading, figures in sizing.measure(folder, credentials):
            print(f"With {heading}")
            show(figures)
            passed[f"under load, nothing is lost with {heading}"] = figures["lost"] == 0
    for name, good in passed.items():
        print("ok    " if good else "FAILED", name)
    failures = [name for name, good in passed.items() if not good]
    print(f"FAILED: {'; '.join(failures)}{summary}." if failures else f"PASSED: {len(passed)} checks{summary}.")
    return 1 if failures else 0


def main():
    parser = argparse.ArgumentParser(prog="make fleet", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part alone")
    parts = parser.parse_args().only or PARTS
    if missing := [name for name, path in PROGRAMS.items() if not path.exists()]:
        print(f"NOT RUN: {', '.join(missing)} not built. `make fleet` builds them, with Go 1.26 or later on PATH.")
        return 2
    with tempfile.TemporaryDirectory(prefix="fleet-") as folder:
        return run(parts, Path(folder))


if __name__ == "__main__":
    sys.exit(main())
