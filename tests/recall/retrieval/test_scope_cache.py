"""A process's copy of a scope answers as Postgres does, whatever has happened since it was made."""

import random
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
import time_machine

from recall.indexing.serving import archive
from recall.models import Passage
from recall.retrieval import recall
from recall.retrieval.backends.cached import backend, snapshot
from recall.retrieval.backends.cached.cache import ScopeCache
from recall.retrieval.backends.cached.snapshot import ENTRY_BYTES
from recalld_core.db.isolation import in_tenant
from tenants.roles import Actor
from tests.fixtures import at_once
from tests.recall.retrieval.test_recall import CHASING, UNRELATED

USERS, CASES, SESSIONS = ("ana", "bo"), (None, "c1"), ("s1", "s2")
QUERIES = ("when is the party?", "what did Ana say of the roof", "order 4471-B", "and the other one?")


@pytest.fixture
def reads():
    """For each read of passages, how many it brought."""
    counts = []

    def counted(*arguments, **options):
        copy = snapshot.read_snapshot(*arguments, **options)
        counts.append(len(copy.entries))
        return copy

    with mock.patch("recall.retrieval.backends.cached.cache.read_snapshot", counted):
        yield counts


def cache_of(max_bytes):
    return mock.patch.object(backend, "scope_cache", ScopeCache(max_bytes=max_bytes))


def told(api, query, **fields):
    answer = api.recall(query, explain=True, learn=False, **fields)
    results = answer["results"]
    numbers = [number for each in results for number in (each["similarity"], *each["parts"].values())]
    return [answer["empty_reason"], *(each["chunk_id"] for each in results)], numbers


class Life:
    """Everything that can change what a search sees."""

    def __init__(self, owner, clock, seed):
        self.owner, self.clock, self.chance = owner, clock, random.Random(seed)

    def whose(self):
        named = {"user_id": self.chance.choice(USERS), "case_id": self.chance.choice(CASES)}
        return {name: value for name, value in named.items() if value}

    def text(self):
        return self.chance.choice(UNRELATED) + self.chance.choice(("", " Is it?", " See order 4471-B."))

    def source(self):
        return self.chance.choice(self.owner.listed("/v1/sources"))

    def write(self):
        self.owner.add(self.text(), external_id=f"shared-{self.chance.randrange(4)}")

    def write_at_length(self):
        self.owner.add(" ".join(self.chance.sample(UNRELATED, 14)), external_id="long")

    def write_what_expires(self):
        self.owner.add(self.text(), expires_at=(datetime.now(UTC) + timedelta(seconds=30)).isoformat())

    def talk(self):
        speakers = self.chance.choices(("Ana", "Bo"), k=3)
        turns = [{"role": "user", "speaker": speaker, "content": self.text()} for speaker in speakers]
        self.owner.say(*turns, session_id=self.chance.choice(SESSIONS), **self.whose())

    def relabel(self):
        self.owner.patch(f"/v1/sources/{self.source()['id']}", json={"occurred_at": "2020-01-01T00:00:00Z"})

    def move(self):
        self.owner.patch(f"/v1/sources/{self.source()['id']}", json=self.whose())

    def withdraw(self):
        self.owner.delete(f"/v1/sources/{self.source()['id']}")

    def restore(self):
        for source in self.owner.listed("/v1/sources"):
            if source["state"] != "active":
                self.owner.ok("POST", f"/v1/sources/{source['id']}/restore")

    def archive(self):
        with in_tenant(self.owner.tenant.id):
            archive(list(Passage.objects.filter(live=True)[:2]), actor=Actor.system(self.owner.tenant))

    def erase(self):
        self.owner.ok("POST", "/v1/erasures", {"source_id": self.source()["id"]})

    def wait(self):
        self.clock.shift(timedelta(seconds=40))

    def steps(self):
        adding = [self.write, self.talk, self.write_at_length, self.write_what_expires] * 2
        changing = [self.relabel, self.move, self.withdraw, self.restore, self.archive, self.erase, self.wait]
        rest = [*adding, *changing * 2]
        return [*adding, *self.chance.sample(rest, len(rest))]

    def request(self):
        session = self.chance.choice(({}, {"session_id": "s1"}, {"session_id": "s2", "skip_recent": 2}))
        return {
            "query": self.chance.choice(QUERIES),
            "top_k": 100,
            "threshold": -1,
            **session,
            **self.whose(),
        }


