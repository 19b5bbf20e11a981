"""The two database roles.

The owner owns every table. The service owns none, so row-level security binds it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from recalld_core.db.models import TenantTable

OWNER_ALIAS = "owner"


def owner_connection() -> BaseDatabaseWrapper:
    if OWNER_ALIAS not in connections:
        raise ImproperlyConfigured("This needs the database's owner: set RECALLD_OWNER_DATABASE_URL.")
    return connections[OWNER_ALIAS]


@contextmanager
def acting_as_owner() -> Iterator[None]:
    """Run this thread's queries on the owner's connection during the block.

    Row-level security does not apply.
    """
    service, connections[DEFAULT_DB_ALIAS] = connections[DEFAULT_DB_ALIAS], owner_connection()
    try:
        yield
    finally:
        connections[DEFAULT_DB_ALIAS] = service


def tenant_tables() -> list[type[TenantTable]]:
    return [model for model in apps.get_models() if issubclass(model, TenantTable)]


def grant_to_service() -> None:
    """Grant the service's role its rights.

    This runs after every migration, to cover a renamed role or a restore.
    """
    owner = owner_connection()
    service = owner.ops.quote_name(connections["default"].settings_dict["USER"])
    statements = [f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO {service}"]
    present = set(owner.introspection.table_names())
    for model in apps.get_models(include_auto_created=True):
        if model._meta.db_table in present:
            append_only = issubclass(model, TenantTable) and model.append_only
            rights = "SELECT, INSERT" if append_only else "SELECT, INSERT, UPDATE, DELETE"
            statements.append(f"GRANT {rights} ON {model._meta.db_table} TO {service}")
    statements.append(f"GRANT SELECT ON django_migrations TO {service}")
    with owner.cursor() as cursor:
        cursor.execute("; ".join(statements))
