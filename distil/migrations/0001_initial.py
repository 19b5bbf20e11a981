import django.contrib.postgres.fields
from django.db import migrations, models

import recalld_core.db.isolation
import recalld_core.db.models
from recalld_core.db.operations import Isolate


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("recall", "0020_provenance"),
    ]

    operations = [
        migrations.CreateModel(
            name="ChatUse",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "id",
                    models.UUIDField(
                        default=recalld_core.db.models.new_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("month", models.DateField()),
                ("tokens", models.BigIntegerField(default=0)),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "constraints": [
                    models.UniqueConstraint(fields=("tenant_id", "month"), name="one_month_of_chat")
                ],
            },
        ),
        migrations.CreateModel(
            name="Conversation",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "id",
                    models.UUIDField(
                        default=recalld_core.db.models.new_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "session_id",
                    models.UUIDField(help_text="NOBODY stands for the turns that have no session."),
                ),
                ("began_at", models.DateTimeField(help_text="Conversations are read in this order.")),
                ("due_at", models.DateTimeField()),
                (
                    "change",
                    models.UUIDField(
                        default=recalld_core.db.models.new_id,
                        help_text="This is new after each change to the turns.",
                    ),
                ),
                ("scope", recalld_core.db.models.TenantForeignKey(related_name="+", to="recall.scope")),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant_id", "began_at"], name="conversations_in_order")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("tenant_id", "scope", "session_id"), name="one_conversation"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Reading",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "id",
                    models.UUIDField(
                        default=recalld_core.db.models.new_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("batch", models.UUIDField(help_text="The turns that were read together share this id.")),
                ("failed", models.BooleanField(default=False, help_text="The model gave no usable reply.")),
                (
                    "version",
                    recalld_core.db.models.TenantForeignKey(related_name="readings", to="recall.version"),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant_id", "batch"], name="readings_of_batch")],
                "constraints": [models.UniqueConstraint(fields=("tenant_id", "version"), name="one_reading")],
            },
        ),
        migrations.CreateModel(
            name="Rejection",
            fields=[
                (
                    "tenant_id",
                    models.UUIDField(default=recalld_core.db.isolation.current_tenant, editable=False),
                ),
                (
                    "id",
                    models.UUIDField(
                        default=recalld_core.db.models.new_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "fingerprints",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None),
                ),
                ("turn", recalld_core.db.models.TenantForeignKey(related_name="+", to="recall.source")),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant_id", "turn"], name="rejections_of_turn")],
            },
        ),
        Isolate("Conversation", "Reading", "Rejection", "ChatUse"),
    ]
