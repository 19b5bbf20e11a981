import hmac
from typing import Any

from django.db import models

from recalld_core.db.models import TenantModel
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
