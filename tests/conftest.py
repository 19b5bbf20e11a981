"""One real Postgres for the run, migrated once. Each test commits into a fresh tenant as the service's role.

There is no wrapping transaction, which would hide a missing one.
"""

import os
import tempfile
from contextlib import ExitStack

import django
from django.db import connections
from hypothesis import settings as hypothesis_settings

from memory_project.cli.database import open_database

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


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
    stack.enter_context(open_database())
    django.setup()
    stack.callback(connections.close_all)
    config.pluginmanager.import_plugin("tests.fixtures")  # it imports models, so not before now
