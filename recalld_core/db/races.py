"""Run work again after it has lost a race with an erasure or with a merge of users."""

from collections.abc import Callable
from typing import TypeVar

from django.db import DatabaseError, connection
from psycopg.errors import DeadlockDetected, ForeignKeyViolation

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
