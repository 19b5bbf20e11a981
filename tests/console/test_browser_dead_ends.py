"""When something fails, the screens say why and offer a way on, and they call each thing by one name."""

import re
from dataclasses import replace

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from harness.provider import FORBIDDEN_WORD
from recall.embedders import DEFAULT_EMBEDDER, Embedder
from recall.indexing import backlog, reembed
from recall.sources import write
from recalld_core import jobs
from tenants.roles import Actor
from tests.audit.histories import as_database_owner
from tests.console.browsing import DESKTOP, PHONE, complaints_of, settle
from tests.console.members import MARKUP, Seat, words
from tests.console.test_browser_safety import AXE, serious_faults
from tests.fixtures import Api, limited, new_tenant, run_jobs
from tests.integrations.outside import add_feed
from tests.recall.conftest import provider  # noqa: F401 - a fixture
from tests.recall.embedders.catching_up import catch_up

HOSTED = "openai/text-embedding-3-small"
REFUNDS, REFUSED = "Refunds take 14 days.", f"This text {FORBIDDEN_WORD}."
ODD_TITLE = f"Price list {MARKUP}"
TROUBLES = pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("401", "The key was refused (HTTP 401). Check OPENAI_API_KEY."),
        ("503", "The embedder answered HTTP 503."),
        ("slow", "The embedder did not answer in time."),
    ],
    ids=["refuses", "fails", "hangs"],
)


class Tab:
    """A member's browser tab, in which every link and button is pressed by keyboard."""

    def __init__(self, page, site):
        self.page, self.site, self.main = page, site, page.get_by_role("main")

    def open(self, seat, screen, *ids, query=""):
        cookie = {"name": "sessionid", "value": seat.cookies["sessionid"].value, "url": self.site}
        self.page.context.add_cookies([cookie])
        self.page.goto(self.site + seat.url(screen, *ids) + query)
        settle(self.page)

    def press(self, name, role="button"):
        with self.page.expect_navigation():
            self.main.get_by_role(role, name=name, exact=True).first.press("Enter")

    def follow(self, name):
        self.press(name, role="link")

    def enter(self, label, text):
        self.main.get_by_label(label, exact=True).fill(text)
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")

    def upload(self, name, text):
        if not self.main.get_by_label("File").is_visible():
            self.main.locator("summary", has_text="Upload").press("Enter")
        file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
        self.main.get_by_label("File").set_input_files(file)
        self.press("Upload")

    def says(self, *texts, never=()):
        for text in texts:
            expect(self.main).to_contain_text(text)
        for text in never:
            expect(self.main).not_to_contain_text(text)

    def badges(self):
        return self.main.locator("h1 .badge, td .badge").all_inner_texts()

    def is_accessible(self):
        page = self.page
        assert page.evaluate("window.ran") is None
        page.evaluate(AXE)
        assert serious_faults(page) == []
        page.emulate_media(color_scheme="dark")
        page.set_viewport_size(PHONE)
        assert serious_faults(page, runOnly=["color-contrast"]) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        page.emulate_media(color_scheme="light")
        page.set_viewport_size(DESKTOP)


@pytest.fixture(autouse=True)
def queries_beside_the_browser(monkeypatch):
    """These tests store their own data, while Playwright's event loop stands idle in the same thread."""
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")


@pytest.fixture
def tab(browser, site):
    with browser.new_context(viewport=DESKTOP) as context:
        page = context.new_page()
        complaints = complaints_of(page)
        yield Tab(page, site)
    # Chromium reports the status of a refused form as an error.
    assert [each for each in complaints if not re.search("status of (400|409)", each)] == []


@pytest.fixture
def hosted(provider):  # noqa: F811
    provider.slow_seconds = 2
    return provider


@pytest.fixture
def break_down(hosted, monkeypatch):
    """Give the provider a fault, and shorten the waits for it until the fault is None again."""

    def with_fault(fault):
        hosted.fault, seconds = fault, 0.2 if fault == "slow" else 10
        monkeypatch.setattr(Embedder, "QUERY_SECONDS", seconds)
        monkeypatch.setattr(write, "INLINE_REPLY_SECONDS", seconds)
        monkeypatch.setattr(backlog, "REPLY_SECONDS", (seconds,))

    with_fault(None)
    return with_fault


@pytest.fixture
def on_hosted(break_down, database):
    return Api(new_tenant(embedder=HOSTED))


@pytest.fixture
def failed_move(break_down, owner, boss):
    owner.add(REFUNDS, title="Refund policy")
    owner.add(REFUSED, title=ODD_TITLE)
    boss.do("move", boss.url("embedder"), embedder=HOSTED)
    catch_up(boss.tenant)
    return boss.tenant.jobs.get(kind="reembed")


