"""An erasure takes all of its subject's text and id, and nobody else's."""

import uuid

import pytest

from recalld_core.db.roles import owner_connection
from tests.audit.histories import OLD, QUESTION, as_database_owner, erase, now, verdict_on
from tests.audit.independent_checker import first_bad_entry
from tests.audit.test_erasure import columns_holding
from tests.console.members import Seat
from tests.fixtures import Api, new_tenant, problem
from tests.memory_project.cli.running import recalld
from tests.transfer.backups.databases import KEPT, elsewhere, restored, stopped_for


@pytest.fixture
def name():
    """An id that is found nowhere else in the database."""
    return f"zq{uuid.uuid4().int % 10**12}"


def first_bad(api):
    """The service and the independent checker must agree on it."""
    found = verdict_on(api)
    with owner_connection().cursor() as cursor:
        assert first_bad_entry(cursor, api.tenant.id) == found["first_bad_entry"], found
    return found["first_bad_entry"]


def move(api, source, **whose):
    return api.ok("PATCH", f"/v1/sources/{source['id']}", whose)


def test_erasing_the_only_named_user_of_a_case_leaves_the_customers_turns_and_the_staffs_notes(owner, name):
    owner.say("My parcel never came.", case_id="c1", session_id="s1")
    owner.add("The courier admits the loss.", case_id="c1", audience="staff")
    owner.recall("Where is my parcel?", case_id="c1", session_id="s1")
    owner.say(f"This is {name}, I will look.", user_id=name, case_id="c1", session_id="s1")
    owner.recall(f"This is {name}, I will look.", case_id="c1")

    receipt = erase(owner, user_id=name)

    assert [each["query"] for each in owner.listed("/v1/recalls")] == ["Where is my parcel?"]
    assert owner.everything(case_id="c1", audiences=["staff"]) == {
        "My parcel never came.",
        "The courier admits the loss.",
    }
    assert (receipt["counts"]["sources"], receipt["survives"]["shared_cases"]) == (1, 1)
    assert columns_holding(name) == set()
    assert first_bad(owner) is None


@pytest.mark.parametrize("case", [{}, {"case_id": "c1"}])
def test_erasing_a_visitor_leaves_the_turns_that_were_moved_to_their_account(owner, name, case):
    turn = {"role": "user", "content": "I am allergic to walnuts.", "user_id": name, "session_id": name}
    [moved, _] = owner.say(
        turn | {"name": name}, "This one stays behind.", user_id=name, session_id=name, **case
    )
    before_the_move = now()
    move(owner, moved, user_id="ana")
    checkpoint = owner.read("/v1/ledger/checkpoint")
    preview = erase(owner, user_id=name, dry_run=True)

    receipt = erase(owner, user_id=name)

    assert owner.everything(scope="tenant") == {"I am allergic to walnuts."}
    assert owner.texts("walnuts", user_id="ana") == ["I am allergic to walnuts."]
    assert columns_holding(name) == set()
    assert preview["counts"] == receipt["counts"]
    assert (receipt["counts"]["sources"], receipt["counts"]["versions"]) == (1, 3)  # One is the fact's.
    assert owner.everything(scope="tenant", as_of=before_the_move) == set()
    assert owner.listed("/v1/history", at=before_the_move) == []
    assert len(owner.listed("/v1/history/changes")) > 1
    assert verdict_on(owner, checkpoint=checkpoint)["ok"]
    assert first_bad(owner) is None

    owner.ok("PATCH", f"/v1/sources/{moved['id']}", {"text": "I am allergic to pecans."})
    assert owner.everything(user_id="ana") == {"I am allergic to pecans."}
    assert erase(owner, user_id="ana")["counts"]["sources"] == 3  # The turn, and a fact for each allergy.
    assert first_bad(owner) is None


def test_erasing_a_case_leaves_a_source_that_has_left_it_but_not_what_it_said_there(owner, name):
    [turn] = owner.say(f"My code is {name}.", user_id="ana", case_id=name, session_id=name)
    move(owner, turn, case_id="c2", text="I have a code.")

    erase(owner, case_id=name)

    assert owner.everything(case_id="c2") == {"I have a code."}
    assert columns_holding(name) == set()
    assert first_bad(owner) is None


