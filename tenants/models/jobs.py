from django.db import models
from django.utils import timezone

from tenants.models.base import new_id
from tenants.models.tenant import Tenant


class Job(models.Model):
    """Background work. The table is shared, so a row holds kinds, ids, counts and codes: never text."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    class Priority(models.IntegerChoices):
        PROMPT = 0
        BULK = 1
        BACKGROUND = 2

    UNFINISHED = (Status.QUEUED, Status.RUNNING)

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="jobs")
    kind = models.TextField()
    actor = models.TextField()
    status = models.TextField(choices=Status, default=Status.QUEUED)
    priority = models.SmallIntegerField(choices=Priority)
    params = models.JSONField(default=dict, help_text="What to do, and where the last slice stopped.")
    progress = models.FloatField(default=0, help_text="From 0 to 1.")
    counts = models.JSONField(default=dict)
    attempts = models.PositiveSmallIntegerField(default=0, help_text="Tries since the last good slice.")
    error = models.TextField(blank=True)
    run_after = models.DateTimeField(help_text="When it is next due; during a slice, the end of its lease.")
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["run_after"], condition=models.Q(finished_at=None), name="unfinished_jobs")
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.id}"
