"""A transaction of one round trip is as guarded as one that `in_tenant` opens."""

import threading

import pytest
from django.db import IntegrityError, InternalError, connections

from recall.models import EndUser
from recalld_core.db import sql
from recalld_core.db.isolation import IsolationError, autocommit_in_tenant, in_tenant, unit_of_work
from recalld_core.db.models import new_id
from recalld_core.errors import TenantCleared, TenantLocked
from tests.fixtures import new_tenant

EVERYONE = ("SELECT external_id FROM recall_enduser", [])


def adding(name):
    return sql.insertion(EndUser, [{"id": new_id(), "external_id": name, "time_zone": ""}])


def names(tenant):
    with in_tenant(tenant.id):
        return sorted(EndUser.objects.values_list("external_id", flat=True))


def test_the_policy_shows_a_statement_only_its_own_tenant(tenant):
    other = new_tenant()
    for each, name in ((tenant, "ana"), (other, "bo")):
        with autocommit_in_tenant(each.id):
            sql.run([adding(name)], writes=True)

    with autocommit_in_tenant(tenant.id):
        assert sql.run([EVERYONE]) == [[("ana",)]]
    assert sql.run([EVERYONE]) == [[]]


def test_the_orm_still_needs_a_transaction(tenant):
    with autocommit_in_tenant(tenant.id), pytest.raises(IsolationError):
        EndUser.objects.count()


def test_statements_commit_together_or_not_at_all(tenant):
    with autocommit_in_tenant(tenant.id):
        with pytest.raises(IntegrityError):
            sql.run([adding("ana"), adding("ana"), ("SELECT 'not yet prepared'", [])], writes=True)
        sql.run([adding("bo"), ("SELECT 'not yet prepared'", [])], writes=True)

    assert names(tenant) == ["bo"]


def test_a_write_must_say_so(tenant):
    if connections["default"].is_sharded():
        pytest.skip("Citus opens an ordinary transaction.")
    with autocommit_in_tenant(tenant.id), pytest.raises(InternalError, match="read-only"):
        sql.run([adding("ana")])


def test_nothing_is_written_after_a_clearing_that_the_request_did_not_see(tenant):
    with unit_of_work({tenant.id: -5}), autocommit_in_tenant(tenant.id), pytest.raises(TenantCleared):
        sql.run([adding("ana")], writes=True)

    assert names(tenant) == []


def test_nothing_is_written_while_the_tenant_is_being_cleared(tenant):
    locked, done = threading.Event(), threading.Event()

    def clear():
        with in_tenant(tenant.id, exclusive=True):
            locked.set()
            done.wait(10)
        connections.close_all()

    clearing = threading.Thread(target=clear)
    clearing.start()
    locked.wait(10)
    try:
        with autocommit_in_tenant(tenant.id), pytest.raises(TenantLocked):
            sql.run([adding("ana")], writes=True)
    finally:
        done.set()
        clearing.join()

    assert names(tenant) == []
