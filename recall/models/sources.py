"""The tables of sources and their versions, and the rules for each kind of source."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from recall.models.scopes import Scope, ScopeKey, Session
from recalld_core import digests
from recalld_core.db.models import TenantForeignKey, TenantModel, TenantTable

USER, ASSISTANT = "user", "assistant"
PAIR = "exchange"
"""The role of a turn that holds a question and its answer."""
USER_ROLES = (USER, "human", "customer")
ASKING_ROLES, ANSWERING_ROLES = (*USER_ROLES, PAIR), (ASSISTANT, PAIR)
NOTE = "note"
"""The role of a turn that staff added to a case for their colleagues."""
FACT = "fact"
"""The role of every version of a fact."""
SUMMARY = "summary"
"""The role of every version of a summary's line."""
MAX_FACT_CHARS = 500

DEFAULT_COLLECTION = "default"


@dataclass(frozen=True, kw_only=True)
class Content:
    address: ScopeKey = field(default_factory=ScopeKey)
    collection: str = DEFAULT_COLLECTION
    external_id: str | None = None
    text: str = ""
    outline: Sequence[Sequence[Any]] = ()
    sha256: str = ""
    parser: str | None = ""
    encoding: str = ""
    warnings: Sequence[str] = field(default_factory=list)
    title: str = ""
    origin: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    occurred_at: datetime
    expires_at: datetime | None = None
    turn: dict[str, Any] | None = None
    role: str = ""
    speaker: str = ""
    indexed: bool = True

    @property
    def unread(self) -> bool:
        """Return whether this is a file that has not been parsed, or could not be.

        Other documents have text.
        """
        return self.turn is None and not self.text

    def with_text_of(self, other: "Content") -> "Content":
        return replace(self, text=other.text, outline=other.outline, sha256=other.sha256, **other.reading())

    def reading(self) -> dict[str, Any]:
        """Return the fields that say how a file was read. A change to these alone makes no new version."""
        return {"parser": self.parser, "encoding": self.encoding, "warnings": list(self.warnings)}

    def columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in CONTENT_COLUMNS}

    def digest_fields(self) -> dict[str, Any]:
        ignored = dict.fromkeys(self.reading())
        return {**self.columns(), **ignored, **vars(self.address), "text": digests.sha256(self.text)}

    def text_digests(self) -> set[str]:
        """Return the digests of the file's bytes and of its text.

        Saving a file again changes only the first.
        """
        return {self.sha256} if self.unread else {self.sha256, digests.sha256(self.text)}

    def same_as(self, other: "Content") -> bool:
        # Digests are compared because == would treat 1 and true in metadata as the same value.
        return digests.digest(self.digest_fields()) == digests.digest(other.digest_fields())


CONTENT_COLUMNS = tuple(each.name for each in fields(Content) if each.name != "address")
"""The fields of `Content` that a version stores under the same names."""


@dataclass(frozen=True, kw_only=True)
class KindRules:
    """The ways in which writing, indexing and searching treat one kind of source."""

    needs_owner: bool
    """The source must belong to a user or a case, and cannot be shared with the whole tenant."""
    conversational: bool
    """The source takes a place in a session, and is ranked together with the turns around it."""
    masked: bool
    """Secrets in the text are masked before it is embedded or recalled."""
    editable: bool
    """New text is a new edition: it gets a new date, and it brings back a source that a key withdrew.

    Otherwise new text is a correction of something that happened once.
    """
    named_like_a_file: bool
    """A new source is refused if it looks like an unrestricted duplicate of a restricted one."""


class Source(TenantModel):
    """A document, a turn, a fact about a user, or one line of a summary.

    Its text is in its versions. Lock this row before adding or changing a version.
    """

    class Kind(models.TextChoices):
        DOCUMENT = "document"
        TURN = "turn"
        FACT = "fact"
        SUMMARY = "summary"

    class Category(models.TextChoices):
        """What a fact is about, which decides when a recall includes it."""

        INSTRUCTION = "instruction"
        SAFETY = "safety"
        PREFERENCE = "preference"
        PERSONAL = "personal"
        PRIVATE = "private"

    class State(models.TextChoices):
        ACTIVE = "active"
        ARCHIVED = "archived"
        WITHDRAWN = "withdrawn"
        BLOCKED = "blocked"

    OUT_OF_USE = (State.WITHDRAWN, State.BLOCKED)
    DRAWN_FROM_TURNS = (Kind.FACT, Kind.SUMMARY)
    """Sources of these kinds are not counted, listed unless asked for, or archived."""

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
    category = models.TextField(choices=Category, blank=True, default="", help_text="Only a fact has one.")
    noticed_in = TenantForeignKey(
        "self", null=True, related_name="facts", help_text="The turn in which a user stated this fact."
    )
    suspended = models.BooleanField(
        default=False, help_text="The fact was withdrawn because of its turn, and will return with it."
    )
    provenance = models.JSONField(
        null=True, help_text="If a language model wrote it: `model`, `prompt_version`, `quote` and `cites`."
    )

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
            models.Index(
                fields=["tenant_id", "noticed_in"],
                condition=Q(noticed_in__isnull=False),
                name="facts_of_turn",
            ),
        ]

    @property
    def rules(self) -> KindRules:
        return KINDS[self.kind]

    @property
    def is_namesake(self) -> bool:
        """Return whether a merge of users set this source beside another one that its external id means."""
        return self.namespace == self.id.hex

    @property
    def session_name(self) -> str | None:
        """Return the caller's id of the session, unless the turn was moved.

        The id of a moved turn's session may name its former user.
        """
        return self.session.external_id if self.session and not self.in_former_session else None


