from datetime import timedelta

import pytest

from audit.erasure.retention import expire_some
from recall.models import ArchivePeriod, Case, EndUser, Hold
from recalld_core.db.isolation import in_tenant
from recalld_core.models import LedgerEntry
from tenants.models import Tenant
from tenants.roles import Actor
from tests.feedback.scoring_runs import CANCELLING, DELIVERY, PLANS, finish, help_centre, score, tell

pytestmark = pytest.mark.usefixtures("clock")
DAY, SECOND = timedelta(days=1), timedelta(seconds=1)


def expire(owner):
    return finish(owner, "expiry")["counts"]["passages"]


def active(api, **fields):
    return api.everything(learn=False, **fields)


@pytest.mark.parametrize("scored", [True, False])
def test_a_passage_is_archived_180_days_after_its_last_recall(owner, clock, scored):
    help_centre(owner)
    clock.shift(DAY)
    owner.recall("when are parcels delivered?", top_k=1)
    clock.shift(DAY)
    owner.recall("which plans are there?", learn=False)
    if scored:
        score(owner)

    clock.shift(178 * DAY - SECOND)
    assert expire(owner) == 0
    clock.shift(DAY)
    assert expire(owner) == 2
    assert active(owner) == {DELIVERY}
    clock.shift(SECOND)
    assert expire(owner) == 1


@pytest.mark.parametrize(("bad", "archived"), [(2, 0), (3, 1)])
def test_a_usage_score_of_five_spares_a_passage(owner, clock, bad, archived):
    owner.ok("PATCH", "/v1/settings", {"expiry_days": 2})  # within the week, so that the score has not faded
    owner.add(DELIVERY)
    for signal in ["helpful"] * 6 + ["unhelpful"] * bad:
        tell(owner, "parcels", signal)
    score(owner)
    clock.shift(3 * DAY)

    assert expire(owner) == archived
    clock.shift(7 * DAY)
    assert expire(owner) == 1 - archived


def test_what_is_pinned_held_or_in_a_case_with_a_recent_turn_is_spared(owner, clock):
    owner.add("Pinned.", pinned=True)
    held = owner.add("Held.")["id"]
    for name, party in [("held", "user_id"), ("held", "case_id"), ("busy", "case_id"), ("quiet", "case_id")]:
        owner.add(f"Of a {name} {party}.", **{party: name})
    with in_tenant(owner.tenant.id):
        Hold.objects.create(source_id=held)
        Hold.objects.create(user=EndUser.objects.get())
        Hold.objects.create(case=Case.objects.get(external_id="held"))
    clock.shift(2 * DAY)
    owner.say("Any news?", case_id="busy")
    clock.shift(179 * DAY)

    assert [each["text"] for each in owner.listed("/v1/expiring", within_days=0)] == ["Of a quiet case_id."]
    assert expire(owner) == 1
    assert len(active(owner, scope="tenant")) == 6


def test_the_preview_looks_ahead_and_archives_nothing(owner, clock):
    owner.add(DELIVERY)
    clock.shift(20 * DAY)
    owner.add(PLANS)
    clock.shift(131 * DAY)

    assert [each["text"] for each in owner.listed("/v1/expiring")] == [DELIVERY]
    assert owner.listed("/v1/expiring", within_days=28) == []
    assert active(owner) == {DELIVERY, PLANS}


def test_what_is_archived_can_still_be_asked_for_and_a_restore_starts_its_time_again(owner, app, clock):
    path = f"/v1/sources/{owner.add(DELIVERY, external_id='d')['id']}"
    clock.shift(181 * DAY)
    expire(owner)
    clock.shift(DAY)

    assert (owner.read(path)["state"], owner.read("/v1/stats")["archived"]) == ("archived", 1)
    assert app.add(DELIVERY, external_id="d")["state"] == "archived"
    assert (active(app), active(app, include_archived=True)) == (set(), {DELIVERY})
    assert app.ok("POST", f"{path}/restore").items() >= {"state": "active", "version": 1}.items()
    assert expire(owner) == 0
    assert active(app) == active(owner, as_of="2030-02-01T00:00Z") == {DELIVERY}
    assert active(owner, as_of="2030-07-07T12:00Z") == set()
    with in_tenant(owner.tenant.id):
        period = ArchivePeriod.objects.get()
        entries = LedgerEntry.objects.filter(action__startswith="passages.").order_by("sequence")
        assert [entry.at for entry in entries] == [period.since, period.until]


@pytest.mark.parametrize("change", [{"title": "Parcels"}, {"pinned": True}])
def test_a_new_version_or_a_pin_brings_an_archived_source_back(owner, clock, change):
    source_id = owner.add(DELIVERY)["id"]
    clock.shift(181 * DAY)
    expire(owner)

    assert owner.ok("PATCH", f"/v1/sources/{source_id}", change)["state"] == "active"
    assert active(owner) == {DELIVERY}


def test_only_the_unused_passages_of_a_document_go(owner, clock):
    owner.ok("PATCH", "/v1/settings", {"chunk_tokens": 32, "chunk_overlap": 0})
    written = owner.add("\n\n".join(f"{text} {text}" for text in (CANCELLING, DELIVERY)))
    clock.shift(100 * DAY)
    used = owner.texts("when are parcels delivered?", top_k=1)
    clock.shift(100 * DAY)

    assert expire(owner) == written["chunks"] - 1 > 0
    assert active(owner) == set(used)
    assert owner.read(f"/v1/sources/{written['id']}")["state"] == "active"


def test_a_recall_whose_receipt_has_passed_its_retention_still_counts(owner, clock):
    owner.ok("PATCH", "/v1/settings", {"receipt_retention_days": 30})
    help_centre(owner)
    clock.shift(100 * DAY)
    owner.recall("when are parcels delivered?", top_k=1, user_id="ana")
    score(owner)
    clock.shift(100 * DAY)
    assert expire_some(actor=Actor.system(Tenant.objects.get(id=owner.tenant.id))) == 1

    expire(owner)

    assert active(owner) == {DELIVERY}
