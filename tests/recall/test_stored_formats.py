"""Digests, receipts and idempotency records that are already stored keep their meaning."""

from datetime import UTC, datetime
from uuid import UUID

import pytest

from recall.digests import version_digest
from recall.models import Receipt, Scope, Source, Version, sources
from recall.retrieval import results
from recalld_core.db.isolation import in_tenant
from recalld_core.digests import digest, sha256
from recalld_core.models import IdempotencyRecord

SECRET = "sk-proj-4fT9xQ2mZ7bL1cV8nR3kW6yH0aJ5dG2sP9uE"


def test_a_versions_digest_covers_the_listed_fields_and_no_field_that_is_added_later(tenant, monkeypatch):
    at = datetime(2026, 1, 2, tzinfo=UTC)
    fields = {
        "id": UUID(int=1),
        "salt": "s",
        "number": 3,
        "actor": "key:a",
        "accepted_at": at,
        "collection": "c",
        "external_id": "e",
        "outline": [],
        "sha256": "f",
        "title": "t",
        "origin": "o",
        "metadata": {"a": 1},
        "occurred_at": at,
        "expires_at": None,
        "turn": None,
        "role": "",
        "speaker": "",
        "indexed": True,
    }
    with in_tenant(tenant.id):
        source = Source(id=UUID(int=2), kind="document")
        version = Version(source=source, scope=Scope(audience="staff"), text="Hello", **fields)
    version.language = "en"
    monkeypatch.setattr(sources, "CONTENT_COLUMNS", (*sources.CONTENT_COLUMNS, "language"))

    assert version_digest(version) == digest(
        fields
        | {"text": sha256("Hello"), "user_id": None, "case_id": None, "audience": "staff"}
        | {"source_id": source.id, "kind": "document", "session_id": None, "position": None}
    )


@pytest.mark.parametrize(("renderer", "shows_secret"), [(1, True), (2, False)])
def test_a_receipt_is_shown_by_its_own_renderer_when_a_newer_one_exists(
    app, monkeypatch, renderer, shows_secret
):
    app.say(f"My API key is {SECRET}", user_id="ana")
    recall_id = app.recall("my API key", user_id="ana")["recall_id"]
    newer = results.Renderer(result=lambda *_: pytest.fail("Too new."), context=lambda *_, **__: None)
    monkeypatch.setitem(results.RENDERERS, 3, newer)
    monkeypatch.setattr(results, "CURRENT_RENDERER", 3)

    with in_tenant(app.tenant.id):
        Receipt.objects.filter(id=recall_id).update(renderer=renderer)
        answer = results.answer_of(Receipt.objects.get(id=recall_id))

    [result] = answer.results
    for shown in (result.text, result.turn["content"], answer.context):
        assert "My API key is" in shown
        assert (SECRET in shown) == shows_secret


def test_the_idempotency_record_of_a_write_keeps_the_shape_that_the_first_release_stored(app):
    request = {"json": {"text": "Refunds take 14 days."}, "headers": {"Idempotency-Key": "k"}}
    first = app.post("/v1/sources", **request).json()

    with in_tenant(app.tenant.id):
        stored, version_id = IdempotencyRecord.objects.get().result, str(Version.objects.get().id)

    item = {"version": version_id, "created": True, "changed": True, "state": "active", "pending": True}
    assert stored == {"items": [item], "inline": True, "job": stored["job"]}
    assert app.post("/v1/sources", **request).json() == first
