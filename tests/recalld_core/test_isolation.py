"""The database keeps tenants apart by itself, and every key is one that Citus could shard."""

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import IntegrityError, ProgrammingError, connection, models
from django.db.models import Count

from recall.models import Chunk, Passage, Source, Version
from recalld_core.db.checks import check_database_roles
from recalld_core.db.isolation import IsolationError, in_tenant
from recalld_core.db.models import TenantManager
from recalld_core.db.roles import owner_connection, tenant_tables
from recalld_core.errors import Conflict, Invalid
from recalld_core.models import LedgerEntry
from tenants.models import Tenant
from tenants.tenants import clear_tenant, create_tenant, delete_tenant
from tests.fixtures import new_tenant, problem

OUR_SHARED_TABLES = {
    "console_identity",
    "console_identityprovider",
    "console_invitation",
    "integrations_outbox",
    "integrations_outcomecount",
    "integrations_sitevisit",
    "tenants_apikey",
    "tenants_deletedtenant",
    "tenants_job",
    "tenants_member",
    "tenants_member_groups",
    "tenants_member_user_permissions",
    "tenants_membership",
    "tenants_storagetally",
    "tenants_systemkey",
    "tenants_tenant",
}
FRAMEWORK_TABLES = ("auth_", "axes_", "django_", "otp_")
TENANT_TABLES = {model._meta.db_table: model for model in tenant_tables()}


def rows(sql, *params, on=connection):
    with on.cursor() as cursor:
        cursor.execute(sql, params)
        return cursor.fetchall()


def tenants_with_rows(*, on=connection):
    everywhere = " UNION ".join(f"SELECT tenant_id FROM {table}" for table in TENANT_TABLES)
    return {tenant_id for (tenant_id,) in rows(everywhere, on=on)}


def fill(api):
    api.post("/v1/sources", json={"text": "Refunds take 30 days."}, headers={"Idempotency-Key": "k"})
    asked = api.recall("refunds", user_id="u1", case_id="c1", session_id="s1")
    api.say({"role": "assistant", "content": "A month.", "recall_ids": [asked["recall_id"]]}, user_id="u1")


def test_a_table_is_a_tenant_table_unless_it_is_on_the_short_list(database):
    ours = {name for name in connection.introspection.table_names() if not name.startswith(FRAMEWORK_TABLES)}

    assert ours - set(TENANT_TABLES) == OUR_SHARED_TABLES


@pytest.mark.parametrize("table", TENANT_TABLES)
def test_every_tenant_table_keeps_the_key_and_policy_rules(database, table):
    [(secured, nullable)] = rows(
        """SELECT row_security_active(attrelid), NOT attnotnull FROM pg_attribute
           WHERE attrelid = %s::regclass AND attname = 'tenant_id'""",
        table,
    )
    [(command, rule)] = rows("SELECT cmd, qual FROM pg_policies WHERE tablename = %s", table)
    indexes = rows("SELECT indexdef FROM pg_indexes WHERE tablename = %s AND indexdef ~ 'USING btree'", table)
    references = rows(
        """SELECT confrelid::regclass::text, pg_get_constraintdef(oid) FROM pg_constraint
           WHERE conrelid = %s::regclass AND contype = 'f'""",
        table,
    )

    assert (secured, nullable, command) == (True, False, "ALL")
    assert rule.startswith("(tenant_id = (NULLIF(current_setting('recalld.tenant'")
    assert rows("SELECT FROM pg_index WHERE indrelid = %s::regclass AND indisprimary", table)
    assert all("USING btree (tenant_id" in definition for (definition,) in indexes)
    assert len(references) == sum(field.is_relation for field in TENANT_TABLES[table]._meta.fields)
    for target, definition in references:
        assert target in TENANT_TABLES
        assert definition.startswith("FOREIGN KEY (tenant_id, ")
        assert "SET NULL" not in definition
    assert not rows("SELECT FROM pg_trigger WHERE tgrelid = %s::regclass AND NOT tgisinternal", table)


def test_no_shared_table_points_into_a_tenant_table(database):
    references = rows("SELECT conrelid::regclass::text, confrelid::regclass::text FROM pg_constraint")

    assert {table for table, target in references if target in TENANT_TABLES} <= set(TENANT_TABLES)


