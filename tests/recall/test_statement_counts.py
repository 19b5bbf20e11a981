"""The number of round trips to Postgres in a recall, and of statements in a write."""

import os
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from unittest import mock

import psycopg
import pytest
from django.core.signals import request_started
from django.db import connection

from memory_project.server.gateway import skip_needless_health_check
from tests.feedback.scoring_runs import score, tell
from tests.fixtures import Api, new_tenant

ANA = {"user_id": "ana", "session_id": "monday"}


@contextmanager
def statements():
    """Collect what psycopg executes. Django's own counter misses the statements of raw cursors."""
    executed = []

    def counting(method):
        def counted(cursor, statement, *arguments, **options):
            executed.append(statement)
            return method(cursor, statement, *arguments, **options)

        return counted

    with ExitStack() as stack:
        for name in ("execute", "executemany", "copy", "stream"):
            method = counting(getattr(psycopg.Cursor, name))
            stack.enter_context(mock.patch.object(psycopg.Cursor, name, method))
        yield executed


@pytest.fixture
def chat(app):
    """Give an app whose user, session and caches exist already, as they do for most requests."""
    app.add("Refunds take 14 days.")
    for number in range(2):
        app.say(f"My parcel {number} is late.", **ANA)
        app.recall("where is my parcel?", **ANA)
    return app


@pytest.mark.parametrize("turns", [1, 10])
def test_a_write_takes_a_fixed_number_of_statements_however_many_turns_it_has(chat, turns):
    with statements() as executed:
        chat.say(*(f"Parcel {number} has arrived." for number in range(turns)), **ANA)

    assert len(executed) == 43


@contextmanager
def round_trips():
    """Count how often Postgres says that it is ready again, in libpq's own trace of the connection."""
    trips = []
    connection.ensure_connection()

    def as_the_gateway_does(**signal):
        skip_needless_health_check()

    request_started.connect(as_the_gateway_does)  # The connection is weak, and ends with this function.
    with tempfile.TemporaryFile("w+") as trace:
        connection.connection.pgconn.trace(os.dup(trace.fileno()))
        yield trips
        connection.connection.pgconn.untrace()
        trace.seek(0)
        trips += [line for line in trace if "\tReadyForQuery\t" in line]


def exchange(api, question, **fields):
    """Recall and record as the Python client does, and return the recall's round trips and its answer."""
    request = {"query": question, "exchange_id": uuid.uuid4().hex, "in_prompt": ["Hello."], **ANA, **fields}
    with round_trips() as trips:
        answer = api.post("/v1/recall", json=request, headers={"Idempotency-Key": uuid.uuid4().hex}).json()
    reply = {
        "role": "assistant",
        "content": f"On {question} Refunds take 14 days.",
        "recall_ids": [answer["recall_id"]],
    }
    api.say(question, reply, **ANA)
    return len(trips), answer


@pytest.mark.parametrize(
    ("embedder", "fields", "recorded_here"),
    [
        ("local", {}, True),
        ("local", {}, False),
        ("local", {"collections": ["default"]}, True),
        ("hosted", {"top_k": 20, "skip_recent": 1}, True),
        ("hosted", {}, False),
    ],
)
def test_a_chats_recall_takes_three_round_trips_or_five_if_another_process_records(
    request, monkeypatch, database, embedder, fields, recorded_here
):
    if not recorded_here:
        monkeypatch.setattr("recall.api.turns.prepare_next_recall", lambda *_, **__: None)
    if embedder == "hosted":
        request.getfixturevalue("provider")
    owner = Api(new_tenant(**({"embedder": "openai/text-embedding-3-small"} if embedder == "hosted" else {})))
    owner.add("Refunds take 14 days.")
    owner.say("I live in Leeds.", **ANA)
    tell(owner, "Refunds take how many days?")
    assert score(owner)["in_force"]

    # The first exchanges fill the cache and prepare the statements.
    *_, (trips, answer) = [
        exchange(owner, f"Refunds of parcel {number} take how many days?", **fields) for number in range(5)
    ]

    assert "assistant: On" in answer["context"]
    assert trips == (3 if recorded_here else 5)


def test_a_recall_that_only_postgres_can_search_takes_a_fixed_number_of_round_trips(chat):
    def trips_for(top_k):
        with round_trips() as trips:
            assert chat.texts("where is my parcel?", top_k=top_k, filters={"x": {"exists": False}}, **ANA)
        return len(trips)

    for top_k in (1, 20):
        trips_for(top_k)

    assert trips_for(1) == trips_for(20) == 17
