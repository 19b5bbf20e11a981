from typing import Any

from django.db import migrations, models

import recalld_core.db.isolation
import recalld_core.db.models
from recalld_core.db.operations import Isolate

ONE_ANSWER_FURTHER = """
    INSERT INTO audit_relay (tenant_id, id, receipt_id, answer_id, source_id, version_id, chunk_id)
    SELECT tenant_id, gen_random_uuid(), receipt_id, answer_id, source_id, version_id, chunk_id
    FROM (
        SELECT DISTINCT
            relay.tenant_id, relay.receipt_id, relay.answer_id, hit.source_id, hit.version_id, hit.chunk_id
        FROM audit_relay relay
        JOIN recall_citation citation
            ON citation.tenant_id = relay.tenant_id AND citation.version_id = relay.version_id
        JOIN recall_hit hit ON hit.tenant_id = citation.tenant_id AND hit.receipt_id = citation.receipt_id
        WHERE NOT EXISTS (
            SELECT FROM audit_relay known
            WHERE known.tenant_id = relay.tenant_id AND known.receipt_id = relay.receipt_id
                AND known.answer_id = relay.answer_id AND known.chunk_id = hit.chunk_id
        )
    ) further
"""


def follow_every_answer(apps: Any, schema_editor: Any) -> None:
    """The relays of the receipts that are sealed already stop at the first answer."""
    with schema_editor.connection.cursor() as cursor:
        cursor.execute(ONE_ANSWER_FURTHER)
        while cursor.rowcount:
            cursor.execute(ONE_ANSWER_FURTHER)
    schema_editor.connection.check_constraints()  # a table with checks pending cannot be altered


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Derivation",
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
                ("answer_version_id", models.UUIDField()),
                ("source_id", models.UUIDField()),
                ("version_id", models.UUIDField()),
                ("chunk_id", models.UUIDField()),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["tenant_id", "answer_version_id"], name="derivations_of_answer")
                ],
            },
        ),
        Isolate("Derivation"),
        migrations.RunPython(follow_every_answer),
    ]
