import hashlib
import json
from uuid import UUID

import pytest

from recall.models import Upload, Version
from recall.sources.drafts import Draft
from recall.sources.lifecycle import withdraw
from recall.sources.uploads import upload
from recalld_core.db.isolation import in_tenant
from tests.fixtures import limited, problem, run_jobs
from tests.recall.parsers.samples import pdf, saved, word

REFUNDS, PARKING = "Refunds are paid within 14 days.", "Visitors park behind the north building."
SCAN = pdf("")


def send(api, name, content, headers=None, **fields):
    return api.post("/v1/sources", files={"file": (name, content)}, data=fields, headers=headers)


def queue(api, content, name="guide.pdf"):
    response = send(api, name, content, external_id="guide", wait="false")
    assert response.is_success, response.text
    return response.json()


def kept_uploads(tenant):
    with in_tenant(tenant.id):
        return Upload.objects.count()


def test_a_small_file_is_ready_at_once_and_its_results_carry_their_page(app):
    content = pdf(REFUNDS, PARKING)

    response = send(app, "Guide.PDF", content, metadata=json.dumps({"year": 2026}), user_id="u1")

    assert (response.status_code, response.json()["status"]) == (201, "ready")
    assert response.json()["sha256"] == hashlib.sha256(content).hexdigest()
    answer = app.recall("where should guests park?", user_id="u1", top_k=1)
    [found] = answer["results"]
    assert (found["text"], found["page"], found["title"]) == (PARKING, 2, "Guide.PDF")
    assert found["metadata"] == {"year": 2026}
    assert 'page="2"' in answer["context"]
    assert app.everything() == set()


def test_results_carry_their_heading_until_the_text_is_replaced(app):
    source = send(app, "a.docx", saved(word("# Money", REFUNDS, "# Cars", PARKING))).json()
    app.ok("PATCH", f"/v1/sources/{source['id']}", {"title": "Guide"})

    assert 'heading="Cars"' in app.recall("where should guests park?", top_k=1)["context"]
    app.ok("PATCH", f"/v1/sources/{source['id']}", {"text": PARKING})
    assert [each["heading"] for each in app.recall("parking")["results"]] == [None]


@pytest.mark.parametrize("wait", ["true", "false"])
def test_the_same_file_again_changes_nothing(app, tenant, wait):
    send(app, "guide.pdf", pdf(REFUNDS), external_id="guide")

    again = send(app, "guide.pdf", pdf(REFUNDS), external_id="guide", wait=wait).json()

    assert (again["changed"], again["status"], again["version"]) == (False, "ready", 1)
    assert kept_uploads(tenant) == 0


def test_a_small_bad_file_is_refused_by_name_and_the_last_good_version_serves(app):
    source = send(app, "guide.pdf", pdf(REFUNDS), external_id="guide").json()

    refusal = problem(send(app, "guide.pdf", SCAN, external_id="guide"), 400)

    assert refusal["code"] == "unreadable_file"
    assert "guide.pdf: Its pages hold no text" in refusal["detail"]
    assert app.read(f"/v1/sources/{source['id']}")["version"] == 1
    assert app.everything() == {REFUNDS}


def test_a_large_file_is_read_by_the_worker_and_its_bytes_are_then_dropped(app, tenant):
    with limited(inline_file_bytes=100):
        response = send(app, "guide.pdf", pdf(REFUNDS, PARKING), external_id="guide")
        again = send(app, "guide.pdf", pdf(REFUNDS, PARKING), external_id="guide").json()

    assert (response.status_code, response.json()["status"], kept_uploads(tenant)) == (202, "pending", 1)
    assert (again["version"], again["status"]) == (1, "pending")
    run_jobs(tenant)
    source = app.read(f"/v1/sources/{again['id']}")
    assert (source["status"], source["version"], source["chunks"], kept_uploads(tenant)) == ("ready", 1, 2, 0)
    assert app.recall("where should guests park?")["results"][0]["page"] == 2


def test_a_queued_file_that_fails_says_why_and_later_changes_keep_the_last_good_text(app, tenant):
    app.add(REFUNDS, external_id="guide")
    path = f"/v1/sources/{queue(app, SCAN)['id']}"
    run_jobs(tenant)

    assert app.read(path)["status"] == "failed"
    assert app.read(path)["error"].startswith("guide.pdf: Its pages hold no text")
    assert (app.everything(), kept_uploads(tenant)) == ({REFUNDS}, 0)
    assert app.ok("PATCH", path, {"user_id": "u1"})["status"] == "ready"
    assert (app.everything(), app.everything(user_id="u1")) == (set(), {REFUNDS})


