"""Draws the dashboards with Grafana's front-end libraries, against a real Prometheus. It exits 1 on any fault.

The pictures go to build/dashboards/.
"""

import argparse
import shutil
import subprocess
import sys
from collections import defaultdict
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from playwright.sync_api import sync_playwright

from drawing import checks
from drawing.server import serving
from drawing.stories import NOW, STORIES
from support.backfill import Backfilled, samples
from support.environments import ROOT, TOOLS, program
from support.panels import BOARDS
from support.sandbox import TIMEOUT

PICTURES = ROOT / "build" / "dashboards"
LIBRARIES = TOOLS / "grafana"
THEMES, WIDTHS = ["dark", "light"], [1280, 1920]
ROW_PIXELS = 38


def bundled_site():
    shutil.copytree(Path(__file__).with_name("page"), LIBRARIES, dirs_exist_ok=True)
    subprocess.run(["node", "bundle.js"], cwd=LIBRARIES, check=True)
    return LIBRARIES / "site"


def recorded(story, *, again):
    """The story's Hermes homes, and their reports as samples."""
    folder = LIBRARIES / "stories" / story
    if again or not (folder / "samples").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (folder / "samples").write_text(samples(STORIES[story](folder)))
    return [home for home in folder.iterdir() if home.is_dir()], (folder / "samples").read_text()


def draw(browser, address, board, theme, pictures, span):
    """Saves a picture at each width of `pictures`. Returns the panels by title, and the faults in them."""
    boxes = [panel["gridPos"] for outer in BOARDS[board]["panels"] for panel in outer.get("panels", [outer])]
    height = ROW_PIXELS * max(box["y"] + box["h"] for box in boxes) + 90
    faults = []
    with browser.new_page(
        viewport={"width": min(pictures), "height": height}, timezone_id="Europe/Berlin", locale="en-US"
    ) as page:
        page.on("pageerror", lambda error: faults.append(f"the page failed: {error.message}"))
        page.set_default_timeout(TIMEOUT * 1000)
        page.clock.set_system_time(datetime.fromtimestamp(NOW, UTC))
        page.goto(address)
        page.evaluate("args => draw(...args)", [BOARDS[board], theme, {"from": f"now-{span}"}])
        for width, picture in sorted(pictures.items()):  # the grid grows with the page, but does not shrink
            page.set_viewport_size({"width": width, "height": height})
            page.wait_for_function("isDrawn()", polling=250)
            page.wait_for_timeout(1500)  # for the graphs to follow their panels' size
            page.screenshot(path=picture)
            panels = {panel["title"]: panel for panel in page.evaluate("describePanels()")}
            faults += [f"at {width} px, {fault}" for fault in checks.of_panels(panels)]
        bad = page.evaluate("queries => badTraceQL(queries)", checks.linked_queries(panels))
    return panels, faults + [f"this is not TraceQL: {query}" for query in bad]


def draw_story(browser, site, story, options):
    """Yields a line for each dashboard in each theme, with its faults."""
    homes, reports = recorded(story, again=not options.reuse)
    colours = defaultdict(dict)
    with Backfilled(reports) as store, serving(site, store) as address:
        for board, theme in product(options.boards, options.themes):
            span = options.range or BOARDS[board]["time"]["from"].removeprefix("now-")
            pictures = {width: PICTURES / f"{story}-{board}-{theme}-{width}.png" for width in options.widths}
            panels, faults = draw(browser, address, board, theme, pictures, span)
            faults += [*checks.of_totals(board, panels), *checks.of_colours(panels, colours[theme])]
            faults += checks.of_links(panels)
            if theme == options.themes[0]:
                faults += checks.of_costs(
                    board, panels, homes, NOW - int(span[:-1]) * {"h": 3600, "d": 86_400}[span[-1]]
                )
            yield f"{story}, {board}, {theme}", faults


def main():
    parser = argparse.ArgumentParser(prog="make dashboards", description=__doc__)
    for name, choices in {"stories": list(STORIES), "boards": list(BOARDS), "themes": THEMES}.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--widths", nargs="+", type=int, default=WIDTHS, metavar="PIXELS")
    parser.add_argument("--range", choices=["6h", "24h", "7d", "30d"], help="in place of each dashboard's own")
    parser.add_argument("--reuse", action="store_true", help="keep the stories that the last run recorded")
    options = parser.parse_args()
    site, count = bundled_site(), 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        for story in options.stories:
            for name, faults in draw_story(browser, site, story, options):
                print(f"{'FAILED' if faults else 'ok':6} {name}", *faults, sep="\n         ", flush=True)
                count += len(faults)
    print(f"{f'FAILED: {count} faults' if count else 'PASSED'}. The pictures are in {PICTURES}.")
    return 1 if count else 0


if __name__ == "__main__":
    sys.exit(main())
