"""A private answer stays private when the receipt that showed it to be so is deleted."""

from datetime import timedelta

import pytest

from audit.erasure.retention import expire_some
from tenants.models import Tenant
from tenants.roles import Actor

QUESTION, ANSWER = "What is the locker code word?", "Your locker code word is zebra."


@pytest.fixture
def answer_fields():
    return {}


@pytest.fixture
def answered(owner, answer_fields):
    owner.say("My locker code word is zebra.", user_id="ann")
    recall_id = owner.recall(QUESTION, user_id="ann", case_id="k")["recall_id"]
    [question] = owner.say(QUESTION, user_id="ann", case_id="k")
    answer = {"role": "assistant", "content": ANSWER, "recall_ids": [recall_id], "metadata": {"answer": True}}
    owner.say(answer, case_id="k", **answer_fields)
    return question


def expire_receipts(owner, clock):
    owner.ok("PATCH", "/v1/settings", {"receipt_retention_days": 30})
    clock.shift(timedelta(days=31))
    assert expire_some(actor=Actor.system(Tenant.objects.get(id=owner.tenant.id)))


@pytest.mark.parametrize("deletion", ["user", "question", "retention"])
def test_another_user_of_the_case_is_never_given_it(owner, answered, clock, deletion):
    owner.say("Hello, I have joined.", user_id="bob", case_id="k")
    assert ANSWER not in owner.everything(user_id="bob", case_id="k")

    if deletion == "retention":
        expire_receipts(owner, clock)
    else:
        subject = {"user_id": "ann"} if deletion == "user" else {"source_id": answered["id"]}
        owner.ok("POST", "/v1/erasures", subject)

    seen = owner.everything(user_id="bob", case_id="k")
    assert "Hello, I have joined." in seen
    assert ANSWER not in seen


def test_a_user_who_is_alone_in_the_case_keeps_it(owner, answered, clock):
    expire_receipts(owner, clock)

    assert ANSWER in owner.everything(user_id="ann", case_id="k")


def edit_the_answer(owner):
    [answer] = [each for each in owner.listed("/v1/sources", case_id="k") if each["user_id"] is None]
    owner.ok("PATCH", f"/v1/sources/{answer['id']}", {"metadata": {"read": True}})


@pytest.mark.parametrize("later", ["nothing", "an edit", "the user's erasure", "the secret's erasure"])
def test_a_user_who_joins_after_the_receipt_has_gone_is_never_given_it(owner, answered, clock, later):
    expire_receipts(owner, clock)
    if later == "an edit":
        edit_the_answer(owner)
    elif later == "the user's erasure":
        owner.ok("POST", "/v1/erasures", {"user_id": "ann"})
    elif later == "the secret's erasure":
        [secret] = [it for it in owner.listed("/v1/sources", user_id="ann") if it["case_id"] is None]
        owner.ok("POST", "/v1/erasures", {"source_id": secret["id"]})

    owner.say("Hello, I have joined.", user_id="bob", case_id="k")

    seen = owner.everything(user_id="bob", case_id="k")
    assert "Hello, I have joined." in seen
    assert ANSWER not in seen
    assert ANSWER not in owner.everything(case_id="k")


@pytest.mark.parametrize("erased", [False, True])
@pytest.mark.parametrize("answer_fields", [{}, {"user_id": "ann"}])
def test_an_answer_that_drew_on_it_stays_private_too(owner, answered, clock, erased):
    again = "As I said, it is zebra."
    recalled = owner.recall(ANSWER, user_id="ann", case_id="k", filters={"answer": True})
    assert [each["text"] for each in recalled["results"]] == [ANSWER]
    assert not recalled["profile"] + recalled["quotes"]
    owner.say({"role": "assistant", "content": again, "recall_ids": [recalled["recall_id"]]}, case_id="k")
    expire_receipts(owner, clock)
    if erased:
        owner.ok("POST", "/v1/erasures", {"user_id": "ann"})

    assert not {ANSWER, again} & owner.everything(user_id="bob", case_id="k")


def test_the_asker_keeps_it_in_a_shared_case_and_its_basis_is_unknown(owner, answered, clock):
    owner.say("Hello, I have joined.", user_id="bob", case_id="k")
    expire_receipts(owner, clock)

    results = owner.recall("zebra", user_id="ann", case_id="k", threshold=-1)["results"]

    assert [each["basis"] for each in results if each["text"] == ANSWER] == ["unknown"]


def test_an_answer_that_drew_only_on_the_case_and_on_shared_text_is_for_everyone(owner, clock):
    owner.add("The lockers are in the hall.")
    owner.say("Where are the lockers?", user_id="ann", case_id="k")
    recall_id = owner.recall("lockers", user_id="ann", case_id="k", threshold=-1)["recall_id"]
    owner.say({"role": "assistant", "content": "Try by the door.", "recall_ids": [recall_id]}, case_id="k")
    expire_receipts(owner, clock)
    assert "Try by the door." in owner.everything(user_id="bob", case_id="k")

    owner.ok("POST", "/v1/erasures", {"user_id": "ann"})

    assert "Try by the door." in owner.everything(user_id="bob", case_id="k")
