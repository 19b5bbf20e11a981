from django.db import migrations, models

import recalld_core.db.isolation
import recalld_core.db.models
from recalld_core.db.operations import Isolate


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0002_derivations"),
        ("recall", "0018_facts"),
    ]

    operations = [
        migrations.CreateModel(
            name="Forgetting",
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
                    "origin",
                    models.TextField(
                        choices=[
                            ("api", "Asked for through the API"),
                            ("spoken", "Asked for in conversation"),
                            ("erasure", "Caused by the erasure of a turn"),
                        ]
                    ),
                ),
                (
                    "request_id",
                    models.UUIDField(help_text="The turn that asked for it, which may be erased.", null=True),
                ),
                ("actor", models.TextField()),
                ("at", models.DateTimeField()),
                ("undone_at", models.DateTimeField(null=True)),
                ("undone_by", models.TextField(blank=True)),
                (
                    "case",
                    recalld_core.db.models.TenantForeignKey(
                        null=True, related_name="forgettings", to="recall.case"
                    ),
                ),
                (
                    "user",
                    recalld_core.db.models.TenantForeignKey(
                        null=True, related_name="forgettings", to="recall.enduser"
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="ForgottenSource",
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
                    "reason",
                    models.TextField(
                        choices=[
                            ("statement", "Statement"),
                            ("reply", "Reply"),
                            ("echo", "Echo"),
                            ("fact", "Fact"),
                            ("request", "Request"),
                        ]
                    ),
                ),
                (
                    "version",
                    models.IntegerField(
                        help_text="The number of the version that an undo restores. Null if none was in use.",
                        null=True,
                    ),
                ),
                (
                    "forgetting",
                    recalld_core.db.models.TenantForeignKey(related_name="items", to="audit.forgetting"),
                ),
                (
                    "source",
                    recalld_core.db.models.TenantForeignKey(related_name="forgotten", to="recall.source"),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.AddIndex(
            model_name="forgetting",
            index=models.Index(fields=["tenant_id", "user"], name="forgettings_of_user"),
        ),
        migrations.AddIndex(
            model_name="forgetting",
            index=models.Index(fields=["tenant_id", "case"], name="forgettings_of_case"),
        ),
        migrations.AddIndex(
            model_name="forgetting",
            index=models.Index(fields=["tenant_id", "request_id"], name="forgettings_of_request"),
        ),
        migrations.AddIndex(
            model_name="forgottensource",
            index=models.Index(fields=["tenant_id", "forgetting"], name="sources_of_forgetting"),
        ),
        migrations.AddIndex(
            model_name="forgottensource",
            index=models.Index(fields=["tenant_id", "source"], name="forgettings_of_source"),
        ),
        Isolate("Forgetting", "ForgottenSource"),
    ]
