"""A process's copy of a scope answers as Postgres does, whatever has happened since it was made."""

import random
import threading
import weakref
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
import time_machine
from django.db import OperationalError

from recall.indexing.serving import archive
from recall.models import Passage
from recall.retrieval import cache, chats, recall
from recall.retrieval.backends.cached import reading, scopes
from recalld_core.db.isolation import in_tenant
from tenants.roles import Actor
from tests.feedback.scoring_runs import score
from tests.fixtures import at_once, run_jobs
from tests.recall.retrieval.test_recall import CHASING, UNRELATED

USERS, CASES, SESSIONS = ("ana", "bo"), (None, "c1"), ("s1", "s2")
ANA = {"user_id": "ana", "session_id": "monday"}
QUERIES = (
    *("when is the party?", "what did Ana say of the roof", "order 4471-B", "and the other one?"),
    *("where do I live?", "summarise our chats", "what did we discuss today?", "what do you know about me?"),
)
STATEMENTS = (
    "I live in Leeds.",
    "I moved to Bristol.",
    "I'm allergic to peanuts.",
    "My budget is 55k, not 40.",
)


@pytest.fixture
def reads():
    """For each read of passages, how many it brought."""
    counts = []

    def counted(*arguments, **options):
        read = reading.read_scope(*arguments, **options)
        counts.append(len(read.passages.entries))
        return read

    with mock.patch.object(scopes, "read_scope", counted):
        yield counts


def cache_of(max_bytes):
    return mock.patch.object(cache, "cached", cache.ProcessCache(max_bytes=max_bytes))


def told(api, query, **fields):
    answer = api.recall(query, explain=True, learn=False, **fields)
    results = answer["results"]
    numbers = [number for each in results for number in (each["similarity"], *each["parts"].values())]
    shown = [{**each, "similarity": None, "score": None, "parts": None} for each in results]
    context = (answer["context"] or "").replace(answer["recall_id"], "")
    return [answer["empty_reason"], *shown, answer["quotes"], answer["profile"], context], numbers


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

    def chat(self):
        """An answer repeats what its recall gave, so it goes stale when that changes."""
        whose = {"session_id": self.chance.choice(SESSIONS), **self.whose()}
        question = self.chance.choice((*STATEMENTS, self.text()))
        answer = self.owner.recall(question, threshold=-1, **whose)
        reply = {"role": "assistant", "content": f"Noted. {answer['results'][0]['text'][:200]}"}
        self.owner.say(question, {**reply, "recall_ids": [answer["recall_id"]]}, **whose)
        named = [answer["results"][-1]["chunk_id"]]
        self.owner.ok(
            "POST",
            "/v1/feedback",
            {"recall_id": answer["recall_id"], "signal": "helpful", "chunk_ids": named},
        )

    def learn(self):
        self.wait()
        score(self.owner)

    def change_language(self):
        self.owner.patch("/v1/settings", json={"language": self.chance.choice(("german", "none"))})
        self.owner.recall("while the keywords are the old ones", **self.whose())
        run_jobs(self.owner.tenant)

    def rename(self):
        self.owner.patch(
            f"/v1/sources/{self.source()['id']}", json={"external_id": str(self.chance.random())}
        )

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
        adding = [self.write, self.talk, self.write_at_length, self.write_what_expires, *[self.chat] * 3] * 2
        changing = [self.relabel, self.move, self.withdraw, self.restore, self.archive, self.erase, self.wait]
        rest = [*adding, *changing * 2, self.learn, self.learn, self.rename, self.change_language]
        return [*adding, *self.chance.sample(rest, len(rest))]

    def request(self):
        session = self.chance.choice(({}, {"session_id": "s1"}, {"session_id": "s2", "skip_recent": 2}))
        reach = self.chance.choice(({}, {"top_k": 100, "threshold": -1}))
        narrowing = (
            {},
            {},
            {},
            {"kind": "turn"},
            {"collections": ["default"]},
            {"until": "2021-01-01T00:00:00Z"},
        )
        return {
            "query": self.chance.choice((*QUERIES, *STATEMENTS, self.text())),
            **reach,
            **self.chance.choice(narrowing),
            **session,
            **self.whose(),
        }


