"""The review, history, the ledger and erasure."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from django_q.models import Schedule

from tests.console.members import Seat, person_id, words

POLICY = "Refunds are paid within 30 days."


@pytest.fixture
def review(owner, clerk):
    source = owner.add(POLICY, external_id="refunds", title="Refund policy")["id"]
    owner.recall("When are refunds paid?", user_id="ana")
    url = clerk.do("start", clerk.url("reviews")).redirect_chain[-1][0]
    [item] = owner.listed(f"/v1/reviews/{url.split('/')[-2]}/items")
    return {"url": url, "item": item["id"], "source": source}


def test_outdated_blocks_the_text_and_undo_brings_it_back(owner, clerk, review):
    page = clerk.do("judge", review["url"], item=review["item"], verdict="outdated")
    assert "Who was given it" in words(page)
    assert owner.everything() == set()
    clerk.do("undo", review["url"], item=review["item"])
    assert owner.everything() == {POLICY}


def test_the_second_person_to_judge_an_item_is_told(owner, clerk, review):
    clerk.do("judge", review["url"], item=review["item"], verdict="right")
    colleague = Seat(clerk.tenant, "operator")
    late = colleague.do("judge", f"{review['url']}?item=1", item=review["item"], verdict="wrong")
    assert late.status_code == 409
    assert "Someone else has judged it right" in words(late)
    assert owner.everything() == {POLICY}


@pytest.mark.parametrize("as_file", [False, True])
def test_the_original_as_it_is_today_is_held_against_the_chunk(as_file, owner, clerk, review):
    today = "Refunds are paid within 14 days."
    given = {"file": SimpleUploadedFile("refunds.txt", today.encode())} if as_file else {"text": today}
    page = clerk.do("compare", review["url"], source=review["source"], **given)
    assert "<del>30</del>" in page.text
    assert "<ins>14</ins>" in page.text
    assert owner.everything() == {POLICY}


def test_a_review_is_due_until_it_is_signed_off(clerk, review):
    assert "A coherence review is due" in clerk.read("overview")
    assert clerk.do("sign_off", review["url"]).status_code == 409
    clerk.do("judge", review["url"], item=review["item"], verdict="skipped")
    for _ in range(2):
        assert "Review signed off" in words(page := clerk.do("sign_off", review["url"], once="same"))
        assert page.status_code == 200
    Schedule.objects.all().delete()  # another test's would be overdue, since no worker runs here
    assert "Nothing needs you" in clerk.read("overview")


def test_history_shows_the_old_text_what_replaced_it_and_who_did(owner, auditor):
    owner.add(POLICY, external_id="refunds")
    then = timezone.now().isoformat()
    owner.add("Refunds are paid within 14 days.", external_id="refunds")
    held = auditor.read("history", at=then)
    assert "as it stood on" in held
    assert POLICY in held
    assert "14 days" not in held
    changes = auditor.open("changes", at=then)
    assert "<del>30</del><ins>14</ins>" in changes.text
    assert "test (key)" in words(changes)


def test_a_downloaded_checkpoint_verifies_and_an_altered_one_does_not(owner, auditor):
    owner.add(POLICY)
    ledger = auditor.url("ledger")
    kept = auditor.do("checkpoint", ledger)
    assert "your checkpoint is in the chain" in words(auditor.do("verify", ledger, kept=kept.text))
    altered = kept.text.replace(kept.json()["hash"], "0" * 64)
    assert "does not verify" in words(auditor.do("verify", ledger, kept=altered))
    assert "This is not a checkpoint" in words(auditor.do("verify", ledger, kept="{}"))


def test_erasing_needs_the_id_typed_and_no_hold(owner, boss):
    owner.say("I live at 4 Elm Road", user_id="ana")
    url = f"{boss.url('erasure')}?kind=user&name=ana"
    assert "That is not its id" in words(boss.do("erase", url, confirmation="Ana"))
    boss.do("place", boss.url("holds"), kind="user", name="ana", reason="A dispute")
    assert "A dispute" in words(boss.do("erase", url, confirmation="ana"))
    assert owner.everything(user_id="ana")
    boss.do("release", boss.url("holds"), hold=owner.listed("/v1/holds")[0]["id"])
    for _ in range(2):
        assert "Erasure of a user done" in words(boss.do("erase", url, confirmation="ana", once="same"))
    assert not owner.everything(user_id="ana")
    assert len(owner.listed("/v1/erasures")) == 1


def test_an_id_that_ends_in_a_blank_is_not_taken_for_its_neighbour(owner, boss):
    for user_id in ("ana", "ana "):
        owner.say("I live at 4 Elm Road", user_id=user_id)

    boss.do("erase", f"{boss.url('erasure')}?kind=user&name=ana%20", confirmation="ana ")

    assert [source["user_id"] for source in owner.listed("/v1/sources")] == ["ana"]


def test_a_hold_on_an_unknown_id_is_refused_beside_its_field(boss):
    response = boss.do("place", boss.url("holds"), kind="case", name="typo", reason="A dispute")
    assert 'id="id_name_error">There is no such case' in response.text


@pytest.mark.parametrize("held", ["user", "case", "source"])
def test_a_refusal_links_to_what_is_held_and_to_the_holds(owner, boss, held):
    [turn] = owner.say("Hello", user_id="ana", case_id="T-1")
    name = {"user": "ana", "case": "T-1", "source": turn["id"]}[held]
    owner.ok("POST", "/v1/holds", {f"{held}_id": name, "reason": "A dispute"})
    target = {
        "user": boss.url("person", person_id(owner, "ana")),
        "case": boss.url("case", owner.listed("/v1/cases")[0]["id"]),
        "source": boss.url("source", turn["id"]),
    }[held]
    url = f"{boss.url('erasure')}?kind=user&name=ana"

    for response in (boss.get(url), boss.do("erase", url, confirmation="ana")):
        refusal = response.text.partition('id="held"')[2].partition("</section>")[0]
        assert f'href="{target}"' in refusal
        assert f'href="{boss.url("holds")}"' in refusal
        assert "A dispute" in refusal
