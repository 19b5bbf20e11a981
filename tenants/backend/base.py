"""Django's PostgreSQL backend, less two shortcuts that tables keyed by (tenant, id) cannot take."""

from django.db.backends.postgresql import base, features, operations


class DatabaseFeatures(features.DatabaseFeatures):
    # `id` alone is not the key that Postgres knows, so grouping by it does not fix the other columns.
    allows_group_by_selected_pks = False


class DatabaseOperations(operations.DatabaseOperations):
    # Django's own compiler turns a bulk insert into INSERT ... SELECT unnest(), which Citus refuses
    # under a policy.
    compiler_module = "django.db.models.sql.compiler"


class DatabaseWrapper(base.DatabaseWrapper):
    features_class = DatabaseFeatures
    ops_class = DatabaseOperations
