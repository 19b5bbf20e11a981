from harness.sites import Answer
from integrations.notices import NOTICE
from tests.console.members import Seat
from tests.fixtures import run_jobs

TEXTS = {
    "/same": "Orders ship from Leiden.",
    "/edited": "Refunds are paid within 14 days.",
    "/added": "The shop opens on Sundays.",
    "/gone": "The winter sale has begun.",
    "/down": "Lockers are free.",
}


def reviewed(owner):
    review = owner.ok("POST", "/v1/reviews", {})["id"]
    run_jobs(owner.tenant)
    return review, {item["text"]: item for item in owner.listed(f"/v1/reviews/{review}/items")}


def test_a_review_confirms_what_is_unchanged_and_leaves_what_drifted_to_a_person(owner, site):
    for path, text in TEXTS.items():
        site.publish(path, text)
    site.publish_sitemap(TEXTS)
    owner.ok("POST", "/v1/feeds", {"url": f"{site.url}/sitemap.xml"})
    run_jobs(owner.tenant)
    site.publish("/edited", "Refunds are paid within 30 days.")
    site.publish("/added", "The shop opens on Sundays.</p><p>This no longer applies.")
    del site.pages["/gone"]
    site.pages["/down"] = Answer(status=503)

    review, by_text = reviewed(owner)

    items = {path: by_text[text] for path, text in TEXTS.items()}
    assert {
        path: (item["origin_check"], item["in_original"], item["verdict"]) for path, item in items.items()
    } == {
        "/same": ("same", True, "right"),
        "/edited": ("changed", False, None),
        "/added": ("changed", True, None),
        "/gone": ("gone", None, None),
        "/down": ("failed", None, None),
    }
    assert items["/edited"]["closest"] == "Refunds are paid within 30 days."
    seat = Seat(owner.tenant, "operator")
    assert "+This no longer applies." in seat.read("review", review, item=items["/added"]["position"] + 1)
    assert owner.ok("POST", "/v1/ledger/verify", {})["ok"]


def test_text_that_was_sent_is_looked_for_in_its_origin_and_a_person_can_overrule(owner, site):
    site.publish("/terms", "Welcome. Lockers are free. Goodbye.")
    owner.add("Lockers are free.", origin=f"{site.url}/terms")
    owner.add("Towels cost a euro.", origin="The sign at the door")

    review, items = reviewed(owner)

    assert items["Towels cost a euro."]["origin_check"] is None
    confirmed = items["Lockers are free."]
    assert (confirmed["verdict"], confirmed["judged_by"]) == ("right", "system")
    verdict = f"/v1/reviews/{review}/items/{confirmed['id']}/verdict"
    assert owner.ok("POST", verdict, {"verdict": "wrong"})["state"] == "blocked"


def test_an_origin_at_a_private_address_is_not_fetched(owner, site, settings):
    settings.OUTBOUND_ALLOW = []
    owner.add("Lockers are free.", origin=f"{site.url}/terms")

    assert "RECALLD_OUTBOUND_ALLOW" in reviewed(owner)[1]["Lockers are free."]["origin_detail"]
    assert site.visits == []


def test_a_notice_in_place_of_the_origins_is_a_failed_check_and_no_drift(owner, site):
    for path, text in TEXTS.items():
        site.publish(path, text)
    site.publish_sitemap(TEXTS)
    owner.ok("POST", "/v1/feeds", {"url": f"{site.url}/sitemap.xml"})
    run_jobs(owner.tenant)
    site.outage = Answer(b"<p>Back soon.</p>", headers={"Content-Type": "text/html"})

    items = reviewed(owner)[1].values()

    fields = ("origin_check", "origin_detail", "in_original", "closest", "verdict")
    assert [[item[name] for name in fields] for item in items] == [["failed", NOTICE, None, None, None]] * 5
    assert owner.ok("POST", "/v1/ledger/verify", {})["ok"]
