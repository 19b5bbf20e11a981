from django.db import migrations, models

import recalld_core.db.models
import recalld_core.db.operations


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0017_file_readings"),
    ]

    operations = [
        migrations.AddField(
            model_name="enduser",
            name="time_zone",
            field=models.TextField(
                blank=True, default="", help_text="An IANA name, or blank if it is unknown."
            ),
        ),
        migrations.AddField(
            model_name="source",
            name="category",
            field=models.TextField(
                blank=True,
                choices=[
                    ("instruction", "Instruction"),
                    ("safety", "Safety"),
                    ("preference", "Preference"),
                    ("personal", "Personal"),
                    ("private", "Private"),
                ],
                default="",
                help_text="Only a fact has one.",
            ),
        ),
        migrations.AddField(
            model_name="source",
            name="noticed_in",
            field=recalld_core.db.models.TenantForeignKey(
                help_text="The turn in which a user stated this fact.",
                null=True,
                related_name="facts",
                to="recall.source",
            ),
        ),
        migrations.AlterField(
            model_name="source",
            name="kind",
            field=models.TextField(choices=[("document", "Document"), ("turn", "Turn"), ("fact", "Fact")]),
        ),
        migrations.AddIndex(
            model_name="source",
            index=models.Index(
                condition=models.Q(("noticed_in__isnull", False)),
                fields=["tenant_id", "noticed_in"],
                name="facts_of_turn",
            ),
        ),
        migrations.AddIndex(
            model_name="version",
            index=models.Index(
                condition=models.Q(("role", "fact")), fields=["tenant_id", "scope"], name="facts_of_scope"
            ),
        ),
        recalld_core.db.operations.Isolate("Source"),
    ]
