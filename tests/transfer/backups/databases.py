"""Databases apart from the test run's own, for tests that replace or reshape a whole one."""

import io
import os
import tomllib
import uuid
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

from django.conf import settings
from django.db import connections
from psycopg.conninfo import conninfo_to_dict

from harness.fingerprints import fingerprints
from harness.service import CHECKOUT
from memory_project.cli.database import OWNER_URL, SERVICE_URL, open_database
from memory_project.cli.postgres.provisioning import connect
from recall.retrieval.cache import ProcessCache
from tests.fixtures import at_once
from tests.memory_project.cli.running import recalld

RELEASES = Path(__file__).parent / "releases"
VERSION = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
KEPT = sorted(RELEASES.glob("*.backup"), key=lambda path: [int(part) for part in path.stem.split(".")])


@contextmanager
def pointed_at(*, service_url, owner_url):
    """Django and the commands use these URLs for the block."""
    connections.close_all()
    with (
        patch.dict(os.environ, {SERVICE_URL: service_url, OWNER_URL: owner_url}),
        _alias_at("default", service_url),
        _alias_at("owner", owner_url),
        # A process keeps copies by tenant, and these databases have the same tenants with other histories.
        patch("recall.retrieval.cache.cached", ProcessCache(max_bytes=2**25)),
        open_database(),
    ):
        try:
            yield
        finally:
            connections.close_all()


def _alias_at(alias, url):
    login, database = conninfo_to_dict(url), settings.DATABASES[alias]
    options = {name: value for name, value in database["OPTIONS"].items() if name not in ("host", "port")}
    parts = {name.upper(): login.get(name, "") for name in ("host", "port", "user", "password")}
    return patch.dict(database, NAME=login["dbname"], OPTIONS=options, **parts)


@contextmanager
def elsewhere(*, copy_of=None):
    """A new database on the same server: an empty one, or a copy. Gives its name."""
    name, (service_url, owner_url) = f"d{uuid.uuid4().hex}", (os.environ[SERVICE_URL], os.environ[OWNER_URL])
    if copy_of:
        with connect(owner_url) as owner:
            owner.execute(f"CREATE DATABASE {name} TEMPLATE {copy_of}")
    service_url, owner_url = (
        urlsplit(url)._replace(path=f"/{name}").geturl() for url in (service_url, owner_url)
    )
    with pointed_at(service_url=service_url, owner_url=owner_url):
        yield name


@cache
def restored(path):
    """Restores a file once, and gives the name of the database to copy."""
    with elsewhere() as name:
        stopped_for("restore", path)
    return name


def stopped_for(*arguments, **options):
    """Run a command that wants the service stopped. Here the test is the service."""
    connections.close_all()
    return recalld(*arguments, **options)


def sql(statement):
    with connect(os.environ[OWNER_URL]) as owner:
        cursor = owner.execute(statement)
        return cursor.fetchall() if cursor.description else None


def everything():
    return fingerprints(os.environ[OWNER_URL])


class BusyFile(io.BytesIO):
    """While it is being written, the service works."""

    def __init__(self, api):
        super().__init__()
        self.api, self.writes = api, 0

    def write(self, block):
        if self.writes % 50 == 0:
            at_once(1, self.work)  # in a thread, since a request's end closes its thread's connections
        self.writes += 1
        return super().write(block)

    def work(self, _):
        self.api.say(f"Parcel {self.writes} has left.", user_id=f"u{self.writes}")
        self.api.recall("parcel", user_id=f"u{self.writes}")
        self.api.ok("POST", "/v1/erasures", {"user_id": "bo"})
