from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("recall", "0007_lesson_gist")]

    operations = [
        # Django cannot say INCLUDE of a primary key, and a second index would double the cost of a posting.
        migrations.RunSQL("""
            ALTER TABLE recall_posting DROP CONSTRAINT recall_posting_pkey;
            ALTER TABLE recall_posting
                ADD PRIMARY KEY (tenant_id, scope_id, term, passage_id) INCLUDE (count, length, live);
        """)
    ]
