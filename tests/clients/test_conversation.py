import asyncio
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import recalld_client
from feedback.models import Signal
from recalld_client import AsyncRecalld, Recalld
from recalld_core.db.isolation import in_tenant
from tests.clients.loopback import LOSE_THE_ANSWER, secret_of
from tests.fixtures import Api
from tests.service import eventually


def said(text, role="user", **fields):
    return {"role": role, "content": text, **fields}


def turns_of(app, chat):
    return [
        source["turn"]
        for source in app.listed("/v1/sources", user_id=chat.user_id, session_id=chat.session_id)
    ]


def thumbs(tenant):
    with in_tenant(tenant.id):
        return {str(signal.receipt_id): signal.kind for signal in Signal.objects.all()}


def test_a_later_session_recalls_what_its_user_said_and_another_user_does_not(memory):
    memory.conversation(user_id="u1").record(said("I am allergic to peanuts."))

    assert "peanuts" in memory.conversation(user_id="u1").recall("What allergies do I have?")["context"]
    assert memory.conversation(user_id="u2").recall("What allergies do I have?")["context"] is None


def test_an_answer_and_its_thumb_are_linked_to_the_recalls_since_the_last_answer(memory, app):
    chat = memory.conversation(user_id="u1", case_id="c1")
    assert chat.thumb(up=True) is False
    first = chat.recall("Where is my parcel?")["recall_id"]
    chat.record(said("Where is my parcel?"), said(None, "assistant", tool_calls=[{"id": "t1"}]))
    second = chat.recall("delivery times")["recall_id"]
    chat.record(said("It comes on Monday.", "assistant"))
    third = chat.recall("Can I return it?")["recall_id"]

    chat.thumb(up=False)
    chat.record_pair("Can I return it?", "Within 30 days.")
    chat.thumb(up=True)

    assert [turn.get("recall_ids") for turn in turns_of(app, chat)] == [None, None, [first, second], [third]]
    assert thumbs(app.tenant) == {first: "unhelpful", second: "unhelpful", third: "helpful"}
    chat.record(said("Goodbye.", "assistant"))
    assert chat.thumb(up=False) is False


def test_a_conversation_belongs_to_someone_and_stays_theirs(memory):
    for nobody in ({}, {"user_id": None}, {"user_id": " ", "case_id": "c1"}):
        with pytest.raises(ValueError, match="needs a user_id or a case_id"):
            memory.conversation(**nobody)
    with pytest.raises(TypeError, match="'userid'"):
        memory.conversation(case_id="c1", userid="u1")
    chat = memory.conversation(case_id="c1")
    with pytest.raises(TypeError, match="user_id is fixed"):
        chat.recall("anything", user_id="u2")
    with pytest.raises(TypeError, match="A message is a dict"):
        chat.record("Hello")


def test_it_counts_and_clears_only_its_own_memory(memory, app):
    app.add("A shared policy.")
    app.say("Another user's words.", user_id="u2")
    app.say("From yesterday.", user_id="u1", session_id="earlier")
    chat = memory.conversation(user_id="u1", background=True)
    chat.record(said("From today."), said("I see.", "assistant"))

    assert (chat.count(), chat.count(session_only=True)) == (3, 2)
    assert chat.clear(session_only=True) == 2
    assert app.everything(user_id="u1") == {"A shared policy.", "From yesterday."}
    assert (chat.clear(), chat.count()) == (1, 0)
    assert app.everything(user_id="u2") == {"A shared policy.", "Another user's words."}


def test_background_turns_arrive_once_and_in_order_through_lost_answers_and_outages(gate, app):
    gate.faults += [LOSE_THE_ANSWER, None, (503, {"Retry-After": "0"}, b""), LOSE_THE_ANSWER]
    with Recalld(gate.url, api_key=secret_of(app)) as memory:
        chats = [memory.conversation(user_id=user, background=True) for user in ("u1", "u2")]
        message = said("", index=False)
        for number in range(120):
            message["content"] = f"Turn {number}"  # the same dict each time, as a caller's may be
            chats[number % 2].record(message)
    memory.close()

    assert not gate.faults
    for first, chat in enumerate(chats):
        assert [turn["content"] for turn in turns_of(app, chat)] == [
            f"Turn {n}" for n in range(first, 120, 2)
        ]


def test_one_bad_turn_is_reported_and_its_neighbours_are_stored(url, app, caplog):
    failures = []

    def on_error(failure):
        failures.append(failure)
        raise RuntimeError("A careless callback")

    with Recalld(url, api_key=secret_of(app), on_error=on_error) as memory:
        chat = memory.conversation(user_id="u1", background=True)
        chat.record(said("One"), said("Two", occurred_at="last week"), said("Three"))
        assert chat.flush()

    assert [turn["content"] for turn in turns_of(app, chat)] == ["One", "Three"]
    [failure] = failures
    assert ([turn["content"] for turn in failure.turns], type(failure.error)) == (
        ["Two"],
        recalld_client.Invalid,
    )
    assert "Could not record 1 turn(s). turns[0].occurred_at" in caplog.text


