"""A day's work for each role, in Chromium, on the demo as `recalld serve --demo` makes it."""

import csv
import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from console.demo import TENANT
from harness.service import Client
from tests.console.browsing import running_demo

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def demo(browser):
    with running_demo() as running:
        # As autovacuum soon would. A small table's plans are at their worst once it has statistics.
        running.service.command("dbshell", "-c", "ANALYZE")
        yield running


@pytest.fixture(scope="module")
def api(demo):
    made = demo.service.command("key", "create", "flows", "--role", "owner", "--tenant", TENANT, "--json")
    return Client(demo.service.url, api_key=json.loads(made)["api_key"])


def recalled(api, query, **fields):
    answer = api.post("/v1/recall", {"query": query, "threshold": -1, "top_k": 100, **fields})
    return [result["text"] for result in answer["results"]]


def go_to(page, screen):
    page.get_by_role("navigation", name="Screens").get_by_role("link", name=screen).click()


def press(page, key):
    """A key that leads to another page."""
    with page.expect_navigation():
        page.keyboard.press(key)


def test_the_demo_has_something_on_every_screen(demo, page):
    demo.sign_in(page, "owner")
    expect(page.get_by_text("all that they say are made up")).to_be_visible()
    expect(page.locator("figure svg")).to_have_count(4)
    lists = "cases sources reviews learning learning/gaps learning/expiring history history/changes answers"
    for path in f"{lists} people receipts ledger erasure erasure/holds settings/keys settings/jobs".split():
        page.goto(f"{demo.home}{path}/")
        assert page.locator("[data-row]").count(), path
    page.goto(f"{demo.home}people/?q=ines")
    page.get_by_role("link", name="ines").click()
    expect(page.get_by_role("region", name="Profile")).to_contain_text("allergic to latex")
    page.goto(f"{demo.home}sources/?state=archived")
    expect(page.get_by_role("link", name="Open day")).to_be_visible()


def test_an_operator_works_on_a_case(demo, api, page):
    demo.sign_in(page, "operator")
    press(page, "/")
    page.get_by_role("searchbox").fill("it runs out of power quickly in winter")
    press(page, "Enter")
    page.keyboard.press("j")
    press(page, "Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Battery loses range in the cold")
    expect(page.get_by_role("complementary")).to_contain_text("Battery care and warranty")

    recall = page.locator("details.recall", has=page.locator("summary", has_text="It now dies after"))
    recall.locator("summary").click()
    hit = recall.locator(".hit", has_text="Battery care and warranty")
    expect(hit).to_contain_text("since replaced")
    expect(hit).to_contain_text(re.compile(r"Meaning\s*0\.\d\d"))
    recall.get_by_role("button", name="Unhelpful").click()
    expect(recall.get_by_role("button", name="Unhelpful")).to_have_attribute("aria-pressed", "true")

    note = "The loan battery goes out on Monday."
    page.get_by_label("Staff note").fill(note)
    page.get_by_role("button", name="Add note").dblclick()
    expect(page.locator("article", has_text=note)).to_have_count(1)
    assert note not in recalled(api, note, case_id="FH-2041")
    assert recalled(api, note, case_id="FH-2041", audiences=["staff"]).count(note) == 1


def test_an_auditor_looks_into_the_past_and_verifies_the_ledger(demo, page):
    demo.sign_in(page, "auditor")
    go_to(page, "History")
    page.get_by_label("As of").fill(f"{datetime.now(UTC) - timedelta(days=45):%Y-%m-%dT12:00}")
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_role("status")).to_contain_text("as it stood on")
    page.get_by_role("link", name="Recall", exact=True).click()
    page.get_by_label("Query").fill("How long do I have to return the bike?")
    press(page, "Enter")
    then = page.locator("#then li", has_text="Refund policy")
    expect(then).to_contain_text("within 30 days")
    expect(page.locator("#now li", has_text="Refund policy")).to_contain_text("within 14 days")

    then.get_by_role("link", name="Who was given it").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as sheet:
        rows = list(csv.DictReader(sheet))
    assert {row["version"] for row in rows} == {"1"}
    assert ("tomas", "FH-2187") in {(row["user_id"], row["case_id"]) for row in rows}

    go_to(page, "Ledger")
    page.get_by_role("button", name="Verify the ledger").click()
    expect(page.get_by_role("status")).to_contain_text("The ledger is sound")


def test_an_operator_does_a_whole_review_by_keyboard(demo, api, page):
    demo.sign_in(page, "operator")
    page.keyboard.press("j")
    press(page, "Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Is this still true?")
    text = page.locator(".pane").first.text_content()
    assert text in recalled(api, text, scope="tenant")

    press(page, "3")
    press(page, "u")
    assert text in recalled(api, text, scope="tenant")
    page.keyboard.press("n")
    page.keyboard.type("Changed 2 weeks ago")
    page.keyboard.press("Escape")
    press(page, "2")
    press(page, "w")
    expect(page.get_by_role("heading", level=1)).to_have_text("Who was given this chunk")
    assert page.locator("tbody tr").count()
    page.go_back()

    press(page, "s")
    for _ in range(page.locator(".steps li").count() - 2):
        press(page, "1")
    press(page, "o")
    expect(page.get_by_role("heading", level=1)).to_have_text("Review signed off")
    expect(page.locator(".figures")).to_have_text(re.compile(r"Still right6Outdated1Wrong0Skipped1"))
    expect(page.get_by_text("Changed 2 weeks ago")).to_be_visible()
    assert text not in recalled(api, text, scope="tenant")


def test_an_owner_makes_a_key_invites_a_member_changes_a_setting_and_erases_a_user(demo, browser, page):
    demo.sign_in(page, "owner")
    go_to(page, "Settings")
    page.get_by_label("Top k").fill("2")
    page.get_by_role("button", name="Save policy").click()
    expect(page.get_by_role("status")).to_have_text("The policy is saved.")

    page.get_by_role("link", name="Keys").click()
    page.get_by_label("Name").fill("Phone app")
    page.get_by_role("button", name="Create key").dblclick()
    app = Client(demo.service.url, api_key=page.locator("#secret").text_content())
    expect(page.locator("tr", has_text="Phone app")).to_have_count(1)
    assert len(app.post("/v1/recall", {"query": "bike", "threshold": -1})["results"]) == 2

    page.get_by_role("link", name="Members").click()
    page.get_by_label("Who is it for?").fill("A new colleague")
    page.get_by_role("button", name="Create invitation link").click()
    with browser.new_context() as elsewhere:
        guest = elsewhere.new_page()
        guest.goto(page.locator("#secret").text_content())
        guest.get_by_label("Username").fill("colleague")
        for field in guest.get_by_label("Password").all():
            field.fill("a long and unusual phrase")
        guest.get_by_role("button", name="Create account and join").click()
        expect(guest.get_by_role("status")).to_contain_text("You are now an operator")

    assert recalled(app, "refund", user_id="tomas", scope="own")
    go_to(page, "Erasure")
    page.get_by_label("Its id", exact=True).fill("tomas")
    page.get_by_role("button", name="Preview").click()
    page.get_by_label("Type its id to confirm").fill("tomas")
    page.get_by_role("button", name="Erase for good").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Erasure of a user done")
    assert not recalled(app, "refund", user_id="tomas", scope="own")
