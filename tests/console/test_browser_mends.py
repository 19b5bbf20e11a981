"""What the screens say about errors, consequences, dates and erased things, in Chromium."""

import re
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone
from playwright.sync_api import expect

from recalld_core.models import Job
from tenants.tenants import clear_tenant
from tests.console.browsing import click
from tests.console.members import Seat, person_id
from tests.console.test_browser_safety import assert_accessible
from tests.fixtures import Api, new_tenant

pytestmark = pytest.mark.usefixtures("queries_beside_the_browser")


@pytest.fixture
def tenant(database):
    """It is old, as a ledger's time cannot go back."""
    with time_machine.travel(days_ago(200)):
        return new_tenant()


@pytest.fixture
def main(page):
    return page.get_by_role("main")


def days_ago(days):
    return timezone.now() - timedelta(days=days)


def day_of(moment):
    return f"{moment.day} {moment:%b %Y}"


def test_the_verdicts_and_undo_are_in_view_on_a_laptop_however_long_the_chunk(owner, clerk, page, visit):
    owner.add_all([{"text": "\n".join(f"Rule {n}.{line} applies." for line in range(50))} for n in range(2)])
    page.set_viewport_size({"width": 1280, "height": 800})
    visit(clerk, "review", owner.ok("POST", "/v1/reviews", {})["id"])
    assert page.locator(".pane").first.bounding_box()["height"] > 800

    for name in ("Still right", "Outdated", "Wrong", "Skip"):
        expect(page.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)
    expect(page.get_by_text("withdraws the whole document")).to_be_in_viewport(ratio=1)
    click(page, "button", "Wrong 3")
    for name in ("Still right", "Undo"):
        expect(page.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)


def test_a_refused_upload_gives_advice_that_the_form_can_follow(owner, clerk, page, visit, refusals):
    owner.add("Ana's own terms.", external_id="terms.txt", user_id="ana")
    refusals.add(409)
    visit(clerk, "sources")
    page.evaluate("document.querySelectorAll('main details').forEach((fold) => (fold.open = true))")
    file = {"name": "terms.txt", "mimeType": "text/plain", "buffer": b"Terms for all."}
    page.get_by_label("File", exact=True).set_input_files(file)
    with page.expect_navigation():
        page.get_by_label("Title", exact=True).press("Enter")
    expect(page.get_by_role("alert")).to_have_text(
        "A user or a case has a source of this name in this collection. "
        "Rename the file, or choose another collection."
    )


def test_an_error_names_a_field_by_its_label_or_not_at_all(owner, clerk, page, main, visit, refusals):
    visit(clerk, "receipts", query="?since=2020-02-01T00:00&until=2020-01-01T00:00")
    expect(page.locator(".error")).to_have_text("It is before “From (UTC)”.")

    refusals.add(404)
    fact = owner.ok("POST", "/v1/profile", {"user_id": "ana", "text": "I keep bees."})["id"]
    visit(clerk, "person", person_id(owner, "ana"))
    owner.ok("POST", "/v1/erasures", {"source_id": fact})
    page.on("dialog", lambda dialog: dialog.accept())
    click(page, "button", "Forget")
    expect(main).to_contain_text("This user has no such turn or fact.")
    expect(main).not_to_contain_text("source_id")


def test_a_settings_name_keeps_its_underscores(owner, boss, page, main, visit):
    owner.ok("PATCH", "/v1/settings", {"recency_days": 30})
    job = owner.ok("POST", "/v1/jobs", {"kind": "scoring"})["id"]
    Job.objects.filter(id=job).update(status="failed", error="Set OPENAI_API_KEY to use this embedder.")
    visit(boss, "jobs")
    expect(main).to_contain_text("OPENAI_API_KEY")
    visit(boss, "ledger")
    expect(main).to_contain_text("recency_days: 30")
    visit(boss, "policy")
    expect(page.locator("#id_chunk_overlap_helptext")).to_contain_text("At most half of chunk_tokens.")
    expect(page.locator("#id_chunk_tokens_helptext code")).to_have_text("chunk_tokens")


