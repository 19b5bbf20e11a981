"""The statistics and labels that let a recall avoid reading all of a large scope.

`recall.indexing.ann` writes these tables.
"""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from recall.models.passages import Passage
from recall.models.scopes import Scope
from recalld_core.db.models import TenantForeignKey, TenantTable


class BitsField(models.TextField[str | None, str | None]):
    def db_type(self, connection: object) -> str:
        return "varbit"


class LargeScopeStats(TenantTable):
    """The counts of a large scope. A scope is treated as large for as long as it has this row."""

    pk = models.CompositePrimaryKey("tenant_id", "scope")
    scope = TenantForeignKey(Scope, related_name="surveys")
    embedder = models.TextField(help_text="Whose vectors its sketches and indexes are made from.")
    dimensions = models.IntegerField()

    counted_at = models.DateTimeField()
    vectors = models.BigIntegerField()
    passages = models.BigIntegerField()
    length = models.BigIntegerField(help_text="Of all its passages, in keyword terms.")
    mean_cosine = models.FloatField(default=0, help_text="The mean cosine between some of its vectors.")
    spoken = ArrayField(models.UUIDField(), help_text="A passage of each speaker, whose name is not copied.")
    written = models.BigIntegerField(help_text="Passages that were published since the count.")

    labelled_until = models.DateTimeField(help_text="Versions valid from this time or before have labels.")
    labelled = models.BooleanField(help_text="Whether the labels have ever caught up.")
    vectors_indexed = models.BooleanField()
    centroids_indexed = models.BooleanField()


class CommonTerm(TenantTable):
    """The number of passages that held a common term when the scope was last counted."""

    pk = models.CompositePrimaryKey("tenant_id", "scope_id", "term")
    scope_id = models.UUIDField()
    term = models.TextField(db_collation="C")
    document_frequency = models.BigIntegerField()
    # This points to a passage with the term, so that the term cannot outlive the erasure of its last text.
    witness = TenantForeignKey(Passage, related_name="common_terms")

    class Meta(TenantTable.Meta):
        indexes = [models.Index(fields=["tenant_id", "witness"], name="common_terms_of_passage")]


class Label(TenantTable):
    """A filterable value of a passage, together with the quantized form of one of the passage's vectors.

    The vector is repeated here so that the nearest passages under a filter are found in one range of one
    index.
    """

    pk = models.CompositePrimaryKey("tenant_id", "passage", "label", "window")
    passage = TenantForeignKey(Passage, related_name="labels")
    scope_id = models.UUIDField()
    label = models.TextField(db_collation="C")
    window = models.SmallIntegerField()
    sketch = BitsField(null=True, help_text="Null when the embedder refused the passage.")

    class Meta(TenantTable.Meta):
        indexes = [
            models.Index(
                fields=["tenant_id", "scope_id", "label"],
                include=["passage", "sketch"],
                name="labels_of_scope",
            )
        ]
