from datetime import timedelta

import pytest
from django.utils import timezone

from harness.provider import KEY, MODELS, SERVER_ERROR_WORD, Rules
from recall.embedders import Embedder
from recall.indexing import pipeline
from recall.indexing.backlog import retry_failed
from recalld_core import jobs
from tenants.roles import Actor
from tests.fixtures import Api, new_tenant, run_jobs
from tests.recall.embedders.catching_up import catch_up

LONG = " ".join(f"Sentence {number} is about topic{number}." for number in range(400))


@pytest.fixture
def hosted(provider, database):
    return Api(new_tenant(embedder="openai/text-embedding-3-small"))


def counts(api, *names):
    stats = api.read("/v1/stats")
    return tuple(stats[name] for name in names)


def test_with_a_key_in_the_environment_and_default_settings_nothing_is_sent(provider, owner):
    owner.add("Refunds take five days.")
    assert owner.texts("how long is a refund?") == ["Refunds take five days."]
    assert provider.requests == []


def test_tokens_are_counted_for_the_tenant_that_used_them(provider, hosted, outsider):
    hosted.add(LONG)
    hosted.recall("topic7")
    assert counts(hosted, "embedding_tokens") == ({hosted.tenant.embedder: provider.tokens},)
    assert counts(outsider, "embedding_tokens") == ({},)


def test_writes_during_an_outage_are_pending_and_then_catch_up_in_one_request(provider, hosted):
    provider.fault = "503"
    for number in range(12):
        response = hosted.post("/v1/sources", json={"text": f"note{number}"})
        assert (response.status_code, response.json()["status"]) == (202, "pending")
        assert "503" in response.json()["error"]
    run_jobs(hosted.tenant)
    assert counts(hosted, "pending", "failed", "chunks") == (12, 0, 0)

    provider.fault = None
    provider.requests.clear()
    catch_up(hosted.tenant)
    assert len([request for request in provider.requests if request.body["input"] != ["hello"]]) == 1
    assert hosted.everything() == {f"note{number}" for number in range(12)}
    assert {source["error"] for source in hosted.listed("/v1/sources")} == {None}


def test_recall_does_not_wait_out_a_provider_that_hangs(provider, hosted, monkeypatch):
    hosted.add_all([{"text": "Refunds take five days."}, {"text": "Parking is free."}])
    monkeypatch.setattr(Embedder, "QUERY_SECONDS", 0.1)
    provider.fault = "slow"
    for _ in range(6):
        answer = hosted.recall("refunds")
        assert answer["degraded"]
        assert [(hit["text"], hit["similarity"]) for hit in answer["results"]] == [
            ("Refunds take five days.", None)
        ]
    assert provider.texts.count("refunds") < 6
    assert hosted.get("/readyz").status_code == 200


def test_the_old_version_serves_until_the_new_one_could_be_embedded(provider, hosted):
    hosted.add("thirty days", external_id="terms")
    provider.script.append("cut")
    assert hosted.add("sixty days", external_id="terms")["status"] == "pending"
    assert hosted.everything() == {"thirty days"}
    catch_up(hosted.tenant)
    assert hosted.everything() == {"sixty days"}


def test_a_job_waits_as_long_as_the_provider_asks(provider, hosted):
    provider.fault, provider.retry_after = "429", "120"
    hosted.add("a note", wait=False)
    run_jobs(hosted.tenant)
    assert hosted.tenant.jobs.get().run_after > timezone.now() + timedelta(seconds=100)
    assert len(provider.requests) == 1


def test_what_was_embedded_before_a_failure_is_not_paid_for_again(provider, hosted, monkeypatch):
    monkeypatch.setenv("RECALLD_EMBEDDER_BATCH", "2")
    provider.script.append("503")
    assert hosted.add(LONG)["status"] == "pending"
    catch_up(hosted.tenant)
    (chunks,) = counts(hosted, "chunks")
    assert chunks > 4
    assert len(provider.texts) == chunks + 2


def test_one_text_that_always_fails_is_marked_and_can_be_retried(provider, hosted):
    results = hosted.add_all([{"text": "first"}, {"text": f"{LONG} {SERVER_ERROR_WORD}"}, {"text": "third"}])
    assert [result["status"] for result in results] == ["ready", "failed", "ready"]
    assert "HTTP 500" in results[1]["error"]
    assert hosted.everything() == {"first", "third"}

    provider.spoiled_words_fail = False
    provider.requests.clear()
    assert retry_failed(actor=Actor.system(hosted.tenant)) == 1
    run_jobs(hosted.tenant)
    assert len(provider.texts) == 1
    assert counts(hosted, "pending", "failed") == (0, 0)
    assert any(text.endswith(SERVER_ERROR_WORD) for text in hosted.everything())


def test_a_wrong_key_loses_no_write_and_is_stored_nowhere(provider, hosted, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "-old")
    written = hosted.add("a note")
    run_jobs(hosted.tenant)
    source = hosted.read(f"/v1/sources/{written['id']}")
    assert source["status"] == "pending"
    for message in (written["error"], source["error"], hosted.tenant.jobs.get().error, caplog.text):
        assert "OPENAI_API_KEY" in message
        assert KEY not in message


def test_a_server_that_swaps_its_model_for_another_size_is_refused(provider, database, monkeypatch):
    api = Api(new_tenant(embedder="compatible/self-hosted"))
    api.add("before")
    monkeypatch.setitem(MODELS, "self-hosted", Rules(768))
    written = api.add("after")
    assert written["status"] == "pending"
    assert "768 dimensions" in written["error"]
    assert api.recall("before")["degraded"]


def test_a_small_write_passes_a_bulk_backlog(hosted):
    hosted.ok("POST", "/v1/sources/batch", {"sources": [{"text": f"n{n}"} for n in range(50)], "wait": False})
    hosted.add("urgent", wait=False)
    jobs.run_next(tenant=hosted.tenant)
    assert hosted.everything() == {"urgent"}


def test_a_version_that_crashes_the_worker_fails_alone(hosted, monkeypatch):
    prepare = pipeline._prepare

    def crash_on_one(pending, *args, **options):
        if pending.version.text == "crash":
            raise MemoryError
        return prepare(pending, *args, **options)

    monkeypatch.setattr(pipeline, "_prepare", crash_on_one)
    for text in ("first", "crash", "third"):
        hosted.add(text, wait=False)
    catch_up(hosted.tenant)
    assert counts(hosted, "pending", "failed") == (0, 1)
    assert hosted.everything() == {"first", "third"}
