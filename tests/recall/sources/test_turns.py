import json

import pytest

from tests.fixtures import problem

TOOL_CALL = {"id": "call_1", "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
CHAT = [
    {"role": "system", "content": "You are a helpful assistant."},
    {
        "role": "user",
        "name": "Ana",
        "content": [{"type": "text", "text": "Where is my parcel?"}, {"type": "image_url"}],
    },
    {"role": "assistant", "content": None, "refusal": None, "tool_calls": [TOOL_CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": '{"depot": "Leeds"}'},
    {"type": "reasoning", "summary": []},
    {"role": "assistant", "content": "It is in Leeds.", "metadata": {"model": "m"}},
    {"prompt": "And when will it come?", "response": "On Friday."},
]


def test_a_chat_sdks_messages_are_kept_whole_and_only_the_spoken_ones_are_recalled(app):
    results = app.say(*CHAT, user_id="u1", session_id="s1")

    assert [result["chunks"] for result in results] == [0, 1, 0, 0, 0, 1, 1]
    assert [source["turn"] for source in app.listed("/v1/sources", user_id="u1", session_id="s1")] == CHAT
    assert app.everything(user_id="u1") == {
        "Where is my parcel?",
        "It is in Leeds.",
        "Q: And when will it come?\nA: On Friday.",
    }
    answer = app.recall("Did I ask where my parcel is?", user_id="u1", top_k=1)
    assert answer["results"][0]["turn"] == CHAT[1]
    assert "Ana (user): Where is my parcel?" in answer["context"]


def test_index_and_index_text_override_what_is_recalled(app):
    app.say(
        {"role": "system", "content": "The customer is on the gold plan.", "index": True},
        {"role": "user", "content": "My card number is 4111.", "index": False},
        {"role": "tool", "content": '{"s": 3}', "index_text": "The order has shipped."},
        {"role": "user", "content": "  ", "index": True},
        user_id="u1",
    )

    assert app.everything(user_id="u1") == {"The customer is on the gold plan.", "The order has shipped."}


def test_a_known_external_id_corrects_the_turn_where_it_stands(app):
    def turn(external_id, content, **fields):
        return {"role": "user", "external_id": external_id, "content": content, **fields}

    place = {"case_id": "c1", "session_id": "s1"}
    app.say(turn("m1", "I live in Lyon.", occurred_at="2026-01-01T00:00:00Z"), turn("m2", "Hello"), **place)

    results = app.say(turn("m1", "I live in Lille."), turn("m2", "Hello"), turn("m3", "Bye"), **place)

    assert [(result["version"], result["changed"]) for result in results] == [
        (2, True),
        (1, False),
        (1, True),
    ]
    listed = app.listed("/v1/sources", limit=2, **place)
    assert [source["text"] for source in listed] == ["I live in Lille.", "Hello", "Bye"]
    assert listed[0]["occurred_at"] == "2026-01-01T00:00:00Z"


def test_patching_a_turns_text_changes_the_message_too(app):
    [turn] = app.say({"role": "user", "content": "I live in Lyon.", "extra": 1}, user_id="u1")
    path = f"/v1/sources/{turn['id']}"

    app.ok("PATCH", path, {"text": "I live in Lille."})

    assert app.read(path)["turn"] == {"role": "user", "content": "I live in Lille.", "extra": 1}
    assert app.everything(user_id="u1") == {"I live in Lille."}
    problem(app.patch(path, json={"shared": True}), 400)


def test_each_turn_can_have_its_own_place_and_cases_appear_on_first_use(owner):
    owner.say(
        {"role": "user", "content": "first", "case_id": 101},
        {"role": "user", "content": "second", "case_id": 102, "user_id": "u2"},
        {"role": "assistant", "content": "a note", "case_id": 102, "audience": "staff"},
        user_id="u1",
    )

    assert [case["case_id"] for case in owner.listed("/v1/cases")] == ["101", "102"]
    assert owner.everything(user_id="u1") == {"first"}
    assert owner.everything(case_id="102", audiences=["staff"]) == {"second", "a note"}


@pytest.mark.parametrize(
    ("turn", "field"),
    [
        ({"role": "user", "content": "Whose?"}, "user_id"),
        ({"content": "No role", "user_id": "u1"}, "role"),
        ({"role": "user", "text": "Misnamed", "user_id": "u1"}, "content"),
        ({"role": "user", "content": 5, "user_id": "u1"}, "content"),
        ({"prompt": "Q", "response": "A", "content": "Both", "user_id": "u1"}, "content"),
        ({"role": "assistant", "recall_ids": ["nonsense"], "user_id": "u1"}, "recall_ids[0]"),
        ({"role": "assistant", "recall_ids": ["0" * 32], "user_id": "u1"}, "recall_ids"),
    ],
)
def test_a_faulty_turn_is_named_and_none_is_stored(owner, turn, field):
    good = {"role": "user", "content": "Fine", "user_id": "u1"}

    refused = owner.post("/v1/turns", json={"turns": [good, turn]})

    assert list(problem(refused, 400)["errors"]) == [f"turns[1].{field}"]
    assert owner.listed("/v1/sources") == []


def test_a_context_of_ours_inside_a_turn_is_not_stored_as_memory(app):
    app.add("Refunds take 30 days.")
    answer = app.recall("refunds")
    reference = f"[recalled memory {answer['recall_id']}]"
    one_block = answer["context"][answer["context"].index("<memory") : -len("\n</recalled>")]

    app.say(
        f"{answer['context']}\n\nHow long is that in weeks?",
        answer["context"],
        {"role": "tool", "content": json.dumps({"context": answer["context"]})},
        {"role": "user", "content": [{"type": "text", "text": f"See {one_block}"}]},
        user_id="u1",
    )

    stored = app.listed("/v1/sources", user_id="u1")
    assert "30 days" not in json.dumps(stored)
    assert [source["turn"]["content"] for source in stored[1:3]] == [
        reference,
        f'{{"context": "{reference}"}}',
    ]
    assert app.everything(user_id="u1", scope="own") == {"How long is that in weeks?", "See"}


@pytest.mark.parametrize(
    "spoken",
    [
        {"role": "assistant", "content": None, "audio": {"id": "a1", "transcript": "It is in Leeds."}},
        {"role": "user", "content": [{"type": "input_audio", "transcript": "It is in Leeds."}]},
    ],
)
def test_a_spoken_turn_is_recalled_by_its_transcript(spoken, app):
    app.say(spoken, user_id="u1")

    assert app.everything(user_id="u1") == {"It is in Leeds."}


def test_a_correction_in_a_session_may_leave_out_the_collection(app):
    place = {"user_id": "ana", "session_id": "s"}
    said = {"role": "user", "content": "My cat is Tom.", "external_id": "m"}
    [turn] = app.say(said, collection="chat", **place)

    [corrected] = app.say({**said, "content": "My cat is Tim."}, **place)

    assert corrected["id"] == turn["id"]
    assert app.read(f"/v1/sources/{turn['id']}")["collection"] == "chat"
    assert app.everything(user_id="ana") == {"My cat is Tim."}
    others = [
        *app.say(said, collection="import", **place),
        *app.say(said, user_id="ana", session_id="other"),
        *app.say(said, user_id="bo", session_id="s"),
    ]
    assert len({turn["id"], *(each["id"] for each in others)}) == 4


def test_a_forgotten_turn_that_was_moved_to_a_collection_does_not_return_when_it_is_sent_again(app):
    said = {"role": "user", "content": "I have diabetes.", "external_id": "m", "session_id": "s"}
    [turn] = app.say(said, user_id="ana")
    app.ok("PATCH", f"/v1/sources/{turn['id']}", {"collection": "health"})
    app.ok("POST", "/v1/forget", {"user_id": "ana", "about": "diabetes"})

    app.say(said, user_id="ana")

    assert app.everything(user_id="ana") == set()


def test_a_pair_that_is_corrected_with_both_its_sides_stays_a_pair(app):
    [turn] = app.say({"prompt": "I am allergic to eggs.", "response": "Try a sponge."}, user_id="ana")

    app.ok("PATCH", f"/v1/sources/{turn['id']}", {"text": "Q: I am allergic to soy.\nA: Try a tart."})

    answer = app.recall("What am I allergic to?", user_id="ana")
    assert answer["results"][0]["turn"] == {"prompt": "I am allergic to soy.", "response": "Try a tart."}
    assert [each["text"] for each in app.listed("/v1/profile", user_id="ana")] == ["I am allergic to soy."]