def test_a_full_or_closed_queue_reports_the_turn_and_never_blocks(gate, app):
    failures = []
    gate.open.clear()
    with Recalld(gate.url, api_key=secret_of(app), queue_size=2, on_error=failures.append) as memory:
        chat = memory.conversation(user_id="u1", background=True)
        for text in ("One", "Two", "Three"):
            chat.record(said(text))
        assert memory.flush(timeout=0.01) is False
        gate.open.set()
    chat.record(said("Four"))

    assert [turn["content"] for turn in turns_of(app, chat)] == ["One", "Two"]
    assert [(failure.turns[0]["content"], str(failure.error)) for failure in failures] == [
        ("Three", "The queue is full, at 2 turns."),
        ("Four", "The client is closed."),
    ]


def test_turns_that_outlast_its_patience_are_handed_back_and_can_be_sent_again(gate, memory, app):
    failures = []
    gate.faults.append(LOSE_THE_ANSWER)
    with Recalld(gate.url, api_key=secret_of(app), patience=0, on_error=failures.append) as impatient:
        chat = impatient.conversation(user_id="u1", background=True)
        chat.record(said("One"), said("Two"))
        chat.close()
        chat.close()

    [failure] = failures
    assert isinstance(failure.error, recalld_client.Unreachable)
    memory.add_turns(failure.turns, idempotency_key=failure.idempotency_key)
    assert [turn["content"] for turn in turns_of(app, chat)] == ["One", "Two"]


def test_closing_during_an_outage_accounts_for_every_turn(dead_url):
    failures = []
    memory = Recalld(dead_url, api_key="rcd_key", on_error=failures.append)
    memory.conversation(user_id="u1", background=True).record(*(said(f"Turn {n}") for n in range(120)))

    memory.close(patience=0)

    assert [turn["content"] for each in failures for turn in each.turns] == [f"Turn {n}" for n in range(120)]


def test_a_new_session_waits_for_its_users_queued_turns(gate, app, monkeypatch):
    monkeypatch.setattr("recalld_client.conversation.CATCH_UP_SECONDS", 60)
    gate.faults.append(None)
    gate.open.clear()
    with Recalld(gate.url, api_key=secret_of(app)) as memory:
        memory.conversation(user_id="u1", background=True).record(
            *[said("Hello", index=False)] * 50, said("I am allergic to peanuts.")
        )
        eventually(lambda: gate.requests)
        threading.Timer(0.1, gate.open.set).start()

        assert "peanuts" in memory.conversation(user_id="u1").recall("What allergies do I have?")["context"]


def test_a_program_that_forks_and_just_ends_loses_and_doubles_nothing(url, app):
    program = """if True:
        import os, recalld_client
        chat = recalld_client.Recalld().conversation(user_id="u1", background=True)
        chat.record({"role": "user", "content": "Parent"})
        chat.flush()
        if os.fork():
            os.wait()
        else:
            chat.record({"role": "user", "content": "Child"})
    """
    installed = str(Path(recalld_client.__file__).parent.parent)
    environment = {
        **os.environ,
        "RECALLD_URL": url,
        "RECALLD_API_KEY": secret_of(app),
        "PYTHONPATH": installed,
    }

    subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=60)

    assert [source["text"] for source in app.listed("/v1/sources", user_id="u1")] == ["Parent", "Child"]


def test_an_async_conversation_does_the_same(url, app):
    async def talk():
        async with AsyncRecalld(url, api_key=secret_of(app)) as memory:
            async with memory.conversation(user_id="u1", background=True) as chat:
                recall_id = (await chat.recall("Where is my parcel?"))["recall_id"]
                await chat.record_pair("Where is my parcel?", "It comes on Monday.")
                await chat.thumb(up=True)
            [source] = [source async for source in memory.list_sources(user_id="u1")]
            assert source["turn"]["recall_ids"] == [recall_id]
            assert (await chat.count(), await chat.clear(), await chat.count()) == (1, 1, 0)
        await memory.close()
        return recall_id

    assert {asyncio.run(talk()): "helpful"} == thumbs(app.tenant)


@pytest.mark.parametrize("binding", [{"user_id": "u1"}, {"user_id": "u1", "case_id": "c1"}])
def test_erasing_needs_the_grant_and_then_leaves_no_history(binding, memory, url, app, owner):
    app.say("A colleague's words.", user_id="u2", case_id="c1")
    memory.conversation(**binding).record(said("I am allergic to peanuts."))

    with pytest.raises(recalld_client.Forbidden, match="may not erase"):
        memory.conversation(**binding).clear(erase=True)
    with Recalld(url, api_key=secret_of(Api(app.tenant, "app", erasure=True))) as granted:
        assert granted.conversation(**binding).clear(erase=True) == 1

    assert [source["text"] for source in owner.listed("/v1/sources")] == ["A colleague's words."]
