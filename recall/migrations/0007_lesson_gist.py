import pgvector.django.halfvec
from django.db import migrations, models

import recall.models.learning


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0006_uploads"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="lesson",
            name="far_lessons",
        ),
        migrations.RemoveField(
            model_name="lesson",
            name="far",
        ),
        migrations.AddField(
            model_name="lesson",
            name="gist",
            field=pgvector.django.halfvec.HalfVectorField(
                help_text="The direction of its queries, if they weigh enough.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="lesson",
            name="window",
            field=models.SmallIntegerField(help_text="Which one was shifted, if it has several.", null=True),
        ),
        migrations.AlterField(
            model_name="run",
            name="stage",
            field=models.TextField(
                choices=[
                    ("infer_from_recalls", "Infer From Recalls"),
                    ("infer_from_turns", "Infer From Turns"),
                    ("credit", "Credit"),
                    ("credit_late_signals", "Credit Late Signals"),
                    ("take_back", "Take Back"),
                    ("learn", "Learn"),
                    ("shape", "Shape"),
                    ("check", "Check"),
                    ("review_gaps", "Review Gaps"),
                    ("publish", "Publish"),
                    ("done", "Done"),
                ],
                default="infer_from_recalls",
            ),
        ),
        migrations.AlterField(
            model_name="lesson", name="cues", field=recall.models.learning.HalfVectorsField(null=True)
        ),
        migrations.RunSQL("ALTER TABLE recall_lesson ALTER gist SET STORAGE MAIN"),
        migrations.AddIndex(
            model_name="lesson",
            index=models.Index(
                condition=models.Q(("gist__isnull", False)),
                fields=["tenant_id", "scope_id", "until"],
                name="lessons_with_a_gist",
            ),
        ),
    ]