def only_accepted(api):
    [entry] = api.listed("/v1/ledger", action="version.accepted")
    return entry


def crash(tenant, kind, monkeypatch):
    """Run the tenant's jobs of this kind to their end, while every slice raises."""
    with monkeypatch.context() as patch:
        patch.setitem(jobs.KINDS, kind, replace(jobs.KINDS[kind], run_slice=lambda job: 1 / 0))
        catch_up(tenant, kinds=[kind])


def test_a_failed_move_is_explained_on_three_screens_and_is_retried_and_skipped(
    tab, owner, boss, failed_move
):
    for screen in ("overview", "embedder", "jobs"):
        tab.open(boss, screen)
        tab.says(
            "1 passage could not be embedded. The embedder refuses this text, though it takes others",
            "Skip and switch",
            never=["Nothing needs you", "allow", "Refund policy"],
        )
        tab.is_accessible()
        assert REFUSED in words(boss.get(tab.main.get_by_role("link", name=ODD_TITLE).get_attribute("href")))

    tab.press("Retry")
    tab.says("The move is queued")
    catch_up(boss.tenant)
    tab.open(boss, "jobs")
    assert tab.badges().count("failed") == 2
    expect(tab.main.get_by_role("button", name="Retry")).to_have_count(1)

    tab.open(boss, "overview")
    tab.press("Skip and switch")
    catch_up(boss.tenant)
    tab.follow("Refresh")
    tab.says("It skipped 1 passage", ODD_TITLE, never=["failed"])
    assert owner.read("/v1/stats")["embedder"] == HOSTED
    assert "The move to" not in boss.read("overview")


def test_a_retry_that_is_refused_says_why_and_the_move_can_be_abandoned(
    tab, boss, clerk, failed_move, break_down
):
    tab.open(clerk, "overview")
    tab.says("Ask an owner", ODD_TITLE)
    expect(tab.main.get_by_role("button")).to_have_count(0)

    break_down("401")
    tab.open(boss, "embedder")
    tab.press("Retry")
    tab.says("The move was not started. The key was refused (HTTP 401). Check OPENAI_API_KEY.")
    tab.press("Abandon the move")
    tab.says(f"Recalls stay on {DEFAULT_EMBEDDER}", never=["failed"])
    assert "The move to" not in boss.read("overview")
    assert "already been dealt with" in words(boss.do("skip", boss.url("embedder"), job=failed_move.id))


def test_skipping_is_not_offered_for_more_passages_than_may_be_skipped(boss, failed_move):
    failed_move.params["rejected"] *= reembed.MAX_REJECTED + 1
    failed_move.save()
    page = boss.read("embedder")
    assert "No more than 100 can be skipped" in page
    assert "Skip and switch" not in page


def test_an_embedder_that_is_not_on_offer_is_refused_beside_its_field(boss):
    response = boss.do("move", boss.url("embedder"), embedder="local//srv/model")
    assert 'id="id_embedder_error">This server does not offer it' in response.text


@TROUBLES
def test_a_move_that_is_held_up_says_why_and_once_cancelled_is_not_called_failed(
    tab, owner, boss, break_down, fault, cause
):
    owner.add(REFUNDS)
    tab.open(boss, "embedder")
    tab.enter("Move to", HOSTED)
    break_down(fault)
    jobs.run_next(tenant=boss.tenant)
    tab.open(boss, "overview")
    tab.says(cause, never=["Nothing needs you"])
    tab.follow(f"The move to {HOSTED} is held up")
    tab.says(f"{cause} It is tried again automatically.")
    tab.press("Cancel the move")
    tab.follow("Jobs")
    tab.says("cancelled", never=["failed"])
    assert "The move to" not in boss.read("overview")

    # A move can wait for an outage to end, but a refused key stops it from starting.
    tab.follow("Embedder")
    tab.enter("Move to", HOSTED)
    tab.says(cause if fault == "401" else "The move is queued")


