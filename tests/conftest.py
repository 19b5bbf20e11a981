"""One real Postgres for the run, migrated once. Each test commits into a fresh tenant as the service's role.

There is no wrapping transaction, which would hide a missing one.
"""

import os
import subprocess
import tempfile
from contextlib import ExitStack

import django
import pytest
from django.db import connections
from hypothesis import settings as hypothesis_settings

from harness.service import RECALLD
from memory_project.cli.database import open_database
from tests.recalld_core.cluster import servers

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--on-citus", action="store_true", help="On a cluster from RECALLD_TEST_CITUS_BIN.")
    parser.addoption("--pooled", action="store_true", help="Through the PgBouncer of RECALLD_TEST_PGBOUNCER.")


def pytest_configure(config):
    stack = ExitStack()
    config.add_cleanup(stack.close)
    os.environ.update(
        DJANGO_SETTINGS_MODULE="memory_project.settings",
        RECALLD_DATA_DIR=stack.enter_context(tempfile.TemporaryDirectory(prefix="recalld-tests-")),
        RECALLD_EMBEDDER="local/all-MiniLM-L6-v2",
        DATABASE_URL=os.environ.get("RECALLD_TEST_DATABASE_URL", ""),
        RECALLD_OWNER_DATABASE_URL="",
    )
    if config.option.on_citus:
        _require(servers.CITUS_BIN, "--on-citus needs RECALLD_TEST_CITUS_BIN.")
        os.environ["DATABASE_URL"] = servers.form_cluster(
            stack.enter_context(servers.citus_nodes()), "recalld"
        )
    database = stack.enter_context(open_database())
    if config.option.on_citus:
        for command in (["migrate"], ["distribute", "--shards", "4"]):
            subprocess.run([*RECALLD, *command], check=True, stdout=subprocess.DEVNULL)
    if config.option.pooled:
        _require(servers.PGBOUNCER, "--pooled needs RECALLD_TEST_PGBOUNCER.")
        pooler = servers.pgbouncer(database.service_url, database.owner_url, pool_size=12)
        os.environ["DATABASE_URL"], os.environ["RECALLD_OWNER_DATABASE_URL"] = stack.enter_context(pooler)
        os.environ["RECALLD_PREPARED_STATEMENTS"] = str(servers.pgbouncer_keeps_prepared_statements())
    django.setup()
    stack.callback(connections.close_all)
    config.pluginmanager.import_plugin("tests.fixtures")  # it imports models, so not before now


def _require(setting, otherwise):
    if not setting:
        raise pytest.UsageError(otherwise)
