"""The checks that a process makes of the database before it starts serving."""

from django.core.exceptions import ImproperlyConfigured
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor

from recalld_core.db.roles import tenant_tables
from recalld_core.db.schema import applied_migrations, refuse_if_newer
from recalld_core.db.sharding import check_workers_learn_the_tenant

TWO_ROLES = (
    "Set DATABASE_URL to a plain role that owns nothing, give the owner's as "
    "RECALLD_OWNER_DATABASE_URL, and run `recalld migrate`."
)


def check_data_can_be_served(connection: BaseDatabaseWrapper) -> None:
    """Raise if the data is from a newer release, or if Citus would hide every tenant's rows."""
    refuse_if_newer(applied_migrations(connection))
    check_workers_learn_the_tenant(connection)


def check_database_roles(alias: str = "default") -> None:
    """Raise if the schema is out of date, or if the service's role could cross tenants or edit the ledger."""
    connection = connections[alias]
    check_data_can_be_served(connection)
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise ImproperlyConfigured("The database is behind this release: run `recalld migrate`.")
    with connection.cursor() as cursor:
        for model in tenant_tables():
            table = model._meta.db_table
            cursor.execute(
                "SELECT row_security_active(%s), has_table_privilege(%s, 'UPDATE, DELETE, TRUNCATE')",
                [table, table],
            )
            isolated, editable = cursor.fetchone()
            if not isolated:
                raise ImproperlyConfigured(
                    f"Row-level security on {table} does not bind this role. {TWO_ROLES}"
                )
            if model.append_only and editable:
                raise ImproperlyConfigured(
                    f"This role could edit {table}. Revoke its UPDATE, DELETE and TRUNCATE on that table."
                )
