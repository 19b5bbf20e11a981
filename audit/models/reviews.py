from django.db import models

from recall.models import Chunk
from recalld_core.db.models import TenantForeignKey, TenantModel
from recalld_core.digests import digest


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
