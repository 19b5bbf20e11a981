from django.contrib.postgres.fields import ArrayField
from django.db import models

from recall.models import Receipt
from recalld_core.db.models import TenantForeignKey, TenantModel


class Signal(TenantModel):
    """One piece of feedback on a recall, given by a caller or inferred from the session."""

    class Kind(models.TextChoices):
        HELPFUL = "helpful"
        UNHELPFUL = "unhelpful"
        FOLLOW_UP = "follow_up"
        CORRECTION = "correction"
        REPHRASE = "rephrase"
        ABANDONED = "abandoned"

    THUMBS = (Kind.HELPFUL, Kind.UNHELPFUL)
    BAD = (Kind.UNHELPFUL, Kind.CORRECTION, Kind.REPHRASE, Kind.ABANDONED)

    receipt = TenantForeignKey(Receipt, related_name="signals")
    kind = models.TextField(choices=Kind)
    inferred = models.BooleanField(default=False)
    actor = models.TextField()
    slot = models.TextField(help_text="`thumb`, `inferred` or the kind. An actor has one signal in each.")
    at = models.DateTimeField()
    chunk_ids = ArrayField(models.UUIDField(), help_text="The hits that it applies to.")
    named = models.BooleanField(default=False, help_text="Whether the caller chose those hits.")
    strength = models.FloatField(default=1, help_text="A little over 1 in a longer session.")
    comment = models.TextField(blank=True)

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(
                fields=["tenant_id", "receipt", "actor", "slot"], name="one_signal_a_slot"
            )
        ]
        indexes = [models.Index(fields=["tenant_id", "at"], name="signals_by_time")]
