"""A write never replaces, revives or hides text unless its sender meant that."""

import pytest

from tests.console.members import Seat, words
from tests.fixtures import at_once, problem
from tests.memory_project.cli.running import recalld_json

OLD = "Refunds are paid within 30 days."
NEW = "Refunds are paid within 14 days."
CHATS = (
    "user,session,role,content\nana,s1,user,I live in Lyon.\nana,s1,user,My PIN is 1234.\nana,s1,user,Hello\n"
)


def m1(content, **fields):
    return {"role": "user", "external_id": "m1", "content": content, **fields}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"user_id": "ana", "session_id": "monday"}, {"user_id": "ana", "session_id": "tuesday"}),
        ({"user_id": "ana"}, {"user_id": "ana", "session_id": "tuesday"}),
        ({"user_id": "ana", "case_id": "c1"}, {"user_id": "ben", "case_id": "c1"}),
        ({"case_id": "c1", "session_id": "s1"}, {"user_id": "ben", "case_id": "c1", "session_id": "s1"}),
    ],
)
def test_an_id_that_another_session_or_user_has_is_another_turn(app, first, second):
    app.say(m1("I live in Lyon."), **first)
    app.say(m1("I have a dog."), **second)
    assert app.everything(user_id="ana", case_id="c1") == {"I live in Lyon.", "I have a dog."}

    app.say(m1("I live in Lille.", **first), m1("I have a cat.", **second))
    assert app.everything(user_id="ana", case_id="c1") == {"I live in Lille.", "I have a cat."}


def test_a_correction_may_leave_out_the_session_only_while_it_can_mean_one_turn(app):
    app.say(m1("I live in Lyon."), user_id="ana", session_id="monday")
    app.say(m1("I live in Lille."), user_id="ana")
    app.say(m1("I have a dog."), user_id="ana", session_id="tuesday")

    refused = app.post("/v1/turns", json={"turns": [m1("Which?")], "user_id": "ana"})

    assert problem(refused, 409)["code"] == "ambiguous_external_id"
    assert app.everything(user_id="ana") == {"I live in Lille.", "I have a dog."}


def test_racing_sessions_each_keep_one_turn_of_the_same_id(app):
    at_once(6, lambda n: app.say(m1(f"Session {n % 3}"), user_id="ana", session_id=f"s{n % 3}"))

    stored = app.listed("/v1/sources", user_id="ana")
    assert sorted((turn["text"], turn["version"]) for turn in stored) == [
        (f"Session {n}", 1) for n in range(3)
    ]


def test_two_users_of_a_case_each_keep_their_file_of_the_same_name(app):
    for user_id, text in (("ana", OLD), ("ben", NEW)):
        app.add(text, external_id="letter.txt", case_id="c1", user_id=user_id)

    assert app.everything(case_id="c1") == {OLD, NEW}


def test_importing_again_undoes_no_withdrawal_and_no_correction(owner, tmp_path):
    (tmp_path / "chats.csv").write_text(CHATS)
    command = ("import", tmp_path / "chats.csv", "--tenant", owner.tenant.name)
    recalld_json(*command)
    home, pin, hello = (f"/v1/sources/{turn['id']}" for turn in owner.listed("/v1/sources"))
    owner.ok("PATCH", home, {"text": "I live in Lille."})
    owner.ok("DELETE", pin)
    owner.ok("PATCH", hello, {"user_id": "ben"})

    again = recalld_json(*command)

    assert owner.everything(user_id="ana") == {"I live in Lille."}
    assert again["unchanged"] == 3


def test_a_row_that_was_edited_in_the_file_still_corrects_its_turn(owner, tmp_path):
    for text in (OLD, NEW):
        (tmp_path / "chats.csv").write_text(f"user,external_id,role,content\nana,m1,user,{text}\n")
        recalld_json("import", tmp_path / "chats.csv", "--tenant", owner.tenant.name)

    assert owner.everything(user_id="ana") == {NEW}