@TROUBLES
def test_the_panel_the_inspector_and_an_upload_say_that_the_embedder_is_out_of_order(
    tab, on_hosted, break_down, fault, cause
):
    api, boss = on_hosted, Seat(on_hosted.tenant, "owner")
    api.add(REFUNDS, title="Refund policy")
    api.say("How many days do refunds take?", case_id="c1")
    break_down(fault)

    tab.open(boss, "sources")
    tab.upload("hours.txt", "The shop closes at six.")
    tab.says(f"This version is pending. {cause} It is indexed automatically", never=["Stored", "failed"])
    assert tab.badges() == ["pending"]
    jobs.run_next(tenant=api.tenant)

    tab.open(boss, "case", api.listed("/v1/cases")[0]["id"])
    tab.says("by keywords alone", "Refund policy")
    tab.open(boss, "inspector", query="?query=refunds")
    tab.says("by keywords alone", "Refund policy")
    tab.open(boss, "overview")
    tab.says("1 write is pending", cause)
    tab.open(boss, "jobs")
    tab.says(cause)
    tab.follow("hours.txt")

    break_down(None)
    catch_up(api.tenant)
    tab.follow("Refresh")
    assert tab.badges() == ["active"]


def test_a_refused_upload_is_only_called_failed_and_is_mended_on_its_page(tab, on_hosted, hosted):
    boss = Seat(on_hosted.tenant, "owner")
    tab.open(boss, "sources")
    tab.upload("prices.txt", REFUSED)
    tab.says("Version 1 failed.", "The embedder refuses this text", never=["Stored", "active"])
    assert tab.badges() == ["failed"]
    tab.is_accessible()
    assert "prices.txt" not in boss.read("sources", state="active")

    tab.press("Retry")
    tab.says("Version 2 failed.")
    tab.upload("prices, mended.txt", REFUNDS)
    tab.says("Stored as version 3.")
    assert tab.badges() == ["active"]

    tab.upload("prices.txt", REFUSED)
    tab.says("Version 4 failed.", "Recalls still return version 3.")
    assert on_hosted.everything() == {REFUNDS}

    hosted.spoiled_words_fail = False
    tab.open(boss, "overview")
    tab.follow("1 write failed")
    assert tab.badges() == ["failed"]
    tab.is_accessible()
    tab.press("Retry all that the embedder refused")
    tab.says("1 source is pending again.", "prices.txt")
    catch_up(boss.tenant)
    assert on_hosted.everything() == {REFUSED}


def test_a_new_version_keeps_the_sources_title_and_audience_and_a_bad_file_changes_nothing(tab, owner, clerk):
    source = owner.add("Refunds take 30 days.", title="Refund policy", audience="staff")["id"]
    tab.open(clerk, "source", source)
    tab.upload("broken.pdf", "not a PDF")
    expect(tab.main.locator("#id_file_error")).to_contain_text("broken.pdf")
    tab.upload("refunds.txt", REFUNDS)
    tab.says("Stored as version 2.")
    [stored] = owner.listed("/v1/sources")
    assert (stored["id"], stored["title"], stored["audience"]) == (source, "Refund policy", "staff")
    assert owner.everything(audiences=["staff"]) == {REFUNDS}

    clerk.do("withdraw", clerk.url("source", source))
    tab.upload("refunds.txt", "Refunds take 7 days.")
    tab.says("This source has been withdrawn. Restore it first.")


def test_a_file_that_the_worker_could_not_read_is_replaced_on_its_page(tab, owner, clerk):
    with limited(inline_file_bytes=1):
        tab.open(clerk, "sources")
        tab.upload("prices.pdf", "not a PDF")
    run_jobs(clerk.tenant)
    tab.follow("Refresh")
    tab.says("This version failed. prices.pdf", "Upload a mended file below", never=["Retry"])
    tab.upload("prices.txt", REFUNDS)
    assert owner.everything() == {REFUNDS}


def test_whoever_withdraws_a_source_it_is_called_withdrawn_and_the_filter_finds_it(tab, owner, clerk):
    before = timezone.now().isoformat()
    by_member = owner.add(REFUNDS, title="By a member", case_id="c1")["id"]
    owner.ok("DELETE", f"/v1/sources/{owner.add('We close at six.', title='By a key')['id']}")
    owner.add("Parking is free.", title="In use")
    tab.open(clerk, "source", by_member)
    tab.press("Withdraw")
    assert tab.badges() == ["withdrawn"]
    tab.follow("Sources")
    with tab.page.expect_navigation():
        tab.main.get_by_label("State").select_option("Withdrawn")
    tab.says("By a member", "By a key", never=["In use", "Blocked"])
    assert tab.badges() == ["withdrawn"] * 2

    for page in (clerk.read("case", owner.listed("/v1/cases")[0]["id"]), clerk.read("changes", at=before)):
        assert "withdrawn" in page
        assert "blocked" not in page
    assert "By a member" in clerk.read("sources", state="blocked")
    assert owner.read(f"/v1/sources/{by_member}")["state"] == "blocked"