def test_the_cache_answers_as_postgres_does_through_every_kind_of_change(owner, reads):
    with time_machine.travel(datetime.now(UTC)) as clock:
        life = Life(owner, clock, seed=0)
        for step in life.steps():
            step()
            for request in (life.request(), life.request()):
                order, numbers = told(owner, **request)
                with cache_of(0):
                    expected_order, expected_numbers = told(owner, **request)
                assert order == expected_order, (step.__name__, request)
                assert numbers == pytest.approx(expected_numbers, abs=5e-4), (step.__name__, request)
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
    one_scope = 4_700 * (len(UNRELATED) + 1)

    with cache_of(one_scope * 3):
        for _ in range(3):
            assert app.texts("client invoice delays", user_id="ana", case_id="c1")[0] == CHASING
    assert len(reads) == 2


def test_a_bigger_scope_is_searched_in_postgres_while_it_is_read_in_the_background(app, monkeypatch):
    app.add_all([{"text": text} for text in [*UNRELATED, CHASING]])
    answered, read = threading.Event(), threading.Event()
    read_whole = scopes._read_whole

    def after_the_answer(*arguments):
        answered.wait(10)
        read_whole(*arguments)
        read.set()

    monkeypatch.setattr(scopes, "READ_AT_ONCE", 5)
    monkeypatch.setattr(scopes, "_read_whole", after_the_answer)
    assert app.texts("client invoice delays")[0] == CHASING
    assert not read.is_set()
    answered.set()
    assert read.wait(10)

    monkeypatch.delattr("recall.retrieval.backends.exact.nearest")
    assert app.texts("client invoice delays")[0] == CHASING


def test_an_idle_process_drops_what_it_has_cached(monkeypatch):
    monkeypatch.setattr(cache, "LIFETIME", timedelta(milliseconds=50))
    monkeypatch.setattr(cache, "SWEEP_SECONDS", 0.01)
    kept, text = cache.ProcessCache(max_bytes=100), {"Text that may be erased."}
    freed = threading.Event()
    weakref.finalize(text, freed.set)

    kept.put("key", text, size=1)
    del text

    assert not freed.is_set()
    assert freed.wait(10)


def test_threads_that_meet_a_new_scope_at_once_all_answer(app):
    app.add_all([{"text": text} for text in [*UNRELATED, CHASING]])

    assert at_once(6, lambda _: app.texts("client invoice delays")[0]) == [CHASING] * 6


def test_what_is_erased_while_the_query_is_embedded_is_not_told(owner):
    erased = owner.add(CHASING)
    owner.add("Late invoices are handed to a collection agency.")
    assert CHASING in owner.texts("invoice delays")
    embed_search = recall.embed_search

    def with_an_erasure(*arguments, **options):
        search = embed_search(*arguments, **options)
        owner.ok("POST", "/v1/erasures", {"source_id": erased["id"]})
        return search

    with mock.patch.object(recall, "embed_search", with_an_erasure):
        assert owner.texts("invoice delays") == ["Late invoices are handed to a collection agency."]


def test_a_receipt_and_the_near_misses_agree_with_an_answer_that_an_erasure_overtook(owner):
    erased = [owner.add(text, title="Chasing") for text in (CHASING, "Invoices go by post.")]
    owner.add("Late invoices are handed to a collection agency.")
    asked = {"top_k": 2, "threshold": -1, "explain": True}
    assert len(owner.recall("invoice delays", **asked)["near_misses"]) == 1
    embed_search = recall.embed_search

    def with_erasures(*arguments, **options):
        for each in erased:
            owner.ok("POST", "/v1/erasures", {"source_id": each["id"]})
        return embed_search(*arguments, **options)

    with mock.patch.object(recall, "embed_search", with_erasures):
        answer = owner.recall("invoice delays", **asked)

    assert "collection agency" in answer["context"]
    assert "Chasing" not in str(answer)
    assert owner.ok("GET", f"/v1/recalls/{answer['recall_id']}")["context"] == answer["context"]


