from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recall", "0015_fair_learning")]

    operations = [
        migrations.RenameModel("Survey", "LargeScopeStats"),
        migrations.RenameField("largescopestats", "likeness", "mean_cosine"),
        migrations.RenameField("largescopestats", "gists_indexed", "centroids_indexed"),
        migrations.RenameField("commonterm", "holders", "document_frequency"),
        migrations.RemoveIndex("lesson", "lessons_with_a_gist"),
        migrations.RenameField("lesson", "standing", "capped_score"),
        migrations.RenameField("lesson", "pull", "query_sum"),
        migrations.RenameField("lesson", "gist", "query_centroid"),
        migrations.AlterField(
            "lesson",
            "week",
            models.IntegerField(help_text="When `score` and `capped_score` had these values."),
        ),
        migrations.AlterField(
            "run",
            "moves",
            models.JSONField(
                default=dict, help_text="The change in `capped_score` of the passages that moved most."
            ),
        ),
        migrations.AddIndex(
            "lesson",
            models.Index(
                fields=["tenant_id", "scope_id", "until"],
                condition=models.Q(query_centroid__isnull=False),
                name="lessons_with_a_centroid",
            ),
        ),
        # `Isolate` finds a table's constraints by the table's name.
        migrations.RunSQL("ALTER INDEX recall_survey_pkey RENAME TO recall_largescopestats_pkey"),
        migrations.RunSQL(
            "ALTER TABLE recall_largescopestats "
            "RENAME CONSTRAINT recall_survey_scope_fk TO recall_largescopestats_scope_fk"
        ),
    ]