def test_saving_a_correction_does_not_undo_a_colleagues_withdrawal(app):
    [turn] = app.say(m1(OLD), case_id="c1")
    clerk, colleague = Seat(app.tenant, "operator"), Seat(app.tenant, "operator")
    colleague.do("withdraw", colleague.url("source", turn["id"]))
    [case] = app.listed("/v1/cases", case_id="c1")
    url = f"{clerk.url('case', case['id'])}?correct={turn['id']}"

    page = clerk.do("correct", url, source=turn["id"], version=1, corrected=NEW)

    assert app.everything(case_id="c1") == set()
    assert "withdrew this turn" in words(page)
    assert problem(app.patch(f"/v1/sources/{turn['id']}", json={"text": NEW}), 409)["code"] == "out_of_use"
    assert app.say(m1(NEW), case_id="c1")[0]["state"] == "blocked"
    assert app.everything(case_id="c1") == set()


def test_a_write_that_expects_a_version_notices_a_withdrawal(app):
    app.ok("DELETE", f"/v1/sources/{app.add(OLD, external_id='r')['id']}")

    problem(app.post("/v1/sources", json={"text": NEW, "external_id": "r", "expected_version": 1}), 409)


def test_new_text_over_an_expired_source_is_recalled_and_the_old_text_is_not(app):
    app.add(OLD, external_id="r", expires_at="2020-01-01T00:00:00Z")

    app.add(OLD, external_id="r")
    assert app.everything() == set()

    app.add(NEW, external_id="r")
    assert app.everything() == {NEW}


def test_a_write_with_an_earlier_date_does_not_replace_a_later_one_but_a_patch_does(app):
    source = app.add(NEW, external_id="r", occurred_at="2026-01-01T00:00:00Z")
    older = {"text": OLD, "external_id": "r", "occurred_at": "2021-01-01T00:00:00Z"}

    assert "PATCH" in problem(app.post("/v1/sources", json=older), 409)["detail"]
    assert app.everything() == {NEW}

    app.ok("PATCH", f"/v1/sources/{source['id']}", older)
    assert app.everything() == {OLD}


def test_a_date_that_the_service_chose_is_never_compared(app):
    dated = {"text": NEW, "occurred_at": "2021-01-01T00:00:00Z"}
    app.add(OLD, external_id="r")
    app.add(OLD, external_id="r", title="Refunds")

    app.add_all(
        [{**dated, "external_id": "r"}, {"text": OLD, "external_id": "s"}, {**dated, "external_id": "s"}]
    )

    assert app.everything() == {NEW}


@pytest.mark.parametrize(
    ("message", "role"),
    [
        ({"type": "human", "content": OLD, "name": None, "additional_kwargs": {}}, "user"),
        ({"type": "AIMessageChunk", "content": OLD}, "assistant"),
        ({"type": "ai", "data": {"type": "ai", "content": OLD, "tool_calls": []}}, "assistant"),
        (
            {"lc": 1, "type": "constructor", "id": ["schema", "HumanMessage"], "kwargs": {"content": OLD}},
            "user",
        ),
        ({"role": "model", "parts": [{"text": OLD}]}, "assistant"),
        ({"role": "user", "parts": [{"text": OLD}]}, "user"),
    ],
)
def test_langchains_and_geminis_messages_are_recalled_and_can_be_corrected(app, message, role):
    [turn] = app.say(message, user_id="u1")

    assert app.everything(user_id="u1") == {OLD}
    assert f"\n{role}: {OLD}" in app.recall(OLD, user_id="u1")["context"]
    assert app.read(f"/v1/sources/{turn['id']}")["turn"] == message

    app.ok("PATCH", f"/v1/sources/{turn['id']}", {"text": NEW})
    assert app.everything(user_id="u1") == {NEW}


@pytest.mark.parametrize(
    "message",
    [{"type": "message", "content": OLD}, {"type": "text", "text": OLD}, {"role": "assistant", "text": OLD}],
)
def test_text_that_would_never_be_recalled_is_refused_unless_that_is_meant(app, message):
    refused = app.post("/v1/turns", json={"turns": [message], "user_id": "u1"})

    assert '"index": false' in problem(refused, 400)["detail"]
    assert app.say({**message, "index": False}, user_id="u1")[0]["chunks"] == 0


def test_items_that_nobody_said_need_no_role(app):
    items = [
        {"type": "function_call", "call_id": "1", "name": "lookup", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "Leeds"},
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]},
        {"type": "tool", "content": "Leeds", "tool_call_id": "1"},
    ]

    assert [turn["chunks"] for turn in app.say(*items, user_id="u1")] == [0, 0, 0, 0]
