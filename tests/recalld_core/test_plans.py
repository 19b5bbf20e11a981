import json

import pytest

from recall.models import Version
from recalld_core.db.isolation import in_tenant
from recalld_core.db.roles import owner_connection
from recalld_core.db.sharding import shard_count


def test_a_tenant_that_is_newer_than_the_statistics_is_planned_like_an_old_one(app, outsider):
    if shard_count(owner_connection()):
        pytest.skip("each shard has statistics of its own")
    app.add_all([{"text": f"Note {number}", "wait": False} for number in range(600)])
    with owner_connection().cursor() as cursor:
        cursor.execute("ANALYZE recall_version")

    app.tenant.jobs.all().delete()

    def expected_rows(api):
        with in_tenant(api.tenant.id):
            [plan] = json.loads(Version.objects.explain(format="json"))
        return plan["Plan"]["Plan Rows"]

    assert expected_rows(outsider) == expected_rows(app) > 1
