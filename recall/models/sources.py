from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from recall.drafts import Content
from recall.models.parties import Scope, Session
from recall.turns import ANSWERING_ROLES
from recalld_core.db.models import TenantForeignKey, TenantModel


class Source(TenantModel):
    """A document or a turn. What it says is in its versions; lock this row to add or change one."""

    class Kind(models.TextChoices):
        DOCUMENT = "document"
        TURN = "turn"

    class State(models.TextChoices):
        ACTIVE = "active"
        ARCHIVED = "archived"
        WITHDRAWN = "withdrawn"
        BLOCKED = "blocked"

    OUT_OF_USE = (State.WITHDRAWN, State.BLOCKED)

    kind = models.TextField(choices=Kind)
    collection = models.TextField()
    external_id = models.TextField(null=True)  # noqa: DJ001 - nulls never clash in a unique index
    home = models.UUIDField(help_text="Within which `external_id` is unique: a case, a user or NOBODY.")
    namespace = models.TextField(
        blank=True,
        default="",
        help_text="Tells apart the users and sessions of one home that use the same id.",
    )
    session = TenantForeignKey(Session, null=True, cascade=False, related_name="turns")
    position = models.IntegerField(null=True, help_text="A turn's place in its session, from 0.")
    in_former_session = models.BooleanField(
        default=False, help_text="The turn was moved away from the user in whose session it was said."
    )
    latest = models.IntegerField(default=0, help_text="The number of the latest accepted version.")
    state = models.TextField(choices=State, default=State.ACTIVE)
    pinned = models.BooleanField(default=False)
    blocked_digests = ArrayField(
        models.TextField(), default=list, help_text="Texts that a member withdrew, corrected or judged wrong."
    )
    created_at = models.DateTimeField(default=timezone.now)

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(
                fields=["tenant_id", "collection", "external_id", "home", "namespace"], name="one_external_id"
            )
        ]
        indexes = [
            models.Index(fields=["tenant_id", "session", "position"], name="turns_of_session"),
            models.Index(
                fields=["tenant_id", "external_id", "home"],
                condition=Q(kind="document", external_id__isnull=False),
                name="documents_by_id",
            ),
        ]

    @property
    def session_name(self) -> str | None:
        """A moved turn keeps its place among its neighbours, but a session's id may say whose it was."""
        return self.session.external_id if self.session and not self.in_former_session else None


class Version(TenantModel):
    """One state of a source. Only its status and its validity ever change, once it has its text.

    It is numbered when accepted, and valid once it is whole. One that was overtaken or withdrawn
    before then is `ready` with no `valid_from`: stored, but never served.
    """

    class Status(models.TextChoices):
        PENDING = "pending"
        READY = "ready"
        FAILED = "failed"

    CURRENT = Q(valid_from__isnull=False, valid_until=None)
    UNREAD = Q(length=0, turn__isnull=True)
    """A file that has not been parsed, or could not be."""

    source = TenantForeignKey(Source, related_name="versions")
    number = models.IntegerField()
    scope = TenantForeignKey(Scope, cascade=False, related_name="versions")
    collection = models.TextField()
    external_id = models.TextField(null=True)  # noqa: DJ001
    text = models.TextField(blank=True)
    outline = models.JSONField(default=list, help_text="A file's sections, each as [start, page, heading].")
    length = models.IntegerField(help_text="Of the text, in characters, to plan work without reading it.")
    sha256 = models.TextField(help_text="Of the bytes as they were submitted.")
    title = models.TextField(blank=True)
    origin = models.TextField(blank=True)
    metadata = models.JSONField(default=dict)
    occurred_at = models.DateTimeField()
    expires_at = models.DateTimeField(null=True)
    turn = models.JSONField(null=True, help_text="A turn as it was sent.")
    role = models.TextField(blank=True)
    speaker = models.TextField(blank=True)
    indexed = models.BooleanField(default=True)

    actor = models.TextField()
    accepted_at = models.DateTimeField()
    salt = models.TextField()

    status = models.TextField(choices=Status, default=Status.PENDING)
    error = models.TextField(blank=True)
    chunk_count = models.IntegerField(null=True, help_text="Null until it has been cut.")
    valid_from = models.DateTimeField(null=True)
    valid_until = models.DateTimeField(null=True, help_text="Exclusive.")

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["tenant_id", "source", "number"], name="one_version_number"),
            models.UniqueConstraint(
                fields=["tenant_id", "source"],
                condition=Q(valid_from__isnull=False, valid_until=None),
                name="one_current_version",
            ),
        ]
        indexes = [
            models.Index(fields=["tenant_id", "scope", "valid_from"], name="versions_of_scope"),
            models.Index(
                fields=["tenant_id", "scope", "valid_until"],
                condition=Q(valid_until__isnull=False),
                name="versions_that_ended",
            ),
            models.Index(
                fields=["tenant_id", "accepted_at"], condition=Q(turn__isnull=False), name="turns_by_time"
            ),
            models.Index(fields=["tenant_id", "valid_from"], name="versions_by_validity"),
            models.Index(
                fields=["tenant_id", "occurred_at"],
                condition=Q(role__in=ANSWERING_ROLES),
                name="answers_by_time",
            ),
            models.Index(
                fields=["tenant_id", "scope", "expires_at"],
                condition=Q(expires_at__isnull=False),
                name="versions_that_expire",
            ),
        ]

    @property
    def content(self) -> Content:
        return Content(address=self.scope.address, **{name: getattr(self, name) for name in Content.COLUMNS})


class Upload(TenantModel):
    """A file's bytes, kept only while an unread version with this `sha256` waits for them."""

    source = TenantForeignKey(Source, related_name="uploads")
    name = models.TextField()
    sha256 = models.TextField()
    content = models.BinaryField()

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["tenant_id", "source"], name="uploads_of_source")]


class Citation(TenantModel):
    """An answer was based on a recall. A plain id, since the receipt may be erased before the answer."""

    version = TenantForeignKey(Version, related_name="citations")
    receipt_id = models.UUIDField()

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["tenant_id", "version", "receipt_id"], name="one_citation")
        ]
        indexes = [models.Index(fields=["tenant_id", "receipt_id"], name="citations_of_receipt")]
