"""A sync withdraws only what its caller means, and keeps what it confirms from expiring."""

import hashlib
from datetime import timedelta

import pytest

from recall.sources.drafts import Draft
from recall.sources.lifecycle import withdraw
from recall.sources.write import amend
from tests.feedback.scoring_runs import finish
from tests.fixtures import problem

DAY = timedelta(days=1)


def articles(count, folder="old"):
    return {f"{folder}/{number}.md": f"Article {number}." for number in range(count)}


def body(texts, **options):
    manifest = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}
    return {"collection": "help", "manifest": manifest, **options}


def sync(api, texts, **options):
    return api.ok("POST", "/v1/sources/sync", body(texts, **options))


def add(api, texts, **fields):
    return api.add_all(
        [{"text": text, "external_id": name, "collection": "help", **fields} for name, text in texts.items()]
    )


def active(api):
    return {source["external_id"] for source in api.listed("/v1/sources", state="active")}


def expire(owner):
    return finish(owner, "expiry")["counts"]["passages"]


def test_a_sync_for_a_user_in_a_case_leaves_the_other_files_of_the_case(app):
    add(app, {"kept": "Kept.", "gone": "Gone."}, user_id="ana", case_id="c1")
    add(app, {"bens": "Ben's."}, user_id="ben", case_id="c1")
    add(app, {"the case's": "The case's."}, case_id="c1")
    add(app, {"elsewhere": "Elsewhere."}, user_id="ana")

    assert sync(app, {"kept": "Kept."}, prune=True, user_id="ana", case_id="c1")["withdrawn"] == ["gone"]


def test_a_sync_of_a_whole_case_covers_each_document_of_an_id_that_users_share(app):
    add(app, {"notes": "The case's."}, case_id="c1")
    for user_id in ("ana", "ben"):
        add(app, {"notes": f"Notes of {user_id}."}, user_id=user_id, case_id="c1")

    assert sync(app, {"notes": "The case's."}, case_id="c1")["changed"] == []
    sync(app, {"other": "Other."}, prune=True, case_id="c1")
    assert app.listed("/v1/sources", case_id="c1", state="active") == []


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("strangers", [1, 30])
def test_an_unrelated_manifest_withdraws_a_collection_only_with_force(app, strangers, dry_run):
    add(app, articles(11))
    unrelated = {f"other{number}.md": f"Other {number}." for number in range(strangers)}

    refusal = problem(app.post("/v1/sources/sync", json=body(unrelated, prune=True, dry_run=dry_run)), 409)

    assert "force" in refusal["detail"]
    assert active(app) == set(articles(11))
    assert len(sync(app, unrelated, prune=True, force=True, dry_run=dry_run)["withdrawn"]) == 11
    assert len(active(app)) == (11 if dry_run else 0)


@pytest.mark.parametrize(("held", "kept", "status"), [(10, 1, 200), (12, 6, 200), (12, 5, 409), (11, 5, 409)])
def test_force_is_needed_to_leave_under_half_of_more_than_ten(app, held, kept, status):
    add(app, articles(held))

    assert app.post("/v1/sources/sync", json=body(articles(kept), prune=True)).status_code == status


@pytest.mark.parametrize("sent_first", [False, True])
def test_a_renamed_folder_syncs_without_force(app, sent_first):
    add(app, articles(12))
    renamed = articles(7, "new")
    if sent_first:
        add(app, renamed)

    differences = sync(app, renamed, prune=True)

    assert set(differences["withdrawn"]) == set(articles(12))
    assert set(differences["missing"]) == (set() if sent_first else set(renamed))


def test_renaming_a_file_undoes_neither_a_withdrawal_nor_a_correction(app, operator):
    wrong, corrected, _ = add(app, articles(3))
    withdraw(actor=operator, source_id=wrong["id"])
    amend(actor=operator, source_id=corrected["id"], draft=Draft(text="Put right."))

    assert sync(app, articles(3, "new"), prune=True) == {
        "missing": ["new/2.md"],
        "changed": [],
        "withdrawn": ["old/2.md"],
    }


def test_a_sync_restarts_the_days_of_what_it_confirms_and_a_dry_run_does_not(owner, clock):
    add(owner, {"confirmed": "A.", "dry": "B.", "changed": "C.", "left out": "D."})
    clock.shift(100 * DAY)
    sync(owner, {"confirmed": "A.", "changed": "Never sent."})
    sync(owner, {"dry": "B."}, dry_run=True)
    clock.shift(179 * DAY)

    assert expire(owner) == 3
    assert active(owner) == {"confirmed"}
    clock.shift(2 * DAY)
    assert expire(owner) == 1


def test_a_sync_brings_back_an_archived_document_that_it_confirms(owner, clock):
    add(owner, articles(2))
    clock.shift(181 * DAY)
    expire(owner)
    sync(owner, articles(1), dry_run=True)
    assert active(owner) == set()

    sync(owner, articles(1))

    assert expire(owner) == 0
    assert active(owner) == {"old/0.md"}
    assert owner.texts("Article 0.", learn=False) == ["Article 0."]


def test_expiry_can_be_switched_off_and_on_again(owner, clock):
    add(owner, articles(1))
    owner.ok("PATCH", "/v1/settings", {"expiry_enabled": False})
    clock.shift(1000 * DAY)

    assert owner.listed("/v1/expiring") == []
    assert expire(owner) == 0
    owner.ok("PATCH", "/v1/settings", {"expiry_enabled": True})
    assert expire(owner) == 1
