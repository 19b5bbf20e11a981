"""On a real coordinator and two workers. `pytest --on-citus` runs any other tests there too."""

import io
import json
from threading import Event

import pytest
from django.db import DatabaseError, connection, connections, migrations, models
from django.db.migrations.loader import MigrationLoader
from psycopg.errors import ForeignKeyViolation

from memory_project.cli.postgres.embedded import DATABASE, SERVICE
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.db.models import TenantForeignKey
from recalld_core.db.operations import Isolate
from recalld_core.db.roles import owner_connection, tenant_tables
from tenants.models import Tenant
from tests.fixtures import Api, at_once, new_tenant, run_jobs
from tests.memory_project.cli.running import recalld
from tests.recalld_core.cluster import servers
from tests.service import eventually
from tests.transfer import memories
from tests.transfer.backups.databases import (
    KEPT,
    BusyFile,
    elsewhere,
    everything,
    pointed_at,
    restored,
    sql,
    stopped_for,
)
from transfer.backups.dump import take_backup, take_removals

FACTS = json.loads(KEPT[-1].with_suffix(".json").read_text())
QUERIES = ["how long does a refund take?", "stop my subscription", "walnuts", "Leiden"]
TENANT_TABLES = {model._meta.db_table for model in tenant_tables()}


@pytest.fixture(scope="module")
def nodes():
    if not servers.CITUS_BIN:
        pytest.skip("RECALLD_TEST_CITUS_BIN names no Postgres with Citus.")
    with servers.citus_nodes() as nodes:
        yield nodes


@pytest.fixture(scope="module")
def undistributed(nodes):
    """Gives what was there before the database was distributed."""
    urls = {"owner_url": servers.form_cluster(nodes, DATABASE), "service_url": nodes[0].url(SERVICE)}
    with pointed_at(**urls):
        stopped_for("restore", KEPT[-1])
        example = Api(Tenant.objects.get(name="example"))
        for number in range(8):
            Api(new_tenant()).add(f"Note {number}.")
        answers, rows = memories.answers(example, QUERIES), everything()
        stopped_for("distribute", "--shards", 4)
        return {
            "urls": urls,
            "example": example,
            "answers": answers,
            "rows": rows,
            "rows_after": everything(),
        }


@pytest.fixture
def example(undistributed):
    with pointed_at(**undistributed["urls"]):
        yield undistributed["example"]


def sharded_tables():
    """By the group whose shards lie together."""
    groups = sql("SELECT array_agg(logicalrelid::text) FROM pg_dist_partition GROUP BY colocationid")
    return [set(tables) for (tables,) in groups]


def test_without_citus_distribute_says_what_it_needs():
    with elsewhere(copy_of=restored(KEPT[-1])):
        assert "CREATE EXTENSION citus" in recalld("distribute", status=1).stderr


def test_what_was_written_before_is_whole_after_and_only_on_the_workers(undistributed, example):
    assert undistributed["rows_after"] == undistributed["rows"]
    assert memories.answers(example, QUERIES) == undistributed["answers"]
    for tenant in Tenant.objects.all():
        recalld("verify", "--tenant", tenant.name)
    assert sharded_tables() == [TENANT_TABLES]
    assert sql(f"SELECT sum(pg_relation_size(name)) FROM unnest(ARRAY{list(TENANT_TABLES)}) name") == [(0,)]
    assert len(sql("SELECT DISTINCT nodename FROM citus_shards")) == 2
    assert "distributed already, in 4 shards" in recalld("distribute").stdout


def test_each_statement_of_a_recall_goes_to_one_shard(example):
    example.say("My order is late.", user_id="ana", case_id="c1", session_id="s1")
    requests = [
        *(recall["request"] for recall in FACTS["recalls"]),
        {"query": "and then?", "user_id": "ana", "case_id": "c1", "session_id": "s1", "skip_recent": 1},
        {"query": "refund", "filters": {"year": 2026}, "collections": ["default"], "threshold": -1},
        {"query": "how do I stop my subscription?", "scope": "tenant", "explain": True},
        {"query": "the fax", "include_archived": True, "audiences": ["staff"]},
    ]
    with connection.cursor() as cursor:
        # Citus then refuses a statement that it would send to several shards, or work out in steps.
        cursor.execute("SET citus.multi_task_query_log_level = error")
        cursor.execute("SET citus.max_intermediate_result_size = 0")
        with pytest.raises(DatabaseError, match="multi-task"), in_tenant(example.tenant.id):
            cursor.execute("SELECT count(*) FROM recall_source")
        session = connection.connection

    for request in requests * 7:  # Postgres plans a prepared statement anew from its sixth use
        example.recall(**request)

    assert connection.connection is session


