"""The tables that say what the model has yet to read, what it has read, and what it has cost."""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from recall.models import Scope, Source, Version
from recalld_core.db.models import TenantForeignKey, TenantModel, new_id


class Conversation(TenantModel):
    """The turns of one session in one scope, while some of them may be unread."""

    scope = TenantForeignKey(Scope, related_name="+")
    session_id = models.UUIDField(help_text="NOBODY stands for the turns that have no session.")
    began_at = models.DateTimeField(help_text="Conversations are read in this order.")
    due_at = models.DateTimeField()
    change = models.UUIDField(default=new_id, help_text="This is new after each change to the turns.")

    class Meta(TenantModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["tenant_id", "scope", "session_id"], name="one_conversation")
        ]
        indexes = [models.Index(fields=["tenant_id", "began_at"], name="conversations_in_order")]


class Reading(TenantModel):
    """Records that the model has read a version of a turn."""

    version = TenantForeignKey(Version, related_name="readings")
    batch = models.UUIDField(help_text="The turns that were read together share this id.")
    failed = models.BooleanField(default=False, help_text="The model gave no usable reply.")

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant_id", "version"], name="one_reading")]
        indexes = [models.Index(fields=["tenant_id", "batch"], name="readings_of_batch")]


class Rejection(TenantModel):
    """Keeps a text that somebody removed or corrected from being made again. It holds no text."""

    turn = TenantForeignKey(Source, related_name="+")
    fingerprints = ArrayField(models.TextField())

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["tenant_id", "turn"], name="rejections_of_turn")]


class ChatUse(TenantModel):
    """The tokens that were sent to the model and received from it in one calendar month, in UTC."""

    month = models.DateField()
    tokens = models.BigIntegerField(default=0)

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant_id", "month"], name="one_month_of_chat")]
