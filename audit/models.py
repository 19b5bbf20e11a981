"""These tables record erasures, forgettings, indirect exposure and coherence reviews."""

import hmac
from typing import Any

from django.db import models

from recall.models import Case, Chunk, EndUser, Receipt, Source
from recalld_core.db.models import TenantForeignKey, TenantModel
from recalld_core.digests import digest, new_salt


class ErasureKey(TenantModel):
    """This secret hashes the ids of erased subjects. It belongs to the tenant, so an export includes it."""

    secret = models.TextField(default=new_salt)

    def hash(self, subject: str, subject_id: object) -> str:
        return hmac.new(self.secret.encode(), f"{subject}:{subject_id}".encode(), "sha256").hexdigest()


class Erasure(TenantModel):
    """This is the receipt of an erasure.

    It holds counts and recalld's own ids, but no text or caller's id.
    """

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
    """A relay records that a recall returned an answer based on a chunk, directly or through other answers.

    Relays are computed when the receipt is sealed, so that a page of exposure is one index scan. The ids are
    not foreign keys, because a relay outlives an erased chunk.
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
    """A derivation records that an answer drew on a chunk, after the receipt or the answer is deleted.

    Exposure needs it to follow a text through that answer, and `recall.retrieval.staleness` reads it to tell
    whether the answer is private. It holds only recalld's ids, and names no user.
    """

    answer_version_id = models.UUIDField()
    source_id = models.UUIDField()
    version_id = models.UUIDField()
    chunk_id = models.UUIDField()

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["tenant_id", "answer_version_id"], name="derivations_of_answer")]


class Review(TenantModel):
    """A coherence review is a sample of chunks that a person compares with their originals."""

    opened_at = models.DateTimeField()
    opened_by = models.TextField()
    signed_off_at = models.DateTimeField(null=True)
    signed_off_by = models.TextField(blank=True)

    tally: dict[str, int]
    """This counts the review's items by verdict. The functions in `audit.reviews.queries` fill it in."""


class ReviewItem(TenantModel):
    """An item is one sampled chunk of a review. Erasing the chunk's source deletes the item and its note."""

    class Verdict(models.TextChoices):
        RIGHT = "right", "still right"
        OUTDATED = "outdated"
        WRONG = "wrong"
        SKIPPED = "skipped"

    class Reason(models.TextChoices):
        HIGH_USAGE = "high_usage", "often recalled"
        LONG_UNVERIFIED = "long_unverified", "long unverified"
        BADLY_RECEIVED = "badly_received", "badly received"

    class OriginCheck(models.TextChoices):
        PENDING = "pending"
        SAME = "same"
        CHANGED = "changed"
        GONE = "gone"
        FAILED = "failed"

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
    origin_check = models.TextField(
        choices=OriginCheck,
        blank=True,
        default="",
        db_default="",
        help_text="Empty if nothing can be fetched.",
    )
    origin_detail = models.TextField(
        blank=True, default="", db_default="", help_text="The lines that differ, or why the fetch failed."
    )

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
        """Return the digest that a sign-off records.

        Its salt is erased with the item, so it reveals no note.
        """
        covered = (
            *("id", "review_id", "position", "chunk_id", "usage", "bad", "unverified_days", "reasons"),
            *("in_original", "closest", "verdict", "note", "judged_by", "judged_at", "blocked_version"),
        )
        return digest({**{name: getattr(self, name) for name in covered}, "salt": self.chunk.version.salt})


class Forgetting(TenantModel):
    """A forgetting records that some of a person's turns were withdrawn together.

    It holds no text, not even its topic, so nothing in it outlives the erasure of those turns.
    """

    class Origin(models.TextChoices):
        API = "api", "Asked for through the API"
        SPOKEN = "spoken", "Asked for in conversation"
        ERASURE = "erasure", "Caused by the erasure of a turn"

    user = TenantForeignKey(EndUser, null=True, related_name="forgettings")
    case = TenantForeignKey(Case, null=True, related_name="forgettings")
    origin = models.TextField(choices=Origin)
    request_id = models.UUIDField(null=True, help_text="The turn that asked for it, which may be erased.")
    actor = models.TextField()
    at = models.DateTimeField()
    undone_at = models.DateTimeField(null=True)
    undone_by = models.TextField(blank=True)

    class Meta(TenantModel.Meta):
        indexes = [
            models.Index(fields=["tenant_id", "user"], name="forgettings_of_user"),
            models.Index(fields=["tenant_id", "case"], name="forgettings_of_case"),
            models.Index(fields=["tenant_id", "request_id"], name="forgettings_of_request"),
        ]


class ForgottenSource(TenantModel):
    """This is one turn or fact that a forgetting withdrew."""

    class Reason(models.TextChoices):
        STATEMENT = "statement"
        REPLY = "reply"
        ECHO = "echo"
        FACT = "fact"
        REQUEST = "request"

    forgetting = TenantForeignKey(Forgetting, related_name="items")
    source = TenantForeignKey(Source, related_name="forgotten")
    reason = models.TextField(choices=Reason)
    version = models.IntegerField(
        null=True, help_text="The number of the version that an undo restores. Null if none was in use."
    )

    class Meta(TenantModel.Meta):
        indexes = [
            models.Index(fields=["tenant_id", "forgetting"], name="sources_of_forgetting"),
            models.Index(fields=["tenant_id", "source"], name="forgettings_of_source"),
        ]