def test_a_former_owner_between_two_others_takes_only_their_own_version(owner, name):
    source = owner.add(OLD, user_id="ana")
    of_ana = now()
    move(owner, source, user_id=name, case_id="c1")
    owner.recall(QUESTION, user_id="cy", case_id="c1")
    move(owner, source, user_id="bo", case_id="c2")

    erase(owner, user_id=name)

    assert [each["version"] for each in owner.listed(f"/v1/sources/{source['id']}/versions")] == [1, 3]
    [given] = owner.listed(f"/v1/sources/{source['id']}/exposure")
    assert (given["user_id"], given["version"]) == ("cy", 2)
    assert owner.everything(user_id="ana", as_of=of_ana) == owner.everything(user_id="bo") == {OLD}
    assert columns_holding(name) == set()
    assert first_bad(owner) is None


def test_an_erased_id_is_no_longer_the_speaker_of_a_turn_that_stays(owner, name):
    [turn] = owner.say({"role": "user", "content": OLD, "name": name}, user_id="ana")
    then = now()
    move(owner, turn, user_id=name)
    move(owner, turn, user_id="ana")

    erase(owner, user_id=name)

    assert owner.everything(user_id="ana") == owner.everything(user_id="ana", as_of=then) == {OLD}
    assert columns_holding(name) == set()
    assert first_bad(owner) is None


def test_a_hold_on_a_moved_source_keeps_its_earlier_versions_too(owner):
    source = owner.add(OLD, user_id="visitor")
    move(owner, source, user_id="ana")
    owner.ok("POST", "/v1/holds", {"source_id": source["id"]})

    assert problem(owner.post("/v1/erasures", json={"user_id": "visitor"}), 409)["code"] == "held"


@pytest.mark.parametrize("when", ["before", "after"])
def test_an_erasure_hides_no_edit_of_the_version_that_it_leaves(owner, when):
    [turn] = owner.say({"role": "user", "content": OLD, "name": "visitor"}, user_id="visitor", session_id="s")
    move(owner, turn, user_id="ana")
    edit = "UPDATE recall_version SET title = 'Edited' WHERE source_id = %s AND number = 2"

    if when == "before":
        assert as_database_owner(edit, [turn["id"]]) == 1
    erase(owner, user_id="visitor")
    if when == "after":
        assert as_database_owner(edit, [turn["id"]]) == 1

    assert first_bad(owner) is not None


def test_a_restore_erases_the_former_owner_again_and_spares_the_present_one(tmp_path, name):
    with elsewhere(copy_of=restored(KEPT[-1])):
        owner = Api(new_tenant())
        [turn] = owner.say("I am allergic to walnuts.", user_id=name, session_id=name)
        move(owner, turn, user_id="ana")
        recalld("backup", tmp_path / "backup")
        erase(owner, user_id=name)

        said = stopped_for("restore", tmp_path / "backup", "--replace", "--yes")

        assert "erasures 1," in said.stdout
        assert owner.everything(user_id="ana") == {"I am allergic to walnuts."}
        assert columns_holding(name) == set()
        assert first_bad(owner) is None


def look_as_an_auditor(owner, **whose):
    Api(owner.tenant, "auditor").recall(QUESTION, session_id=whose["user_id"], **whose)


def look_at_the_past(owner, **whose):
    owner.recall(QUESTION, as_of=now(), session_id=whose["user_id"], **whose)


def look_in_history(owner, **whose):
    Seat(owner.tenant, "auditor").open("recall-then", query=QUESTION, **whose)


def look_in_the_inspector(owner, **whose):
    Seat(owner.tenant, "operator").open("inspector", query=QUESTION, **whose)


LOOKS = [look_as_an_auditor, look_at_the_past, look_in_history, look_in_the_inspector]