def test_a_job_that_crashed_says_so_and_is_retried_once(tab, owner, boss, monkeypatch):
    job = owner.ok("POST", "/v1/jobs", {"kind": "scoring"})["id"]
    crash(boss.tenant, "scoring", monkeypatch)
    tab.open(boss, "jobs")
    tab.says("It met an unexpected error (ZeroDivisionError)")
    tab.press("Retry")
    tab.says("The job is queued again.", never=["Retry"])
    assert boss.do("retry", boss.url("jobs"), job=job).status_code == 409
    run_jobs(boss.tenant)
    assert [each["status"] for each in owner.listed("/v1/jobs", kind="scoring")] == ["done", "failed"]


def test_a_write_whose_job_crashed_is_linked_and_retried_from_the_jobs(tab, owner, boss, monkeypatch):
    owner.add(REFUNDS, title="Refund policy", wait=False)
    crash(boss.tenant, "index", monkeypatch)
    tab.open(boss, "jobs")
    expect(tab.main.get_by_role("link", name="Refund policy")).to_be_visible()
    tab.press("Retry")
    assert tab.badges() == ["active"]
    assert owner.everything() == {REFUNDS}
    assert "Retry" not in boss.read("jobs")


def test_every_kind_of_job_that_failed_offers_a_way_on(owner, boss):
    owner.add(REFUNDS)
    version, feed = only_accepted(owner)["details"]["version"], add_feed(owner)["id"]
    boss.tenant.jobs.all().delete()
    params = {
        "parse": {"version": version},
        "index": {"versions": [version]},
        "feed": {"feed": feed},
        "reembed": {"embedder": HOSTED, "rejected": []},
    }
    for kind in jobs.KINDS:
        job = jobs.enqueue(actor=Actor.system(boss.tenant), kind=kind, params=params.get(kind))
        boss.tenant.jobs.filter(id=job.id).update(
            status="failed", error="worker_died", finished_at=timezone.now()
        )
    rows = re.findall(r"<tr data-row>.*?</tr>", boss.open("jobs").text, re.DOTALL)
    assert len(rows) == len(jobs.KINDS)
    assert [row for row in rows if "<button" not in row and "<a " not in row] == []
    assert [row for row in rows if "worker_died" in row] == []


def test_a_failed_verification_links_its_source_and_its_entry(tab, owner, auditor):
    owner.add(REFUNDS, title=ODD_TITLE)
    entry = only_accepted(owner)
    version = entry["details"]["version"]
    as_database_owner("UPDATE recall_version SET origin = 'elsewhere' WHERE id = %s", [version])
    tab.open(auditor, "ledger")
    tab.press("Verify the ledger")
    alert = tab.main.get_by_role("alert")
    expect(alert).to_contain_text(f"The source is {ODD_TITLE}.")
    source_page = alert.get_by_role("link", name=ODD_TITLE).get_attribute("href")
    assert REFUNDS in words(auditor.get(source_page))
    tab.is_accessible()
    tab.follow(f"entry {entry['sequence']}")
    expect(tab.main.locator("tr[aria-current]")).to_contain_text("sent a version of a source: Price list")


def test_a_version_that_has_no_entry_is_traced_to_its_source(owner, auditor):
    owner.add(REFUNDS, title="Refund policy", wait=False)
    version = only_accepted(owner)["details"]["version"]
    as_database_owner(
        "INSERT INTO recall_version SELECT (jsonb_populate_record(v, jsonb_build_object("
        "'id', gen_random_uuid(), 'number', 2))).* FROM recall_version v WHERE id = %s",
        [version],
    )
    page = words(auditor.do("verify", auditor.url("ledger")))
    assert "No entry accounts for some version as it is stored. The source is Refund policy." in page


def test_the_ledger_jumps_to_an_entry_that_is_pages_away(tab, owner, auditor):
    owner.add_all([{"text": f"Note {number}."} for number in range(50)])
    tab.open(auditor, "ledger")
    tab.enter("Go to entry", "7")
    sought = tab.main.locator("tr[aria-current]")
    expect(sought.get_by_role("cell").first).to_have_text("7")
    expect(sought).to_be_in_viewport()
    expect(sought).to_be_focused()
    tab.follow("‹ Previous")  # noqa: RUF001
    expect(tab.main.locator("tbody tr").last.get_by_role("cell").first).to_have_text("11")
    tab.enter("Go to entry", "9999")
    tab.says("The ledger has no entry 9,999.")


def test_the_ledger_does_not_link_to_a_source_that_was_erased(owner, auditor):
    source = owner.add(REFUNDS)["id"]
    owner.ok("POST", "/v1/erasures", {"source_id": source})
    page = auditor.open("ledger")
    assert "sent a version of a source (no longer stored)" in words(page)
    assert auditor.url("source", source) not in page.text
