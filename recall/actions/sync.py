"""Holding a collection against a manifest of what it should contain."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

from django.db.models import QuerySet

from recall.actions.locking import lock_standings
from recall.actions.withdrawing import take_out_of_use
from recall.models import NOBODY, Source, Version
from recall.queries.sources import granted, latest_versions
from tenants.idempotency import Idempotency, once
from tenants.isolation import in_tenant
from tenants.roles import Actor, Permission


@dataclass(frozen=True)
class Differences:
    """External ids. The caller sends the missing and the changed."""

    missing: list[str]
    changed: list[str]
    withdrawn: list[str]


class _Record(TypedDict):
    """The same without the caller's ids: places in the sorted manifest, and our own ids."""

    missing: list[int]
    changed: list[int]
    withdrawn: list[str]


def sync(
    *,
    actor: Actor,
    collection: str,
    manifest: Mapping[str, str],
    prune: bool = False,
    dry_run: bool = False,
    user_id: str | None = None,
    case_id: str | None = None,
    idempotency: Idempotency | None = None,
) -> Differences:
    """Covers the collection's shared documents, or else those of one case or one user."""
    actor.require(Permission.WRITE)
    listed = sorted(manifest)

    def compare() -> _Record:
        documents = synced_documents(actor, collection=collection, user_id=user_id, case_id=case_id)
        stored = {version.external_id: version for version in documents}
        record = _Record(missing=[], changed=[], withdrawn=[])
        for place, external_id in enumerate(listed):
            version, sha256 = stored.get(external_id), manifest[external_id].lower()
            if version is not None and sha256 in version.source.blocked_digests:
                continue
            if version is None or version.source.state == Source.State.WITHDRAWN:
                record["missing"].append(place)
            elif version.sha256 != sha256 or version.status == Version.Status.FAILED:
                record["changed"].append(place)
        # An empty manifest is far more likely a folder that failed to mount than a wish to forget everything.
        if prune and manifest:
            gone = [v.source for key, v in stored.items() if key not in manifest]
            gone = [source for source in gone if source.state not in Source.OUT_OF_USE]
            if not dry_run:
                gone = _withdraw_unless_rewritten(gone, actor=actor)
            record["withdrawn"] = [str(source.id) for source in gone]
        return record

    with in_tenant(actor.tenant.id):
        record = once(actor, idempotency, compare)
        withdrawn = Source.objects.filter(id__in=record["withdrawn"]).values_list("external_id", flat=True)
        return Differences(
            missing=[listed[place] for place in record["missing"]],
            changed=[listed[place] for place in record["changed"]],
            withdrawn=sorted(filter(None, withdrawn)),
        )


def synced_documents(
    actor: Actor, *, collection: str, user_id: str | None = None, case_id: str | None = None
) -> QuerySet[Version]:
    versions = granted(latest_versions(), actor).filter(
        source__kind=Source.Kind.DOCUMENT, source__collection=collection, source__external_id__isnull=False
    )
    if case_id:
        versions = versions.filter(scope__case__external_id=case_id)
    elif user_id:
        versions = versions.filter(scope__user__external_id=user_id, scope__case=None)
    else:
        versions = versions.filter(source__home=NOBODY)
    return versions.defer("text", "outline", "metadata", "turn")


def _withdraw_unless_rewritten(sources: list[Source], *, actor: Actor) -> list[Source]:
    seen = {source.id: source.latest for source in sources}
    standings = [each for each in lock_standings(seen).values() if each.source.latest == seen[each.source.id]]
    return take_out_of_use(standings, actor=actor, block=False)
