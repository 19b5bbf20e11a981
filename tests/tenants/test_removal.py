"""What ends when a member is removed, and when a tenant is cleared or deleted."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from django.db import connections
from django.test import Client

from recall.embedders import get_embedder
from recalld_core import jobs
from recalld_core.db.roles import owner_connection, tenant_tables
from tenants.models import Member, Membership
from tests.console.members import Seat, secret_in, words
from tests.fixtures import at_once, problem
from tests.memory_project.cli.running import recalld


def system_admin():
    browser = Client()
    account = Member.objects.create(username=uuid.uuid4().hex, is_staff=True, is_superuser=True)
    browser.force_login(account, backend="django.contrib.auth.backends.ModelBackend")
    return browser


def on_screen(command, leaver, **fields):
    boss = Seat(leaver.tenant, "owner")
    return words(boss.do(command, boss.url("members"), member=leaver.member.id, **fields))


def by_command(command, leaver, *options):
    return recalld("member", command, leaver.member.username, "--tenant", leaver.tenant.name, *options).output


def remove_in_system_admin(leaver):
    fields = {"action": "remove", "_selected_action": Membership.objects.get(member=leaver.member).id}
    return words(system_admin().post("/admin/system/tenants/membership/", fields, follow=True))


def deactivate(leaver):
    fields = {"username": leaver.member.username, "date_joined_0": "2020-01-01", "date_joined_1": "00:00"}
    url = f"/admin/system/tenants/member/{leaver.member.id}/change/"
    return words(system_admin().post(url, fields, follow=True))


WAYS_OUT = {
    "removed on the screen": lambda leaver: on_screen("remove", leaver),
    "demoted on the screen": lambda leaver: on_screen("change_role", leaver, role="operator"),
    "removed by command": lambda leaver: by_command("revoke", leaver),
    "demoted by command": lambda leaver: by_command("create", leaver, "--role", "auditor"),
    "removed in the system admin": remove_in_system_admin,
    "deactivated": deactivate,
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_a_former_owner_loses_their_owner_keys_and_invitations_and_their_other_keys_are_listed(owner, way):
    leaver = Seat(owner.tenant, "owner")
    keys = {
        role: secret_in(leaver.do("create", leaver.url("keys"), name=f"the {role} key", role=role))
        for role in ("owner", "app")
    }
    link = secret_in(leaver.do("invite", leaver.url("members"), name="a friend", role="owner"))

    told = WAYS_OUT[way](leaver)

    statuses = {
        role: owner.post(
            "/v1/recall", json={"query": "x"}, headers={"Authorization": f"Bearer {key}"}
        ).status_code
        for role, key in keys.items()
    }
    assert statuses == {"owner": 401, "app": 200}
    assert "the app key" in told.partition("still work")[2]
    assert owner.get("/v1/stats").status_code == 200
    Member.objects.filter(id=leaver.member.id).update(is_active=True)
    by_command("create", leaver, "--role", "owner")
    assert Client().get(link).status_code == 404


def tables_with_rows(tenant):
    with owner_connection().cursor() as cursor:
        return {
            table
            for table in (model._meta.db_table for model in tenant_tables())
            if cursor.execute(f"SELECT FROM {table} WHERE tenant_id = %s", [tenant.id]).rowcount
        }


LEFT_BY = {"delete": set(), "clear": {"tenants_ledgerentry", "tenants_ledgerhead"}}


@pytest.mark.parametrize(("command", "status"), [("delete", 401), ("clear", 409)])
@pytest.mark.parametrize("work", ["recall", "write", "job"])
def test_work_that_a_removal_overtakes_is_refused_and_leaves_nothing(
    owner, monkeypatch, caplog, command, status, work
):
    owner.add("Parcels take three days.")
    if work == "job":
        owner.add("Refunds take a week.", wait=False)
    embedder = type(get_embedder(owner.tenant.embedder))
    embed = embedder.embed_windows

    def remove_meanwhile(*arguments, **options):
        at_once(1, lambda _: recalld("tenant", command, owner.tenant.name, "--yes"))
        return embed(*arguments, **options)

    monkeypatch.setattr(embedder, "embed_windows", remove_meanwhile)

    if work == "recall":
        problem(owner.post("/v1/recall", json={"query": f"parcel {uuid.uuid4()}"}), status)
    elif work == "write":
        problem(owner.post("/v1/sources", json={"text": "Refunds take a week."}), status)
    else:
        assert jobs.run_next(tenant=owner.tenant)
        assert [record for record in caplog.records if record.levelname == "ERROR"] == []
    assert tables_with_rows(owner.tenant) == LEFT_BY[command]


def test_a_tenant_that_is_deleted_under_traffic_is_wholly_gone(owner):
    busy, over = [Event() for _ in range(4)], Event()

    def traffic(number):
        statuses, whose = set(), {"user_id": f"u{number}", "case_id": "c1"}
        path, field = ("/v1/recall", "query") if number % 2 else ("/v1/sources", "text")
        try:
            while not over.is_set() and 401 not in statuses:
                statuses.add(owner.post(path, json={field: f"Parcel {uuid.uuid4()}", **whose}).status_code)
                busy[number].set()
        finally:
            busy[number].set()
            connections.close_all()
        return statuses

    with ThreadPoolExecutor(len(busy)) as pool:
        answered = pool.map(traffic, range(len(busy)))
        try:
            assert all(each.wait(60) for each in busy)
            recalld("tenant", "delete", owner.tenant.name, "--yes")
        finally:
            over.set()

    assert set().union(*answered) <= {200, 201, 401, 503}
    assert tables_with_rows(owner.tenant) == set()