def test_a_later_migrations_table_is_sharded_beside_the_others(example):
    migration = migrations.Migration("9999_later", "recall")
    fields = [
        ("id", models.UUIDField(primary_key=True)),
        ("tenant_id", models.UUIDField()),
        ("source", TenantForeignKey("recall.Source")),
    ]
    migration.operations = [
        migrations.AddField("Source", "colour", models.TextField(default="grey")),
        migrations.CreateModel("Remark", fields),
        migrations.AddIndex("Remark", models.Index(fields=["tenant_id", "source"], name="remarks_of_source")),
        migrations.AddField("Hold", "remark", TenantForeignKey("recall.Remark", null=True)),
        Isolate("Remark", "Hold"),
    ]

    with owner_connection().schema_editor() as editor:
        migration.apply(MigrationLoader(None).project_state(), editor)

    try:
        assert sharded_tables() == [TENANT_TABLES | {"recall_remark"}]
        with in_tenant(example.tenant.id), connection.cursor() as cursor:
            cursor.execute("SELECT DISTINCT colour FROM recall_source")
            assert cursor.fetchall() == [("grey",)]
        policies = "SELECT count(*) FROM pg_policy WHERE polrelid = '%s'::regclass"
        assert (
            sql(f"SELECT result FROM run_command_on_shards('recall_remark', $${policies}$$)") == [("1",)] * 4
        )
        no_source = f"'{example.tenant.id}'"
        with pytest.raises(ForeignKeyViolation):
            sql(f"INSERT INTO recall_remark VALUES ({no_source}, {no_source}, {no_source})")
    finally:
        sql("ALTER TABLE recall_source DROP colour")
        sql("ALTER TABLE recall_hold DROP remark_id")
        sql("DROP TABLE recall_remark")


def test_a_cluster_is_backed_up_under_load_and_restored_still_distributed(example, tmp_path):
    before, file = everything(), BusyFile(example)

    take_backup(file)

    (path := tmp_path / "backup").write_bytes(file.getvalue())
    recalld("backup", tmp_path / "erasures", "--erasures-only")
    stopped_for("restore", path, "--replace", "--yes", "--no-own-erasures")
    assert everything() == before
    stopped_for("restore", path, "--replace", "--yes", "--erasures", tmp_path / "erasures")
    assert sharded_tables() == [TENANT_TABLES]
    assert "I am allergic to walnuts." not in example.everything(user_id="bo")
    run_jobs(example.tenant)
    recalld("verify", "--tenant", "example")


def test_a_backup_that_waits_for_one_long_write_does_not_stop_the_others(example):
    other, held, written = Api(new_tenant()), Event(), Event()
    waiting = "SELECT pid FROM pg_locks WHERE mode = 'ExclusiveLock' AND relation > 0 AND NOT granted"

    def write_slowly():
        with in_tenant(example.tenant.id), ledger.new_page():
            held.set()
            return written.wait(20)

    def back_up():
        held.wait()
        return bool(take_removals(io.BytesIO(), keeping=[]))

    def write():
        eventually(lambda: sql(waiting))
        other.add("It gets through.")
        written.set()
        return True

    assert all(at_once(3, lambda number: (write_slowly, back_up, write)[number]()))


def test_a_cluster_that_would_not_pass_the_tenant_on_is_refused(example):
    sql(f"ALTER ROLE {SERVICE} IN DATABASE {DATABASE} SET citus.propagate_set_commands = 'none'")
    connections.close_all()
    try:
        assert "does not tell its workers the tenant" in recalld("worker", status=1).stderr
    finally:
        sql(f"ALTER ROLE {SERVICE} IN DATABASE {DATABASE} RESET ALL")
