"""Carry out a request only once, however often it is sent with the same idempotency key."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self, TypeVar, cast

from django.utils import timezone
from psycopg.types.json import Jsonb

from recalld_core.actor import ActorLike
from recalld_core.db import sql
from recalld_core.db.models import new_id
from recalld_core.digests import sha256
from recalld_core.errors import Conflict
from recalld_core.models import IdempotencyRecord

KEPT_FOR = timedelta(days=7)

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Idempotency:
    key_digest: str
    request_digest: str

    @classmethod
    def of(cls, *, key: str, request: str) -> Self:
        # The key is not stored, so it salts the digest of a request that may later be erased.
        return cls(key_digest=sha256(key), request_digest=sha256(f"{key}\n{request}"))


def once(actor: ActorLike, idempotency: Idempotency | None, work: Callable[[], _Result]) -> _Result:
    """Run `work` and return its result, or return the stored result if this key was used before.

    The result must be JSON made of our ids and numbers, never text. Call this inside `in_tenant`, before
    taking any lock. The record commits with the work, and a concurrent request with the same key waits for
    that commit.
    """
    if idempotency is None:
        return work()
    mine = IdempotencyRecord(
        actor=actor.label, key_digest=idempotency.key_digest, request_digest=idempotency.request_digest
    )
    IdempotencyRecord.objects.bulk_create([mine], ignore_conflicts=True)
    record = IdempotencyRecord.objects.get(actor=actor.label, key_digest=idempotency.key_digest)
    if record.id == mine.id:
        record.result = work()
        record.save(update_fields=["result"])
    return cast("_Result", _result_of(record, idempotency))


def claim(actor: ActorLike, idempotency: Idempotency, result: object) -> sql.Statement:
    """Return a statement that records a result which is known in advance, to be sent with the work's own.

    If the key was used before, it fails with an `IntegrityError`, and `earlier_result` has the first result.
    """
    record = {"id": new_id(), "actor": actor.label, **vars(idempotency)}
    return sql.insertion(
        IdempotencyRecord, [{**record, "result": Jsonb(result), "created_at": timezone.now()}]
    )


def earlier_result(actor: ActorLike, idempotency: Idempotency) -> Any:
    """Return the stored result, or None if the key is unused. Call this inside `in_tenant`."""
    record = IdempotencyRecord.objects.filter(actor=actor.label, key_digest=idempotency.key_digest).first()
    return record and _result_of(record, idempotency)


def _result_of(record: IdempotencyRecord, idempotency: Idempotency) -> Any:
    if record.request_digest != idempotency.request_digest:
        raise Conflict.of_field(
            "Idempotency-Key", "This key was already used for another request.", code="idempotency_key_reused"
        )
    return record.result


def forget_old_keys() -> None:
    IdempotencyRecord.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()
