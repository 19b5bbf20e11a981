import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from recall.models import Version
from recalld_core.db.isolation import in_tenant
from recalld_core.db.roles import owner_connection
from recalld_core.db.sharding import shard_count
from tests.fixtures import run_jobs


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


def rows_read(plan):
    read = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
    return sum(map(rows_read, plan["Plans"])) if "Plans" in plan else read


def test_a_small_installation_does_not_nest_whole_scans(app):
    if shard_count(owner_connection()):
        pytest.skip("each shard has statistics of its own")
    users = 100
    app.say(*({"role": "user", "content": "I like tea.", "user_id": f"u{n}"} for n in range(users)))
    run_jobs(app.tenant)
    with owner_connection().cursor() as cursor:
        cursor.execute("ANALYZE")

    with CaptureQueriesContext(connection) as captured:
        for path in ("/v1/profile", "/v1/sources"):
            assert app.listed(path, user_id="u1")

    reads = [each["sql"] for each in captured if str(each["sql"]).startswith('SELECT "recall_')]
    with in_tenant(app.tenant.id), connection.cursor() as cursor:
        plans = [cursor.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}").fetchone()[0][0] for sql in reads]
    assert max(rows_read(each["Plan"]) for each in plans) < 20 * users
