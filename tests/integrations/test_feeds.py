import gzip
import uuid
from datetime import datetime, timedelta
from unittest.mock import patch

import pytest

from harness.sites import Answer
from integrations.notices import NOTICE
from integrations.outcomes import FetchOutcome, totals
from integrations.tasks import fetch_due_feeds
from recall.indexing import pipeline
from tenants.models import Tenant
from tests.console.members import Seat, words
from tests.fixtures import limited, problem, run_jobs
from tests.recall.parsers.samples import pdf

PATHS = [f"/help/{number}" for number in range(6)]
REFUNDS = "Refunds are paid within 14 days."


class Feed:
    def __init__(self, owner, url, **fields):
        self.owner = owner
        created = owner.ok("POST", "/v1/feeds", {"url": url, "collection": "help", **fields})
        self.path = f"/v1/feeds/{created['id']}"
        run_jobs(owner.tenant)

    def read(self):
        return self.owner.read(self.path)

    def fetch(self):
        """Run a pass, and return what it changed as (action, the page's path)."""
        before = len(self.owner.listed("/v1/ledger"))
        names = {s["id"]: s["external_id"] for s in self.owner.listed("/v1/sources")}
        assert self.owner.ok("POST", f"{self.path}/fetch")["status"] == "fetching"
        run_jobs(self.owner.tenant)
        names |= {s["id"]: s["external_id"] for s in self.owner.listed("/v1/sources")}
        entries = sorted(self.owner.listed("/v1/ledger"), key=lambda entry: entry["sequence"])[before:]
        return sorted(
            (entry["action"], "/" + names[entry["details"]["source"]].split("/", 3)[3])
            for entry in entries
            if entry["action"] in ("version.published", "source.withdrawn")
        )


@pytest.fixture
def centre(owner, site):
    for path in PATHS:
        site.publish(path, f"This is the article {path}.")
    site.publish_sitemap(PATHS)
    return Feed(owner, f"{site.url}/sitemap.xml")


@pytest.fixture
def page(owner, site):
    site.publish("/refunds", REFUNDS, title="Refunds &amp; returns")
    return Feed(owner, f"{site.url}/refunds")


def test_a_page_is_recalled_with_its_title_and_a_link_to_it(owner, site, page):
    context = owner.recall("when do I get my money back?")["context"]

    assert f'title="Refunds &amp; returns" origin="{site.url}/refunds"' in context
    assert REFUNDS in context
    assert (page.read()["status"], page.read()["kind"]) == ("ready", "page")
    problem(owner.post("/v1/feeds", json={"url": f"{site.url}/refunds#top", "collection": "help"}), 409)


def test_an_unchanged_pass_is_conditional_and_embeds_nothing(site, centre):
    site.publish(PATHS[0], f"This is the article {PATHS[0]}.", title="New title", footer="rendered again")
    site.visits.clear()
    before = totals(FetchOutcome)["not_modified"]

    with patch.object(pipeline, "embed_round", side_effect=AssertionError):
        assert centre.fetch() == []

    assert [status for visit, status in site.visits if visit.path in PATHS] == [200, *[304] * 5]
    assert totals(FetchOutcome)["not_modified"] == before + 5
    assert centre.read()["counts"] == {"pages": 6, "stored": 6, "failed": 0}


def test_edits_and_deletions_give_exactly_those_changes(owner, site, centre):
    site.publish(PATHS[0], REFUNDS)
    del site.pages[PATHS[1]], site.pages[PATHS[2]]
    site.pages[PATHS[3]] = Answer(status=410)
    site.publish_sitemap(set(PATHS) - {PATHS[1]})

    withdrawn = [("source.withdrawn", PATHS[1]), ("source.withdrawn", PATHS[3])]
    assert centre.fetch() == [*withdrawn, ("version.published", PATHS[0])]
    assert centre.fetch() == [("source.withdrawn", PATHS[2])]  # It is still listed, so it was asked twice.
    site.publish(PATHS[2], f"This is the article {PATHS[2]}.")
    assert centre.fetch() == [("version.published", PATHS[2])]
    assert owner.ok("POST", "/v1/ledger/verify", {})["ok"]


def test_an_outage_of_any_kind_changes_nothing(site, centre):
    empty = b'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"/>'
    maintenance = Answer(b"<html><p>Back soon</p></html>", headers={"Content-Type": "text/html"})
    for outage in (Answer(status=503), Answer(status=404), Answer(status=403), maintenance, Answer(empty)):
        site.outage = outage
        assert centre.fetch() == []
        assert centre.read()["status"] == "failed"
    site.outage = None

    assert centre.fetch() == []
    assert centre.read()["error"] is None


def html(text):
    return Answer(f"<main><p>{text}</p></main>".encode(), headers={"Content-Type": "text/html"})


