from collections import Counter

import pytest
from django.utils import timezone

from harness.provider import FORBIDDEN_WORD, KEY
from recall.embedders import DEFAULT_EMBEDDER
from recall.indexing import pipeline, reembed
from recall.indexing.reembed import cancel_reembedding, start_reembedding
from recall.models import Vector
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict, Forbidden, Invalid
from recalld_core.models import LedgerEntry
from tenants.roles import Actor
from tests.recall.embedders.catching_up import catch_up

LARGER, SAME_SIZE = "openai/text-embedding-3-small", "openai/text-embedding-3-small?dimensions=384"
NOTES = ["Refunds take five days.", "The office closes at six.", "Parking is free on Sundays."]


@pytest.fixture
def system(provider, tenant, owner, monkeypatch):
    """The tenant holds three notes on the local model, and re-embeds two at a time."""
    monkeypatch.setattr(reembed, "ROUND_PASSAGES", 2)
    owner.add_all([{"text": note, "external_id": str(number)} for number, note in enumerate(NOTES)])
    return Actor.system(tenant)


def vectors(tenant):
    with in_tenant(tenant.id):
        return Counter(Vector.objects.values_list("embedder", flat=True))


def best(api, query):
    answer = api.recall(query)
    assert answer["results"][0]["similarity"] > 0.95
    return answer["embedder"], answer["results"][0]["text"]


@pytest.mark.parametrize("target", [LARGER, SAME_SIZE])
def test_the_old_embedder_serves_until_one_step_switches_everything(system, tenant, owner, target):
    job = start_reembedding(actor=system, embedder=target)
    jobs.run_next(tenant=tenant)
    owner.add("Written during the move.")
    assert best(owner, NOTES[0]) == (DEFAULT_EMBEDDER, NOTES[0])
    assert owner.read("/v1/stats")["next_embedder"] == target

    catch_up(tenant)
    job.refresh_from_db()
    assert (job.status, job.progress, job.counts["embedded"]) == ("done", 1, 3)
    for text in [*NOTES, "Written during the move."]:
        assert best(owner, text) == (target, text)
    with in_tenant(tenant.id):
        entry = LedgerEntry.objects.get(action="embedder.changed")
    assert entry.details == {"before": DEFAULT_EMBEDDER, "after": target}

    assert vectors(tenant) == {DEFAULT_EMBEDDER: 4, target: 4}
    catch_up(tenant, kinds=["drop_vectors"])
    assert vectors(tenant) == {target: 4}


def test_history_moves_too_and_stays_out_of_the_active_search(system, tenant, owner):
    before = timezone.now().isoformat()
    owner.add("Refunds take ten days.", external_id="0")
    start_reembedding(actor=system, embedder=LARGER)
    catch_up(tenant)
    assert owner.everything() == {"Refunds take ten days.", *NOTES[1:]}
    assert owner.everything(as_of=before) == set(NOTES)


def test_a_write_embedded_just_before_the_switch_is_embedded_again(system, tenant, owner, monkeypatch):
    prepare = pipeline._prepare

    def move_meanwhile(*args, **options):
        monkeypatch.setattr(pipeline, "_prepare", prepare)
        start_reembedding(actor=system, embedder=SAME_SIZE)
        catch_up(tenant, kinds=["reembed"])
        return prepare(*args, **options)

    monkeypatch.setattr(pipeline, "_prepare", move_meanwhile)
    assert owner.add("Caught in between.")["status"] == "ready"
    assert best(owner, "Caught in between.") == (SAME_SIZE, "Caught in between.")


def test_what_an_outage_left_behind_is_swept_up_before_the_switch(system, provider, tenant, owner):
    start_reembedding(actor=system, embedder=LARGER)
    provider.script.extend(["503", "cut"])
    jobs.run_next(tenant=tenant)
    assert owner.add("The new provider is down.")["status"] == "ready"
    catch_up(tenant)
    assert vectors(tenant)[LARGER] == 4
    assert best(owner, NOTES[0]) == (LARGER, NOTES[0])


