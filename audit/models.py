import hmac
from typing import Any

from django.db import models

from recall.models import Chunk, Receipt
from recalld_core.db.models import TenantForeignKey, TenantModel
from recalld_core.digests import digest, new_salt


class ErasureKey(TenantModel):
    """What an erased id is hashed with. It is the tenant's own, so it travels with an export."""

    secret = models.TextField(default=new_salt)

    def hash(self, subject: str, subject_id: object) -> str:
        return hmac.new(self.secret.encode(), f"{subject}:{subject_id}".encode(), "sha256").hexdigest()


class Erasure(TenantModel):
    """The receipt of an erasure. It holds counts and our own ids: no text, and no caller's id."""

    class Subject(models.TextChoices):
        USER = "user"
        CASE = "case"
        SOURCE = "source"

    class Status(models.TextChoices):
        PREVIEW = "preview"
        QUEUED = "queued"
        DONE = "done"
        REFUSED = "refused"
        FAILED = "failed"

    subject = models.TextField(choices=Subject)
    subject_hash = models.TextField()
    status = models.TextField(choices=Status, default=Status.QUEUED)
    error = models.TextField(blank=True)
    actor = models.TextField()
    requested_at = models.DateTimeField()
    erased_at = models.DateTimeField(null=True)
    counts = models.JSONField(default=dict)
    survives = models.JSONField(default=dict)
    entry = models.BigIntegerField(null=True, help_text="The sequence of the entry that holds its digest.")

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["tenant_id", "subject_hash"], name="erasures_of_subject")]

    def digest(self) -> str:
        covered = ("id", "subject", "subject_hash", "status", "actor", "requested_at", "erased_at")
        fields: dict[str, Any] = {name: getattr(self, name) for name in covered}
        return digest({**fields, "counts": self.counts, "survives": self.survives})


class Relay(TenantModel):
    """A recall returned an answer that was based on a chunk, directly or through other answers.

    Worked out when the receipt is sealed, so that a page of exposure is a walk along an index.
    Plain ids, like a hit's.
    """

    receipt = TenantForeignKey(Receipt, related_name="relays")
    answer_id = models.UUIDField(help_text="The source of the answer.")
    source_id = models.UUIDField()
    version_id = models.UUIDField()
    chunk_id = models.UUIDField()

    class Meta(TenantModel.Meta):
        indexes = [
            models.Index(fields=["tenant_id", "receipt"], name="relays_of_receipt"),
            models.Index(fields=["tenant_id", "source_id", "receipt"], name="relays_of_source"),
            models.Index(fields=["tenant_id", "version_id", "receipt"], name="relays_of_version"),
        ]


class Derivation(TenantModel):
    """An answer drew on a chunk. It is stored when the receipt or the answer that showed this is deleted.

    Exposure needs it to follow a text through that answer. It holds our own ids, and names no user.
    """

    answer_version_id = models.UUIDField()
    source_id = models.UUIDField()
    version_id = models.UUIDField()
    chunk_id = models.UUIDField()

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["tenant_id", "answer_version_id"], name="derivations_of_answer")]


class Review(TenantModel):
    """A coherence review: a sample of chunks for a person to hold against their originals."""

    opened_at = models.DateTimeField()
    opened_by = models.TextField()
    signed_off_at = models.DateTimeField(null=True)
    signed_off_by = models.TextField(blank=True)

    tally: dict[str, int]
    """Its items by verdict. The queries add it."""


class ReviewItem(TenantModel):
    """One sampled chunk. It goes, with its note, when its source is erased."""

    class Verdict(models.TextChoices):
        RIGHT = "right", "still right"
        OUTDATED = "outdated"
        WRONG = "wrong"
        SKIPPED = "skipped"

    class Reason(models.TextChoices):
        HIGH_USAGE = "high_usage", "often recalled"
        LONG_UNVERIFIED = "long_unverified", "long unverified"
        BADLY_RECEIVED = "badly_received", "badly received"

    BLOCKING = (Verdict.OUTDATED, Verdict.WRONG)

    review = TenantForeignKey(Review, related_name="items")
    position = models.IntegerField(help_text="From 0, the weightiest first.")
    chunk = TenantForeignKey(Chunk, related_name="review_items")
    usage = models.IntegerField(help_text="Recalls that went well, when it was sampled.")
    bad = models.IntegerField(help_text="Recalls that went badly, when it was sampled.")
    unverified_days = models.IntegerField()
    reasons = models.JSONField(default=list)

    in_original = models.BooleanField(null=True, help_text="Null until the original has been given.")
    closest = models.TextField(blank=True, help_text="The stretch of the original that is most like it.")

    verdict = models.TextField(choices=Verdict, blank=True)
    note = models.TextField(blank=True)
    judged_by = models.TextField(blank=True)
    judged_at = models.DateTimeField(null=True)
    blocked_version = models.IntegerField(
        null=True, help_text="The number of the version that the verdict keeps out of use."
    )

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["tenant_id", "review", "position"], name="one_position")
        ]
        indexes = [models.Index(fields=["tenant_id", "chunk"], name="review_items_of_chunk")]

    def digest(self) -> str:
        """What a sign-off vouches for. The salt is erased with the item, so the digest betrays no note."""
        covered = (
            *("id", "review_id", "position", "chunk_id", "usage", "bad", "unverified_days", "reasons"),
            *("in_original", "closest", "verdict", "note", "judged_by", "judged_at", "blocked_version"),
        )
        return digest({**{name: getattr(self, name) for name in covered}, "salt": self.chunk.version.salt})
