"""Signing in, the lockout, the second factor and local time, in Chromium and by keyboard."""

from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
import time_machine
from playwright.sync_api import expect

from tests.console.test_browser_safety import assert_accessible
from tests.console.test_sign_in import (  # noqa: F401 - two are fixtures
    code_for,
    issuer,
    link,
    provider,
    turn_on,
    with_password,
)

pytestmark = [
    pytest.mark.usefixtures("queries_beside_the_browser", "quick_passwords"),
    pytest.mark.filterwarnings("ignore:get_jwt_config"),
]


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def sign_in(page, site, *, username, password):
    page.goto(f"{site}/admin/sign-in/")
    page.get_by_label("Username").fill(username)
    enter(page, "Password", password)


def test_a_new_password_lets_a_member_in_who_was_locked_out(clerk, site, page, refusals):
    refusals.add(429)
    for _ in range(5):
        sign_in(page, site, username=clerk.member.username, password="wrong")
    expect(page.get_by_role("heading", level=1)).to_have_text("Too many wrong passwords")
    assert_accessible(page)
    sign_in(page, site, **with_password(clerk))
    expect(page).to_have_url(site + clerk.url("overview"))


def test_a_member_signs_in_with_a_code_or_a_recovery_code(clerk, site, page):
    (secret, recovery_codes), password = turn_on(clerk), with_password(clerk)
    for code in (code_for(secret, steps_ahead=1), recovery_codes[0]):
        page.context.clear_cookies()
        sign_in(page, site, **password)
        expect(page.get_by_role("heading", level=1)).to_have_text("Enter your code")
        assert_accessible(page)
        enter(page, "Code", code)
        expect(page).to_have_url(site + clerk.url("overview"))


def test_a_linked_member_signs_in_through_the_companys_provider(issuer, boss, site, page):  # noqa: F811
    link(boss, "boss")
    # The provider's own page asks another host for a stylesheet.
    page.route(
        lambda url: urlsplit(url).scheme == "https",
        lambda route: route.fulfill(content_type="text/css", body=""),
    )
    page.goto(f"{site}/admin/sign-in/")
    assert_accessible(page)
    enter(page, "Or name your tenant", boss.tenant.name)
    page.get_by_placeholder("sub").fill("boss")
    page.keyboard.press("Enter")
    page.wait_for_url(site + boss.url("overview"))
    expect(page.get_by_label(f"Account of {boss.member.username}")).to_be_visible()


def test_an_auditor_chooses_a_time_zone_and_switches_to_utc(owner, auditor, site, page, visit):
    with time_machine.travel(datetime(2031, 7, 1, 23, 30, tzinfo=UTC), tick=False):
        owner.recall("a late question")
    visit(auditor, "overview")
    page.goto(f"{site}/admin/account/")
    page.get_by_label("Time zone").select_option("Europe/Paris")
    with page.expect_navigation():
        page.get_by_role("button", name="Save time zone").press("Enter")

    visit(auditor, "receipts")
    expect(page.locator("tbody time")).to_have_text("2 Jul 2031, 01:30 CEST")
    page.get_by_label(f"Account of {auditor.member.username}").press("Enter")
    page.get_by_role("button", name="Show times in UTC").press("Enter")
    expect(page.locator("tbody time")).to_have_text("1 Jul 2031, 23:30 UTC")
