"""The registry through which an app takes part in erasure, and the lock that keeps erasure out of its way.

An app that derives data from recalls registers an `ErasurePart` in its `erasure` module.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol
from uuid import UUID

from django.db import connection

from recalld_core.db.isolation import current_tenant


class ForgetRecalls(Protocol):
    def __call__(self, recall_ids: Collection[UUID], *, keep_times: bool) -> None:
        """Remove what the app derived from these recalls, just before their receipts are deleted.

        The caller holds the erasure lock. `keep_times` is true when the receipts have only passed their
        retention, and the app may then remember when a passage was last recalled.
        """


@dataclass(frozen=True, kw_only=True)
class ErasurePart:
    count: Callable[[Collection[UUID]], dict[str, int]]
    """This counts the app's rows that go with the given recalls, for the erasure's receipt."""
    forget_recalls: ForgetRecalls


_parts: list[ErasurePart] = []


def register(part: ErasurePart) -> None:
    _parts.append(part)


def erasure_parts() -> list[ErasurePart]:
    return list(_parts)


def take_erasure_lock() -> None:
    """Take the tenant's erasure lock until the transaction ends. Take it before any other lock.

    An erasure holds this lock, and so does all work that an erasure must not interrupt, such as a step of
    a scoring run or the placing of a legal hold.
    """
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [f"learning {current_tenant()}"]
        )
