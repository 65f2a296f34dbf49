import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from hermes_observability.viewer.server import Viewer
from support.environments import program
from support.sandbox import TIMEOUT

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 127.0.0.2",
]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    """For one module only, because Playwright keeps an event loop running on this thread."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS, timeout=TIMEOUT * 1000)


@pytest.fixture
def page(browser):
    """`page.requests` are the addresses that it asked for. A script error or a breach of the policy fails the test."""
    with browser.new_context(viewport={"width": 1400, "height": 900}, color_scheme="light") as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.requests, page.faults = [], []
        page.on("request", lambda request: page.requests.append(request.url))
        page.on("pageerror", lambda error: page.faults.append(error))
        page.on("console", lambda said: "Content Security Policy" in said.text and page.faults.append(said.text))
        yield page
    assert page.faults == []


@pytest.fixture(scope="session")
def serving():
    @contextmanager
    def serve(home, **options):
        viewer = Viewer(home, **options)
        thread = threading.Thread(target=viewer.run)
        thread.start()
        try:
            yield viewer
        finally:
            viewer.stop()
            thread.join()

    return serve
