import json
import random
import threading
import uuid
import zipfile
from datetime import timedelta
from io import BytesIO

import pyarrow.parquet as pq
import pytest
import time_machine
from django.utils import timezone
from standardwebhooks import Webhook, WebhookVerificationError

from harness.sites import Answer
from integrations.outcomes import DeliveryOutcome, totals
from recalld_core.db.isolation import in_tenant
from recalld_core.jobs import LEASE
from recalld_core.ledger import Action
from recalld_core.models import IdempotencyRecord
from tests.console.members import Seat, secret_in, words
from tests.fixtures import Api, problem, run_jobs
from tests.integrations.outside import add_feed, deliver, dispatcher_for
from transfer.backups.removals import Removal
from transfer.backups.replay import repeat
from transfer.exports.read import import_export


def subscribe(owner, site, path="/hook", **fields):
    site.pages[path] = Answer(status=204)
    webhook = owner.ok("POST", "/v1/webhooks", {"url": site.url + path, **fields})
    return {**webhook, "path": f"/v1/webhooks/{webhook['id']}"}


def received(site, secret):
    """The events that were acknowledged, each verified as a product would verify it."""
    events = []
    for visit in (visit for visit, status in site.visits if status == 204):
        with time_machine.travel(int(visit.headers["webhook-timestamp"])):
            events.append(Webhook(secret).verify(visit.body, visit.headers))
    return events


def erase(owner):
    return owner.ok("POST", "/v1/erasures", {"user_id": "nobody"})["id"]


def test_every_type_of_event_arrives_signed_with_ids_and_no_text(owner, outsider, site):
    owner.add("Before the webhook.")
    secret = subscribe(owner, site)["secret"]
    outsider.add("Another tenant's zebra.")
    source = owner.add("A zebra note.", external_id="zebra", title="zebra")["id"]
    owner.delete(f"/v1/sources/{source}")
    owner.post("/v1/sources", files={"file": ("zebra.pdf", b"%PDF-1.4 cut")}, data={"wait": "false"})
    run_jobs(owner.tenant)
    fact = owner.ok("POST", "/v1/profile", {"user_id": "zebra", "text": "I keep a zebra."})["id"]
    owner.delete(f"/v1/profile/{fact}")
    erasure = erase(owner)
    owner.recall("what is the boiling point of zebra milk?", user_id="zebra", threshold=0.99)
    owner.ok("POST", "/v1/jobs", {"kind": "scoring"})
    run_jobs(owner.tenant)
    review = owner.ok("POST", "/v1/reviews", {})["id"]

    deliver(owner.tenant)

    events = received(site, secret)
    assert [(event["type"], event["data"]) for event in events[3:]] == [
        ("fact.changed", {"fact_id": fact, "removed": False}),
        ("fact.changed", {"fact_id": fact, "removed": True}),
        ("erasure.done", {"erasure_id": erasure}),
        ("gap.opened", {"gap_id": owner.listed("/v1/gaps")[0]["id"]}),
        ("run.activated", {"run_id": owner.listed("/v1/runs")[0]["id"]}),
        ("review.due", {"review_id": review}),
    ]
    assert [(event["type"], event["data"]["source_id"] == source) for event in events[:3]] == [
        ("source.ready", True),
        ("source.withdrawn", True),
        ("source.failed", False),
    ]
    assert "zebra" not in json.dumps(events)
    assert owner.ok("POST", "/v1/ledger/verify", {})["ok"]


def test_events_arrive_in_order_through_failures_and_lost_workers(owner, site, clock):
    secret = subscribe(owner, site, events=["source.ready"])["secret"]
    chance = random.Random(1)
    site.pages["/hook"] = lambda visit: Answer(status=chance.choice([204, 500]))
    sources = [each["id"] for each in owner.add_all([{"text": f"Note {n}."} for n in range(8)])]
    erase(owner)

    for turn in range(24):
        if turn % 4:
            deliver(owner.tenant)
        else:  # This worker sends a request, and dies before it has recorded the answer.
            lost = dispatcher_for(owner.tenant)
            lost._record_ended = lambda seconds: None
            lost.step()
            lost._senders.shutdown()
        clock.shift(LEASE if turn % 4 == 0 else timedelta(seconds=1))

    events = received(site, secret)
    assert [event["sequence"] for event in events] == sorted(event["sequence"] for event in events)
    assert list(dict.fromkeys(event["data"]["source_id"] for event in events)) == sources
    assert len(events) > len(sources)


