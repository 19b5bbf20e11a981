"""Every screen in Chromium, with markup and script in every stored field."""

import pytest
from axe_playwright_python.sync_playwright import Axe

from console import invitations
from console.urls import SCREENS
from tests.console.browsing import PHONE, settle
from tests.console.members import MARKUP

AXE = Axe().axe_script


@pytest.fixture(scope="session")
def paths(furnished):
    furnished.owner.member.is_staff = furnished.owner.member.is_superuser = True
    furnished.owner.member.save()
    _, secret = invitations.invite(actor=furnished.owner.actor, name=MARKUP, role="auditor")
    return [
        *map(furnished.url, SCREENS),
        f"{furnished.url('source')}?changes=1",
        f"{furnished.url('person')}?about=refund&correct={furnished.fact}",
        f"{furnished.url('erasure')}?kind=case&name=c1",
        *(f"{furnished.url('inspector')}&tab={tab}" for tab in ("context", "json", "curl")),
        *("/admin/sign-in/", "/admin/password/", "/admin/account/", f"/admin/join/{secret}/"),
    ]


@pytest.fixture
def signed_in(site, furnished, page):
    session = furnished.owner.cookies["sessionid"].value
    page.context.add_cookies([{"name": "sessionid", "value": session, "url": site}])
    return page


def serious_faults(page, **options):
    found = page.evaluate(
        "async (options) => (await axe.run(options)).violations", {"resultTypes": ["violations"], **options}
    )
    return [
        (page.url, fault["id"], fault["nodes"][0]["html"][:200])
        for fault in found
        if fault["impact"] in ("serious", "critical")
    ]


def assert_accessible(page):
    """Check the open page with axe, light and dark, at a phone's width."""
    wide = page.viewport_size
    page.evaluate(AXE)
    page.set_viewport_size(PHONE)
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert serious_faults(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.set_viewport_size(wide)


def test_no_screen_runs_stored_script_has_a_serious_fault_or_overflows_a_phone(site, paths, signed_in):
    page, faults = signed_in, []
    for path in paths:
        page.emulate_media(color_scheme="light")
        assert page.goto(site + path).ok
        settle(page)
        page.evaluate("document.querySelectorAll('main details').forEach((fold) => (fold.open = true))")
        assert page.evaluate("[window.ran, document.scripts.length, document.images.length]") == [None, 1, 1]
        page.evaluate(AXE)
        faults += serious_faults(page)
        page.emulate_media(color_scheme="dark")
        faults += serious_faults(page, runOnly=["color-contrast"])
        wide = page.viewport_size
        page.set_viewport_size(PHONE)
        if page.evaluate("document.documentElement.scrollWidth") > PHONE["width"]:
            faults.append((page.url, "wider than a phone"))
        page.set_viewport_size(wide)
    assert faults == []


def test_the_api_reference_and_the_system_admin_work_under_the_policy(site, paths, signed_in):
    page = signed_in
    page.goto(f"{site}/v1/docs")
    page.locator(".opblock-summary-path", has_text="/v1/recall").first.click()
    page.get_by_role("button", name="Try it out").wait_for()
    for path in ("", "tenants/apikey/", "tenants/apikey/add/", "tenants/member/", "django_q/schedule/"):
        assert page.goto(f"{site}/admin/system/{path}").ok
