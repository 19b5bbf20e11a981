"""Check the migrations, and the roles and policies that keep tenants apart."""

from collections.abc import Iterator

from django.core.exceptions import ImproperlyConfigured
from django.db import ProgrammingError, connection
from django.db.migrations.executor import MigrationExecutor

from memory_project.cli.doctor import Finding, error, ok
from recalld_core.db.checks import check_database_roles
from recalld_core.db.isolation import TENANT_SETTING
from recalld_core.db.roles import tenant_tables
from recalld_core.db.schema import applied_migrations, unknown_migrations

MIGRATE = "Run `recalld migrate`, with RECALLD_OWNER_DATABASE_URL set if the database is your own."
POLICY = f"(tenant_id = (NULLIF(current_setting('{TENANT_SETTING}'::text, true), ''::text))::uuid)"
"""The policy that `recalld_core.db.operations.Isolate` installs, in the form in which Postgres prints it."""


def migrations() -> Finding:
    try:
        executor = MigrationExecutor(connection)
    except ProgrammingError:
        return error("migrations", "The service's role has been granted nothing.", fix=MIGRATE)
    if unknown := unknown_migrations(applied_migrations(connection)):
        return error(
            "migrations",
            f"The database is from a newer release: it has {'.'.join(min(unknown))}.",
            fix="Install that release again, or restore a backup that this one made.",
        )
    if plan := executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return error("migrations", f"Not yet applied: {len(plan)}.", fix=MIGRATE)
    return ok("migrations", "All are applied.")


def roles() -> Finding:
    try:
        check_database_roles()
    except ImproperlyConfigured as refusal:
        detail, _, fix = str(refusal).partition(". ")
        return error("roles", f"{detail}.", fix=fix)
    return ok("roles", "Row-level security binds the service's role, which cannot edit the ledger.")


def policies() -> Iterator[Finding]:
    """Check that each tenant table has exactly our policy.

    An extra or looser policy opens it to every tenant.
    """
    tables = sorted(model._meta.db_table for model in tenant_tables())
    with connection.cursor() as cursor:
        cursor.execute(
            """
            SELECT tablename, policyname, qual = %s AND with_check IS NULL AND cmd = 'ALL' FROM pg_policies
            WHERE tablename = ANY(%s) AND schemaname = current_schema() AND permissive = 'PERMISSIVE'
            """,
            [POLICY, tables],
        )
        found = cursor.fetchall()
    faults = [
        error(
            "policies",
            f"{table} has a policy that is not ours.",
            fix=f'Run: DROP POLICY "{name}" ON {table};',
        )
        for table, name, is_ours in found
        if not is_ours
    ]
    guarded = {table for table, _, is_ours in found if is_ours}
    faults += [
        error(
            "policies",
            f"{table} lacks ours.",
            fix=f"Run: CREATE POLICY one_tenant ON {table} USING {POLICY};",
        )
        for table in tables
        if table not in guarded
    ]
    yield from faults or [ok("policies", f"Each of {len(tables)} tables shows one tenant at a time.")]
