import uuid
from datetime import timedelta

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from tenants.members import add_member, remove_member
from tenants.models import Member
from tenants.roles import Actor
from tests.console.members import Seat, secret_in, words
from tests.fixtures import at_once, new_tenant

pytestmark = pytest.mark.usefixtures("quick_passwords")

PASSWORD = "a long and unusual phrase"


@pytest.fixture
def account(tenant):
    username = uuid.uuid4().hex
    _, password = add_member(actor=Actor.system(tenant), username=username, role="owner", instance_admin=True)
    return {"username": username, "password": password}


def invitation(boss, role="auditor"):
    return secret_in(boss.do("invite", boss.url("members"), name="Ana", role=role))


def sign_up(link, password=PASSWORD):
    fields = {"username": uuid.uuid4().hex, "password1": password, "password2": password}
    return Client().post(link, fields, follow=True)


def test_signing_in_leads_to_ones_only_tenant_and_signing_out_ends_it(account, tenant):
    browser = Client()
    assert (
        browser.post("/admin/sign-in/", account, follow=True).redirect_chain[-1][0] == f"/admin/t/{tenant}/"
    )
    browser.post("/admin/sign-out/")
    assert browser.get(f"/admin/t/{tenant}/").status_code == 302


@pytest.mark.parametrize("door", ["/admin/sign-in/", "/admin/system/login/"])
def test_five_wrong_passwords_lock_both_doors_for_a_while(door, account):
    browser = Client()
    statuses = [browser.post(door, {**account, "password": "wrong"}).status_code for _ in range(5)]
    assert statuses == [200, 200, 200, 200, 429]
    assert browser.post("/admin/sign-in/", account).status_code == 429
    assert browser.post("/admin/system/login/", account).status_code == 429
    assert Client(REMOTE_ADDR="127.0.0.2").post(door, account).status_code == 302
    with time_machine.travel(timezone.now() + timedelta(minutes=16)):
        assert browser.post(door, account).status_code == 302


def test_odd_characters_at_the_door_are_only_a_failed_sign_in(database):
    for username in ("a\0b", "x" * 5000, "\N{FULLWIDTH LATIN SMALL LETTER A}"):
        response = Client().post("/admin/sign-in/", {"username": username, "password": "x", "next": "\0"})
        assert response.status_code == 200


def test_changing_a_password_ends_the_other_sessions(account):
    here, elsewhere = Client(), Client()
    for browser in (here, elsewhere):
        browser.post("/admin/sign-in/", account)
    change = {"old_password": account["password"], "new_password1": PASSWORD, "new_password2": PASSWORD}
    assert "password is changed" in words(here.post("/admin/password/", change, follow=True))
    assert elsewhere.get("/admin/").url.startswith("/admin/sign-in/")
    assert Client().post("/admin/sign-in/", {**account, "password": PASSWORD}).status_code == 302


def test_an_invitation_makes_one_member_and_is_then_used_up(boss):
    link = invitation(boss)
    assert "You are now an auditor" in words(sign_up(link))
    accounts = Member.objects.count()
    assert sign_up(link).status_code == 404
    assert Member.objects.count() == accounts


def test_of_several_people_with_one_link_one_joins(boss):
    link = invitation(boss)
    assert sorted(at_once(3, lambda _: sign_up(link).status_code)) == [200, 404, 404]
    assert boss.tenant.memberships.count() == 2


def test_a_weak_password_is_refused_and_the_link_still_works(boss):
    link = invitation(boss)
    assert "too short" in words(sign_up(link, password="short"))
    assert sign_up(link).status_code == 200


def test_an_invitation_lapses_after_a_week_or_with_its_owner(boss):
    link = invitation(boss)
    with time_machine.travel(timezone.now() + timedelta(days=8)):
        assert Client().get(link).status_code == 404
    assert Client().get(link).status_code == 200
    remove_member(actor=Actor.system(boss.tenant), username=boss.member.username)
    assert Client().get(link).status_code == 404


def test_a_withdrawn_invitation_is_gone(boss):
    link = invitation(boss)
    boss.do("withdraw", boss.url("members"), invitation=boss.tenant.invitations.get().id)
    assert Client().get(link).status_code == 404


def test_a_member_of_one_tenant_joins_another_and_can_switch(boss):
    guest = Seat(new_tenant(), "owner")
    page = guest.post(invitation(boss, "operator"), follow=True)
    assert f'href="/admin/t/{guest.tenant}/"' in page.text
    assert guest.get(boss.url("cases")).status_code == 200
    assert guest.get(boss.url("keys")).status_code == 403


def test_an_owner_who_opens_their_own_invitation_keeps_their_role(boss):
    assert boss.post(invitation(boss)).status_code == 409
    assert boss.tenant.memberships.get().role == "owner"
