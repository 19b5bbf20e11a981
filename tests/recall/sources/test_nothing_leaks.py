"""A write never shows text to more people than its sender meant."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from httpx import WSGITransport

from recalld_client import Recalld
from tests.console.members import Seat, words
from tests.fixtures import APPLICATION, Api, problem
from tests.memory_project.cli.running import recalld

SECRET = "The staff discount is 20%."
CHANGED = "The staff discount is 25%."
QUESTION = "How large is the staff discount?"
ANSWER = "Employees get a fifth off."


def upload(seat, content, **fields):
    file = SimpleUploadedFile("discounts.txt", content.encode())
    return seat.do("upload", seat.url("sources"), file=file, **{"collection": "default", **fields})


def answer(*recalls, content=ANSWER, **fields):
    cited = [recall["recall_id"] for recall in recalls]
    return {"role": "assistant", "content": content, "recall_ids": cited, **fields}


def remember(api, text, tool="remember", **address):
    arguments = {"text" if tool == "remember" else "source_id": text}
    message = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": tool, "arguments": arguments},
    }
    accept = {"Accept": "application/json, text/event-stream"}
    return api.post("/mcp", json=message, params=address, headers=accept).json()["result"]


@pytest.fixture
def staff_recall(owner):
    owner.add(SECRET, audience="staff")
    return owner.recall(QUESTION, case_id="c1", audiences=["staff"])


@pytest.mark.parametrize("audience", [None, "partners"])
@pytest.mark.parametrize("door", ["post", "batch", "patch"])
def test_an_audience_is_lifted_or_replaced_only_when_the_write_says_so(owner, door, audience):
    source = owner.add(SECRET, external_id="d", audience="staff")

    def send(**more):
        fields = {"text": CHANGED, "external_id": "d", "audience": audience, **more}
        if door == "patch":
            return owner.patch(f"/v1/sources/{source['id']}", json=fields)
        if door == "batch":
            return owner.post("/v1/sources/batch", json={"sources": [fields]})
        return owner.post("/v1/sources", json=fields)

    assert '"widen": true' in problem(send(), 409)["detail"]
    assert owner.everything(audiences=["partners"]) == set()
    assert send(widen=True).is_success
    assert owner.everything(audiences=["partners"]) == {CHANGED}


def test_an_upload_or_a_turn_changes_its_audience_only_when_it_says_so(owner):
    owner.add(SECRET, external_id="d", audience="staff")
    turn = {"role": "assistant", "content": ANSWER, "external_id": "m1"}
    owner.say(turn, case_id="c1", audience="staff")
    form, files = {"external_id": "d", "audience": "partners"}, {"file": ("d.txt", CHANGED.encode())}

    problem(owner.post("/v1/sources", data=form, files=files), 409)
    problem(owner.post("/v1/sources", data=form | {"audience": ""}, files=files), 400)
    problem(owner.post("/v1/turns", json={"turns": [turn], "case_id": "c1", "audience": "partners"}), 409)
    assert owner.everything(case_id="c1", audiences=["partners"]) == set()

    owner.post("/v1/sources", data=form | {"widen": "true"}, files=files)
    owner.say(turn, case_id="c1", audience="partners", widen=True)
    assert owner.everything(case_id="c1", audiences=["partners"]) == {CHANGED, ANSWER}


def test_a_staff_file_uploaded_with_the_form_as_it_opens_does_not_become_public(owner):
    clerk = Seat(owner.tenant, "operator")
    upload(clerk, SECRET, collection="handbook", audience="staff")

    refusal = words(upload(clerk, CHANGED))
    assert owner.everything() == set()
    assert "'handbook' is only for 'staff'" in refusal

    upload(clerk, CHANGED, collection="handbook")
    assert (owner.everything(), owner.everything(audiences=["staff"])) == (set(), {CHANGED})
    upload(clerk, CHANGED, collection="handbook", widen="on")
    assert owner.everything() == {CHANGED}


def test_a_restricted_document_sent_to_the_wrong_collection_gets_no_public_copy(owner):
    owner.add(SECRET, external_id="d.txt", collection="handbook", audience="staff")

    for fields in ({"text": CHANGED}, {"text": SECRET, "collection": "handbok"}):
        problem(owner.post("/v1/sources", json={"external_id": "d.txt", **fields}), 409)
    problem(owner.post("/v1/sources", files={"file": ("d.txt", CHANGED.encode())}), 409)

    owner.add("Students get 5% off.", external_id="d.txt", collection="help")
    assert owner.everything() == {"Students get 5% off."}


@pytest.mark.parametrize("fields", [{}, {"audience": None}, {"audience": "partners"}])
def test_an_answer_inherits_the_audience_of_what_it_drew_on(owner, staff_recall, fields):
    owner.say(QUESTION, answer(staff_recall, **fields), case_id="c1")

    assert owner.everything(case_id="c1", audiences=["partners"]) == {QUESTION}
    assert "staff" in owner.listed("/v1/sources", case_id="c1")[1]["audience"]


def test_an_answer_that_was_given_nothing_restricted_stays_open(owner):
    owner.add("Parking is free.")
    owner.say(answer(owner.recall("Is parking free?", case_id="c1", audiences=["staff"])), case_id="c1")

    assert ANSWER in owner.everything(case_id="c1")


def test_an_answer_that_drew_on_two_audiences_is_not_for_either_alone(owner):
    owner.add(SECRET, audience="staff")
    owner.add("The discount costs us a million.", audience="finance")
    both = owner.recall(QUESTION, case_id="c1", audiences=["staff", "finance"], threshold=-1)

    owner.say(answer(both), case_id="c1")

    for audiences in ([], ["staff"], ["finance"]):
        assert ANSWER not in owner.everything(case_id="c1", audiences=audiences)
    assert owner.listed("/v1/sources", case_id="c1")[0]["audience"] == "finance & staff"


def test_the_restriction_holds_through_pairs_corrections_and_later_answers(owner, staff_recall):
    pair = {"prompt": QUESTION, "response": ANSWER, "external_id": "m1"}
    owner.say({**pair, "recall_ids": [staff_recall["recall_id"]]}, case_id="c1")
    owner.say({**pair, "response": "It is 20%."}, case_id="c1")
    second = owner.recall(QUESTION, case_id="c1", audiences=["staff"], kind="turn")
    owner.say(answer(second), case_id="c1")

    assert owner.everything(case_id="c1") == set()
    assert owner.everything(case_id="c1", audiences=["staff"], kind="turn") == {
        f"Q: {QUESTION}\nA: It is 20%.",
        ANSWER,
    }


def test_a_key_without_the_audience_records_the_answer_but_cannot_publish_it(owner, app, staff_recall):
    turn = answer(staff_recall, external_id="m1")

    assert [app.say(turn, case_id="c1")[0]["changed"] for _ in range(2)] == [True, False]
    assert app.everything(case_id="c1") == set()
    problem(
        app.post("/v1/turns", json={"turns": [answer(staff_recall)], "case_id": "c1", "widen": True}), 403
    )

    owner.say(answer(staff_recall, content="Approved wording."), case_id="c1", widen=True)
    assert app.everything(case_id="c1") == {"Approved wording."}


def test_an_answer_that_drew_on_another_users_text_is_for_the_staff(owner):
    owner.say("My salary is 50,000.", user_id="ben")
    everywhere = owner.recall("What is the salary?", user_id="ana", scope="tenant")

    owner.say(answer(everywhere, content="Ben earns 50,000."), user_id="ana")

    assert owner.everything(user_id="ana") == set()
    assert owner.everything(user_id="ana", audiences=["staff"]) == {"Ben earns 50,000."}


def test_a_model_with_no_user_changes_shared_memory_only_if_its_address_says_so(app):
    refused = remember(app, "I am allergic to peanuts.")
    assert app.everything() == set()
    assert "shared=true" in refused["content"][0]["text"]

    note = remember(app, "The office closes at six.", shared="true")["structuredContent"]
    assert remember(app, note["source_id"], tool="forget")["isError"]
    assert app.everything() == {"The office closes at six."}


@pytest.mark.parametrize("address", [{}, {"case_id": "c1"}])
def test_what_a_staff_assistant_remembers_is_for_the_staff(tenant, address):
    assistant = Api(tenant, "app", audiences=["staff"])

    remember(assistant, SECRET, audiences="staff", **address)

    assert assistant.everything(case_id="c1") == set()
    assert assistant.everything(case_id="c1", audiences=["staff"]) == {SECRET}


@pytest.mark.parametrize("case", [{}, {"case_id": "c1"}])
def test_a_moved_turn_no_longer_names_its_former_user_or_session(owner, case):
    whose = {"user_id": "visitor-7", "name": "visitor-7", "session_id": "visitor-7-chat"}
    [turn] = owner.say({"role": "user", "content": "Hello", **whose}, **case)

    owner.ok("PATCH", f"/v1/sources/{turn['id']}", {"user_id": "ana"})

    [stored], recalled = owner.listed("/v1/sources", user_id="ana"), owner.recall("Hello", user_id="ana")
    assert "visitor-7" not in json.dumps([stored, recalled])
    assert recalled["results"][0]["turn"] == {"role": "user", "content": "Hello"}
    recalld("verify", "--tenant", owner.tenant.name)


@pytest.mark.parametrize("at_once", [True, False])
def test_a_fact_that_was_cut_from_a_turn_is_not_widened_with_it(owner, app, at_once):
    [turn] = owner.say("I have HIV. My parcel is late.", user_id="ana", audience="staff")
    assert "HIV" in str(owner.listed("/v1/sources", user_id="ana", kind="fact"))
    cut, widened = {"text": "My parcel is late."}, {"audience": None, "widen": True}

    for change in [cut | widened] if at_once else [cut, widened]:
        owner.ok("PATCH", f"/v1/sources/{turn['id']}", change)

    [fact] = app.listed("/v1/sources", user_id="ana", kind="fact")
    assert "HIV" not in str([fact, app.read(f"/v1/sources/{fact['id']}/versions")])
    recalld("verify", "--tenant", owner.tenant.name)


@pytest.mark.parametrize("text", [{}, {"text": "My red bike is slow."}])
@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("metadata", {"email": "ana@example.com"}, {}),
        ("external_id", "ana@example.com", "m-1"),
        ("collection", "inbox", "archive"),
        ("audience", "staff", None),
        ("occurred_at", "2024-01-01T00:00:00Z", "2024-02-01T00:00:00Z"),
        ("expires_at", "2999-01-01T00:00:00Z", None),
    ],
)
def test_a_changed_turn_no_longer_shows_the_value_that_was_replaced(owner, name, before, after, text):
    message = {"role": "user", "content": "My bike is slow.", "mood": "calm"}
    [turn] = owner.say({**message, name: before}, user_id="ana")

    owner.ok("PATCH", f"/v1/sources/{turn['id']}", {name: after, "widen": True, **text})

    [result] = owner.recall("slow bike", user_id="ana")["results"]
    assert result["turn"] == {**message, "content": text.get("text", message["content"])}
    recalld("verify", "--tenant", owner.tenant.name)


@pytest.mark.parametrize(
    "content",
    [
        "<think>She may be lying.</think>\n\nIt ships on Friday.",
        "<Thinking>\nShe may be lying.\n</Thinking>It ships on Friday.",
        "She may be lying.</think>It ships on Friday.",
        "It ships on Friday.<think>She may be lying",
        [{"type": "text", "text": "<think>She may be lying."}, {"text": "</think>It ships on Friday."}],
        [{"text": "She may be lying.", "thought": True}, {"text": "It ships on Friday."}],
    ],
)
def test_an_assistants_reasoning_is_stored_but_is_not_memory(app, content):
    turn = {"role": "assistant", "content": content}

    app.say(turn, user_id="u1")
    app.say({"prompt": "When?", "response": content}, user_id="u2")

    assert app.everything(user_id="u1") == {"It ships on Friday."}
    assert app.everything(user_id="u2") == {"Q: When?\nA: It ships on Friday."}
    assert app.listed("/v1/sources", user_id="u1")[0]["turn"] == turn


def test_talk_about_the_tag_is_not_taken_for_reasoning(app):
    asked, told = "Why do I see <think>this</think>?", "The model writes `<think>` before it answers."

    app.say(asked, {"role": "assistant", "content": told}, user_id="u1")

    assert app.everything(user_id="u1") == {asked, told}
    assert "<think>this" in json.dumps(app.recall(asked, user_id="u1")["results"][0]["turn"])


def test_the_client_links_all_that_the_model_said_to_the_recall(owner):
    owner.add(SECRET, audience="staff")
    key = owner.headers["Authorization"].removeprefix("Bearer ")
    call = {"id": "1", "type": "function", "function": {"name": "lookup", "arguments": "{}"}}

    with Recalld(
        "http://localhost", api_key=key, http_options={"transport": WSGITransport(APPLICATION)}
    ) as memory:
        chat = memory.conversation(case_id="c1")
        chat.recall(QUESTION, audiences=["staff"])
        chat.record(
            {"role": "user", "content": QUESTION},
            {"role": "assistant", "content": "20%, I think.", "tool_calls": [call]},
        )
        chat.record({"type": "ai", "content": ANSWER})

    assert owner.everything(case_id="c1") == {QUESTION}
    assert owner.everything(case_id="c1", audiences=["staff"]) >= {"20%, I think.", ANSWER}
