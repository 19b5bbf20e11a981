import re
import uuid

import pytest
from django.contrib import admin
from django.test import Client
from django.urls import reverse

from recalld_core.db.models import TenantTable
from tenants.models import ApiKey, Member, Membership, Tenant
from tests.fixtures import problem

ADMIN = "/admin/system/tenants"


def signed_in(account):
    browser = Client()
    browser.force_login(account, backend="django.contrib.auth.backends.ModelBackend")
    return browser


@pytest.fixture
def browser(database):
    return signed_in(Member.objects.create(username=uuid.uuid4().hex, is_staff=True, is_superuser=True))


def test_every_list_opens_and_none_shows_a_tenants_memory(browser, app):
    app.add("A note.", wait=False)

    for model in admin.site._registry:
        assert not issubclass(model, TenantTable)
        name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        assert browser.get(reverse(f"{name}_changelist")).status_code == 200
        if row := model.objects.first():
            assert browser.get(reverse(f"{name}_change", args=[row.pk]), follow=True).status_code == 200


def test_a_member_who_is_no_instance_administrator_is_turned_away(operator):
    assert signed_in(Member.objects.get(id=operator.id)).get(f"{ADMIN}/tenant/").status_code == 302


def test_an_administrator_makes_a_tenant_a_member_and_a_key_and_revokes_it(browser, app):
    name = uuid.uuid4().hex
    browser.post(f"{ADMIN}/tenant/add/", {"name": name})
    tenant, member = Tenant.objects.get(name=name), Member.objects.create(username=name, password="!")
    browser.post(f"{ADMIN}/membership/add/", {"tenant": tenant.id, "member": member.id, "role": "auditor"})
    page = browser.post(
        f"{ADMIN}/apikey/add/", {"tenant": tenant.id, "name": "a", "role": "app"}, follow=True
    )

    assert Membership.objects.get(tenant=tenant).role == "auditor"
    app.headers["Authorization"] = f"Bearer {re.search(r'rcd_[A-Za-z0-9_-]{43}', page.text)[0]}"
    assert app.add("A note.")["status"] == "ready"

    key = ApiKey.objects.get(tenant=tenant)
    browser.post(f"{ADMIN}/apikey/", {"action": "revoke", "_selected_action": key.id})
    problem(app.get("/v1/stats"), 401)
