"""A recall that is sent again with its `Idempotency-Key` never returns text that has left memory."""

import pytest

from tests.audit.histories import now

SECRET, KEPT = "I was diagnosed with diabetes in March.", "The canteen opens at noon."


def ask(api, **fields):
    request = {"query": "Do I have diabetes?", "user_id": "ana", "threshold": -1, "top_k": 20, **fields}
    response = api.post("/v1/recall", json=request, headers={"Idempotency-Key": "k"})
    assert response.status_code == 200, response.text
    return response.json()


def forget(api, source):
    api.ok("POST", "/v1/forget", {"user_id": "ana", "about": "my diabetes"})


def withdraw(api, source):
    api.delete(f"/v1/sources/{source['id']}")


def correct_and_withdraw(api, source):
    api.ok("PATCH", f"/v1/sources/{source['id']}", {"text": "Hello there."})
    withdraw(api, source)


def withdraw_and_reuse_the_id(api, source):
    withdraw(api, source)
    api.say({"role": "user", "content": "Hello there.", "external_id": "m"}, user_id="ana")


def restrict(api, source):
    api.ok("PATCH", f"/v1/sources/{source['id']}", {"audience": "staff"})


@pytest.mark.parametrize(
    "removal", [forget, withdraw, correct_and_withdraw, withdraw_and_reuse_the_id, restrict]
)
def test_it_leaves_out_what_has_gone_since_and_the_receipt_keeps_it(owner, removal):
    owner.add(KEPT)
    [source] = owner.say({"role": "user", "content": SECRET, "external_id": "m"}, user_id="ana")
    first = ask(owner)
    assert SECRET in first["context"]
    assert ask(owner) == first

    removal(owner, source)

    again = ask(owner)
    assert "diabetes" not in str(again)
    assert (again["recall_id"], [each["text"] for each in again["results"]]) == (first["recall_id"], [KEPT])
    assert owner.read(f"/v1/recalls/{first['recall_id']}")["context"] == first["context"]


def test_it_has_what_was_restored_and_logs_nothing(owner, caplog):
    [source] = owner.say(SECRET, user_id="ana")
    first = ask(owner)

    withdraw(owner, source)
    owner.ok("POST", f"/v1/sources/{source['id']}/restore")

    assert [ask(owner) for _ in range(20)] == [first] * 20
    assert not [each for each in caplog.records if each.name == "psycopg"]


def test_a_recall_of_the_past_is_repeated_whole(owner):
    [source] = owner.say(SECRET, user_id="ana")
    then = now()
    withdraw(owner, source)

    first, again = (ask(owner, as_of=then) for _ in range(2))

    assert SECRET in again["context"]
    assert again == first
