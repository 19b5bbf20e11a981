import os
import threading
from wsgiref.simple_server import WSGIRequestHandler

import pytest
from django.core.servers.basehttp import ThreadedWSGIServer
from django.test import override_settings

from tests.console.browsing import CHROMIUM, DESKTOP, chromium, complaints_of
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
        if os.environ.get("RECALLD_TEST_NEEDS_BROWSER"):
            pytest.fail("The browser tests must run here, and Chromium is not on PATH.")
        pytest.skip("the browser tests: put chromium on PATH, or name it in RECALLD_TEST_CHROMIUM")
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A tab that must report no error and no policy violation."""
    with browser.new_context(viewport=DESKTOP) as context:
        tab = context.new_page()
        complaints = complaints_of(tab)
        yield tab
    assert complaints == []