@pytest.mark.parametrize(
    "notice",
    [
        html("Back soon."),
        lambda visit: html(f"Back soon. Request {uuid.uuid4()}"),
        Answer(status=302, headers={"Location": "/login"}),
    ],
)
def test_a_notice_in_place_of_pages_leaves_the_last_good_versions(owner, site, centre, notice):
    affected = PATHS[:3]
    texts, pages = owner.everything(), dict(site.pages)
    site.publish("/login", "Please sign in.")
    site.pages.update(dict.fromkeys(affected, notice))

    assert centre.fetch() == centre.fetch() == []

    assert owner.everything() == texts
    errors = {each["url"]: each["error"] for each in owner.listed(f"{centre.path}/pages", failed=True)}
    assert errors == {site.url + path: NOTICE for path in affected}
    feed = centre.read()
    assert datetime.fromisoformat(feed["next_fetch_at"]) == (
        datetime.fromisoformat(feed["fetched_at"]) + timedelta(hours=1)
    )
    site.pages.update(pages)
    assert centre.fetch() == []
    assert centre.read()["status"] == "ready"


def test_a_notice_in_place_of_a_feeds_only_page_is_recognised(owner, site, page):
    site.outage = html("Back soon.")

    assert page.fetch() == []
    assert (page.read()["error"], owner.everything()) == (NOTICE, {REFUNDS})


def test_a_notice_does_not_undo_a_withdrawal(owner, site, centre):
    [source] = owner.listed("/v1/sources", external_id=site.url + PATHS[0])
    owner.delete(f"/v1/sources/{source['id']}")
    site.pages.update(dict.fromkeys(PATHS, html("Back soon.")))

    assert centre.fetch() == []


def test_a_text_that_several_pages_keep_for_a_day_is_believed(site, clock, centre):
    site.pages.update(dict.fromkeys(PATHS[:3], html("We no longer sell this.")))
    assert centre.fetch() == []
    clock.shift(timedelta(hours=23))
    assert centre.fetch() == []
    clock.shift(timedelta(hours=1))
    del site.pages[PATHS[2]]  # This is its first 404, which withdraws nothing.

    assert centre.fetch() == [("version.published", path) for path in PATHS[:2]]


def test_pages_that_differ_or_were_already_alike_are_rewritten_at_once(owner, site):
    for path, text in zip(PATHS, [REFUNDS, REFUNDS, "Lockers are free.", "Towels are free."], strict=False):
        site.publish(path, text)
    site.publish_sitemap(PATHS[:4])
    feed = Feed(owner, f"{site.url}/sitemap.xml")
    for path, text in zip(PATHS, ["No refunds.", "No refunds.", "It costs 5.", "It costs 7."], strict=False):
        site.publish(path, text)

    assert feed.fetch() == [("version.published", path) for path in PATHS[:4]]


def test_the_loss_of_most_pages_is_believed_only_after_a_day(site, clock, centre):
    site.publish_sitemap(PATHS[:2])

    assert centre.fetch() == centre.fetch() == []
    assert "no longer lists it" in centre.read()["error"]
    clock.shift(timedelta(days=1))
    assert centre.fetch() == [("source.withdrawn", path) for path in PATHS[2:]]


def test_a_failing_part_of_a_sitemap_index_withdraws_nothing(owner, site):
    for path in PATHS[:3]:
        site.publish(path, f"This is the article {path}.")
    site.publish_sitemap(PATHS[:2], at="/a.xml")
    site.publish_sitemap(PATHS[2:3], at="/b.xml.gz")
    site.pages["/b.xml.gz"] = Answer(gzip.compress(b"\xef\xbb\xbf\r\n" + site.pages["/b.xml.gz"].body))
    site.publish_sitemap(["/a.xml", "/b.xml.gz", "/sitemap.xml"], index=True)
    feed = Feed(owner, f"{site.url}/sitemap.xml")
    assert feed.read()["counts"] == {"pages": 3, "stored": 3, "failed": 0}

    site.pages["/b.xml.gz"] = Answer(status=500)
    site.publish_sitemap(PATHS[:1], at="/a.xml")

    assert feed.fetch() == []
    errors = {each["url"]: each["error"] for each in owner.listed(f"{feed.path}/pages", failed=True)}
    assert errors[f"{site.url}/b.xml.gz"] == "It answered with the status 500."


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(b"x" * 5001), "too large"),
        (Answer(status=302, headers={"Location": "/refunds"}), "in a loop"),
        (Answer(status=404), "status 404"),
        (Answer(b"%PDF-1.4 cut", headers={"Content-Type": "application/pdf"}), "cannot be read"),
        (Answer(b"\0\1", headers={"Content-Type": "video/mp4"}), "cannot be read as video/mp4"),
        (Answer(b"<script>app()</script>", headers={"Content-Type": "text/html"}), "holds no text"),
    ],
)
def test_a_bad_page_is_shown_with_its_cause_and_the_last_good_version_serves(
    owner, site, page, answer, cause
):
    site.pages["/refunds"] = answer

    with limited(fetch_bytes=5000):
        assert page.fetch() == []

    assert cause in page.read()["error"]
    assert owner.everything() == {REFUNDS}


