import math
import os

import httpx
import pytest
from playwright.sync_api import sync_playwright

from mailq.admin import counts
from mailq.dashboard import pages
from mailq.dashboard.access import Callback
from mailq.runtime.app import current
from tests.dashboard.servers import Witness, served, start_inbox
from tests.support.programs import need


@pytest.fixture(autouse=True)
def _counts_are_current(monkeypatch):
    """On a busy machine a small count could take long enough to be put in the background."""
    monkeypatch.setattr(counts, "SLOW_S", math.inf)
    monkeypatch.setattr(counts, "COUNT_WAIT_S", 30)


@pytest.fixture
def url():
    """A dashboard on the site's queue that lets everyone in."""
    with served(pages.dashboard(Callback(lambda request: True))) as url:
        yield url
    current().close()


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url, headers={"Origin": url}, follow_redirects=True, trust_env=False, timeout=30) as one:
        yield one


@pytest.fixture
def inbox(site):
    """The address of a running `mailq inbox`, which the site sends to."""
    return start_inbox(site)


@pytest.fixture
def witness():
    with Witness() as server:
        yield server


# Playwright keeps an event loop running in this thread, so it must not outlive the module that needs it.
@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-quic", "--no-proxy-server"]
    # The only name that resolves is one that a test points at loopback, as a rebinding site would.
    names = "--host-resolver-rules=MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    chromium = need(os.environ.get("CHROMIUM", "chromium"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*quiet, names])


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors
