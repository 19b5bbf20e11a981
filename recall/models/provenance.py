"""The tables that tie a text written by a language model to the turns that it was made from."""

from django.db import models

from recall.models.sources import Source
from recalld_core.db.models import TenantForeignKey, TenantModel


class Input(TenantModel):
    """One turn that a derived text was made from. The text lasts only while every such turn is unchanged."""

    derived = TenantForeignKey(Source, related_name="inputs")
    turn = TenantForeignKey(Source, related_name="uses")
    version_id = models.UUIDField(help_text="The version of the turn that the model read.")

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant_id", "derived", "turn"], name="one_input")]
        indexes = [models.Index(fields=["tenant_id", "turn"], name="inputs_by_turn")]


class Replacement(TenantModel):
    """Records that a derived text takes the place of an older one for as long as the newer is valid."""

    older = TenantForeignKey(Source, related_name="replaced_by")
    newer = TenantForeignKey(Source, related_name="replaces")

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["tenant_id", "older", "newer"], name="one_replacement")
        ]
        indexes = [models.Index(fields=["tenant_id", "newer"], name="replacements_by_newer")]
