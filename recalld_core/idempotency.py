"""Carry out a request only once, however often it is sent with the same idempotency key."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Self, TypeVar, cast

from django.utils import timezone

from recalld_core.actor import ActorLike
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
    elif record.request_digest != idempotency.request_digest:
        raise Conflict.of_field(
            "Idempotency-Key", "This key was already used for another request.", code="idempotency_key_reused"
        )
    return cast("_Result", record.result)


def forget_old_keys() -> None:
    IdempotencyRecord.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()