def test_a_short_retention_and_a_threshold_are_saved_only_after_their_warnings(owner, boss, page, visit):
    def saved():
        return [owner.read("/v1/settings")[name] for name in ("receipt_retention_days", "threshold")]

    with time_machine.travel(days_ago(10)):
        owner.recall("an old question")
    owner.recall("a new question")
    visit(boss, "policy")
    page.get_by_label("Receipt retention days").fill("7")
    page.get_by_label("Threshold").fill("0.6")
    click(page, "button", "Save policy")

    warning = page.get_by_role("alert")
    expect(warning).to_be_in_viewport(ratio=1)
    expect(warning).to_contain_text("older than 7 days will be deleted for good")
    expect(warning).to_contain_text("1 receipt is that old now")
    expect(warning).to_contain_text("A threshold overrides the floor")
    with page.expect_navigation():
        page.get_by_label("Threshold").press("Enter")
    assert saved() == [None, None]
    assert_accessible(page)
    click(page, "button", "Save anyway")
    assert saved() == [7, 0.6]


def test_the_embedders_screen_says_that_a_change_clears_the_floor(owner, boss, main, visit):
    owner.ok("PATCH", "/v1/settings", {"floor": 0.35})
    visit(boss, "embedder")
    expect(main).to_contain_text(re.compile(r"clears [^.]*floor[^.]*0\.35"))


def test_a_key_shows_who_made_it_and_when(boss, page, visit):
    visit(boss, "keys")
    page.get_by_label("Name").fill("Phone app")
    click(page, "button", "Create key")
    made = page.locator("tr", has_text="Phone app").locator("[data-label=Made]")
    expect(made).to_contain_text(f"by {boss.member.username}")
    expect(made).to_contain_text(day_of(boss.tenant.keys.get().created_at))


def test_a_link_to_what_was_erased_says_so(owner, auditor, page, main, visit, refusals):
    refusals.update((404, 410))
    source = owner.add("Ana's contract.", user_id="ana")["id"]
    cleared, person = owner.add("Terms.")["id"], person_id(owner, "ana")
    receipt = owner.recall("contract", user_id="ana")["recall_id"]
    visit(auditor, "ledger")
    owner.ok("POST", "/v1/erasures", {"user_id": "ana"})

    page.locator(f"a[href*='{source}']").first.click()
    expect(main).to_contain_text(f"This source was erased on {day_of(timezone.now())}")
    assert_accessible(page)
    click(page, "link", "See the erasure's receipt")
    expect(page.get_by_role("heading", level=1)).to_have_text("Erasure of a user done")
    for screen, erased in (("exposure", source), ("person", person), ("receipt", receipt)):
        visit(auditor, screen, erased)
        expect(page.get_by_role("heading", level=1)).to_have_text("Erased")

    clear_tenant(owner.tenant)
    visit(auditor, "source", cleared)
    expect(main).to_contain_text("erased with all of the tenant's memory")
    visit(auditor, "source", owner.key.id)
    expect(page.get_by_role("heading", level=1)).to_have_text("Not found")


def test_a_hold_names_what_it_holds(owner, auditor, page, visit):
    [turn] = owner.say("You promised a refund.", user_id="ana")
    document = owner.add("Refunds take 14 days.", title="Refund policy")
    for subject in ({"source_id": turn["id"]}, {"source_id": document["id"]}, {"user_id": "ana"}):
        owner.ok("POST", "/v1/holds", subject)
    visit(auditor, "holds")
    expect(page.locator("[data-row] a.main")).to_have_text(
        ["Turn “You promised a refund.”", "Document “Refund policy”", "User ana"]
    )


def test_history_refuses_a_time_in_the_future(owner, auditor, page, main, visit):
    owner.add("Refunds take 14 days.", title="Refund policy")
    for screen, label in (("history", "As of"), ("recall-then", "As of"), ("changes", "From")):
        visit(auditor, screen, query="?query=refunds")
        expect(main).to_contain_text("Refund policy")
        page.get_by_label(label).fill(f"{days_ago(-1):%Y-%m-%dT%H:%M}")
        click(page, "button", "Show")
        expect(page.locator(".error")).to_contain_text("That is in the future")
        expect(main).not_to_contain_text("Refund policy")


def test_expiring_next_gives_the_day_on_which_each_chunk_expires(tenant, page, visit):
    stored = days_ago(170)
    with time_machine.travel(stored, tick=False):
        Api(tenant).add("Violins have four strings.")
    visit(Seat(tenant, "operator"), "expiring")
    expect(page.locator("[data-label=Expires]")).to_have_text(day_of(stored + timedelta(days=180)))
