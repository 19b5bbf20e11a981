"""Through a real PgBouncer in transaction mode. `pytest --pooled` runs any other tests through it too."""

import os

import pytest
from django.conf import settings
from django.core.management import call_command

from memory_project.cli.database import OWNER_URL, SERVICE_URL
from tests.fixtures import Api, at_once, new_tenant
from tests.memory_project.cli.running import recalld
from tests.recalld_core.cluster import servers
from tests.transfer.backups.databases import pointed_at, sql

pytestmark = pytest.mark.skipif(not servers.PGBOUNCER, reason="RECALLD_TEST_PGBOUNCER names no PgBouncer.")


@pytest.fixture
def pooled(database, monkeypatch):
    with (
        servers.pgbouncer(os.environ[SERVICE_URL], os.environ[OWNER_URL], pool_size=3) as (service, owner),
        pointed_at(service_url=service, owner_url=owner),
    ):
        if not servers.pgbouncer_keeps_prepared_statements():
            monkeypatch.setitem(settings.DATABASES["default"]["OPTIONS"], "prepare_threshold", None)
        yield


def test_eight_tenants_share_three_sessions_and_each_sees_its_own(pooled):
    apis = [Api(new_tenant()) for _ in range(8)]

    def work(number):
        apis[number].add(f"The code of door {number} is {number * 1111}.")
        return {text for _ in range(8) for text in apis[number].texts("the door's code")}

    assert at_once(8, work) == [{f"The code of door {number} is {number * 1111}."} for number in range(8)]


def test_the_owners_commands_leave_no_lock_in_a_pooled_session(pooled, tmp_path):
    call_command("migrate", verbosity=0)
    recalld("backup", tmp_path / "erasures", "--erasures-only")

    assert sql("SELECT objid FROM pg_locks WHERE locktype = 'advisory'") == []
