"""A large scope against exact search, with every budget cut down so that a few hundred notes exceed it."""

import pytest

from recall.indexing.ann import stats
from recall.retrieval.backends.ann import keywords, scopes, vectors
from tests.feedback.scoring_runs import CANCELLING, WAY_OUT, help_centre, ranking, score, tell
from tests.fixtures import Api, new_tenant
from tests.recall.ann.large_scopes import (
    LARGE_FROM,
    default_method,
    exact_scores,
    indexes_of,
    keep_up,
    notes,
    scores,
)

QUERIES = ["who cancelled the lease?", "a courier lost my parcel", "deposit"]
CODE = "The customer quoted ticket ZX-90210."


@pytest.fixture(scope="module")
def memory(database):
    api = Api(new_tenant())
    api.add_all([*notes(330), {"text": CODE}, *notes(5, user_id="ana", collection="hers")])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stats, "COMMON_FROM", 10)
        keep_up(api.tenant)
    return api


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    monkeypatch.setattr(keywords, "MAX_SCORED", 60)
    monkeypatch.setattr(keywords, "MAX_SIFTED", 120)
    monkeypatch.setattr(scopes, "WORTH_READING", 10)
    for module in (vectors, keywords):
        monkeypatch.setattr(module, "FEW", 20)


@pytest.mark.parametrize("query", QUERIES)
def test_a_large_scope_is_answered_as_by_exact_search_without_one(memory, monkeypatch, query):
    exact = exact_scores(memory, query)
    monkeypatch.delattr("recall.retrieval.backends.exact.nearest")
    monkeypatch.delattr("recall.retrieval.backends.exact.keyword_search")

    assert scores(memory, query) == exact


def test_an_identifier_is_found_though_the_querys_other_terms_are_too_common_to_read(memory):
    assert memory.texts("the customer and the supplier disputed the invoice ZX-90210")[0] == CODE


def test_a_small_scope_loses_nothing_beside_a_large_one_that_is_just_like_it(memory):
    asked = {"user_id": "ana", "threshold": -1}

    assert len(memory.texts(QUERIES[0], scope="own", **asked)) == 5
    assert len(memory.texts(QUERIES[0], collections=["hers"], **asked)) == 5
    assert scores(memory, notes(1)[0]["text"], **asked) == exact_scores(memory, notes(1)[0]["text"], **asked)


@pytest.mark.parametrize(
    "filters",
    [
        {"scope_cache": 7},
        {"scope_cache": {"gte": 10, "lt": 50}},
        {"scope_cache": {"lt": 90}},
        {"scope_cache": {"nin": [7]}},
        {"NOT": {"scope_cache": {"ne": 7}}},
        {"scope_cache": 1000},
    ],
    ids=["few", "listed", "too many to list", "most, unlabelled", "few, unlabelled", "none"],
)
def test_a_filter_loses_no_result_to_the_index(memory, filters):
    asked = {"query": notes(8)[7]["text"], "filters": filters, "threshold": -1}
    exact = memory.texts(**asked, include_archived=True, top_k=5)
    found = memory.texts(**asked, top_k=10)

    assert set(exact) <= set(found)
    assert len(found) == len(memory.texts(**asked, include_archived=True, top_k=10))


def test_a_passage_with_many_labels_in_a_filters_cover_takes_one_place(owner, monkeypatch):
    monkeypatch.setattr(scopes, "WORTH_READING", 1000)
    owner.add_all(notes(30, metadata={"tags": list(range(30))}))
    keep_up(owner.tenant)

    assert len(owner.texts("zebra", filters={"tags": {"exists": True}}, threshold=-1, top_k=25)) == 25


@pytest.mark.parametrize(
    "asked",
    [
        {"kind": "document", "filters": {"draft": {"ne": True}}},
        {"filters": {"draft": {"exists": True, "ne": True}}},
    ],
)
def test_keywords_find_what_passes_a_second_condition_among_many_that_do_not(owner, monkeypatch, asked):
    monkeypatch.setattr(scopes, "WORTH_READING", 1000)
    monkeypatch.setattr(keywords, "MAX_SIFTED", 1000)
    monkeypatch.setattr(vectors, "nearest", lambda *_, **__: {})
    drafts = [{"text": f"Lease deposit number {n}.", "metadata": {"draft": True}} for n in range(120)]
    owner.add_all([*drafts, {"text": "The lease is final.", "metadata": {"draft": False}}])
    keep_up(owner.tenant)

    assert owner.texts("lease deposit", threshold=-1, top_k=1, **asked) == ["The lease is final."]


def test_a_filter_that_keeps_nothing_is_told_that_there_is_no_memory(memory):
    assert memory.recall("lease", filters={"NOT": {"x": {"ne": 1}}})["empty_reason"] == "no_memory"


def test_a_filter_sees_changes_both_before_and_after_the_labels_catch_up(owner):
    first, second, *_ = written = owner.add_all(notes(LARGE_FROM))
    keep_up(owner.tenant)

    owner.add("A new note.", metadata={"scope_cache": 0})
    owner.ok("PATCH", f"/v1/sources/{first['id']}", {"metadata": {"scope_cache": 99}})
    owner.ok("PATCH", f"/v1/sources/{second['id']}", {"metadata": {"scope_cache": 0}})
    owner.ok("DELETE", f"/v1/sources/{written[2]['id']}")

    for _ in ("before", "after"):
        assert owner.everything(filters={"scope_cache": {"in": [0, 2]}}) == {
            "A new note.",
            notes(2)[1]["text"],
        }
        keep_up(owner.tenant)


def test_a_large_scopes_speakers_are_known_and_its_hidden_turns_stay_hidden(owner):
    turns = [{"role": "user", "content": note["text"], "speaker": "Maria"} for note in notes(LARGE_FROM)]
    placing = {"user_id": "maria", "session_id": "s"}
    owner.say(*turns, **placing)
    keep_up(owner.tenant)

    assert indexes_of(owner.tenant)
    assert {
        parts["speaker"] for parts in ranking(owner, "what did Maria sign?", user_id="maria").values()
    } == {0.5}
    assert owner.everything(skip_recent=LARGE_FROM - 1, **placing) == {turns[0]["content"]}


def test_a_cue_is_served_through_the_index_of_gists(owner):
    help_centre(owner)
    owner.add_all(notes(LARGE_FROM))
    tell(owner, WAY_OUT, naming=CANCELLING)
    for note in notes(LARGE_FROM // 4):
        tell(owner, note["text"], naming=note["text"])
    score(owner)
    taught = ranking(owner, WAY_OUT)[CANCELLING]

    keep_up(owner.tenant)

    assert ("recall_lesson", default_method()) in indexes_of(owner.tenant).values()
    assert ranking(owner, WAY_OUT)[CANCELLING] == taught
    assert taught["meaning"] > 0.9