def test_the_cache_answers_as_postgres_does_through_every_kind_of_change(owner, reads):
    with time_machine.travel(datetime.now(UTC)) as clock:
        life = Life(owner, clock, seed=0)
        for step in life.steps():
            step()
            request = life.request()
            order, numbers = told(owner, **request)
            with cache_of(0):
                expected_order, expected_numbers = told(owner, **request)
            assert order == expected_order, step.__name__
            assert numbers == pytest.approx(expected_numbers, abs=2e-4), step.__name__
    assert reads


def test_the_cache_and_postgres_choose_the_same_candidates_among_more_than_fit(owner):
    texts = [f"{one} {other}" for one in UNRELATED[:8] for other in UNRELATED[8:]]
    owner.say(*texts, user_id="ana", session_id="s1")

    for query in ("forklift battery", "who waters the plants?", "badge"):
        with cache_of(0):
            expected, _ = told(owner, query, user_id="ana", top_k=10)
        assert told(owner, query, user_id="ana", top_k=10)[0] == expected


def test_only_what_is_new_is_read_again(app, reads):
    app.add_all([{"text": text} for text in UNRELATED])
    app.recall("invoices")
    app.recall("invoices")
    app.add(CHASING)

    assert app.texts("client invoice delays")[0] == CHASING
    assert reads == [len(UNRELATED), 1]


def test_a_scope_that_does_not_fit_is_left_to_postgres(app, reads):
    app.add_all([{"text": text} for text in [*UNRELATED, CHASING]])

    with cache_of(20_000):
        assert app.texts("client invoice delays")[0] == CHASING
    assert reads == []


def test_scopes_that_fit_only_one_at_a_time_are_not_read_again_and_again(app, reads):
    for whose in ({}, {"user_id": "ana"}, {"user_id": "ana", "case_id": "c1"}):
        app.add_all([{"text": text, **whose} for text in [*UNRELATED, CHASING]])
    one_scope = (len(UNRELATED) + 1) * (ENTRY_BYTES + 4 * 384)

    with cache_of(one_scope * 5 // 2):
        for _ in range(3):
            assert app.texts("client invoice delays", user_id="ana", case_id="c1")[0] == CHASING
    assert len(reads) == 2


def test_threads_that_meet_a_new_scope_at_once_all_answer(app):
    app.add_all([{"text": text} for text in [*UNRELATED, CHASING]])

    assert at_once(6, lambda _: app.texts("client invoice delays")[0]) == [CHASING] * 6


def test_what_is_erased_while_the_query_is_embedded_is_not_told(owner):
    erased = owner.add(CHASING)
    owner.add("Late invoices are handed to a collection agency.")
    embed_search = recall.embed_search

    def with_an_erasure(*arguments, **options):
        search = embed_search(*arguments, **options)
        owner.ok("POST", "/v1/erasures", {"source_id": erased["id"]})
        return search

    with mock.patch.object(recall, "embed_search", with_an_erasure):
        assert owner.texts("invoice delays") == ["Late invoices are handed to a collection agency."]


def test_a_recall_says_where_its_time_went(app):
    app.add(CHASING)

    header = app.post("/v1/recall", json={"query": "invoices"}).headers["Server-Timing"]

    stages = {name: float(took) for name, took in (each.split(";dur=") for each in header.split(", "))}
    assert {"key", "embed", "search", "rank", "results", "receipt", "total"} <= stages.keys()
    assert stages.pop("total") >= sum(stages.values()) - 0.1
