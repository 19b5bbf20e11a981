import io
import zipfile

import pytest

from tests.console.members import Seat, person_id, words


@pytest.fixture
def ana(owner):
    owner.say("Is the cake safe? I'm allergic to peanuts.", user_id="ana", session_id="monday")
    owner.say("My parcel is late.", user_id="ana", case_id="T-1")
    return person_id(owner, "ana")


def facts(api, user_id="ana"):
    return {fact["text"]: fact["id"] for fact in api.listed("/v1/profile", user_id=user_id)}


def test_people_are_found_by_part_of_their_id(owner, clerk, ana):
    owner.say("Hello", user_id="bo-77")
    assert "bo-77" in clerk.read("people")
    assert "bo-77" not in clerk.read("people", q="AN")
    assert ana in clerk.open("people", q="AN").text


def test_a_page_shows_each_fact_with_its_turn_and_what_it_replaced(owner, clerk, ana):
    [fact] = facts(owner).values()
    fields = {"fact": fact, "version": 1, "category": "safety"}
    for _ in range(2):  # a double click
        page = words(clerk.do("correct", clerk.url("person", ana), text="I'm allergic to cashews.", **fields))
    assert list(facts(owner)) == ["I'm allergic to cashews."]
    assert "“Is the cake safe? I'm allergic to peanuts.”" in page
    assert "Replaced I'm allergic to peanuts" in page
    assert "T-1" in page
    assert "monday" in page

    url = f"{clerk.url('person', ana)}?correct={fact}"
    late = Seat(clerk.tenant, "operator").do("correct", url, text="Late", **fields)
    assert late.status_code == 409
    assert "Late</textarea>" in late.text


def test_a_fact_that_announces_a_change_names_the_fact_that_it_changes(owner, clerk, ana):
    for text in ("I live in Leeds.", "I moved to York."):
        owner.ok("POST", "/v1/profile", {"user_id": "ana", "text": text})
    page = clerk.read("person", ana)
    assert page.count("Seems to replace") == page.count("Seems to replace “I live in Leeds.”") == 1


def test_turns_with_no_case_have_a_timeline_for_each_session(owner, clerk, ana):
    owner.say("Any news on the violin?", user_id="ana", session_id="friday")
    owner.say("A secret of somebody else", user_id="bo", session_id="friday")
    owner.recall("violin lessons", user_id="ana", session_id="friday")
    whole = clerk.read("conversations", ana)
    assert [each in whole for each in ("cake", "violin lessons", "parcel", "secret")] == [1, 1, 0, 0]
    session = clerk.open("person", ana).text.split("?session=")[1][:36]
    friday = clerk.read("conversations", ana, session=session)
    assert [each in friday for each in ("cake", "news on the violin", "violin lessons")] == [0, 1, 1]


@pytest.mark.parametrize(("command", "turn_stays"), [("remove", True), ("forget", False)])
def test_a_fact_is_removed_alone_or_forgotten_with_its_turn(owner, clerk, ana, command, turn_stays):
    clerk.do(command, clerk.url("person", ana), fact=next(iter(facts(owner).values())))
    assert facts(owner) == {}
    assert any("peanuts" in text for text in owner.everything(user_id="ana")) == turn_stays


def test_another_users_fact_cannot_be_changed_from_this_page(owner, clerk, ana):
    fact = owner.ok("POST", "/v1/profile", {"user_id": "bo", "text": "I like tea."})["id"]
    for command in ("remove", "forget"):
        assert clerk.do(command, clerk.url("person", ana), fact=fact).status_code == 404
    assert facts(owner, "bo")


def test_a_merge_into_an_unknown_user_is_refused(owner, clerk, ana):
    assert "No other user has that id" in words(clerk.do("merge", clerk.url("person", ana), into="anna"))
    assert [each["user_id"] for each in owner.listed("/v1/users")] == ["ana"]


def test_an_export_holds_only_this_user(owner, boss, ana):
    owner.say("A secret of somebody else", user_id="bo")
    sent = boss.do("export", boss.url("person", ana))
    with zipfile.ZipFile(io.BytesIO(b"".join(sent.streaming_content))) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"peanuts" in content
    assert b"somebody else" not in content


def test_an_erasures_preview_names_the_cases_whose_notes_would_survive(owner, boss, ana):
    owner.say("Hello", user_id="bo", case_id="T-2")
    cases = {case["case_id"]: case["id"] for case in owner.listed("/v1/cases")}
    boss.do("note", boss.url("case", cases["T-2"]), text="Bo rang.")
    assert "Staff notes are not erased" not in boss.read("erasure", kind="user", name="ana")
    boss.do("note", boss.url("case", cases["T-1"]), text="Ana rang.")
    assert "Staff notes are not erased" not in boss.read("erasure", kind="user", name="ana")
    owner.say("Hello", user_id="cy", case_id="T-1")
    page = boss.read("erasure", kind="user", name="ana")
    assert [each in page for each in ("Staff notes are not erased", "T-1", "T-2")] == [1, 1, 0]
    assert "Staff notes are not erased" not in boss.read("erasure", kind="case", name="T-1")


def test_a_link_to_a_merged_user_leads_to_the_other_user(owner, clerk, ana):
    owner.say("Hello", user_id="bo")
    clerk.do("merge", clerk.url("person", ana), into="bo")
    gone = clerk.get(clerk.url("person", ana))
    assert "This user was merged into another on" in words(gone)
    assert clerk.url("person", person_id(owner, "bo")) in gone.text


def test_a_forgetting_on_the_screens_is_not_put_down_to_the_api(owner, clerk, ana):
    clerk.do("forget", clerk.url("person", ana), fact=next(iter(facts(owner).values())))
    assert f"Asked for by {clerk.member.username}" in clerk.read("forgettings")