@pytest.mark.parametrize("look", LOOKS)
def test_a_recall_by_staff_does_not_bring_an_erased_id_back(owner, name, look):
    owner.say("Where is my refund?", user_id=name, case_id=name)
    erase(owner, user_id=name)

    look(owner, user_id=name, case_id=name)

    assert len(owner.listed("/v1/recalls")) == 1
    assert columns_holding(name) == set()
    assert first_bad(owner) is None


@pytest.mark.parametrize("look", LOOKS)
def test_a_recall_by_staff_does_not_make_a_users_own_case_look_shared(owner, name, look):
    owner.say("Where is my refund?", user_id="ana", case_id=name)
    owner.say("Hello.", user_id="bo")
    look(owner, user_id="bo", case_id=name)

    erase(owner, user_id="ana")

    assert columns_holding(name) == set()
    assert first_bad(owner) is None


def test_a_recall_by_staff_does_not_give_a_user_somebody_elses_case(owner):
    owner.ok("POST", "/v1/cases", {"case_id": "c1", "title": "Bo's claim"})
    owner.say("Hello.", user_id="ana")
    look_as_an_auditor(owner, user_id="ana", case_id="c1")

    erase(owner, user_id="ana")

    assert [case["title"] for case in owner.listed("/v1/cases")] == ["Bo's claim"]


def add_note(api, text, case_id):
    [case] = [each for each in api.listed("/v1/cases") if each["case_id"] == case_id]
    boss = Seat(api.tenant, "owner")
    boss.do("note", boss.url("case", case["id"]), text=text)


def test_the_notes_go_with_the_only_end_user_of_their_case(owner, name):
    owner.say("Where is the parcel?", user_id=name, case_id="c1")
    add_note(owner, f"{name} rang twice.", "c1")
    preview = erase(owner, user_id=name, dry_run=True)

    receipt = erase(owner, user_id=name)

    assert preview["counts"] == receipt["counts"]
    assert (receipt["counts"]["sources"], receipt["counts"]["cases"]) == (2, 1)
    assert columns_holding(name) == set()
    assert first_bad(owner) is None


def test_the_notes_go_even_if_an_answer_that_names_no_user_keeps_the_case(owner, name):
    owner.say("My parcel never came.", user_id=name, case_id="c1")
    owner.say({"role": "assistant", "content": "We will look."}, case_id="c1")
    add_note(owner, f"{name} rang twice.", "c1")

    erase(owner, user_id=name)

    assert owner.everything(case_id="c1", audiences=["staff"]) == {"We will look."}
    assert columns_holding(name) == set()
    assert first_bad(owner) is None


@pytest.mark.parametrize("other", ["wrote", "asked", "has no id", "has an unknown role", "is the customer"])
def test_the_notes_stay_if_anyone_else_may_be_their_subject(owner, other):
    role = "agent" if other == "is the customer" else "user"
    owner.say({"role": role, "content": "Hello."}, user_id="ana", case_id="c1")
    if other == "asked":
        owner.recall("parcel", user_id="bo", case_id="c1")
    elif other != "is the customer":
        turn = {"role": "caller" if other == "has an unknown role" else "user", "content": "Me too."}
        owner.say(turn, case_id="c1", **({"user_id": "bo"} if other == "wrote" else {}))
    add_note(owner, "The customer rang twice.", "c1")

    erase(owner, user_id="ana")

    assert "The customer rang twice." in owner.everything(case_id="c1", audiences=["staff"])


def test_a_hold_on_a_note_stops_the_erasure_that_would_take_it(owner):
    owner.say("My parcel never came.", user_id="ana", case_id="c1")
    add_note(owner, "Ana rang twice.", "c1")
    [note] = [each for each in owner.listed("/v1/sources", case_id="c1") if each["user_id"] is None]
    owner.ok("POST", "/v1/holds", {"source_id": note["id"]})

    assert problem(owner.post("/v1/erasures", json={"user_id": "ana"}), 409)["code"] == "held"
    assert len(owner.everything(case_id="c1", audiences=["staff"])) == 2
