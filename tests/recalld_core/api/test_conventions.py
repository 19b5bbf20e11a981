import json

import pytest
from django.db import connection
from drf_spectacular.validation import validate_schema

from recalld_core.db.roles import owner_connection
from tests.fixtures import Api, limited, problem

JSON = {"Content-Type": "application/json"}


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def test_a_route_works_with_or_without_a_trailing_slash(app):
    assert app.post("/v1/sources/", json={"text": "A note."}).status_code == 201
    assert app.get("/v1/stats/").json() == app.get("/v1/stats").json()


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/v1/sources", {}, "text"),
        ("/v1/sources", {"text": 5}, "text"),
        ("/v1/sources", {"text": "a", "userid": "u1"}, "userid"),
        ("/v1/sources", {"text": "a", "\ud83d": 1}, "\ufffd"),
        ("/v1/sources", {"text": "a", "metadata": []}, "metadata"),
        ("/v1/sources", {"text": "a", "metadata": {"a": [float("nan")]}}, "metadata"),
        ("/v1/sources", {"text": "a", "metadata": nested(9)}, "metadata"),
        ("/v1/sources", {"text": "a", "occurred_at": "yesterday"}, "occurred_at"),
        ("/v1/sources", {"text": "a", "occurred_at": "0001-01-01T00:00:00+01:00"}, "occurred_at"),
        ("/v1/sources", {"text": "a", "wait": []}, "wait"),
        ("/v1/sources/batch", {"sources": []}, "sources"),
        ("/v1/sources/batch", {"sources": ["a"]}, "sources[0]"),
        ("/v1/turns", {"user_id": "u1", "turns": [None]}, "turns[0]"),
        ("/v1/turns", {"user_id": "u1", "turns": [{"role": "tool", "x": float("inf")}]}, "turns[0]"),
        ("/v1/recall", {"query": "a", "threshold": float("nan")}, "threshold"),
        ("/v1/recall", {"query": "a", "threshold": 10**400}, "threshold"),
        ("/v1/recall", {"query": "a", "top_k": 101}, "top_k"),
        ("/v1/recall", {"query": "a", "top_k": float("inf")}, "top_k"),
        ("/v1/recall", {"query": "a", "scope": "all"}, "scope"),
        ("/v1/recall", {"query": "a", "audiences": "staff"}, "audiences"),
    ],
    ids=lambda value: ascii(value)[:60],
)
def test_a_bad_field_is_a_400_that_names_it(app, path, body, field):
    refused = problem(app.post(path, json=body), 400)

    assert list(refused["errors"]) == [field]
    assert refused["detail"].startswith(f"{field}: ")


@pytest.mark.parametrize(
    "content", [b"", b"{", b"[]", b"null", b"\xff\xfe\xfd", b"[" * 100_000, b"1" * 5000], ids=len
)
def test_a_body_that_is_no_json_object_is_a_400(app, content):
    problem(app.post("/v1/sources", content=content, headers=JSON), 400)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it_reads_the_same(app, encoding):
    content = json.dumps({"text": "Grüße"}, ensure_ascii=False).encode(encoding)

    app.post("/v1/sources", content=content, headers=JSON)

    assert app.everything() == {"Grüße"}


@pytest.mark.parametrize(
    "query",
    ["userid=u1", "kind=a", "limit=0", "cursor=x", "cursor=cD14", "kind=turn&kind=turn", "user_id=%00"],
)
def test_a_bad_query_string_is_a_400(app, query):
    assert list(problem(app.get(f"/v1/sources?{query}"), 400)["errors"]) == [query.partition("=")[0]]


def test_the_wrong_address_method_or_content_type_is_a_problem_too(app):
    problem(app.get("/v1/memories"), 404)
    problem(app.get("/v1/sources/not-our-id"), 404)
    problem(app.put("/v1/recall"), 405)
    problem(app.options("/v1/recall"), 405)
    problem(app.post("/v1/recall", data={"query": "a"}), 415)


