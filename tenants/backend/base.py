"""Django's PostgreSQL backend, less two shortcuts that tables keyed by (tenant, id) cannot take."""

from typing import Any

from django.db.backends.postgresql import base, features, operations
from pgvector import HalfVector
from psycopg.adapt import Dumper
from psycopg.pq import Format


class DatabaseFeatures(features.DatabaseFeatures):
    # `id` alone is not the key that Postgres knows, so grouping by it does not fix the other columns.
    allows_group_by_selected_pks = False


class DatabaseOperations(operations.DatabaseOperations):
    # Django's own compiler turns a bulk insert into INSERT ... SELECT unnest(), which Citus refuses
    # under a policy.
    compiler_module = "django.db.models.sql.compiler"


class HalfVectorDumper(Dumper):
    """It names no type, whose number differs between databases: the statement's cast or column gives it."""

    format = Format.BINARY

    def dump(self, obj: HalfVector) -> bytes:
        return obj.to_binary()


class DatabaseWrapper(base.DatabaseWrapper):
    features_class = DatabaseFeatures
    ops_class = DatabaseOperations

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        opened = super().get_new_connection(conn_params)
        opened.adapters.register_dumper(HalfVector, HalfVectorDumper)
        return opened
