from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0010_sign_in"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="ledgerentry",
            name="ledger_invalidations",
        ),
        migrations.AddIndex(
            model_name="ledgerentry",
            index=models.Index(
                condition=models.Q(
                    (
                        "action__in",
                        (
                            "embedder.changed",
                            "erasure.done",
                            "keywords.rebuilt",
                            "passages.archived",
                            "passages.restored",
                            "receipts.expired",
                            "settings.changed",
                            "source.erased",
                            "tenant.cleared",
                            "tenant.imported",
                            "users.merged",
                            "version.redacted",
                            "versions.erased",
                        ),
                    )
                ),
                fields=["tenant_id", "at"],
                name="ledger_invalidations",
            ),
        ),
    ]