def test_a_change_while_a_file_waits_applies_to_that_file(app, tenant):
    app.add(REFUNDS, external_id="guide")
    path = f"/v1/sources/{queue(app, pdf(PARKING))['id']}"

    assert app.ok("PATCH", path, {"title": "Guide"})["status"] == "pending"
    assert app.everything() == {REFUNDS}
    run_jobs(tenant)
    assert (app.everything(), app.read(path)["title"], kept_uploads(tenant)) == ({PARKING}, "Guide", 0)


def test_a_waiting_file_never_replaces_what_came_after_it(app, tenant):
    queue(app, pdf(PARKING))
    app.add(REFUNDS, external_id="guide")
    run_jobs(tenant)

    assert (app.everything(), kept_uploads(tenant)) == ({REFUNDS}, 0)


def test_a_blocked_text_stays_blocked_in_a_file_that_was_saved_again(app, tenant, operator):
    app.add(REFUNDS, external_id="guide")
    withdraw(actor=operator, source_id=UUID(queue(app, pdf(PARKING))["id"]))

    for content in (pdf(REFUNDS), pdf(REFUNDS, ""), pdf(PARKING)):
        assert queue(app, content)["state"] == "blocked"
    run_jobs(tenant)
    assert (app.everything(), kept_uploads(tenant)) == (set(), 0)
    queue(app, pdf("Something new."))
    run_jobs(tenant)
    assert app.everything() == {"Something new."}


def test_a_nightly_upload_does_not_undo_a_members_file(app, tenant, operator):
    send(app, "guide.pdf", pdf(REFUNDS), external_id="guide")
    upload(
        actor=operator, name="a.txt", content=PARKING.encode(), draft=Draft(external_id="guide"), wait=False
    )

    assert queue(app, pdf(REFUNDS, ""))["changed"] is False
    run_jobs(tenant)
    assert app.everything() == {PARKING}


def test_the_ledger_vouches_for_a_queued_files_text(owner, tenant):
    def verifies():
        return owner.ok("POST", "/v1/ledger/verify", {})["ok"]

    queue(owner, pdf(REFUNDS))
    assert verifies()
    run_jobs(tenant)
    assert verifies()
    with in_tenant(tenant.id):
        Version.objects.update(text=f"{REFUNDS} Or never.")
    assert not verifies()


def test_erasure_takes_a_waiting_files_bytes(owner, tenant):
    send(owner, "letter.pdf", pdf(REFUNDS), user_id="u1", wait="false")

    owner.ok("POST", "/v1/erasures", {"user_id": "u1"})

    assert kept_uploads(tenant) == 0
    run_jobs(tenant)
    assert owner.everything(scope="tenant") == set()


def test_an_idempotency_key_tells_one_file_from_another(app):
    key = {"Idempotency-Key": "k"}

    assert send(app, "a.txt", b"One.", key).json() == send(app, "a.txt", b"One.", key).json()
    assert problem(send(app, "a.txt", b"Two.", key), 409)["code"] == "idempotency_key_reused"


@pytest.mark.parametrize(
    ("name", "fields", "faulty"),
    [
        ("a.exe", {"wait": "false"}, "file"),
        ("a.txt", {"text": "Both."}, "text"),
        ("a.txt", {"metadata": "{oops"}, "metadata"),
        ("a.txt", {"metadata": "[]"}, "metadata"),
        ("a.txt", {"user_id": ""}, "user_id"),
        ("a.txt", {"title": ["One", "Two"]}, "title"),
        (None, {}, "file"),
    ],
)
def test_a_faulty_form_is_refused_by_field(app, name, fields, faulty):
    assert list(problem(send(app, name, b"Fine.", **fields), 400)["errors"]) == [faulty]


@pytest.mark.parametrize("size", [1001, 100_000])
def test_a_file_over_the_limit_is_refused(app, size):
    with limited(file_bytes=1000):
        assert "1,000" in problem(send(app, "a.txt", b"a" * size), 413)["detail"]
