"""Cases, people and the inspector, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from recall.embedders import Embedder
from tests.console.browsing import click
from tests.console.members import Seat
from tests.fixtures import Api, new_tenant, run_jobs
from tests.recall.conftest import provider  # noqa: F401 - a fixture

pytestmark = pytest.mark.usefixtures("queries_beside_the_browser")
REFUND = "When do I get my money back for the returned bike?"


def case_of(api, case_id):
    return api.read("/v1/cases", case_id=case_id)["results"][0]["id"]


def two_refund_cases(api):
    api.add("You get your money back within 14 days for a returned bike.", title="Refund policy")
    reply = {"role": "assistant", "content": "We paid it back on Friday."}
    api.say(
        REFUND,
        reply,
        "Thanks",
        {"role": "assistant", "content": "You're welcome!"},
        case_id="old",
        user_id="bo",
    )
    api.say("Hello!", REFUND, "Thanks!", case_id="new", user_id="ana")
    return case_of(api, "new")


def test_the_panel_shows_documents_similar_cases_and_the_profile_after_thanks(owner, app, clerk, page, visit):
    case = two_refund_cases(owner)
    owner.add("Staff may give money back early for a returned bike.", title="Goodwill", audience="staff")
    owner.ok("POST", "/v1/profile", {"user_id": "ana", "text": "I'm allergic to latex."})
    clerk.do("note", clerk.url("case", case_of(owner, "old")), text="Waived the fee.")

    visit(clerk, "case", case)

    expect(page.locator("#passages")).to_contain_text("Refund policy")
    expect(page.locator("#passages li", has_text="Goodwill")).to_contain_text("staff only")
    expect(page.locator("#similar")).to_contain_text("Last reply: We paid it back on Friday.")
    expect(page.locator("#similar")).to_contain_text("Last note: staff only Waived the fee.")
    expect(page.locator("#profile")).to_contain_text("allergic to latex")
    assert not re.search("Friday|Waived|Staff may", str(app.everything(user_id="ana", case_id="new")))


@pytest.mark.parametrize("fault", ["401", "500", "slow"])
def test_the_screens_work_by_keywords_when_the_embedder_refuses_fails_or_hangs(
    provider,  # noqa: F811
    monkeypatch,
    page,
    visit,
    fault,
):
    api = Api(new_tenant(embedder="openai/text-embedding-3-small"))
    case, seat = two_refund_cases(api), Seat(api.tenant, "operator")
    monkeypatch.setattr(Embedder, "QUERY_SECONDS", 0.3)
    provider.fault = fault

    visit(seat, "case", case)
    expect(page.get_by_role("complementary")).to_contain_text("by keywords alone")
    expect(page.locator("#passages")).to_contain_text("Refund policy")
    expect(page.locator("#similar")).to_contain_text("Friday")
    visit(seat, "inspector", query="?query=bike&threshold=0.1&source=refund")
    expect(page.get_by_role("main")).to_contain_text("by keywords alone")
    expect(page.get_by_role("main")).to_contain_text("Without the embedder it has no similarity")
    visit(seat, "cases", query="?q=Friday")
    expect(page.get_by_role("main")).to_contain_text("by keywords alone")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert provider.faults[fault]


def test_a_long_case_opens_at_its_end_and_no_control_loses_a_half_written_note(owner, clerk, page, visit):
    case = two_refund_cases(owner)
    owner.say(*({"role": "user", "content": f"line {n}", "index": False} for n in range(60)), case_id="new")
    page.set_viewport_size({"width": 1280, "height": 800})
    visit(clerk, "case", case)
    expect(page.get_by_text("line 59", exact=True)).to_be_in_viewport()
    expect(page.get_by_role("heading", level=1)).to_be_in_viewport()

    note = page.get_by_label("Staff note")
    note.fill("Half a thought")
    click(page, "button", "This helped")
    expect(note).to_have_value("Half a thought")
    click(page, "link", "Earlier")
    expect(note).to_have_value("Half a thought")
    click(page, "button", "Add note")
    expect(page.locator("article", has_text="Half a thought")).to_have_count(1)
    expect(note).to_have_value("")


def test_a_timeline_shows_who_wrote_a_note_what_was_said_and_which_tool_was_called(
    owner, clerk, boss, page, visit
):
    call = {"id": "1", "type": "function", "function": {"name": "find_order", "arguments": '{"id": 7}'}}
    owner.say(
        {"role": "user", "content": "It broke again", "index_text": "Customer reports a broken chain"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        case_id="c1",
    )
    case = case_of(owner, "c1")
    clerk.do("note", clerk.url("case", case), text="Call her on Monday")
    visit(boss, "case", case)
    said, called, note = (page.locator("article").nth(n) for n in range(3))
    expect(said.locator(".text")).to_have_text("It broke again")
    expect(said).to_contain_text("index text Customer reports a broken chain")
    expect(called).to_contain_text('tool call find_order {"id": 7}')
    expect(called).not_to_contain_text("No text")

    click(page, "link", "Correct", note)
    page.get_by_label("What it should say").fill("Call her on Tuesday")
    click(page, "button", "Save correction")
    expect(note).to_contain_text(f"Note by {clerk.member.username}")
    expect(note).to_contain_text(f"edited by {boss.member.username}")


def test_case_search_finds_a_document_and_is_not_crowded_by_one_long_case(owner, clerk, page, visit):
    owner.say(*(f"My refund is late, day {n}" for n in range(90)), case_id="loud")
    owner.say("I was promised the money for the return weeks ago", case_id="quiet")
    owner.add("Bank statement that shows no refund", title="Statement", case_id="papers")
    run_jobs(owner.tenant)
    visit(clerk, "cases", query="?q=my+refund+is+late")
    assert set(page.locator("tbody a.main").all_text_contents()) == {"loud", "quiet", "papers"}


def test_a_recall_on_a_timeline_opens_in_the_inspector_as_it_was_asked(owner, clerk, page, visit):
    case, whose = two_refund_cases(owner), {"case_id": "new", "user_id": "ana", "session_id": "s1"}
    owner.add("A returned bike is checked before any money goes back. " * 12, title="The long procedure")
    owner.say("The bike was returned on Monday.", "I want the money back on my card.", **whose)
    owner.recall(
        "money back for a returned bike", skip_recent=1, max_tokens=235, since="2020-01-01T00:00Z", **whose
    )
    owner.say("A later word about the money for the bike.", **whose)
    visit(clerk, "case", case)

    page.locator("details.recall summary").click()
    click(page, "link", "Open in the inspector")
    expect(page.get_by_role("status")).to_contain_text("This is what the recall")
    expect(page.get_by_label("Session", exact=True)).to_have_value("s1")
    page.get_by_label("Why not this source?").fill("long proc")
    click(page, "button", "Recall")
    expect(page.get_by_role("main")).to_contain_text("The long procedure was dropped at: token limit")
    expect(page.get_by_role("main")).not_to_contain_text("A later word")


def test_a_person_is_corrected_forgotten_merged_exported_and_erased_by_keyboard(owner, boss, page, visit):
    def press(role, name):
        with page.expect_navigation():
            page.get_by_role("main").get_by_role(role, name=name, exact=True).press("Enter")

    def enter(label, text, key="Enter"):
        page.get_by_label(label, exact=True).fill(text)
        with page.expect_navigation():
            page.keyboard.press(key)

    owner.say("Hello", user_id="ana")
    owner.say("I'm allergic to peanuts.", "My divorce is in March, is the shop open then?", user_id="visitor")
    page.on("dialog", lambda dialog: dialog.accept())
    visit(boss, "people")
    page.keyboard.press("j")
    with page.expect_navigation():
        page.keyboard.press("Enter")

    enter("Topic", "my divorce")
    expect(page.locator("#preview")).to_contain_text("in March")
    press("button", "Forget these")
    press("link", "Correct")
    enter("What it should say", "I'm allergic to cashews.", "Control+Enter")
    enter("Merge into the user", "ana")
    expect(page.get_by_role("heading", level=1)).to_have_text("ana")
    expect(page.get_by_role("region", name="Profile")).to_contain_text("cashews")
    assert "divorce" not in str(owner.everything(user_id="ana"))
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").press("Enter")
    assert download.value.suggested_filename.endswith(".zip")
    press("link", "Erase…")
    enter("Type its id to confirm", "ana")
    assert owner.listed("/v1/users") == []


def test_a_note_that_is_sent_after_the_session_ended_is_there_after_signing_in(owner, clerk, page, visit):
    case = two_refund_cases(owner)
    visit(clerk, "case", case)
    note = page.get_by_label("Staff note")
    note.fill("A careful thought")
    page.context.clear_cookies(name="sessionid")
    click(page, "button", "Add note")
    expect(page.get_by_label("Username")).to_be_visible()

    visit(clerk, "case", case)
    expect(note).to_have_value("A careful thought")
    click(page, "button", "Add note")
    expect(page.locator("article", has_text="A careful thought")).to_have_count(1)
    expect(note).to_have_value("")
