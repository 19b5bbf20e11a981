"""Django's PostgreSQL backend, fitted to tables that are keyed by (tenant, id) and guarded by a policy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.db.backends.postgresql import base, features, operations
from pgvector import HalfVector
from psycopg.adapt import Dumper
from psycopg.pq import Format

_IS_SHARDED = "SELECT current_setting('citus.propagate_set_commands', true) = 'local'"


class DatabaseFeatures(features.DatabaseFeatures):
    # `id` alone is not the key that Postgres knows, so grouping by it does not fix the other columns.
    allows_group_by_selected_pks = False


class DatabaseOperations(operations.DatabaseOperations):
    # Django's own compiler turns a bulk insert into INSERT ... SELECT unnest(), which Citus refuses
    # under a policy.
    compiler_module = "django.db.models.sql.compiler"


class HalfVectorDumper(Dumper):
    """Sends a half-precision vector without a type id, which differs between databases.

    The statement's cast or the target column supplies the type.
    """

    format = Format.BINARY

    def dump(self, obj: HalfVector) -> bytes:
        return obj.to_binary()


class DatabaseWrapper(base.DatabaseWrapper):
    features_class = DatabaseFeatures
    ops_class = DatabaseOperations
    _opening = ""
    _opening_values: tuple[Any, ...] = ()
    _sharded = False

    def is_sharded(self) -> bool:
        """Return whether Citus shards the tenant tables.

        The answer cannot change while a connection is open.
        """
        self.ensure_connection()
        return self._sharded

    @contextmanager
    def transaction_opening_with(self, statements: str) -> Iterator[tuple[Any, ...]]:
        """Open a transaction as `atomic()` does, and send these statements in the same round trip as its
        BEGIN.

        It yields the values that the statements selected, in order.
        """
        self._opening = statements
        try:
            with transaction.atomic():
                if self._opening:  # A transaction was already open, so no BEGIN was sent.
                    self._send_opening(after="")
                yield self._opening_values
        finally:
            self._opening = ""

    def _start_transaction_under_autocommit(self) -> None:
        """Send BEGIN with the opening statements. Django calls this hook to start a transaction."""
        self._send_opening(after="BEGIN; ")

    def _send_opening(self, *, after: str) -> None:
        statements, self._opening = self._opening, ""
        with self.cursor() as cursor:
            cursor.execute(after + statements)
            values: list[Any] = []
            while True:
                if cursor.rowcount > 0:
                    values += cursor.fetchone()
                if not cursor.nextset():
                    break
        self._opening_values = tuple(values)

    def init_connection_state(self) -> None:
        super().init_connection_state()
        asked = self.connection.execute(_IS_SHARDED, prepare=False)
        self._sharded = asked.fetchone() == (True,)

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        opened = super().get_new_connection(conn_params)
        opened.adapters.register_dumper(HalfVector, HalfVectorDumper)
        return opened
