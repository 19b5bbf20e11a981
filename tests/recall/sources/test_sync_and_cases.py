import hashlib

from recall.sources.lifecycle import withdraw
from tests.fixtures import problem

NOTHING = {"missing": [], "changed": [], "withdrawn": []}


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def sync(api, texts, **options):
    manifest = {external_id: sha256(text) for external_id, text in texts.items()}
    return api.ok("POST", "/v1/sources/sync", {"collection": "help", "manifest": manifest, **options})


def add(api, *names, **fields):
    return api.add_all(
        [{"text": name, "external_id": name, "collection": "help", **fields} for name in names]
    )


def test_sync_says_what_to_send_and_prunes_only_when_asked(app):
    add(app, "same", "edited", "gone")
    folder = {"same": "same", "edited": "edited again", "new": "new"}
    differences = {"missing": ["new"], "changed": ["edited"], "withdrawn": ["gone"]}

    assert sync(app, folder) == {**differences, "withdrawn": []}
    assert sync(app, folder, prune=True, dry_run=True) == differences
    assert "gone" in app.everything()
    assert sync(app, folder, prune=True) == differences
    assert app.everything() == {"same", "edited"}
    assert sync(app, {"gone": "gone"})["missing"] == ["gone"]


def test_a_prune_takes_all_that_is_gone_and_nothing_outside_its_reach(owner, app):
    add(app, "kept", *(f"gone {number}" for number in range(148)))
    add(app, "a user's", user_id="u1")
    add(app, "another collection's", collection="other")
    add(owner, "the staff's", audience="staff")

    assert sync(app, {}, prune=True) == NOTHING
    assert len(sync(app, {"kept": "kept"}, prune=True, force=True)["withdrawn"]) == 148
    assert owner.everything(user_id="u1", audiences=["staff"]) == {
        "kept",
        "a user's",
        "another collection's",
        "the staff's",
    }
    assert sync(app, {"new": "new"}, prune=True, user_id="u1")["withdrawn"] == ["a user's"]


def test_a_nightly_sync_does_not_ask_for_what_a_member_blocked(app, operator):
    [source] = add(app, "wrong")
    withdraw(actor=operator, source_id=source["id"])

    assert sync(app, {"wrong": "wrong"}) == NOTHING
    assert sync(app, {"wrong": "put right"})["changed"] == ["wrong"]


def test_a_manifest_holds_digests(app):
    refused = app.post("/v1/sources/sync", json={"collection": "help", "manifest": {"a.md": "the text"}})

    assert list(problem(refused, 400)["errors"]) == ["manifest.a.md"]


def test_a_case_is_upserted_by_its_id_and_keeps_what_is_left_out(app):
    app.say("Hello", case_id="c1", user_id="u1")

    known = app.post("/v1/cases", json={"case_id": "c1", "title": "Leak", "metadata": {"floor": 2}})
    path = f"/v1/cases/{known.json()['id']}"
    app.ok("PATCH", path, {"status": "closed"})
    batch = app.ok(
        "POST", "/v1/cases/batch", {"cases": [{"case_id": "c2"}, {"case_id": "c1", "title": "Flood"}]}
    )

    assert known.status_code == 200
    assert [(case["case_id"], case["status"]) for case in batch["results"]] == [
        ("c2", "open"),
        ("c1", "closed"),
    ]
    assert app.read(path).items() >= {"title": "Flood", "status": "closed", "metadata": {"floor": 2}}.items()
    for wanted, found in [({"status": "open"}, "c2"), ({"user_id": "u1"}, "c1"), ({"case_id": "c2"}, "c2")]:
        assert [case["case_id"] for case in app.listed("/v1/cases", **wanted)] == [found]


def test_a_setting_changes_for_its_tenant_alone_and_a_bad_one_is_refused(owner, outsider):
    defaults = {
        "chunk_tokens": 512,
        "chunk_overlap": 64,
        "top_k": 5,
        "recency_days": 90,
        "recency_penalty": 0.15,
        "ranking_steps_off": [],
    }

    owner.ok("PATCH", "/v1/settings", {"chunk_tokens": 128})

    assert owner.read("/v1/settings").items() >= {**defaults, "chunk_tokens": 128}.items()
    assert outsider.read("/v1/settings").items() >= defaults.items()
    assert owner.add("word " * 300)["chunks"] > outsider.add("word " * 300)["chunks"] == 1
    for bad in ({"chunk_overlap": 65}, {"top_k": 0}, {"threshold": 2}, {"chunk_size": 100}):
        assert problem(owner.patch("/v1/settings", json=bad), 400)["errors"].keys() == bad.keys()