@pytest.mark.parametrize(
    ("path", "body_of", "limit"),
    [
        ("/v1/sources", lambda size: {"text": "a" * size, "wait": False}, 5_000_000),
        ("/v1/sources", lambda size: {"text": "a", "metadata": {"k": "a" * (size - 8)}}, 16_384),
        ("/v1/recall", lambda size: {"query": "a" * size}, 8_000),
        ("/v1/cases/batch", lambda size: {"cases": [{"case_id": n} for n in range(size)]}, 1_000),
    ],
    ids=["text", "metadata", "query", "batch"],
)
def test_what_is_at_a_limit_is_taken_and_what_is_past_it_is_a_413(app, path, body_of, limit):
    assert app.post(path, json=body_of(limit)).is_success
    assert f"{limit:,}" in problem(app.post(path, json=body_of(limit + 1)), 413)["detail"]


def test_a_body_past_its_limit_is_a_413(app):
    padded = b'{"text": "a"}'.ljust(10 * 1024 * 1024)

    assert app.post("/v1/sources", content=padded, headers=JSON).status_code == 201
    problem(app.post("/v1/sources", content=padded + b" ", headers=JSON), 413)


def test_a_key_that_calls_too_fast_is_told_how_long_to_wait(app):
    with limited(requests_per_minute=2):
        statuses = [app.get("/v1/stats").status_code for _ in range(2)]
        refused = app.get("/v1/stats")
        other_key = Api(app.tenant, "app").get("/v1/stats")

    problem(refused, 429)
    assert 0 < int(refused.headers["Retry-After"]) <= 60
    assert [*statuses, other_key.status_code] == [200] * 3


@pytest.mark.parametrize(
    ("given", "answered"),
    [
        ("2026-03-01T09:30:00-08:00", "2026-03-01T17:30:00Z"),
        ("2026-03-01T09:30:00", "2026-03-01T09:30:00Z"),
        ("0001-01-01T00:00:00Z", "0001-01-01T00:00:00Z"),
        ("9999-12-31T23:59:59Z", "9999-12-31T23:59:59Z"),
    ],
)
def test_times_are_instants_answered_in_utc(app, given, answered):
    app.say({"role": "user", "content": "A note.", "occurred_at": given}, user_id="u1")

    assert (
        app.recall("a note of 1 March", user_id="u1", threshold=-1)["results"][0]["occurred_at"] == answered
    )


def backend_state(pid):
    with owner_connection().cursor() as cursor:
        cursor.execute("SELECT state FROM pg_stat_activity WHERE pid = %s", [pid])
        return cursor.fetchone()[0]


def test_empty_and_failed_requests_leave_no_transaction_open(app):
    for body, path in [
        ({"query": "nothing"}, "/v1/recall"),
        ({"text": "a", "expected_version": 9}, "/v1/sources"),
    ]:
        app.post(path, json=body)
        assert backend_state(connection.connection.info.backend_pid) == "idle"


def test_a_lost_connection_is_replaced_before_the_next_request(app):
    app.read("/v1/stats")
    with owner_connection().cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(%s, 5000)", [connection.connection.info.backend_pid])

    assert app.add("A note.")["status"] == "ready"


def test_while_the_database_is_away_requests_get_a_503_and_only_liveness_passes(app, monkeypatch):
    connection.close()
    monkeypatch.setitem(connection.settings_dict, "NAME", "absent")

    for path in ("/v1/stats", "/readyz"):
        refused = app.get(path)
        problem(refused, 503)
        assert refused.headers["Retry-After"]
    assert app.get("/healthz").status_code == 200


def test_the_api_description_is_valid_openapi(app):
    description = app.read("/v1/openapi.json")

    validate_schema(description)
    assert description["paths"]["/v1/recall"]["post"]["security"] == [{"apiKey": []}]
