"""What exposure, the ledger and the audit's screens say is so."""

from datetime import timedelta
from importlib import import_module

import pytest
import time_machine
from django.utils import timezone

from audit import tasks
from recalld_core.db.roles import owner_connection
from tests.audit.histories import NEW, OLD, QUESTION, answer, as_database_owner, erase
from tests.audit.test_exact_erasure import first_bad
from tests.console.members import Seat, words
from tests.fixtures import run_jobs
from tests.memory_project.cli.running import recalld
from tests.transfer.test_export import edited, imported

RETOLD = "You will have your money within a month."
RETOLD_AGAIN = "Expect to wait about four weeks."
FORGET_THE_SECOND_STEP = """
    DELETE FROM audit_relay WHERE source_id = %s AND receipt_id IN (
        SELECT receipt.id FROM recall_receipt receipt JOIN recall_enduser asker
            ON asker.tenant_id = receipt.tenant_id AND asker.id = receipt.user_id
        WHERE asker.external_id = 'cy'
    )
"""


def given(api, source, **narrowing):
    rows = api.listed(f"/v1/sources/{source['id']}/exposure", **narrowing)
    return {(row["user_id"], row["via"]) for row in rows}


def told(api, text, **asker):
    """A recall that returns just this text."""
    recall = api.recall(text, top_k=1, kind="document" if text == OLD else "turn", **asker)
    assert [result["text"] for result in recall["results"]] == [text]
    return recall


def seal(api):
    api.read("/v1/ledger/checkpoint")


def test_exposure_of_a_version_lists_those_given_its_words_under_another_number(owner):
    source = owner.add(OLD)
    path = f"/v1/sources/{source['id']}"
    told(owner, OLD, user_id="ana")
    owner.ok("PATCH", path, {"metadata": {"checked": True}})
    told(owner, OLD, user_id="bo")
    owner.ok("PATCH", path, {"case_id": "c1"})
    chunk_id = told(owner, OLD, user_id="cy", case_id="c1")["results"][0]["chunk_id"]
    owner.ok("PATCH", path, {"text": NEW})
    owner.recall(QUESTION, user_id="di", case_id="c1")

    for narrowing in ({"version": 1}, {"version": 2}, {"version": 3}, {"chunk_id": chunk_id}):
        assert given(owner, source, **narrowing) == {(user, "direct") for user in ("ana", "bo", "cy")}
    assert given(owner, source, version=4) == {("di", "direct")}


def pass_on_twice(owner):
    """Ana is given the policy, Bo her answer, and Cy the answer to Bo."""
    source = owner.add(OLD)
    answer(owner, RETOLD, told(owner, OLD, user_id="ana"), case_id="c1")
    answer(owner, RETOLD_AGAIN, told(owner, RETOLD, user_id="bo", case_id="c1"), case_id="c1")
    told(owner, RETOLD_AGAIN, user_id="cy", case_id="c1")
    return source


def test_exposure_follows_a_text_through_any_number_of_answers(owner):
    source = pass_on_twice(owner)
    everyone = {("ana", "direct"), ("bo", "answer"), ("cy", "answer")}

    assert given(owner, source) == given(owner, source, version=1) == everyone
    seal(owner)
    assert given(owner, source) == given(owner, source, version=1) == everyone


def test_exposure_follows_a_text_through_the_answers_of_an_older_export(owner, tmp_path):
    source = pass_on_twice(owner)
    seal(owner)
    as_database_owner(FORGET_THE_SECOND_STEP, [source["id"]])
    recalld("export", tmp_path / "new.zip", "--tenant", owner.tenant.name)
    with edited(tmp_path / "new.zip", tmp_path / "old.zip") as (manifest, _):
        manifest["tables"].pop("derivations", None)

    assert ("cy", "answer") in given(imported(tmp_path / "old.zip"), source)


def test_an_upgrade_follows_a_text_through_the_answers_of_sealed_receipts(owner):
    source = pass_on_twice(owner)
    seal(owner)
    assert as_database_owner(FORGET_THE_SECOND_STEP, [source["id"]]) == 1

    with owner_connection().schema_editor() as editor:
        import_module("audit.migrations.0002_derivations").follow_every_answer(None, editor)

    assert ("cy", "answer") in given(owner, source)


def test_an_answer_that_rests_on_a_stale_answer_is_stale(owner):
    source = pass_on_twice(owner)
    assert [each["basis"] for each in owner.listed("/v1/answers")] == ["current", "current"]

    owner.ok("PATCH", f"/v1/sources/{source['id']}", {"text": NEW})

    assert [each["basis"] for each in owner.listed("/v1/answers")] == ["stale", "stale"]


def test_exposure_keeps_a_reader_whose_informant_was_erased_before_the_receipt_was_sealed(owner):
    source = owner.add(OLD)
    answer(owner, RETOLD, told(owner, OLD, user_id="ana"), user_id="ana", case_id="c1")
    told(owner, RETOLD, user_id="bo", case_id="c1")

    erase(owner, user_id="ana")

    assert given(owner, source) == {("bo", "answer")}
    seal(owner)
    assert given(owner, source) == {("bo", "answer")}


