"""Signing in through a real OpenID provider on the loopback, with a second factor, and local time."""

import base64
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import httpx
import pytest
import time_machine
from django.test import Client
from django.utils import timezone
from django_otp.oath import totp
from oidc_provider_mock import run_server_in_thread

from console import invitations
from console.models import Identity, IdentityProvider
from tenants.members import add_member, remove_member, reset_password
from tenants.models import Member
from tenants.roles import Actor
from tests.console.browsing import PHONE
from tests.console.members import Seat, secret_in, words
from tests.console.test_browser_safety import AXE, serious_faults
from tests.fixtures import new_tenant
from tests.memory_project.cli.running import recalld

pytestmark = [pytest.mark.usefixtures("quick_passwords"), pytest.mark.filterwarnings("ignore:get_jwt_config")]
CLIENT = {"client_id": "recalld", "client_secret": "s3cret-of-the-client"}


@pytest.fixture(scope="module")
def provider():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        with run_server_in_thread(require_nonce=True) as server:
            yield f"http://127.0.0.1:{server.server_port}"


@pytest.fixture
def issuer(provider, boss, settings):
    """The address of the provider, which the tenant's owner has named."""
    settings.OUTBOUND_ALLOW = [urlsplit(provider).netloc]
    saved = boss.do("save", boss.url("sign-in-settings"), issuer=provider, **CLIENT)
    assert "The provider is saved" in words(saved)
    assert CLIENT["client_secret"] not in saved.text
    return provider


def way_back(leaving, subject, **changes):
    """Sign in at the provider, and return the address to which it sends the browser."""
    url = httpx.URL(leaving["Refresh"].removeprefix("0; url=")).copy_merge_params(changes)
    return httpx.post(url, data={"sub": subject}, trust_env=False).headers["location"]


def company_sign_in(tenant, subject, **changes):
    browser = Client()
    leaving = browser.get("/admin/sign-in/company/", {"tenant": tenant.name})
    return browser, browser.get(way_back(leaving, subject, **changes), follow=True)


def invitation_to(seat):
    return f"/admin/join/{invitations.invite(actor=seat.actor, name='Jo', role='operator')[1]}/"


def link(seat, subject):
    leaving = seat.post("/admin/account/", {"do": "link", "tenant": seat.tenant.name})
    return seat.get(way_back(leaving, subject), follow=True)


def with_password(seat):
    return {"username": seat.member.username, "password": reset_password(username=seat.member.username)}


def code_for(secret, *, steps_ahead=0):
    return f"{totp(base64.b32decode(secret), drift=steps_ahead):06}"


def turn_on(browser):
    """Set up a second factor, and return its key and the recovery codes."""
    secret = secret_in(browser.get("/admin/second-factor/"))
    return secret, secret_in(browser.post("/admin/second-factor/", {"code": code_for(secret)})).split()


def test_an_invited_person_joins_signs_in_again_and_is_refused_once_removed(issuer, boss, tenant):
    browser, email = Client(), f"jo-{tenant.name}@example.com"
    joined = browser.get(way_back(browser.post(invitation_to(boss), {"do": "provider"}), email), follow=True)
    assert joined.request["PATH_INFO"] == boss.url("overview")
    assert tenant.memberships.get(member__username=email).role == "operator"
    assert company_sign_in(tenant, email)[0].get(boss.url("cases")).status_code == 200

    remove_member(actor=boss.actor, username=email)
    assert company_sign_in(tenant, email)[1].status_code == 403


def test_a_providers_word_on_an_address_opens_and_links_no_account(issuer, boss, tenant):
    email = f"boss-{tenant.name}@example.com"
    Member.objects.filter(id=boss.member.id).update(username=email, email=email)
    browser, refused = company_sign_in(tenant, email)
    assert (refused.status_code, "linked to no member" in words(refused)) == (403, True)

    browser.get(way_back(browser.post(invitation_to(boss), {"do": "provider"}), email))
    assert Identity.objects.get(provider__tenant=tenant).member.username == f"{email}-2"
    assert browser.get(boss.url("keys")).status_code == 403


