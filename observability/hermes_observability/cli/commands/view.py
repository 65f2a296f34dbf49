"""`hermes trace view`: serve the viewer, write one page of it, or add it to `hermes dashboard`."""

import argparse
import html
import os
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from hermes_observability._util.file_permissions import open_private
from hermes_observability._util.terminal import printable
from hermes_observability.api import JournalReader, NoSuchTurn, Turn
from hermes_observability.cli import arguments
from hermes_observability.cli.main import UsageError
from hermes_observability.cli.progress import progress_bar
from hermes_observability.cli.screen import remark
from hermes_observability.hermes.home import profile_homes

_MANY_STEPS = 1000  # about a second of writing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="`last`, a turn's id or its start, or a session's id")
    parser.add_argument("--session", action="store_true", dest="whole_session", help="the turn's whole session")
    parser.add_argument("--port", type=_port, default=0, help="listen on this port of 127.0.0.1 (default: a free one)")
    parser.add_argument("--no-open", action="store_true", help="print the link, and start no browser")
    arguments.add_all_profiles(parser)
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--out", type=Path, metavar="FILE", help="write one self-contained HTML page instead")
    instead.add_argument("--install-tab", action="store_true", help="add the viewer to `hermes dashboard`")
    instead.add_argument("--remove-tab", action="store_true", help="undo --install-tab")


def run(args: argparse.Namespace) -> int:
    if args.install_tab or args.remove_tab:
        return _change_tab(args.home, install=args.install_tab)
    if args.id is None:
        if args.out or args.whole_session:
            raise UsageError("Say which turn: `last`, or an id from `hermes trace list`.")
        return _serve(args, "/")

    from hermes_observability.viewer.export import export_page
    from hermes_observability.viewer.rendering import address

    with arguments.reader(args) as journals:
        turn, is_session = _find(journals, args.id)
        whole = is_session or args.whole_session
        if args.out:
            page = export_page(journals, turn, whole_session=whole, progress=_progress)
            return _write(args.out.expanduser(), page)
    return _serve(args, address("/session", id=turn.session_id) if whole else f"/trace/{turn.root_id}")


def _port(typed: str) -> int:
    if typed.isdecimal() and int(typed) < 65_536:
        return int(typed)
    raise argparse.ArgumentTypeError(f"{typed!r} is not a port. Give a number up to 65535.")


def _find(journals: JournalReader, typed: str) -> tuple[Turn, bool]:
    """The turn, and whether it was its session that was named."""
    try:
        return journals.turn(typed), False
    except NoSuchTurn:
        if typed.strip() and (turns := journals.turns(session=typed, limit=1)):
            return turns[0], True
        raise


def _progress(task: str, steps: int) -> AbstractContextManager[Callable[[int], None]]:
    if steps >= _MANY_STEPS:
        remark(f"Writing {steps:,} steps.")
    return progress_bar(task, steps)


def _write(path: Path, page: str) -> int:
    try:
        if path.is_file():
            path.chmod(0o600)
        with open(path, "w", encoding="utf-8", opener=open_private) as file:
            file.write(page)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from error
    print(f"Wrote {printable(str(path))}. It holds prompts, answers and tools' results: read it before you share it.")
    return 0


def _serve(args: argparse.Namespace, address: str) -> int:
    from hermes_observability.viewer.pages import EVERY_PROFILE, page_at
    from hermes_observability.viewer.server import Viewer

    try:
        viewer = Viewer(args.home, args.port, all_profiles=args.all_profiles)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UsageError(f"Port {args.port} cannot be used: {cause}. Choose another, or leave --port out.") from error
    address = EVERY_PROFILE + address if args.all_profiles else address
    page_at(args.home, address, all_profiles=args.all_profiles)  # to load the templates before the browser asks
    if not args.all_profiles and len(profile_homes(args.home, every=True)) > 1:
        print("The viewer shows this profile only. --all-profiles adds the others, and a menu to choose one.")
    link = viewer.link(address)
    print(f"The viewer is at this link, which is its key. Ctrl-C stops it.\n\n  {link}\n", flush=True)
    with tempfile.TemporaryDirectory(prefix="hermes-trace-") as folder, suppress(KeyboardInterrupt):
        if not args.no_open and _has_screen():
            _open_browser(link, Path(folder))
        viewer.run()
    return 0


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser, which cannot show the pages."""
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def _open_browser(link: str, private: Path) -> None:
    """By way of a file, because other users can read a browser's command line."""
    page = private / "open.html"
    page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}">', encoding="utf-8")
    threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()


def _change_tab(home: Path, *, install: bool) -> int:
    from hermes_observability.config.profile import load_profile
    from hermes_observability.hermes.home import PLUGIN_NAME
    from hermes_observability.viewer.tab import install_tab, remove_tab

    try:
        if not install:
            print("The tab is removed." if remove_tab(home) else "--install-tab has added no tab to this home.")
            return 0
        print(f"The tab is in {printable(str(install_tab(home)))}. Restart `hermes dashboard`, and choose Traces.")
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be changed: {error.strerror}.") from error
    if PLUGIN_NAME not in load_profile(home).plugins:
        print(f"Hermes shows it only once the plugin is enabled: hermes plugins enable {PLUGIN_NAME}")
    return 0
