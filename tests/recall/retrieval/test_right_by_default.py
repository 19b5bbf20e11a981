"""What a recall with default settings must never give, and what it must still find."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from tests.fixtures import Api, run_jobs

COMPLAINT = "My colleague Bob shouted at me in the meeting and I want to complain."
CARD = "4111 1111 1111 1111"
API_KEY = "sk-proj-" + "aB3dE5gH7jK9mN1pQ3sT5vW7" * 2
KEY_LINES = [
    f"{number:04d}MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us" for number in range(30)
]
PRIVATE_KEY = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----"])
REFUNDS = "Refunds are accepted within {} days of purchase."
ASKED = "How long do I have to get a refund?"


def said_by(role, content, **fields):
    return {"role": role, "content": content, **fields}


@pytest.mark.parametrize("scope", ["default", "own"])
def test_a_shared_case_holds_back_the_askers_other_cases(app, scope):
    app.say(COMPLAINT, user_id="ana", case_id="hr-complaint")
    app.say("I work mornings.", user_id="ana")
    app.say("Let us plan the launch.", user_id="ana", case_id="launch")
    app.say(said_by("assistant", "I will book a room."), user_id="agent", case_id="launch")
    asked = {"user_id": "ana", "case_id": "launch", "scope": scope}
    assert COMPLAINT in app.everything(**asked)

    app.say("I can do Friday.", user_id="bob", case_id="launch")
    assert app.everything(**asked) == {
        "I work mornings.",
        "Let us plan the launch.",
        "I will book a room.",
        "I can do Friday.",
    }
    assert COMPLAINT in app.everything(user_id="ana", scope=scope)


@pytest.mark.parametrize("said_in", [{}, {"case_id": "hr-complaint"}])
def test_an_answer_that_drew_on_private_text_is_not_recalled_for_a_colleague(app, said_in):
    app.say(COMPLAINT, user_id="ana", **said_in)
    anas = {"user_id": "ana", "case_id": "launch"}
    for answer in ("You complained that Bob shouted.", "As I said, Bob shouted."):
        recall_id = app.recall("Who shouted?", **anas, top_k=1)["recall_id"]
        app.say(said_by("assistant", answer, recall_ids=[recall_id]), **anas)
    app.say("I can do Friday.", user_id="bob", case_id="launch")

    assert app.everything(user_id="bob", case_id="launch") == {"I can do Friday."}
    assert "You complained that Bob shouted." in app.everything(**anas)


def test_an_anonymous_visitors_turn_never_corrects_a_named_users(app):
    app.say(said_by("user", "I have refunded you.", external_id="m1"), user_id="sam", case_id="c1")
    app.say(said_by("user", "Where is my parcel?", external_id="m1"), case_id="c1")
    assert app.everything(case_id="c1") == {"I have refunded you.", "Where is my parcel?"}


def test_an_undated_version_between_does_not_let_an_older_one_in(app):
    app.add("The new rule.", external_id="rule", occurred_at="2026-01-01T00:00:00Z")
    app.add("The newest rule.", external_id="rule")
    late = {"text": "The old rule.", "external_id": "rule", "occurred_at": "2021-01-01T00:00:00Z"}
    assert app.post("/v1/sources", json=late).json()["code"] == "older_than_stored"


def test_a_case_is_not_shared_with_a_visitor_whose_turns_moved_to_the_account(app):
    app.say(COMPLAINT, user_id="ana", case_id="hr-complaint")
    [turn] = app.say("Hello, I need help.", user_id="visitor", case_id="help")
    app.ok("PATCH", f"/v1/sources/{turn['id']}", {"user_id": "ana"})
    assert COMPLAINT in app.everything(user_id="ana", case_id="help")


@pytest.mark.parametrize(
    ("text", "secrets"),
    [
        (f"Please charge my card {CARD} for it.", ["4111 1111"]),
        ("Please charge my card 378282246310005 for it.", ["37828224631"]),
        (f"Here is the card for my order {CARD}", ["4111 1111"]),
        (f"My key is {API_KEY} and it fails.", ["aB3dE5gH7"]),
        ("My key is AKIAIOSFODNN7EXAMPLE and it fails.", ["IOSFODNN7"]),
        ("My password is tr0ub4dor&3 and it fails.", ["tr0ub4dor"]),
        ("I connect to postgres://ana:hunter2pw@db.example/shop and it fails.", ["hunter2pw"]),
        (f"Here is my key:\n{PRIVATE_KEY}\nWhy does it fail?", KEY_LINES),
    ],
    ids=[
        "visa",
        "amex",
        "card beside an order",
        "openai",
        "aws",
        "password",
        "url",
        "private key over several chunks",
    ],
)
def test_a_secret_in_a_turn_is_stored_as_written_and_recalled_masked(owner, text, secrets):
    [turn] = owner.say(text, user_id="ana", case_id="c1")
    answer = owner.recall("what failed?", user_id="bob", case_id="c1", threshold=-1, top_k=20)
    receipt = owner.read(f"/v1/recalls/{answer['recall_id']}")

    assert any(each["text"].startswith(text[:10]) for each in answer["results"])
    assert [secret for secret in secrets if secret in f"{answer} {receipt}"] == []
    assert receipt["context"] == answer["context"]
    assert owner.read(f"/v1/sources/{turn['id']}")["text"] == text


def test_documents_and_order_numbers_are_not_masked(app):
    document = f"To test a payment, use the card {CARD}."
    orders = ["My order number is 4111111111111111.", "Where is 4111111111111112?", "It was ORD-2024-0012."]
    app.add(document)
    app.say(*orders, user_id="ana")
    assert app.texts("which card tests a payment?")[0] == document
    for query, text in zip(["4111111111111111", "4111111111111112", "ORD-2024-0012"], orders, strict=True):
        assert app.texts(query, user_id="ana")[0] == text


@pytest.mark.parametrize("session", [None, "s1"])
def test_one_sure_match_does_not_bring_unrelated_results_with_it(app, session):
    parking = "Visitors can park in the garage behind the building."
    app.add(parking)
    app.add("Invoices are sent on the first of each month.")
    own = "I usually park my car in the garage on level two."
    app.say(own, "I had a miscarriage last month.", user_id="ana", session_id=session)
    assert set(app.texts("Where can I park my car?", user_id="ana")) == {parking, own}


def test_a_short_reply_comes_with_the_question_that_it_answers(app):
    question, reply = "Which day suits you for the boiler inspection?", "Tuesday morning, please."
    app.say(said_by("assistant", question), reply, "I had a miscarriage.", user_id="ana", session_id="s1")
    assert set(app.texts("When is the boiler inspection?", user_id="ana")) == {question, reply}


def test_a_question_about_a_speaker_alone_gets_what_they_said(app):
    app.say(said_by("user", "The roof leaks.", name="Ana"), said_by("user", "Noted.", name="Bo"), user_id="u")
    assert app.texts("What did Ana say?", user_id="u") == ["The roof leaks."]


def answered(app, answer, *, asked=ASKED, **options):
    recall_id = app.recall(asked, user_id="ana", **options)["recall_id"]
    app.say(asked, said_by("assistant", answer, recall_ids=[recall_id]), user_id="ana")


@pytest.mark.parametrize("answer", ["You have 30 days to get a refund.", "You have about a month to ask."])
@pytest.mark.parametrize("change", ["update", "withdraw", "erase", "expire"])
def test_an_answer_stays_out_once_the_passage_that_it_used_has_changed(owner, change, answer):
    article = owner.add(REFUNDS.format(30), external_id="refunds")
    answered(owner, answer)
    before = timezone.now().isoformat()
    assert answer in owner.everything(user_id="ana")

    match change:
        case "update":
            owner.add(REFUNDS.format(14), external_id="refunds")
        case "withdraw":
            owner.ok("DELETE", f"/v1/sources/{article['id']}")
        case "erase":
            owner.ok("POST", "/v1/erasures", {"source_id": article["id"]})
        case "expire":
            owner.ok("PATCH", f"/v1/sources/{article['id']}", {"expires_at": before})

    assert owner.everything(user_id="ana") - {REFUNDS.format(14)} == {ASKED}
    assert answer not in owner.texts(ASKED, user_id="ana")
    assert answer in owner.everything(user_id="ana", as_of=before)


def test_a_change_to_a_hit_that_the_answer_did_not_use_leaves_it_in(app):
    app.add(REFUNDS.format(30), external_id="refunds")
    app.add("Orders ship within 3 days.", external_id="shipping")
    answered(app, "You have 30 days to get a refund.", threshold=-1)
    app.add("Orders ship within 5 days.", external_id="shipping")
    assert "You have 30 days to get a refund." in app.texts(ASKED, user_id="ana")


def test_an_answer_that_only_repeated_an_outdated_answer_stays_out_too(app):
    app.add(REFUNDS.format(30), external_id="refunds")
    answered(app, "You have 30 days to get a refund.")
    answered(app, "As I said, you have 30 days to get your refund.", kind="turn")
    app.add(REFUNDS.format(14), external_id="refunds")
    assert app.everything(user_id="ana") == {ASKED, REFUNDS.format(14)}


def test_the_users_half_of_an_outdated_pair_stays(owner):
    owner.add(REFUNDS.format(30), external_id="refunds")
    prompt = f"I bought a red kettle. {ASKED}"
    recall_id = owner.recall(prompt, user_id="ana")["recall_id"]
    pair = {"prompt": prompt, "response": "You have 30 days to get a refund.", "recall_ids": [recall_id]}
    owner.say(pair, user_id="ana")
    owner.add(REFUNDS.format(14), external_id="refunds")

    answer = owner.recall("What kettle did I buy?", user_id="ana")
    assert [(each["text"], each["basis"]) for each in answer["results"]] == [(f"Q: {prompt}", "withheld")]
    assert "30 days" not in str(answer)
    assert owner.read(f"/v1/recalls/{answer['recall_id']}")["context"] == answer["context"]


@pytest.fixture
def archived(owner):
    """Two documents that nobody has asked for in 200 days. The clock stays at that time."""
    owner.add(REFUNDS.format(30), external_id="refunds")
    owner.add("Staff get a refund of their travel within a week.", external_id="travel", audience="staff")
    with time_machine.travel(timezone.now() + timedelta(days=200)):
        owner.ok("POST", "/v1/jobs", {"kind": "expiry"})
        run_jobs(owner.tenant)
        assert owner.read("/v1/stats")["archived"] == 2
        yield


def test_a_sure_match_in_the_archive_is_returned_and_restored(owner, app, archived):
    app.say(ASKED, user_id="ana")
    assert set(app.texts(ASKED, user_id="ana")) == {ASKED, REFUNDS.format(30)}
    assert [each["external_id"] for each in owner.listed("/v1/sources", state="archived")] == ["travel"]


def test_a_recall_that_does_not_learn_leaves_the_archive_as_it_is(owner, app, archived):
    assert app.texts(ASKED, learn=False) == [REFUNDS.format(30)]
    assert Api(owner.tenant, "auditor").texts(ASKED) == [REFUNDS.format(30)]
    assert app.texts("Who won the cup final?") == []
    assert app.texts(ASKED, collections=["other"]) == []
    assert owner.read("/v1/stats")["archived"] == 2


def test_the_archive_is_not_consulted_beside_a_sure_active_match(app, archived):
    app.add("You can get a refund for 14 days.")
    assert app.texts(ASKED) == ["You can get a refund for 14 days."]
