"""The tables that hold what was learned from feedback.

The `feedback` app writes them, and search reads them.
"""

from typing import Self

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q, QuerySet, Subquery
from pgvector.django import HalfVectorField

from recall.models.passages import Passage
from recalld_core.db.models import TenantForeignKey, TenantModel, TenantTable

STILL = 2**31 - 1
"""A row has this `until` as long as no later run has replaced it."""


class HalfVectorsField(models.TextField[str | None, str | None]):
    """An array of vectors that only SQL reads. psycopg does not know the type, and returns it as text."""

    def db_type(self, connection: object) -> str:
        return "halfvec[]"


class Run(TenantModel):
    """One scoring of feedback.

    It builds on the run before it, or after a rollback on the run that is in force.
    """

    class Stage(models.TextChoices):
        INFER_FROM_RECALLS = "infer_from_recalls"
        INFER_FROM_TURNS = "infer_from_turns"
        FOLLOW_ROLLBACK = "follow_rollback"
        CREDIT = "credit"
        CREDIT_LATE_SIGNALS = "credit_late_signals"
        TAKE_BACK = "take_back"
        LEARN = "learn"
        FIND_ASKERS = "find_askers"
        SHAPE = "shape"
        CHECK = "check"
        REVIEW_GAPS = "review_gaps"
        PUBLISH = "publish"
        DONE = "done"

    number = models.IntegerField()
    cutoff = models.DateTimeField(help_text="It covers what was recorded up to this time.")
    embedder = models.TextField()
    stage = models.TextField(choices=Stage, default=Stage.INFER_FROM_RECALLS)
    bookmark = models.JSONField(null=True, help_text="Where the stage's last step stopped.")
    finished_at = models.DateTimeField(null=True)
    in_force = models.BooleanField(default=False)
    rolled_back = models.BooleanField(default=False, help_text="Whether an owner went back to before it.")
    kept = models.BooleanField(default=True, help_text="Whether its lessons are still stored.")
    counts = models.JSONField(default=dict)
    replay = models.JSONField(default=dict)
    refusal = models.TextField(blank=True, help_text="Why it was not put in force.")
    moves = models.JSONField(
        default=dict, help_text="The change in `capped_score` of the passages that moved most."
    )

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["tenant_id", "number"], name="one_run_number"),
            models.UniqueConstraint(
                fields=["tenant_id"], condition=Q(in_force=True), name="one_run_in_force"
            ),
        ]

    @classmethod
    def number_in_force(cls) -> int:
        """Give the number of the run in force, or 0 if there is none."""
        return cls.objects.filter(in_force=True).values_list("number", flat=True).first() or 0


class Lesson(TenantTable):
    """What feedback has taught about one passage, valid for the runs numbered from `since` up to `until`.

    A run writes rows only for passages whose feedback changed, and search ignores them until the run is in
    force.
    """

    pk = models.CompositePrimaryKey("tenant_id", "passage", "since")
    passage = TenantForeignKey(Passage, related_name="lessons")
    scope_id = models.UUIDField()
    since = models.IntegerField()
    until = models.IntegerField(default=STILL, help_text="Exclusive.")

    count = models.IntegerField(help_text="Recalls that returned it and went well.")
    bad_count = models.IntegerField()
    week = models.IntegerField(help_text="When `score` and `capped_score` had these values.")
    score = models.FloatField()
    capped_score = models.FloatField(
        help_text="The score with each user counted once a week. Ranking uses this."
    )
    recalled_at = ArrayField(models.DateTimeField(), help_text="The latest few times, newest first.")
    recalled_by = ArrayField(
        models.IntegerField(), default=list, help_text="For each of those times, a checksum of who asked."
    )

    embedder = models.TextField()
    weight = models.BigIntegerField(help_text="Of all its credits, in thousandths.")
    query_sum = models.BinaryField(help_text="The weighted sum of the credited queries.")
    cued_by = models.JSONField(help_text="Which recall each cue came from.")

    # Search compares the query with these fields, which are computed from the three fields above.
    shifted = HalfVectorField(null=True)
    window = models.SmallIntegerField(null=True, help_text="Which one was shifted, if it has several.")
    cues = HalfVectorsField(null=True)
    query_centroid = HalfVectorField(
        null=True, help_text="The direction of its queries, if they weigh enough."
    )

    class Meta(TenantTable.Meta):
        indexes = [
            models.Index(fields=["tenant_id", "since", "passage"], name="lessons_of_run"),
            models.Index(fields=["tenant_id", "until"], name="lessons_replaced"),
            models.Index(
                fields=["tenant_id", "scope_id", "until"],
                condition=Q(query_centroid__isnull=False),
                name="lessons_with_a_centroid",
            ),
        ]

    @classmethod
    def in_force(cls) -> QuerySet[Self]:
        number = Subquery(Run.objects.filter(in_force=True).values("number"))
        return cls.objects.filter(since__lte=number, until__gt=number)