def test_a_providers_session_opens_its_own_tenant_and_nothing_else(issuer, boss, tenant):
    other, third = Seat(new_tenant(), "owner"), Seat(new_tenant(), "owner")
    add_member(
        actor=Actor.system(other.tenant), username=boss.member.username, role="owner", instance_admin=True
    )
    password = with_password(boss)
    boss.post("/admin/sign-in/", password)
    assert "You can now sign in" in words(link(boss, "boss"))

    browser, _ = company_sign_in(tenant, "boss")
    assert other.tenant.name not in browser.get(boss.url("keys")).text
    assert browser.get(other.url("cases")).status_code == 404
    for path in ("/admin/system/", "/admin/system/tenants/apikey/", "/admin/password/"):
        assert browser.get(path).url.startswith("/admin/sign-in/")
    assert browser.get("/admin/second-factor/").status_code == 403
    assert browser.post(invitation_to(third)).status_code == 403

    browser.post("/admin/sign-in/", password)
    assert browser.get(other.url("cases")).status_code == browser.get("/admin/system/").status_code == 200


def test_a_providers_session_ends_after_half_a_day_or_with_the_provider(issuer, boss, tenant):
    link(boss, "boss")
    browser, _ = company_sign_in(tenant, "boss")
    assert browser.session.get_expiry_date() < timezone.now() + timedelta(hours=12)
    assert browser.get(boss.url("cases")).status_code == 200
    boss.post("/admin/sign-in/", with_password(boss))
    boss.do("remove", boss.url("sign-in-settings"))
    assert browser.get(boss.url("cases")).url == "/admin/sign-in/"


@pytest.mark.parametrize(
    ("changes", "status"),
    [({"nonce": "other"}, 502), ({"client_id": "other"}, 502), ({"state": "other"}, 403)],
)
def test_an_answer_to_another_request_signs_nobody_in(changes, status, issuer, boss, tenant):
    link(boss, "boss")
    browser, refused = company_sign_in(tenant, "boss", **changes)
    assert refused.status_code == status
    assert browser.get(boss.url("cases")).status_code == 302


def test_an_answer_counts_only_in_its_own_browser_and_for_its_own_tenant(issuer, boss, tenant):
    other = Seat(new_tenant(), "owner")
    other.do("save", other.url("sign-in-settings"), issuer=issuer, **CLIENT)
    link(boss, "boss"), link(other, "boss")
    browser = Client()
    back = way_back(browser.get("/admin/sign-in/company/", {"tenant": tenant.name}), "boss")
    assert Client().get(back).status_code == 403
    assert browser.get(back.replace(tenant.name, other.tenant.name)).status_code == 403


def test_a_provider_is_reached_only_through_the_guard_and_over_tls(provider, boss):
    url = boss.url("sign-in-settings")
    assert "RECALLD_OUTBOUND_ALLOW" in words(boss.do("save", url, issuer=provider, **CLIENT))
    assert "https://" in words(boss.do("save", url, issuer="http://login.example", **CLIENT))
    assert Client().get("/admin/sign-in/company/", {"tenant": boss.tenant.name}).status_code == 404


@pytest.mark.parametrize("form", ["/admin/sign-in/", "/admin/system/login/"])
def test_a_password_alone_opens_nothing_once_a_second_factor_is_on(form, boss):
    Member.objects.filter(id=boss.member.id).update(is_staff=True, is_superuser=True)
    secret, _ = turn_on(boss)
    browser = Client()
    browser.post(form, with_password(boss))
    for path in (boss.url("cases"), "/admin/system/", "/admin/account/", "/admin/password/"):
        assert browser.get(path).url.startswith("/admin/second-factor/")
    assert secret not in browser.get("/admin/second-factor/").text

    browser.post("/admin/second-factor/", {"code": code_for(secret, steps_ahead=1)})
    assert browser.get(boss.url("cases")).status_code == 200


