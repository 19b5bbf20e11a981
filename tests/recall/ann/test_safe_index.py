"""The index of a large scope is safe from an old pgvector's vacuum, and can be checked and rebuilt."""

import json
from contextlib import contextmanager
from uuid import UUID

import pytest
from click.testing import CliRunner
from django.test import override_settings

from memory_project.cli import main
from memory_project.cli.database import open_database
from memory_project.cli.postgres.provisioning import connect
from recall.indexing.ann import indexes
from recall.indexing.ann.owner import IndexedScope
from tenants.models import Tenant
from tests.audit.histories import as_database_owner
from tests.memory_project.cli.conftest import data_dir  # noqa: F401
from tests.memory_project.cli.running import recalld
from tests.recall.ann.large_scopes import LARGE_FROM, exact_scores, indexes_of, keep_up, notes, scores

QUERY = "who disputed the invoice?"
VERSION = "SELECT extversion FROM pg_extension WHERE extname = 'vector'"


@contextmanager
def pgvector(version):
    """Make the catalog name this version of the extension."""
    [(real,)] = as_database_owner(VERSION)
    change = "UPDATE pg_extension SET extversion = %(version)s WHERE extname = 'vector'"
    as_database_owner(change, {"version": version})
    try:
        yield
    finally:
        as_database_owner(change, {"version": real})


@pytest.fixture
def filled(owner):
    owner.add_all(notes(LARGE_FROM))
    return owner


def methods(api):
    return [method for _, method in indexes_of(api.tenant).values()]


@pytest.mark.parametrize(
    ("version", "method"), [("0.8.1", "ivfflat"), ("0.8.3", "ivfflat"), ("0.8.4", "hnsw"), ("0.10.0", "hnsw")]
)
def test_the_default_index_is_hnsw_only_where_vacuum_cannot_damage_it(filled, version, method):
    with pgvector(version):
        keep_up(filled.tenant)

    assert methods(filled) == [method]
    assert scores(filled, QUERY) == exact_scores(filled, QUERY)


def test_an_upgrade_drops_an_unsafe_hnsw_index_before_any_worker_runs(filled):
    with pgvector("0.8.1"):
        with override_settings(VECTOR_INDEX="hnsw"):
            keep_up(filled.tenant)
        assert methods(filled) == ["hnsw"]

        recalld("migrate")

        assert methods(filled) == []
        assert scores(filled, QUERY) == exact_scores(filled, QUERY)
        keep_up(filled.tenant)
    assert methods(filled) == ["ivfflat"]


def test_an_hnsw_index_that_an_old_pgvector_may_have_vacuumed_is_rebuilt_by_a_new_one(filled):
    with pgvector("0.8.1"), override_settings(VECTOR_INDEX="hnsw"):
        keep_up(filled.tenant)
    before = indexes_of(filled.tenant)

    with pgvector("0.8.4"):
        keep_up(filled.tenant)

    assert methods(filled) == ["hnsw"]
    assert indexes_of(filled.tenant) != before


def doctors_errors(monkeypatch, index):
    with monkeypatch.context() as patch:
        patch.setattr(Tenant, "objects", Tenant.objects.none())  # other tests' embedders have gone
        findings = json.loads(CliRunner().invoke(main, ["doctor", "--json"], catch_exceptions=False).stdout)
    return [each for each in findings if each["level"] == "error" and index in each["detail"]]


@pytest.mark.parametrize("method", ["ivfflat", "hnsw"])
def test_doctor_finds_an_index_that_has_lost_rows_and_reindex_mends_it(filled, monkeypatch, method):
    with override_settings(VECTOR_INDEX=method, LARGE_SCOPE_VECTORS=LARGE_FROM):
        keep_up(filled.tenant)
        [name] = indexes_of(filled.tenant)
        assert doctors_errors(monkeypatch, name) == []
        takes_rows = "UPDATE pg_index SET indisready = %(ready)s WHERE indexrelid = %(name)s::regclass"
        as_database_owner(takes_rows, {"ready": False, "name": name})
        filled.add_all(notes(LARGE_FROM + 10)[LARGE_FROM:])
        as_database_owner(takes_rows, {"ready": True, "name": name})

        [finding] = doctors_errors(monkeypatch, name)
        assert "recalld reindex" in finding["fix"]
        assert name in recalld("reindex").stdout

        assert methods(filled) == [method]
        assert doctors_errors(monkeypatch, name) == []


def test_the_embedded_server_is_updated_only_while_nothing_uses_it(data_dir, monkeypatch):  # noqa: F811
    with open_database() as database, connect(database.owner_url) as connection:
        monkeypatch.setenv("RECALLD_POSTGRES_BIN", str(database.embedded.programs()))  # so nothing is fetched
        [newest] = connection.execute(VERSION).fetchone()
        connection.execute("UPDATE pg_extension SET extversion = '0.8.0' WHERE extname = 'vector'")
        with monkeypatch.context() as patch:
            for name in ("DATABASE_URL", "RECALLD_OWNER_DATABASE_URL"):
                patch.setenv(name, "")
            assert "Stop" in recalld("postgres", "update", status=1).stderr

    assert f"pgvector {newest}" in recalld("postgres", "update").stdout

    with open_database() as database, connect(database.owner_url) as connection:
        assert connection.execute(VERSION).fetchone() == (newest,)


def test_an_index_keeps_the_name_that_1_0_0_gave_it(settings):
    settings.VECTOR_INDEX = "hnsw"
    scope = IndexedScope(tenant_id=UUID(int=1), scope_id=UUID(int=2), embedder="local/all-MiniLM-L6-v2")

    index = indexes.Index(
        scope=scope, target=indexes.VECTORS, dimensions=384, size=20_000, hnsw_is_sound=False
    )

    assert index.name == "nearest_dbc3e88573aa_1e639a576a0d"
