from django.db import models

from recall.models import Receipt
from recalld_core.db.models import TenantForeignKey, TenantModel


class Relay(TenantModel):
    """A recall returned an answer that was based on a chunk, directly or through other answers.

    Worked out when the receipt is sealed, so that a page of exposure is a walk along an index.
    Plain ids, like a hit's.
    """

    receipt = TenantForeignKey(Receipt, related_name="relays")
    answer_id = models.UUIDField(help_text="The source of the answer.")
    source_id = models.UUIDField()
    version_id = models.UUIDField()
    chunk_id = models.UUIDField()

    class Meta(TenantModel.Meta):
        indexes = [
            models.Index(fields=["tenant_id", "receipt"], name="relays_of_receipt"),
            models.Index(fields=["tenant_id", "source_id", "receipt"], name="relays_of_source"),
            models.Index(fields=["tenant_id", "version_id", "receipt"], name="relays_of_version"),
        ]


class Derivation(TenantModel):
    """An answer drew on a chunk. It is stored when the receipt or the answer that showed this is deleted.

    Exposure needs it to follow a text through that answer. It holds our own ids, and names no user.
    """

    answer_version_id = models.UUIDField()
    source_id = models.UUIDField()
    version_id = models.UUIDField()
    chunk_id = models.UUIDField()

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["tenant_id", "answer_version_id"], name="derivations_of_answer")]
