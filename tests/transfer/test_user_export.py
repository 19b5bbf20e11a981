"""One user's export is handed to that user, so it holds what is theirs and nothing else."""

from tests.console.members import Seat
from tests.transfer.test_export import tables_of

MINE = "My parcel never came."


def export_of(api, **subject):
    return tables_of(api.get("/v1/export", params=subject).raise_for_status().content)


def texts_in(tables):
    assert {each["text"] for each in tables["passages"]} == {each["text"] for each in tables["versions"]}
    assert {each["id"] for each in tables["sources"]} == {each["source_id"] for each in tables["versions"]}
    return {each["text"] for each in tables["versions"]}


def test_a_users_export_holds_no_staff_note_and_nobody_elses_turn(owner):
    owner.say(MINE, user_id="ana", case_id="c1")
    owner.add("A secret note on the case.", case_id="c1", audience="staff")
    owner.add("A secret note on the person.", user_id="ana", case_id="c1", audience="staff")
    owner.say("A secret of a visitor with no name.", case_id="c1", session_id="secret-session")

    tables = export_of(owner, user_id="ana")

    assert texts_in(tables) == {MINE}
    assert "secret" not in str(tables)
    assert len(texts_in(export_of(owner, case_id="c1"))) == 4


def test_a_users_export_holds_none_of_the_staffs_queries_comments_or_review_notes(owner):
    owner.add(MINE, user_id="ana", case_id="c1")
    asked = owner.recall("Where is my parcel?", user_id="ana", case_id="c1")
    owner.ok("POST", "/v1/feedback", {"recall_id": asked["recall_id"], "signal": "helpful", "comment": "Ta"})
    owner.recall("a secret suspicion", user_id="ana", case_id="c1", audiences=["staff"])
    Seat(owner.tenant, "operator").open("inspector", query="a secret doubt", user_id="ana")
    review = f"/v1/reviews/{owner.ok('POST', '/v1/reviews', {})['id']}"
    [item] = owner.listed(f"{review}/items")
    owner.ok("POST", f"{review}/items/{item['id']}/verdict", {"verdict": "right", "note": "A secret view."})

    tables = export_of(owner, user_id="ana")

    assert [each["query"] for each in tables["receipts"]] == ["Where is my parcel?"]
    assert [each["comment"] for each in tables["signals"]] == ["Ta"]
    assert "secret" not in str(tables)


def test_a_moved_source_is_in_its_present_owners_export_alone_and_does_not_name_the_former(owner):
    sent = {"role": "user", "content": "A secret.", "user_id": "secret-visitor", "session_id": "secret-chat"}
    [turn] = owner.say(sent, user_id="secret-visitor", session_id="secret-chat", case_id="c1")
    owner.ok("PATCH", f"/v1/sources/{turn['id']}", {"user_id": "ana", "text": MINE})

    tables = export_of(owner, user_id="ana")

    assert texts_in(tables) == {MINE}
    assert "secret" not in str(tables)
    assert texts_in(export_of(owner, user_id="secret-visitor")) == set()
