from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0010_changes_by_scope"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="source",
            name="one_external_id",
        ),
        migrations.AddField(
            model_name="source",
            name="namespace",
            field=models.TextField(
                blank=True,
                default="",
                help_text="Tells apart the users and sessions of one home that use the same id.",
            ),
        ),
        migrations.AddIndex(
            model_name="source",
            index=models.Index(
                condition=models.Q(("external_id__isnull", False), ("kind", "document")),
                fields=["tenant_id", "external_id", "home"],
                name="documents_by_id",
            ),
        ),
        migrations.AddConstraint(
            model_name="source",
            constraint=models.UniqueConstraint(
                fields=("tenant_id", "collection", "external_id", "home", "namespace"), name="one_external_id"
            ),
        ),
    ]
