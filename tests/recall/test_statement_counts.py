"""The number of statements in a recall and in a write, which is what their speed mostly depends on."""

from contextlib import ExitStack, contextmanager
from unittest import mock

import psycopg
import pytest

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

    assert len(executed) == 36


@pytest.mark.parametrize("top_k", [1, 20])
@pytest.mark.parametrize(("fields", "expected"), [({}, 14), ({"collections": ["default"]}, 21)])
def test_a_recall_takes_a_fixed_number_of_statements_with_or_without_the_cache(chat, top_k, fields, expected):
    with statements() as executed:
        assert chat.texts("where is my parcel?", top_k=top_k, **ANA, **fields)

    assert len(executed) == expected