def test_without_our_own_filter_the_database_still_shows_no_other_tenant(owner, outsider, monkeypatch):
    fill(owner)
    fill(outsider)
    theirs = outsider.add("A secret of the other tenant.")
    monkeypatch.setattr(TenantManager, "get_queryset", models.Manager.get_queryset)

    with in_tenant(owner.tenant.id):
        assert "WHERE" not in str(Version.objects.all().query)
        assert tenants_with_rows() == {owner.tenant.id}
    assert {source["text"] for source in owner.listed("/v1/sources")} == {"Refunds take 30 days.", "A month."}
    problem(owner.get(f"/v1/sources/{theirs['id']}"), 404)


def test_with_no_tenant_set_the_orm_raises_and_sql_sees_nothing(owner):
    fill(owner)

    with pytest.raises(IsolationError):
        Source.objects.count()
    assert tenants_with_rows() == set()


def test_one_transaction_cannot_work_for_two_tenants(owner, outsider):
    with in_tenant(owner.tenant.id), pytest.raises(IsolationError), in_tenant(outsider.tenant.id):
        pass


def test_a_row_can_neither_be_put_into_another_tenant_nor_point_into_one(owner, outsider):
    outsider.add("A note.")
    with in_tenant(outsider.tenant.id):
        copy = Chunk.objects.values("version_id", "passage_id", "start", "end").get()

    with pytest.raises(ProgrammingError, match="row-level security"), in_tenant(owner.tenant.id):
        Chunk.objects.create(tenant_id=outsider.tenant.id, **copy)
    with pytest.raises(IntegrityError, match="foreign key"), in_tenant(owner.tenant.id):
        Chunk.objects.create(**copy)


def test_every_join_names_the_tenant_and_grouping_works(app):
    app.add("A note.")

    with in_tenant(app.tenant.id):
        sql = str(Passage.objects.filter(chunks__version__source__kind="document").query)
        assert sql.count(" JOIN ") == sql.count('."tenant_id" = (') == 3
        assert [passage.n for passage in Passage.objects.annotate(n=Count("chunks"))] == [1]


@pytest.mark.parametrize("statement", ["UPDATE {} SET actor = 'x'", "DELETE FROM {}", "TRUNCATE {}"])
def test_the_service_cannot_change_the_ledger(tenant, statement):
    with pytest.raises(ProgrammingError, match="permission denied"), in_tenant(tenant.id):
        rows(statement.format(LedgerEntry._meta.db_table))


def test_start_up_refuses_a_role_that_policies_do_not_bind(database):
    check_database_roles()

    with pytest.raises(ImproperlyConfigured, match="Set DATABASE_URL to a plain role"):
        check_database_roles("owner")


def test_creating_a_tenant_creates_no_index_or_table(database):
    before = rows("SELECT count(*) FROM pg_class")

    new_tenant()

    assert rows("SELECT count(*) FROM pg_class") == before


def test_a_tenants_name_is_plain_and_its_own(tenant):
    with pytest.raises(Conflict, match="already a tenant"):
        create_tenant(name=tenant.name)
    with pytest.raises(Invalid, match="letters, digits"):
        create_tenant(name="two words")


def test_clearing_a_tenant_empties_its_memory_and_no_other(owner, outsider):
    fill(owner)
    fill(outsider)

    clear_tenant(owner.tenant)

    assert (owner.listed("/v1/sources"), owner.listed("/v1/cases")) == ([], [])
    assert owner.add("It still works.")["status"] == "ready"
    assert outsider.everything() == {"Refunds take 30 days."}


def test_deleting_a_tenant_leaves_no_row_of_it_and_all_of_another(owner, outsider):
    fill(owner)
    fill(outsider)

    delete_tenant(owner.tenant)

    assert owner.tenant.id not in tenants_with_rows(on=owner_connection())
    assert not Tenant.objects.filter(id=owner.tenant.id).exists()
    problem(owner.get("/v1/stats"), 401)
    assert outsider.everything() == {"Refunds take 30 days."}


def test_a_snapshot_inside_a_transaction_that_has_none_is_refused_unless_the_caller_accepts_that(tenant):
    with in_tenant(tenant.id):
        with pytest.raises(IsolationError, match="snapshot"), in_tenant(tenant.id, snapshot=True):
            pass
        with in_tenant(tenant.id, snapshot=True, may_join=True):
            pass
    with in_tenant(tenant.id, snapshot=True), in_tenant(tenant.id, snapshot=True):
        pass