def test_a_delivery_backs_off_for_a_day_and_can_then_be_replayed_on_the_screen(owner, site, clock):
    webhook = subscribe(owner, site)
    site.pages["/hook"] = Answer(status=500)
    first, second, failed_before = erase(owner), erase(owner), totals(DeliveryOutcome)["failed"]

    def statuses():
        deliver(owner.tenant)
        return [(d["status"], d["attempts"]) for d in owner.listed(f"{webhook['path']}/deliveries")][::-1]

    assert statuses() == statuses() == [("pending", 1), ("pending", 0)]
    assert "status 500" in owner.read(webhook["path"])["error"]
    clock.shift(timedelta(hours=23))
    assert statuses() == [("pending", 2), ("pending", 0)]
    clock.shift(timedelta(hours=1))
    assert statuses() == [("failed", 3), ("pending", 1)]
    assert totals(DeliveryOutcome)["failed"] == failed_before + 1

    site.pages["/hook"], seat = Answer(status=204), Seat(owner.tenant, "owner")
    [failed] = owner.listed(f"{webhook['path']}/deliveries", status="failed")
    assert "status 500" in words(seat.do("replay", seat.url("webhook", webhook["id"]), delivery=failed["id"]))
    clock.shift(timedelta(seconds=1))
    deliver(owner.tenant)
    assert [event["data"]["erasure_id"] for event in received(site, webhook["secret"])] == [first, second]
    assert site.visits[0][0].headers["webhook-id"] == site.visits[-2][0].headers["webhook-id"]


def test_endpoints_that_hang_delay_no_other(owner, outsider, site):
    released = threading.Event()
    for number in range(5):
        subscribe(owner, site, f"/dead/{number}")
        site.pages[f"/dead/{number}"] = lambda visit: released.wait(60) and Answer(status=500)
    healthy = subscribe(outsider, site)
    erasures = [erase(owner), erase(outsider), erase(outsider)]

    dispatcher = dispatcher_for(owner.tenant, outsider.tenant)
    while len(outsider.listed(f"{healthy['path']}/deliveries", status="delivered")) < 2:
        dispatcher.step()

    assert len(dispatcher._in_flight) == 5
    assert [event["data"]["erasure_id"] for event in received(site, healthy["secret"])] == erasures[1:]
    released.set()
    dispatcher.finish()


def test_a_secret_is_shown_once_and_can_be_replaced(owner, site):
    site.pages["/"] = Answer(status=204)
    request = {"json": {"url": site.url}, "headers": {"Idempotency-Key": "once"}}
    first, again = (owner.post("/v1/webhooks", **request).json() for _ in range(2))
    assert again == {**first, "secret": None}
    with in_tenant(owner.tenant.id):
        kept = list(IdempotencyRecord.objects.values())
    assert first["secret"] not in str([kept, owner.listed("/v1/webhooks"), owner.listed("/v1/ledger")])

    seat = Seat(owner.tenant, "owner")
    secret = secret_in(seat.do("replace_secret", seat.url("webhook", first["id"])))
    erase(owner)
    deliver(owner.tenant)

    assert len(received(site, secret)) == 1
    with pytest.raises(WebhookVerificationError):
        received(site, first["secret"])


def test_an_import_has_no_secret_and_starts_paused_and_resuming_loses_no_event(owner, site, tmp_path):
    webhook, feed = subscribe(owner, site), add_feed(owner)
    erasure, export = erase(owner), tmp_path / "export.zip"
    export.write_bytes(owner.get("/v1/export").content)
    with zipfile.ZipFile(export) as archive:
        tables = [pq.read_table(BytesIO(archive.read(n))) for n in archive.namelist() if "parquet" in n]
    assert webhook["secret"].removeprefix("whsec_") not in str([table.to_pylist() for table in tables])

    copy = Api(import_export(path=export, name=f"t{uuid.uuid4().hex}").tenant)
    deliver(copy.tenant)

    assert (copy.read(webhook["path"])["paused"], site.visits) == (True, [])
    assert copy.read(f"/v1/feeds/{feed['id']}")["status"] == "paused"
    secret = copy.ok("PATCH", webhook["path"], {"paused": False})["secret"]
    deliver(copy.tenant)
    assert [event["data"] for event in received(site, secret)] == [{"erasure_id": erasure}]


def test_a_restore_brings_back_no_deleted_webhook_and_no_replaced_secret(owner, site):
    deleted, changed = subscribe(owner, site), subscribe(owner, site)
    since = [(Action.WEBHOOK_DELETED, deleted), (Action.WEBHOOK_CHANGED, changed)]

    repeat(
        Removal(tenant_id=owner.tenant.id, action=action, at=timezone.now(), details={"webhook": each["id"]})
        for action, each in since
    )

    assert [(each["id"], each["paused"]) for each in owner.listed("/v1/webhooks")] == [(changed["id"], True)]
    assert owner.ok("PATCH", changed["path"], {"paused": False})["secret"] not in (None, changed["secret"])


def test_a_private_address_is_refused_when_it_is_given_and_when_it_is_used(owner, site, settings):
    webhook = subscribe(owner, site)
    settings.OUTBOUND_ALLOW = []
    erase(owner)

    deliver(owner.tenant)

    assert "RECALLD_OUTBOUND_ALLOW" in owner.read(webhook["path"])["error"]
    problem(owner.post("/v1/webhooks", json={"url": site.url}), 400)
    problem(owner.post("/v1/webhooks", json={"url": "https://shop.example", "events": ["source"]}), 400)
    assert site.visits == []