def test_a_recovery_code_works_once_and_guesses_are_slowed(boss):
    _, codes = turn_on(boss)
    password = with_password(boss)

    def enter(code):
        browser = Client()
        browser.post("/admin/sign-in/", password)
        return words(browser.post("/admin/second-factor/", {"code": code}, follow=True))

    with time_machine.travel(timezone.now(), tick=False):
        assert "Overview" in enter(codes[0].upper())
        assert "wrong, or has been used" in enter(codes[0])
        assert "too many wrong codes" in enter(codes[1])


def test_an_owner_requires_a_second_factor_and_an_administrator_resets_it(boss, clerk):
    boss.do("require", boss.url("sign-in-settings"), required="on")
    assert "Set up a second factor" in words(clerk.get(clerk.url("cases"), follow=True))
    assert clerk.post("/admin/second-factor/", {"code": "12345"}).status_code == 400
    assert clerk.get(clerk.url("cases")).status_code == 302
    turn_on(clerk)
    assert clerk.get(clerk.url("cases")).status_code == 200

    recalld("member", "reset-second-factor", clerk.member.username)
    assert "Set up a second factor" in words(clerk.get(clerk.url("cases"), follow=True))


def test_a_new_password_lifts_the_lockout(clerk):
    browser, wrong = Client(), {"username": clerk.member.username, "password": "wrong"}
    assert [browser.post("/admin/sign-in/", wrong).status_code for _ in range(6)][-1] == 429
    assert browser.post("/admin/sign-in/", with_password(clerk)).status_code == 302


def test_times_are_shown_and_typed_in_the_members_zone_with_utc_at_hand(owner, auditor):
    with time_machine.travel(datetime(2031, 7, 1, 23, 30, tzinfo=UTC), tick=False):
        owner.recall("a late question")
    auditor.post("/admin/account/", {"do": "zone", "time_zone": "Europe/Paris"})
    shown = auditor.open("receipts", since="2031-07-02T01:00").text
    assert re.search(r'title="1 Jul 2031, 23:30:00 UTC">2 Jul 2031, 01:30 CEST<', shown)
    assert "From (Europe/Paris)" in shown
    assert "a late question" not in auditor.read("receipts", since="2031-07-02T02:00")

    auditor.post("/admin/account/clock/")
    assert "1 Jul 2031, 23:30 UTC" in auditor.read("receipts")


@pytest.fixture(scope="module")
def strict_tenant(database, provider):
    """An owner whose tenant has a provider and requires a code, and an invitation to it."""
    boss = Seat(new_tenant(), "owner")
    IdentityProvider.objects.create(tenant=boss.tenant, issuer=provider, **CLIENT)
    boss.do("require", boss.url("sign-in-settings"), required="on")
    return boss, invitation_to(boss)


def test_in_a_browser_a_person_joins_through_the_provider_and_sets_up_a_required_code(
    site,
    strict_tenant,
    provider,
    settings,
    page,
):
    (boss, invitation), faults = strict_tenant, []
    settings.OUTBOUND_ALLOW = [urlsplit(provider).netloc]
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    # The provider's own page asks another host for a stylesheet.
    page.route(re.compile("^https://"), lambda route: route.fulfill(content_type="text/css", body=""))

    def check():
        page.evaluate(AXE)
        faults.extend(serious_faults(page))
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], page.url

    page.goto(site + invitation)
    check()
    page.get_by_role("button", name="Join with your company account").press("Enter")
    page.get_by_placeholder("sub").fill(f"kim-{boss.tenant.name}")
    page.keyboard.press("Enter")
    secret = page.locator("#secret").inner_text()
    check()
    page.get_by_label("Code", exact=True).fill(code_for(secret))
    page.keyboard.press("Enter")
    page.get_by_role("heading", name="Keep these recovery codes").wait_for()
    check()
    page.get_by_role("link", name="I have kept them").press("Enter")
    page.wait_for_url(site + boss.url("overview"))
    page.goto(f"{site}/admin/account/")
    check()
    assert "You have 10 recovery codes left" in page.inner_text("main")
    assert faults == []