@pytest.mark.parametrize("gone", ["erased", "expired"])
def test_exposure_lists_the_later_reader_of_an_answer_whose_recall_is_gone(owner, gone):
    with time_machine.travel(timezone.now() - timedelta(days=40)):
        source = owner.add(OLD)
        answer(owner, RETOLD, told(owner, OLD, user_id="ana"), case_id="c1")
    if gone == "erased":
        erase(owner, user_id="ana")
    else:
        owner.ok("PATCH", "/v1/settings", {"receipt_retention_days": 30})
        tasks.expire_receipts()
        run_jobs(owner.tenant)

    told(owner, RETOLD, user_id="bo", case_id="c1")

    assert given(owner, source) == {("bo", "answer")}


def open_review(owner):
    review_id = owner.ok("POST", "/v1/reviews", {})["id"]
    return review_id, owner.listed(f"/v1/reviews/{review_id}/items")


def signed_off_review(owner):
    owner.add(OLD, user_id="ana")
    owner.add("Parking is free.")
    review_id, items = open_review(owner)
    for item, verdict in zip(items, ("wrong", "right"), strict=True):
        path = f"/v1/reviews/{review_id}/items/{item['id']}/verdict"
        owner.ok("POST", path, {"verdict": "skipped"})
        owner.ok("DELETE", path)
        owner.ok("POST", path, {"verdict": verdict, "note": "Checked."})
    owner.ok("POST", f"/v1/reviews/{review_id}/sign-off")
    return review_id


EDITS = [
    "UPDATE audit_reviewitem SET verdict = 'right' WHERE review_id = %s",
    "UPDATE audit_reviewitem SET judged_by = 'system' WHERE review_id = %s",
    "UPDATE audit_reviewitem SET note = 'Never checked.' WHERE review_id = %s",
    "UPDATE audit_reviewitem SET judged_at = judged_at - interval '1 day' WHERE review_id = %s",
    "DELETE FROM audit_reviewitem WHERE review_id = %s AND verdict = 'wrong'",
    "UPDATE audit_review SET signed_off_by = 'system' WHERE id = %s",
    "UPDATE audit_review SET signed_off_at = NULL WHERE id = %s",
    "UPDATE audit_review SET opened_by = 'system' WHERE id = %s",
    "DELETE FROM audit_review WHERE id = %s",
    """INSERT INTO audit_review (tenant_id, id, opened_at, opened_by, signed_off_at, signed_off_by)
        SELECT tenant_id, gen_random_uuid(), opened_at, opened_by, signed_off_at, signed_off_by
        FROM audit_review WHERE id = %s""",
]


@pytest.mark.parametrize("edit", EDITS)
def test_the_ledger_does_not_verify_once_a_signed_off_review_is_edited(owner, edit):
    review_id = signed_off_review(owner)
    assert first_bad(owner) is None

    assert as_database_owner(edit, [review_id])

    assert first_bad(owner) is not None


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE audit_reviewitem SET verdict = 'right', judged_by = 'system' WHERE review_id = %s",
        "UPDATE audit_review SET signed_off_at = now(), signed_off_by = 'system' WHERE id = %s",
    ],
)
def test_the_ledger_does_not_verify_with_a_verdict_or_a_signature_that_nobody_gave(owner, edit):
    owner.add(OLD)
    review_id, _ = open_review(owner)

    assert as_database_owner(edit, [review_id])

    assert first_bad(owner) is not None


def test_a_signed_off_review_still_verifies_when_an_item_is_erased(owner):
    signed_off_review(owner)

    assert erase(owner, user_id="ana")["counts"]["review_items"] == 1

    assert first_bad(owner) is None


def test_a_review_says_that_a_verdict_withdraws_the_whole_document(owner):
    owner.add(OLD)
    seat, (review_id, [item]) = Seat(owner.tenant, "operator"), open_review(owner)
    assert "withdraws the whole document" in seat.read("review", review_id)

    said = words(seat.do("judge", seat.url("review", review_id), item=item["id"], verdict="wrong"))

    assert "The whole document is withdrawn" in said
    assert "text is blocked" in said


def test_a_review_does_not_say_that_a_text_is_blocked_when_nothing_was(owner):
    owner.add(OLD, external_id="refunds")
    seat, (review_id, [item]) = Seat(owner.tenant, "operator"), open_review(owner)
    owner.add(NEW, external_id="refunds")

    said = words(seat.do("judge", seat.url("review", review_id), item=item["id"], verdict="outdated"))

    assert owner.everything() == {NEW}
    assert "is blocked" not in said
    assert "blocks nothing" in said


def test_a_checkpoint_of_spaces_is_not_said_to_be_in_the_chain(owner):
    seat = Seat(owner.tenant, "auditor")
    kept = owner.get("/v1/ledger/checkpoint").text

    assert "checkpoint is in the chain" in words(seat.do("verify", seat.url("ledger"), kept=kept))
    assert "checkpoint is in the chain" not in words(seat.do("verify", seat.url("ledger"), kept="  \n "))


def test_a_refused_filter_is_not_answered_with_an_empty_list(owner):
    source, seat = owner.add(OLD), Seat(owner.tenant, "auditor")
    assert "Nobody was given it" in seat.read("exposure", source["id"])
    owner.recall(QUESTION, user_id="ana")

    for refused in ({"version": 7}, {"version": "x"}, {"chunk_id": "x"}):
        assert "Nobody was given it" not in seat.read("exposure", source["id"], **refused)
    assert "No entry matches" not in seat.read("ledger", since="soon")
    for screen in ("ledger", "receipts", "answers"):
        assert "Nothing was looked up" in seat.read(screen, since="soon")
