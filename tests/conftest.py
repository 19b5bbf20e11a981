"""Start one real Postgres for the run, and then let pytest-django set Django up.

Each test commits into a fresh tenant, under the service's own database role. No transaction wraps a test,
because that would hide a transaction that the code is missing.
"""

import os
import subprocess
import tempfile
from contextlib import ExitStack

import pytest
from django.conf import settings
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
    if _only_distributes(config):
        return
    _require(
        not settings.configured, "Unset DJANGO_SETTINGS_MODULE, or the tests would use your own database."
    )
    stack = ExitStack()
    config.add_cleanup(stack.close)
    os.environ.update(
        DJANGO_SETTINGS_MODULE="memory_project.settings",
        RECALLD_DATA_DIR=stack.enter_context(tempfile.TemporaryDirectory(prefix="recalld-tests-")),
        RECALLD_WEB_PROCESSES="1",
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
    assert settings.DATABASES  # pytest-django sets Django up when it finds the settings loaded.
    stack.callback(connections.close_all)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    if _only_distributes(session.config):
        return
    # These modules import models, so they can be loaded only now that Django is set up.
    for fixtures in ("tests.fixtures", "tests.console.fixtures"):
        session.config.pluginmanager.import_plugin(fixtures)


def _only_distributes(config):
    """Under xdist the first process runs no test, and each worker starts a database of its own."""
    return bool(config.getoption("numprocesses")) and not hasattr(config, "workerinput")


def _require(setting, otherwise):
    if not setting:
        raise pytest.UsageError(otherwise)
