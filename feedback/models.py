"""These tables hold feedback, what each recall taught, and knowledge gaps."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from pgvector.django import HalfVectorField

from recall.models import STILL, Receipt
from recalld_core.db.models import TenantForeignKey, TenantModel, TenantTable

WITHDRAWN = -1
"""A credit has this `basis` when one of its signals was deleted, so that the next run judges it again."""


class Signal(TenantModel):
    """A signal is one piece of feedback on a recall, given by a caller or inferred from the session."""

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


class Credit(TenantTable):
    """A credit records what one recall taught the runs numbered from `since` up to `until`.

    It is stored once, unless a later signal changes it. Each array has one item for each returned passage.
    """

    pk = models.CompositePrimaryKey("tenant_id", "receipt", "since")
    receipt = TenantForeignKey(Receipt, related_name="credits")
    since = models.IntegerField()
    until = models.IntegerField(default=STILL, help_text="Exclusive.")
    at = models.DateTimeField(help_text="The recall's.")
    teacher_id = models.UUIDField(null=True, help_text="Whose weekly allowance it spends.")
    live = models.BooleanField(help_text="False for a member's own recall, which only teaches.")
    failed_id = models.UUIDField(null=True, help_text="The recall that this one rephrased with success.")
    basis = models.BigIntegerField(default=0, help_text="A checksum of the signals that it was judged by.")

    passage_ids = ArrayField(models.UUIDField())
    marks = ArrayField(models.SmallIntegerField(), help_text="1 where it went well, -1 badly, or else 0.")
    votes = ArrayField(models.SmallIntegerField(), help_text="The marks within the teacher's allowance.")
    weights = ArrayField(models.IntegerField(), help_text="In thousandths.")
    cues = ArrayField(models.SmallIntegerField(), help_text="Flags for the queries that became its cues.")

    class Meta(TenantTable.Meta):
        indexes = [
            models.Index(fields=["tenant_id", "since", "receipt"], name="credits_of_run"),
            models.Index(
                fields=["tenant_id", "until", "receipt"],
                condition=models.Q(until__lt=STILL),
                name="credits_revised",
            ),
            models.Index(
                fields=["tenant_id", "receipt"],
                condition=models.Q(basis=WITHDRAWN, until=STILL),
                name="credits_withdrawn",
            ),
            models.Index(fields=["tenant_id", "teacher_id", "at"], name="credits_of_teacher"),
            models.Index(
                fields=["tenant_id", "failed_id"],
                condition=models.Q(failed_id__isnull=False),
                name="credits_of_failed_recall",
            ),
        ]


class QueryVector(TenantTable):
    """This holds a recall's query embedded again, if its receipt has no vector from the current embedder."""

    pk = models.CompositePrimaryKey("tenant_id", "receipt", "embedder")
    receipt = TenantForeignKey(Receipt, related_name="query_vectors")
    embedder = models.TextField()
    embedding = HalfVectorField(null=True, help_text="Null if the embedder rejected the text.")


class Gap(TenantModel):
    """A gap is a group of queries with similar meaning that found nothing or got bad feedback."""

    count = models.IntegerField(default=0)
    leader_id = models.UUIDField(help_text="Its earliest recall, with which new queries are compared.")
    last_at = models.DateTimeField()
    reviewed_at = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)
    archived_match_id = models.UUIDField(null=True, help_text="A passage, which may since have been erased.")
    archived_similarity = models.FloatField(null=True)

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["tenant_id", "closed_at", "last_at"], name="open_gaps")]


class GapQuery(TenantTable):
    pk = models.CompositePrimaryKey("tenant_id", "receipt")
    receipt = TenantForeignKey(Receipt, related_name="gap_queries")
    gap = TenantForeignKey(Gap, related_name="queries")
    at = models.DateTimeField(help_text="The recall's.")
    only_echoes = models.BooleanField(
        default=False, help_text="The recall found nothing but the question itself, or earlier replies to it."
    )

    class Meta(TenantTable.Meta):
        indexes = [models.Index(fields=["tenant_id", "gap", "at"], name="queries_of_gap")]
