import pytest
from django.db import IntegrityError
from django.test import override_settings

from recall.indexing.ann import indexes, maintenance, stats
from recall.indexing.reembed import start_reembedding
from recall.models import CommonTerm, Label, LargeScopeStats
from recalld_core.db.isolation import in_tenant
from tenants.roles import Actor
from tenants.tenants import delete_tenant
from tests.audit.histories import as_database_owner, erase
from tests.audit.test_erasure import columns_holding
from tests.feedback.scoring_runs import score, tell
from tests.fixtures import at_once, run_jobs
from tests.recall.ann.large_scopes import (
    LARGE_FROM,
    default_method,
    exact_scores,
    indexes_of,
    keep_up,
    notes,
    scores,
)
from tests.recall.embedders.catching_up import catch_up

QUERY = "who disputed the invoice?"


@pytest.fixture
def large(owner):
    owner.add_all(notes(LARGE_FROM))
    keep_up(owner.tenant)
    return owner


@override_settings(LARGE_SCOPE_VECTORS=LARGE_FROM)
def test_a_scope_earns_an_index_by_its_own_size_and_not_by_its_tenants(owner):
    owner.add_all([*notes(LARGE_FROM - 1), *notes(LARGE_FROM - 1, user_id="ana")])
    maintainer = maintenance.Maintainer(
        seen=dict(as_database_owner("SELECT tenant_id, sequence FROM tenants_ledgerhead"))
    )
    keep_up(owner.tenant)
    assert not indexes_of(owner.tenant)

    owner.add("One more.")
    maintainer.make_round()
    indexes.bring_in_line()

    assert list(indexes_of(owner.tenant).values()) == [("recall_vector", default_method())]


@pytest.mark.parametrize("method", ["hnsw", "ivfflat"])
def test_the_setting_replaces_an_index_by_one_of_its_method(large, method):
    with override_settings(VECTOR_INDEX=method):
        keep_up(large.tenant)

        assert list(indexes_of(large.tenant).values()) == [("recall_vector", method)]
        assert scores(large, QUERY) == exact_scores(large, QUERY)


def test_past_the_most_indexes_a_scope_has_none_and_is_still_searched(large):
    with override_settings(MOST_VECTOR_INDEXES=0):
        keep_up(large.tenant)

    assert not indexes_of(large.tenant)
    assert scores(large, QUERY) == exact_scores(large, QUERY)


def test_what_a_failed_build_left_is_cleared_and_built_again(large):
    [name] = before = indexes_of(large.tenant)
    as_database_owner(f"DROP INDEX {name}")
    assert scores(large, QUERY) == exact_scores(large, QUERY)  # as after a restore
    with pytest.raises(IntegrityError):
        as_database_owner(f"CREATE UNIQUE INDEX CONCURRENTLY {name} ON recall_vector (tenant_id)")

    keep_up(large.tenant)

    assert indexes_of(large.tenant) == before


def test_an_index_goes_with_its_tenant(large):
    delete_tenant(large.tenant)
    keep_up(large.tenant)

    assert not indexes_of(large.tenant)


def test_a_scope_stays_large_until_it_has_halved(large):
    sources = large.listed("/v1/sources")
    for source in sources[: LARGE_FROM // 2]:
        large.ok("DELETE", f"/v1/sources/{source['id']}")
    keep_up(large.tenant)
    assert indexes_of(large.tenant)

    large.ok("DELETE", f"/v1/sources/{sources[-1]['id']}")
    keep_up(large.tenant)

    assert not indexes_of(large.tenant)
    with in_tenant(large.tenant.id):
        assert not any(model.objects.exists() for model in (LargeScopeStats, Label, CommonTerm))


@pytest.mark.usefixtures("provider")
def test_a_new_embedder_is_served_at_once_and_gets_an_index_in_place_of_the_old(large):
    before, text, shelved = indexes_of(large.tenant), notes(4)[3]["text"], {"filters": {"scope_cache": 3}}
    start_reembedding(actor=Actor.system(large.tenant), embedder="openai/text-embedding-3-small")
    catch_up(large.tenant)
    assert large.texts(text)[0] == large.texts(text, **shelved)[0] == text

    keep_up(large.tenant)

    [name] = indexes_of(large.tenant)
    assert name not in before
    assert large.texts(text)[0] == large.texts(text, **shelved)[0] == text


@pytest.mark.usefixtures("provider")
def test_lessons_follow_a_new_embedder_of_another_size_under_its_index_of_centroids(large):
    for note in notes(LARGE_FROM // 4):
        tell(large, note["text"], naming=note["text"])
    score(large)
    start_reembedding(
        actor=Actor.system(large.tenant), embedder="openai/text-embedding-3-small?dimensions=256"
    )
    catch_up(large.tenant)
    keep_up(large.tenant)
    assert ("recall_lesson", default_method()) in indexes_of(large.tenant).values()

    run_jobs(large.tenant)

    sizes = """SELECT DISTINCT vector_dims(query_centroid) FROM recall_lesson
               WHERE tenant_id = %(tenant)s AND weight > 0"""
    assert as_database_owner(sizes, {"tenant": large.tenant.id}) == [(256,)]


def test_an_erased_source_leaves_no_term_or_label_in_a_scope_that_stays(large, monkeypatch):
    monkeypatch.setattr(stats, "COMMON_FROM", 1)
    monkeypatch.setattr(stats, "MAX_DRIFT", 0)
    source = large.add("Ask zq4711zq.", metadata={"who": "zq4711zq"})
    keep_up(large.tenant)
    assert columns_holding("zq4711zq") >= {"recall_commonterm.term", "recall_label.label"}

    erase(large, source_id=source["id"])

    assert columns_holding("zq4711zq") == set()


def test_of_two_workers_one_makes_the_round(database):
    rounds = []

    def make_round():
        at_once(
            1,
            lambda _: maintenance.unless_another_is(
                lambda: rounds.append("second"), lock=maintenance.INDEX_LOCK
            ),
        )
        rounds.append("first")

    maintenance.unless_another_is(make_round, lock=maintenance.INDEX_LOCK)

    assert rounds == ["first"]


def test_a_table_that_was_just_filled_gets_its_statistics(database):
    as_database_owner(
        "CREATE TABLE filled WITH (autovacuum_enabled = off) AS SELECT generate_series(1, 2000) n"
    )
    try:
        as_database_owner("SELECT pg_stat_force_next_flush()")
        maintenance.analyze_what_has_doubled()

        assert as_database_owner("SELECT attname FROM pg_stats WHERE tablename = 'filled'") == [("n",)]
    finally:
        as_database_owner("DROP TABLE filled")