def test_a_wrong_address_is_refused_or_shown_on_its_feed(owner, site, settings):
    settings.OUTBOUND_ALLOW = []
    assert problem(owner.post("/v1/feeds", json={"url": site.url}), 400)["code"] == "address_refused"
    assert site.visits == []
    assert "could not be found" in Feed(owner, "https://help.example/").read()["error"]


def test_files_and_old_encodings_are_read_and_an_audience_is_kept(owner, site):
    site.pages["/a"] = Answer(pdf(REFUNDS), headers={"Content-Type": "application/pdf"})
    site.pages["/b"] = Answer(
        "<p>Доставка 14 дней.</p>".encode("cp1251"), headers={"Content-Type": "text/html; charset=cp1251"}
    )
    site.publish_sitemap(["/a", "/b"])

    Feed(owner, f"{site.url}/sitemap.xml", audience="staff")

    assert owner.everything() == set()
    assert owner.everything(audiences=["staff"]) == {REFUNDS, "Доставка 14 дней."}


def test_robots_txt_is_obeyed_after_a_redirect_too(owner, site):
    site.pages["/robots.txt"] = Answer(b"User-agent: recalld\r\nDisallow: /*/private")
    site.publish("/help/private", "Secret.")
    site.pages["/moved"] = Answer(status=301, headers={"Location": "/help/private"})
    site.publish_sitemap(["/help/private", "/moved"])

    feed = Feed(owner, f"{site.url}/sitemap.xml")

    assert [visit.path for visit, _ in site.visits] == ["/robots.txt", "/sitemap.xml", "/moved"]
    assert ["robots.txt" in each["error"] for each in owner.listed(f"{feed.path}/pages", failed=True)] == [
        True
    ] * 2


def test_a_crawl_delay_holds_the_next_request_back_without_holding_the_worker(owner, site):
    site.pages["/robots.txt"] = Answer(b"User-agent: *\nCrawl-delay: 600")

    assert Feed(owner, f"{site.url}/refunds").read()["status"] == "fetching"
    assert [visit.path for visit, _ in site.visits] == ["/robots.txt"]
    owner.tenant.jobs.all().delete()


def test_a_feed_is_fetched_again_on_its_schedule_unless_it_is_paused(owner, site, clock, page):
    def texts_after(**time):
        clock.shift(timedelta(**time))
        with patch.object(Tenant.objects, "all", lambda: [owner.tenant]):
            fetch_due_feeds()
        run_jobs(owner.tenant)
        return owner.everything()

    site.publish("/refunds", "Refunds take a month.")
    assert texts_after(hours=23) == {REFUNDS}
    assert texts_after(hours=1) == {"Refunds take a month."}
    site.publish("/refunds", REFUNDS)
    owner.ok("PATCH", page.path, {"paused": True})
    assert texts_after(days=2) == {"Refunds take a month."}


def test_an_erased_page_leaves_no_address_and_is_not_stored_again(owner, site, centre):
    [source] = owner.listed("/v1/sources", external_id=site.url + PATHS[0])

    owner.ok("POST", "/v1/erasures", {"source_id": source["id"]})

    assert centre.fetch() == []
    assert PATHS[0] not in str([owner.listed(f"{centre.path}/pages"), owner.everything()])


def test_an_erased_page_that_leaves_the_sitemap_is_no_error(owner, site, centre):
    [source] = owner.listed("/v1/sources", external_id=site.url + PATHS[0])
    owner.ok("POST", "/v1/erasures", {"source_id": source["id"]})
    site.publish_sitemap(PATHS[1:])

    assert centre.fetch() == []

    feed = centre.read()
    assert (feed["status"], feed["error"]) == ("ready", None)
    assert feed["counts"] == {"pages": 5, "stored": 5, "failed": 0}


def test_an_operator_adds_a_feed_sees_its_error_and_deletes_it(owner, site):
    seat = Seat(owner.tenant, "operator")
    site.publish("/refunds", REFUNDS)
    site.publish_sitemap(["/refunds", "/lost"])
    fields = {"collection": "help", "interval_minutes": 60}
    assert "not a valid address" in words(seat.do("create", seat.url("feeds"), url="help", **fields))

    screen = seat.do("create", seat.url("feeds"), url=f"{site.url}/sitemap.xml", **fields).request[
        "PATH_INFO"
    ]
    run_jobs(owner.tenant)

    assert "/lost: It answered with the status 404." in words(seat.get(screen))
    assert "No feeds yet" in words(seat.do("remove", screen, withdraw="on"))
    assert owner.everything() == set()