def test_a_fact_names_its_turn_by_the_id_that_the_turn_has_now(app):
    [turn] = app.say({"role": "user", "content": "I'm allergic to peanuts.", "external_id": "old"}, **ANA)

    def named():
        return [each["external_id"] for each in app.recall("What shall I cook?", **ANA)["profile"]]

    assert named() == ["old"]
    app.ok("PATCH", f"/v1/sources/{turn['id']}", {"external_id": "new"})
    assert named() == ["new"]


def test_a_turn_that_is_far_larger_than_its_text_is_given_whole_and_not_kept(app):
    turn = {"role": "user", "content": "The roof leaks. " * 20_000, "index_text": "The roof leaks."}
    app.say(turn, **ANA)

    with cache_of(100_000):
        [result] = app.recall("Does the roof leak badly?", user_id="ana")["results"]
        assert 0 < cache.cached._kept.currsize < 20_000
    assert result["turn"]["content"] == turn["content"]


def test_turns_are_recorded_although_the_next_recall_cannot_be_prepared(app):
    app.recall("Hello?", **ANA)

    with mock.patch.object(chats, "resolve_scopes", side_effect=OperationalError) as failing:
        app.say("The roof leaks.", **ANA)

    assert failing.called
    assert app.texts("Does the roof leak badly?", user_id="ana") == ["The roof leaks."]


def test_recording_reads_nothing_into_a_process_that_does_not_serve_the_chat(app, reads):
    app.say("The roof leaks.", **ANA)

    assert reads == []


def test_a_recall_says_where_its_time_went(app):
    app.add(CHASING)

    header = app.post("/v1/recall", json={"query": "invoices"}).headers["Server-Timing"]

    stages = {name: float(took) for name, took in (each.split(";dur=") for each in header.split(", "))}
    assert {"key", "embed", "search", "rank", "results", "receipt", "total"} <= stages.keys()
    assert stages.pop("total") >= sum(stages.values()) - 0.1


def test_an_answer_is_outdated_at_once_however_long_its_chain_of_answers(owner):
    policy = owner.add("Refunds take 14 days.", external_id="refunds")
    query = "How long do refunds take?"
    for number in range(23):
        answer = owner.recall(
            query,
            user_id="ana",
            top_k=1,
            threshold=-1,
            collections=[f"c{number - 1}" if number else "default"],
        )
        reply = {
            "role": "assistant",
            "content": f"Wait a fortnight, part {number}.",
            "recall_ids": [answer["recall_id"]],
        }
        owner.say({**reply, "collection": f"c{number}"}, user_id="ana")

    def latest():
        results = owner.recall("Wait a fortnight", user_id="ana", threshold=-1, collections=["c22"])[
            "results"
        ]
        return [each["basis"] for each in results]

    assert latest() == ["current"]
    owner.delete(f"/v1/sources/{policy['id']}")
    assert latest() == []
    with cache_of(0):
        assert latest() == []


def test_a_query_is_embedded_again_when_its_speakers_were_guessed_wrongly(app):
    app.say({"role": "user", "speaker": "Ana", "content": "The roof leaks."}, user_id="u", session_id="s")

    first, second = (app.recall("What did Ana say of the roof?", user_id="u")["results"] for _ in range(2))

    assert first[0]["similarity"] == second[0]["similarity"]
    assert (
        first[0]["similarity"]
        == app.recall("What did say of the roof?", user_id="u")["results"][0]["similarity"]
    )


def test_the_latest_change_stays_the_latest_when_older_turns_are_read_again(app):
    def tickets(**fields):
        for_each = {"role": "user", **fields}
        said = [
            {**for_each, "content": f"Actually, ticket {n} is no longer open.", "external_id": str(n)}
            for n in range(125)
        ]
        app.say(*said, user_id="ana")

    app.say("My dentist is Dr Patel on Elm Street.", user_id="ana")
    tickets()
    app.say("Actually I switched, I no longer see Patel.", user_id="ana")
    app.recall("Who is my dentist?", user_id="ana")
    tickets(metadata={"read": "again"})

    assert "no longer see Patel" in app.recall("Who is my dentist?", user_id="ana", top_k=1)["context"]
