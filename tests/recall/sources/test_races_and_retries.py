import pytest

from tests.fixtures import Api, at_once, problem, run_jobs

KEY = {"Idempotency-Key": "attempt-1"}


def test_eight_writers_on_one_external_id_leave_one_current_version_and_lose_none(app):
    texts = [f"The limit is {number} euros." for number in range(8)]

    written = at_once(8, lambda number: app.add(texts[number], external_id="limit"))

    [source_id] = {each["id"] for each in written}
    versions = app.listed(f"/v1/sources/{source_id}/versions")
    assert {v["version"]: v["text"] for v in versions} == {
        each["version"]: text for each, text in zip(written, texts, strict=True)
    }
    assert [(v["version"], v["current"]) for v in versions] == [(n, n == 8) for n in range(1, 9)]
    assert {each["status"] for each in written} == {"ready"}
    assert app.everything() == {versions[-1]["text"]}


def test_of_eight_writers_that_expect_one_version_one_wins(app):
    app.add("First.", external_id="n")

    def write(number):
        return app.post("/v1/sources", json={"text": f"{number}", "external_id": "n", "expected_version": 1})

    assert sorted(response.status_code for response in at_once(8, write)) == [200] + [409] * 7


def test_batches_that_overlap_in_opposite_orders_do_not_deadlock(app):
    def write(number):
        order = range(6) if number % 2 else reversed(range(6))
        places = [dict.fromkeys(("external_id", "user_id", "case_id", "session_id"), n) for n in order]
        return app.say(*({"role": "user", "content": f"Writer {number}", **place} for place in places))

    at_once(6, write)

    assert app.read("/v1/stats").items() >= {"sources": 6, "chunks": 6, "pending": 0}.items()


def test_turns_written_at_once_all_land_in_their_session_and_each_batch_stays_together(app):
    at_once(8, lambda number: app.say(f"{number} asks", f"{number} again", user_id="u1", session_id="s1"))

    writers = [source["text"][0] for source in app.listed("/v1/sources", user_id="u1", session_id="s1")]
    assert writers[::2] == writers[1::2]
    assert sorted(writers[::2]) == list("01234567")


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/sources", {"text": "A note."}),
        ("/v1/sources", {"text": "A note.", "wait": False}),
        ("/v1/sources/batch", {"sources": [{"text": "One."}, {"text": "Two.", "external_id": "b"}]}),
        ("/v1/turns", {"user_id": "u1", "turns": [{"role": "user", "content": "Hello"}]}),
        ("/v1/sources/sync", {"collection": "default", "manifest": {"a": "0" * 64}, "prune": True}),
        ("/v1/cases", {"case_id": "c1"}),
        ("/v1/recall", {"query": "refunds"}),
    ],
)
def test_a_replay_gets_the_first_result_and_does_nothing(app, path, body):
    app.add("Refunds take 30 days.", external_id="refunds")
    first = app.post(path, json=body, headers=KEY)
    app.add("Refunds take 14 days.", external_id="refunds")
    run_jobs(app.tenant)
    before = app.read("/v1/stats")["sources"]

    replay = app.post(f"{path}/", json=dict(reversed(body.items())), headers=KEY)

    assert first.is_success
    assert (replay.status_code, replay.json()) == (first.status_code, first.json())
    assert app.read("/v1/stats")["sources"] == before


def test_a_retry_that_overlaps_the_first_try_makes_no_duplicate(app):
    responses = at_once(8, lambda _: app.post("/v1/sources", json={"text": "A note."}, headers=KEY))

    assert len({(response.status_code, response.text) for response in responses}) == 1
    assert app.read("/v1/stats")["sources"] == 1


def test_an_idempotency_key_is_for_one_request_of_one_api_key(app):
    app.post("/v1/sources", json={"text": "One."}, headers=KEY)

    assert (
        problem(app.post("/v1/sources", json={"text": "Two."}, headers=KEY), 409)["code"]
        == "idempotency_key_reused"
    )
    assert Api(app.tenant, "app").post("/v1/sources", json={"text": "Two."}, headers=KEY).status_code == 201


def test_a_refused_request_does_not_use_up_its_key(app):
    problem(app.post("/v1/sources", json={"text": "One.", "expected_version": 3}, headers=KEY), 409)

    assert app.post("/v1/sources", json={"text": "One."}, headers=KEY).status_code == 201
