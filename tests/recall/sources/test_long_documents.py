import random
from datetime import UTC, datetime, timedelta
from itertools import accumulate

import pytest
import time_machine

from recall.embedders import get_embedder
from recall.indexing import backlog, pipeline
from recall.models import Chunk, Vector
from recall.sources.drafts import Draft
from recall.sources.write import write
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.models import Job
from tenants.roles import Actor
from tests.fixtures import at_once, run_jobs

WORDS = "the committee reviewed each regional budget and noted that staffing rent and energy costs rose"
FACT = "The spare key to the greenhouse is kept under the blue flowerpot."


def paragraphs(count):
    """A hundred words each: five to a page."""
    chance = random.Random(count)
    return [
        " ".join(" ".join(chance.choices(WORDS.split(), k=20)) + "." for _ in range(5)) for _ in range(count)
    ]


def vector_count(tenant):
    with in_tenant(tenant.id):
        return Vector.objects.count()


@pytest.mark.parametrize("length", [4, 30], ids=["one full chunk", "many chunks"])
def test_a_fact_in_the_last_sentence_is_found(app, length):
    filler = " ".join(paragraphs(length))
    app.add_all([{"text": filler}, {"text": f"{filler} {FACT}"}])

    best, second = app.recall("where is the spare greenhouse key?", threshold=-1)["results"][:2]

    assert best["text"].endswith(FACT)
    # Keywords play no part in similarity: only a vector of the text's very end can make this gap.
    assert best["similarity"] > second["similarity"] + 0.1


def test_changing_one_paragraph_of_fifty_pages_embeds_under_a_tenth_again(app):
    pages = paragraphs(250)
    assert app.add("\n\n".join(pages), external_id="report")["status"] == "pending"
    run_jobs(app.tenant)
    first = vector_count(app.tenant)

    pages[125] = FACT
    app.add("\n\n".join(pages), external_id="report")
    assert FACT not in " ".join(app.everything())
    run_jobs(app.tenant)

    again = vector_count(app.tenant) - first
    assert 0 < again < first / 10
    assert {result["version"] for result in app.recall("budget", top_k=100)["results"]} == {2}
    assert FACT in app.texts("where is the greenhouse key?")[0]


def test_a_long_document_is_indexed_in_slices_and_served_only_when_whole(app, monkeypatch):
    monkeypatch.setattr(get_embedder(app.tenant.embedder), "round_chars", 1000)
    text = " ".join([FACT, *paragraphs(15)])
    source = app.add(text, wait=False)

    jobs.run_next(tenant=app.tenant)
    assert vector_count(app.tenant) > 0
    assert (app.read(f"/v1/sources/{source['id']}")["status"], app.everything()) == ("pending", set())

    run_jobs(app.tenant)
    with in_tenant(app.tenant.id):
        spans = list(Chunk.objects.order_by("start").values_list("start", "end"))
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    assert app.everything() == {text[start:end] for start, end in spans}


def test_a_small_write_overtakes_a_backlog(app):
    app.add_all([{"text": f"Note {number}", "wait": False} for number in range(100)])
    app.add(FACT, wait=False)

    jobs.run_next(tenant=app.tenant)

    assert (app.everything(), app.read("/v1/stats")["pending"]) == ({FACT}, 100)


def test_two_workers_share_one_large_batch_and_index_each_source_once(app, monkeypatch):
    monkeypatch.setattr(backlog, "JOB_CHARS", 2000)
    monkeypatch.setattr(get_embedder(app.tenant.embedder), "round_chars", 2000)
    notes = {f"Note {number}" for number in range(35)}
    app.add_all([{"text": note, "wait": False} for note in notes])

    assert at_once(2, lambda _: jobs.run_next(tenant=app.tenant)) == [True, True]
    assert app.read("/v1/stats")["pending"] == 15
    run_jobs(app.tenant)

    assert (app.everything(), vector_count(app.tenant)) == (notes, 35)


def test_a_section_that_moved_and_grew_keeps_its_chunks(app):
    def store(*sections):
        starts = accumulate((len(section) for section in sections[:-1]), initial=0)
        draft = Draft(external_id="n", text="".join(sections), outline=[[at, None, "A"] for at in starts])
        write(actor=Actor.system(app.tenant), drafts=[draft])
        return app.everything()

    long = " ".join(paragraphs(14))
    before = store("Short. ", long)
    after = store(f"{' '.join(paragraphs(3))} {long} ", "Short.")

    assert len(before) > 3
    assert before < after


def test_an_old_queued_version_never_replaces_a_newer_one(app):
    app.add("First.", external_id="n", wait=False)
    app.add("Second.", external_id="n")

    run_jobs(app.tenant)

    assert (app.everything(), app.read("/v1/stats")["pending"]) == ({"Second."}, 0)


def test_withdrawal_cancels_what_is_pending(app):
    app.ok("DELETE", f"/v1/sources/{app.add(FACT, wait=False)['id']}")

    run_jobs(app.tenant)

    assert (app.everything(), app.read("/v1/stats")["pending"]) == (set(), 0)


def test_a_write_whose_process_died_after_accepting_it_is_finished_by_a_worker(app, monkeypatch):
    def die(**_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(pipeline, "finish", die)
        app.add(FACT)

    with time_machine.travel(datetime.now(UTC) + timedelta(minutes=1)):
        run_jobs(app.tenant)
    assert app.everything() == {FACT}
    assert not Job.objects.filter(tenant=app.tenant).exists()


def test_a_write_that_cannot_be_indexed_fails_visibly_and_can_be_sent_again(app, monkeypatch):
    source = app.add(FACT, external_id="n", wait=False)
    with monkeypatch.context() as patch, time_machine.travel(datetime.now(UTC)) as clock:
        patch.setattr(pipeline, "index_slice", lambda **_: 1 / 0)
        for _ in range(6):
            run_jobs(app.tenant)
            clock.shift(timedelta(minutes=1))

    [failed] = app.listed("/v1/sources", status="failed")
    assert (failed["id"], app.read("/v1/stats")["failed"]) == (source["id"], 1)
    assert "Send it again" in failed["error"]
    assert app.add(FACT, external_id="n")["status"] == "ready"
