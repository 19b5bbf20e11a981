"""The tables that search reads. Their rows are derived from versions, and are deleted with their source."""

from django.db import models
from pgvector.django import HalfVectorField

from recall.models.scopes import Scope
from recall.models.sources import Source, Version
from recalld_core.db.models import TenantForeignKey, TenantModel, TenantTable


class Passage(TenantModel):
    """The text of a chunk.

    Successive versions of a source share a passage as long as its text is unchanged.
    """

    source = TenantForeignKey(Source, related_name="passages")
    scope = TenantForeignKey(Scope, cascade=False, related_name="passages")
    digest = models.TextField()
    # This repeats part of the version's text. Otherwise Postgres would decompress a long version for each
    # hit.
    text = models.TextField()
    speaker = models.TextField(blank=True)
    length = models.IntegerField(help_text="In keyword terms.")
    live = models.BooleanField(help_text="In a current version, and not archived.")

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["tenant_id", "source", "scope", "digest"], name="one_passage")
        ]
        indexes = [models.Index(fields=["tenant_id", "scope", "live"], name="passages_of_scope")]


class Chunk(TenantModel):
    """The position of a passage in one version of its source."""

    version = TenantForeignKey(Version, related_name="chunks")
    passage = TenantForeignKey(Passage, related_name="chunks")
    start = models.IntegerField()
    end = models.IntegerField()
    page = models.IntegerField(null=True)
    heading = models.TextField(blank=True)

    class Meta(TenantModel.Meta):
        indexes = [
            models.Index(fields=["tenant_id", "version", "start"], name="chunks_of_version"),
            models.Index(fields=["tenant_id", "passage"], name="chunks_of_passage"),
        ]


class ArchivePeriod(TenantModel):
    passage = TenantForeignKey(Passage, related_name="archive_periods")
    since = models.DateTimeField()
    until = models.DateTimeField(null=True, help_text="Exclusive.")

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["tenant_id", "passage"], name="archive_periods_of_passage")]


class Vector(TenantTable):
    """The unit vector of one window of a passage.

    Only `live` ever changes, since an update re-inserts into HNSW.
    """

    pk = models.CompositePrimaryKey("tenant_id", "passage", "embedder", "window")
    passage = TenantForeignKey(Passage, related_name="vectors")
    embedder = models.TextField()
    window = models.SmallIntegerField()
    scope_id = models.UUIDField()
    live = models.BooleanField()
    embedding = HalfVectorField()

    class Meta(TenantTable.Meta):
        indexes = [
            models.Index(fields=["tenant_id", "scope_id", "embedder", "live"], name="vectors_of_scope")
        ]


class Posting(TenantTable):
    """Records that a term occurs in a passage. A B-tree is used, because row-level security rules out GIN.

    In the database the key also includes the other three columns, so that a search reads only the index.
    """

    pk = models.CompositePrimaryKey("tenant_id", "scope_id", "term", "passage")
    scope_id = models.UUIDField()
    term = models.TextField(db_collation="C")
    passage = TenantForeignKey(Passage, related_name="postings")
    count = models.IntegerField()
    length = models.IntegerField(help_text="The passage's, in terms.")
    live = models.BooleanField()

    class Meta(TenantTable.Meta):
        indexes = [models.Index(fields=["tenant_id", "passage"], name="postings_of_passage")]


class EmbedderUse(TenantTable):
    """The dimensions of one embedder's vectors, and the tokens that the tenant has sent to it."""

    pk = models.CompositePrimaryKey("tenant_id", "embedder")
    embedder = models.TextField()
    dimensions = models.IntegerField(help_text="Of the first vector that it gave. Any other size is refused.")
    tokens = models.BigIntegerField(help_text="As its provider reported them; 0 for a local model.")
