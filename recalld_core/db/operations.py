"""The migration operation that makes a table a tenant table."""

from django.db import models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.operations.base import Operation
from django.db.migrations.state import ProjectState

from recalld_core.db.isolation import TENANT_SETTING
from recalld_core.db.models import TenantForeignKey
from recalld_core.db.sharding import shard_like_the_others


class Isolate(Operation):
    """Install the (tenant, id) key, the composite foreign keys and the row-level policy of each model.

    Name a model after those that it refers to. Name it again when it gains a `TenantForeignKey`:
    only what is missing is installed. In a distributed database it also shards the table, after which
    Citus refuses some changes, such as SET STORAGE: make those first.
    """

    reversible = False
    reduces_to_sql = False

    def __init__(self, *model_names: str) -> None:
        self.model_names = model_names

    def describe(self) -> str:
        return f"Isolate {', '.join(self.model_names)} by tenant"

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        """Leave Django's model state unchanged, since this operation only changes the database."""

    def database_forwards(
        self,
        app_label: str,
        schema_editor: BaseDatabaseSchemaEditor,
        from_state: ProjectState,
        to_state: ProjectState,
    ) -> None:
        for name in self.model_names:
            model = to_state.apps.get_model(app_label, name)
            table = model._meta.db_table
            with schema_editor.connection.cursor() as cursor:
                present = schema_editor.connection.introspection.get_constraints(cursor, table)
                cursor.execute("SELECT relrowsecurity FROM pg_class WHERE oid = %s::regclass", [table])
                [(isolated_before,)] = cursor.fetchall()
            if "tenant_id" not in present[f"{table}_pkey"]["columns"]:
                schema_editor.execute(
                    f"ALTER TABLE {table} DROP CONSTRAINT {table}_pkey, ADD PRIMARY KEY (tenant_id, id)"
                )
            if not isolated_before:
                for statement in (_planning_all_tenants_alike(table), *_policy(table)):
                    schema_editor.execute(statement)
                shard_like_the_others(schema_editor.connection, table)
            for constraint, definition in _foreign_keys(model).items():
                if constraint not in present:
                    schema_editor.execute(f"ALTER TABLE {table} ADD CONSTRAINT {constraint} {definition}")


def _planning_all_tenants_alike(table: str) -> str:
    """Return SQL that stops ANALYZE from reading `tenant_id`. `recalld_core.db.planning` says why."""
    return f"ALTER TABLE {table} ALTER COLUMN tenant_id SET STATISTICS 0"


def _foreign_keys(model: type[models.Model]) -> dict[str, str]:
    return {
        f"{model._meta.db_table}_{field.name}_fk": (
            f"FOREIGN KEY (tenant_id, {field.column}) "
            f"REFERENCES {field.related_model._meta.db_table} (tenant_id, id) "
            f"ON DELETE {'CASCADE' if field.cascade else 'NO ACTION'}"
        )
        for field in model._meta.local_fields
        if isinstance(field, TenantForeignKey)
    }


def _policy(table: str) -> tuple[str, str]:
    # NULLIF is needed because the setting reads as '' on a connection where an earlier transaction set it.
    return (
        f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY",
        f"""CREATE POLICY one_tenant ON {table}
            USING (tenant_id = NULLIF(current_setting('{TENANT_SETTING}', true), '')::uuid)""",
    )
