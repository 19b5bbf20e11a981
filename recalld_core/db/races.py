"""Settle races with an erasure or a merge of users, by running work again or by keeping merges out."""

from collections.abc import Callable
from typing import TypeVar

from django.db import DatabaseError, connection
from psycopg.errors import DeadlockDetected, ForeignKeyViolation

from recalld_core.db.isolation import current_tenant

MAX_ATTEMPTS = 5

_Result = TypeVar("_Result")


def retry_if_overtaken(work: Callable[[], _Result]) -> _Result:
    """Run `work`, and run it again after a deadlock, or if a row that it referred to was deleted meanwhile.

    `work` must open its own transaction, and store nothing before its last one. Foreign keys lock rows in an
    order of their own, so no order of locking avoids every deadlock.
    """
    for _ in range(MAX_ATTEMPTS - 1):
        try:
            return work()
        except DatabaseError as error:
            overtaken = isinstance(error.__cause__, DeadlockDetected | ForeignKeyViolation)
            if connection.in_atomic_block or not overtaken:
                raise
    return work()


def take_merge_lock(*, shared: bool) -> None:
    """Take the tenant's merge lock until the transaction ends. Take it before any lock on a row.

    A merge holds it alone. Work that reads a user's memory and then acts on it shares the lock.
    """
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(hashtextextended(%s, 0))", [f"merge {current_tenant()}"])
