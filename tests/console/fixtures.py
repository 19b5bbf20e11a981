import threading
from wsgiref.simple_server import WSGIRequestHandler

import pytest
from django.core.servers.basehttp import ThreadedWSGIServer
from django.test import override_settings

from tests.console.browsing import CHROMIUM, DESKTOP, chromium, complaints_of, settle
from tests.console.members import Furnished, Seat
from tests.fixtures import APPLICATION


@pytest.fixture(scope="session")
def furnished(database):
    return Furnished.anew()


@pytest.fixture(scope="session")
def site(database):
    """The address of the application, served on the tests' own database."""
    with ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler) as server:
        server.set_app(APPLICATION)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def quick_passwords():
    with override_settings(PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"]):
        yield


@pytest.fixture
def boss(tenant):
    return Seat(tenant, "owner")


@pytest.fixture
def clerk(tenant):
    return Seat(tenant, "operator")


@pytest.fixture
def auditor(tenant):
    return Seat(tenant, "auditor")


@pytest.fixture(scope="module")
def browser():
    """Not for the whole run: Playwright keeps an event loop going, and under one Django refuses to query."""
    if not CHROMIUM:
        pytest.fail("The browser tests need chromium on PATH, or its path in RECALLD_TEST_CHROMIUM.")
    with chromium() as launched:
        yield launched


@pytest.fixture
def refusals():
    """A test adds the statuses that it means to provoke, as Chromium reports each as an error."""
    return set()


@pytest.fixture
def page(browser, refusals):
    """A tab that must report no error and no policy violation."""
    with browser.new_context(viewport=DESKTOP) as context:
        tab = context.new_page()
        complaints = complaints_of(tab)
        yield tab
    expected = [f"responded with a status of {status}" for status in refusals]
    assert [each for each in complaints if not any(status in each for status in expected)] == []


@pytest.fixture
def queries_beside_the_browser(monkeypatch):
    """Lets a test store its own data, while Playwright's event loop stands idle in the same thread."""
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")


@pytest.fixture
def visit(site, page, queries_beside_the_browser):
    """Opens a screen as a member."""

    def open_as(seat, screen, *ids, query=""):
        page.context.add_cookies(
            [{"name": "sessionid", "value": seat.cookies["sessionid"].value, "url": site}]
        )
        page.goto(site + seat.url(screen, *ids) + query)
        settle(page)

    page.set_default_timeout(60_000)
    return open_as
