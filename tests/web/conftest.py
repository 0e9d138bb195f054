"""One daemon and one browser for each module that asks."""

import pytest
from playwright.sync_api import expect

from tests.support.daemon import Daemon
from tests.support.dashboard import admit, chromium

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon")) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, request):
    """A reader of each daemon that the test has as a fixture; `admit` logs it in to another.

    Fails the test on a script's error, and on any complaint left in `page.complaints`.
    """
    page = browser.new_context(viewport={"width": 1280, "height": 800}).new_page()
    page.complaints, crashes = [], []
    for fixture in list(request.node.funcargs.values()):  # those of wider scope are ready
        if isinstance(daemon := getattr(fixture, "daemon", fixture), Daemon):
            admit(page, daemon)

    def note(message):
        if message.type in ("error", "warning"):
            page.complaints.append(message.text)

    page.on("console", note)
    page.on("pageerror", lambda error: crashes.append(error.stack))
    yield page
    complaints = [*crashes, *page.complaints]
    page.context.close()
    assert complaints == []