def test_after_a_crash_it_goes_on_without_embedding_anything_twice(system, provider, tenant, owner):
    job = start_reembedding(actor=system, embedder=LARGER)
    reembed.reembed_slice(job)  # its vectors are stored, but the worker dies before saving its place
    catch_up(tenant)
    assert Counter(provider.texts) == Counter(["hello", *NOTES])
    assert best(owner, NOTES[0]) == (LARGER, NOTES[0])


def test_cancelling_keeps_the_old_embedder_and_drops_the_new_vectors(system, tenant, owner):
    job = start_reembedding(actor=system, embedder=LARGER)
    jobs.run_next(tenant=tenant)
    assert cancel_reembedding(actor=system, job_id=job.id).error == "cancelled"
    for _ in range(3):
        reembed.reembed_slice(job)  # a worker that has not heard
    catch_up(tenant, kinds=["reembed", "drop_vectors"])
    assert vectors(tenant) == {DEFAULT_EMBEDDER: 3}
    assert owner.read("/v1/stats").items() >= {"embedder": DEFAULT_EMBEDDER, "next_embedder": None}.items()
    with pytest.raises(Conflict):
        cancel_reembedding(actor=system, job_id=job.id)


def test_a_cancellation_that_is_sent_again_gets_its_first_answer(system, owner):
    route = f"/v1/jobs/{start_reembedding(actor=system, embedder=LARGER).id}/cancel"

    answers = [owner.post(route, json={}, headers={"Idempotency-Key": "k"}) for _ in range(2)]

    assert [(each.status_code, each.json()["error"]) for each in answers] == [(200, "cancelled")] * 2


def test_moving_back_at_once_keeps_the_vectors_that_were_to_be_dropped(system, tenant, owner):
    for target in (LARGER, DEFAULT_EMBEDDER):
        start_reembedding(actor=system, embedder=target)
        catch_up(tenant)
    catch_up(tenant, kinds=["drop_vectors"])
    assert vectors(tenant) == {DEFAULT_EMBEDDER: 3}


def test_a_passage_that_the_new_embedder_refuses_stops_the_switch_unless_allowed(system, tenant, owner):
    refused = owner.add(f"This {FORBIDDEN_WORD}.")
    job = start_reembedding(actor=system, embedder=LARGER)
    catch_up(tenant)
    job.refresh_from_db()
    assert job.status == "failed"
    assert refused["id"] in job.error
    assert best(owner, NOTES[0]) == (DEFAULT_EMBEDDER, NOTES[0])

    job = start_reembedding(actor=system, embedder=LARGER, allow_missing=True)
    catch_up(tenant)
    job.refresh_from_db()
    assert (job.status, job.counts) == ("done", {"passages": 1, "embedded": 0, "rejected": 1})
    assert best(owner, NOTES[0]) == (LARGER, NOTES[0])


def test_a_floor_on_the_old_scale_does_not_survive_the_switch(system, tenant, owner):
    owner.ok("PATCH", "/v1/settings", {"floor": 0.9, "top_k": 7})
    start_reembedding(actor=system, embedder=LARGER)
    catch_up(tenant)
    assert owner.read("/v1/settings").items() >= {"floor": None, "top_k": 7}.items()


def test_one_move_runs_at_a_time(system):
    assert start_reembedding(actor=system, embedder=LARGER) == start_reembedding(
        actor=system, embedder=LARGER
    )
    with pytest.raises(Conflict, match="already moving"):
        start_reembedding(actor=system, embedder=SAME_SIZE)


def test_a_wrong_setting_is_refused_before_anything_starts(system, tenant, owner, monkeypatch):
    monkeypatch.setenv("MISTRAL_API_KEY", KEY + "-old")
    for embedder, setting in [
        ("mistral/mistral-embed", "MISTRAL_API_KEY"),
        ("openai/nothing", "RECALLD_EMBEDDER"),
    ]:
        with pytest.raises(Invalid, match=setting):
            start_reembedding(actor=system, embedder=embedder)
    with pytest.raises(Forbidden, match="RECALLD_EMBEDDER_CHOICES"):
        start_reembedding(actor=Actor.of_key(owner.key), embedder="local//srv/model")
    assert not tenant.jobs.exists()