KINDS: dict[str, KindRules] = {
    Source.Kind.DOCUMENT: KindRules(
        needs_owner=False, conversational=False, masked=False, editable=True, named_like_a_file=True
    ),
    Source.Kind.TURN: KindRules(
        needs_owner=True, conversational=True, masked=True, editable=False, named_like_a_file=False
    ),
    Source.Kind.FACT: KindRules(
        needs_owner=True, conversational=False, masked=True, editable=False, named_like_a_file=False
    ),
    Source.Kind.SUMMARY: KindRules(
        needs_owner=True, conversational=False, masked=True, editable=False, named_like_a_file=False
    ),
}
"""The rules of each kind of source. A new kind needs a value in the `Source.Kind` enum and a row here."""
MASKED_KINDS = [str(kind) for kind, rules in KINDS.items() if rules.masked]
CONVERSATIONAL_KINDS = [str(kind) for kind, rules in KINDS.items() if rules.conversational]


class Version(TenantModel):
    """One state of a source. Once it has its text, only its status, validity and `Content.reading` change.

    A version is numbered when it is accepted, and becomes valid when it is fully indexed. If it is superseded
    or withdrawn before then, it is `ready` with no `valid_from`, which means stored but never recalled.
    """

    class Status(models.TextChoices):
        PENDING = "pending"
        READY = "ready"
        FAILED = "failed"

    CURRENT = Q(valid_from__isnull=False, valid_until=None)
    UNREAD = Q(length=0, turn__isnull=True)
    """This matches a file that has not been parsed, or could not be."""

    source = TenantForeignKey(Source, related_name="versions")
    number = models.IntegerField()
    scope = TenantForeignKey(Scope, cascade=False, related_name="versions")
    collection = models.TextField()
    external_id = models.TextField(null=True)  # noqa: DJ001
    text = models.TextField(blank=True)
    outline = models.JSONField(default=list, help_text="A file's sections, each as [start, page, heading].")
    length = models.IntegerField(help_text="Of the text, in characters, to plan work without reading it.")
    sha256 = models.TextField(help_text="Of the bytes as they were submitted.")
    parser = models.TextField(  # noqa: DJ001
        null=True, help_text="What read the file. Empty if text was sent, and null if 1.0.0 stored it."
    )
    encoding = models.TextField(blank=True, default="", db_default="", help_text="As the caller named it.")
    warnings = ArrayField(models.TextField(), default=list, db_default=[], help_text="What was left out.")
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
            models.Index(
                fields=["tenant_id", "scope", "sha256"], condition=Q(turn__isnull=False), name="turns_by_text"
            ),
            models.Index(fields=["tenant_id", "valid_from"], name="versions_by_validity"),
            models.Index(
                fields=["tenant_id", "occurred_at"],
                condition=Q(role__in=ANSWERING_ROLES),
                name="answers_by_time",
            ),
            models.Index(fields=["tenant_id", "scope"], condition=Q(role=FACT), name="facts_of_scope"),
            models.Index(fields=["tenant_id", "scope"], condition=Q(role=SUMMARY), name="summary_of_scope"),
            models.Index(
                fields=["tenant_id", "scope", "expires_at"],
                condition=Q(expires_at__isnull=False),
                name="versions_that_expire",
            ),
        ]

    @property
    def content(self) -> Content:
        return Content(address=self.scope.address, **{name: getattr(self, name) for name in CONTENT_COLUMNS})


class Upload(TenantModel):
    """A file's bytes, kept only while an unread version with this `sha256` waits for them."""

    source = TenantForeignKey(Source, related_name="uploads")
    name = models.TextField()
    sha256 = models.TextField()
    content = models.BinaryField()

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["tenant_id", "source"], name="uploads_of_source")]


class Citation(TenantModel):
    """Records that an answer was based on a recall.

    It has no foreign key, as the receipt may be erased first.
    """

    version = TenantForeignKey(Version, related_name="citations")
    receipt_id = models.UUIDField()

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["tenant_id", "version", "receipt_id"], name="one_citation")
        ]
        indexes = [models.Index(fields=["tenant_id", "receipt_id"], name="citations_of_receipt")]


class Confirmation(TenantTable):
    """The time when a sync or `ingest` last found a document to be current.

    Expiry counts its days from then.
    """

    pk = models.CompositePrimaryKey("tenant_id", "source")
    source = TenantForeignKey(Source, related_name="confirmations")
    at = models.DateTimeField()
    folder = models.TextField(blank=True, help_text="The folder that `ingest` read it from, as a file URL.")


def versions_in_full() -> QuerySet[Version]:
    return Version.objects.select_related("source__session", "scope__user", "scope__case")


def latest_versions() -> QuerySet[Version]:
    return versions_in_full().filter(number=F("source__latest"))


def latest_by_source(source_ids: Iterable[UUID | None], *deferred: str) -> dict[UUID | None, Version]:
    """Return the latest version of each source that is stored, without reading its `deferred` columns."""
    found = latest_versions().filter(source_id__in=set(filter(None, source_ids))).defer(*deferred)
    return {version.source_id: version for version in found}
