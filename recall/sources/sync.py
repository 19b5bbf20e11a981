"""Compare a collection with a manifest of what it should contain, and withdraw what is gone."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict
from uuid import UUID

from django.db.models import Func, QuerySet
from django.utils import timezone

from recall.indexing.serving import lock_sources, unarchive
from recall.models import NOBODY, ArchivePeriod, Confirmation, Source, Version
from recall.models.sources import latest_versions
from recall.parsers import is_outdated
from recall.sources.lifecycle import take_out_of_use
from recall.sources.locks import lock_with_content
from recall.sources.queries import granted
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict
from recalld_core.idempotency import Idempotency, once
from tenants.roles import Actor, Permission

SMALL_COLLECTION = 10
"""A collection of at most this many documents can be pruned by any amount without `force`."""

ROWS_A_STATEMENT = 2_000


class PruneTooLarge(Conflict):
    code = "prune_too_large"


@dataclass(frozen=True)
class Differences:
    """The external ids that differ. The caller then sends the missing and the changed documents."""

    missing: list[str]
    changed: list[str]
    withdrawn: list[str]


class _Record(TypedDict):
    """The differences in a form that an idempotency record may keep, without any of the caller's ids.

    It holds positions in the sorted manifest, and our own ids.
    """

    missing: list[int]
    changed: list[int]
    withdrawn: list[str]


def sync(
    *,
    actor: Actor,
    collection: str,
    manifest: Mapping[str, str],
    prune: bool = False,
    force: bool = False,
    dry_run: bool = False,
    user_id: str | None = None,
    case_id: str | None = None,
    idempotency: Idempotency | None = None,
) -> Differences:
    """Compare the manifest with the collection's shared documents, or those of a user, a case or both."""
    actor.require(Permission.WRITE)
    manifest = {external_id: sha256.lower() for external_id, sha256 in manifest.items()}
    listed = sorted(manifest)

    def compare() -> _Record:
        documents = synced_documents(actor, collection=collection, user_id=user_id, case_id=case_id)
        stored = by_external_id(documents)
        blocked = blocked_under_old_names(stored, manifest)
        outdated = _outdated(documents)
        record, confirmed = _Record(missing=[], changed=[], withdrawn=[]), []
        for place, external_id in enumerate(listed):
            version, sha256 = stored.get(external_id), manifest[external_id]
            if version is not None and sha256 in version.source.blocked_digests:
                confirmed.append(version.source_id)  # A member's correction takes the place of this file.
            elif version is None or version.source.state == Source.State.WITHDRAWN:
                if sha256 not in blocked:
                    record["missing"].append(place)
            elif version.sha256 != sha256 or version.status == Version.Status.FAILED or version in outdated:
                record["changed"].append(place)
            else:
                confirmed.append(version.source_id)

        in_use = [each for each in documents if each.source.state not in Source.OUT_OF_USE]
        gone = []
        for version in (each for each in in_use if each.external_id not in manifest):
            if not blocked.isdisjoint({version.sha256, *version.source.blocked_digests}):
                # The file is not requested under its new name, so the old name stays.
                confirmed.append(version.source_id)
            # An empty manifest more likely means that a folder failed to mount than that everything should
            # go.
            elif prune and manifest:
                gone.append(version)
        if not force:
            _refuse_a_large_loss(gone, held=len(in_use), digests=set(manifest.values()))

        withdrawn = [version.source for version in gone]
        if not dry_run:
            # All the sources are locked in one statement, to keep the order of locks.
            lock_sources([*confirmed, *(source.id for source in withdrawn)])
            confirm(confirmed, actor=actor)
            withdrawn = _withdraw_unless_rewritten(withdrawn, actor=actor)
        record["withdrawn"] = [str(source.id) for source in withdrawn]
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
) -> list[Version]:
    """Return the latest version of each document that a sync covers."""
    versions = named_documents(actor, collection=collection, user_id=user_id, case_id=case_id)
    return list(versions.defer("text", "outline", "metadata", "turn"))


def named_documents(
    actor: Actor, *, collection: str, user_id: str | None = None, case_id: str | None = None
) -> QuerySet[Version]:
    """Select the latest versions of one owner's documents in a collection that have an external id."""
    versions = granted(latest_versions(), actor).filter(
        source__kind=Source.Kind.DOCUMENT, source__collection=collection, source__external_id__isnull=False
    )
    if case_id:
        versions = versions.filter(scope__case__external_id=case_id)
        if user_id:
            versions = versions.filter(scope__user__external_id=user_id)
    elif user_id:
        versions = versions.filter(scope__user__external_id=user_id, scope__case=None)
    else:
        versions = versions.filter(source__home=NOBODY)
    return versions


def by_external_id(documents: Iterable[Version]) -> dict[str, Version]:
    """Map external ids to documents. If several in a case share an id, the one without a user is chosen."""
    ordered = sorted(
        documents, key=lambda each: (each.scope.user_id is None, not each.source.is_namesake, each.source_id)
    )
    return {str(each.external_id): each for each in ordered}


def blocked_under_old_names(stored: Mapping[str, Version], manifest: Mapping[str, str]) -> set[str]:
    """Return the manifest's digests that a member blocked in a document that the manifest no longer names.

    Such a file was renamed. Storing it under its new name would undo the withdrawal or the correction.
    """
    left_out = (version for external_id, version in stored.items() if external_id not in manifest)
    return {digest for version in left_out for digest in version.source.blocked_digests} & {
        *manifest.values()
    }


def confirm(source_ids: Collection[UUID], *, actor: Actor, folders: Mapping[UUID, str] | None = None) -> None:
    """Record that these documents are still current, which restarts their expiry and unarchives them.

    A document that `folders` does not name keeps the folder that it has. Call this inside `in_tenant`.
    """
    locked, now, folders = lock_sources(source_ids), timezone.now(), folders or {}
    placed = [Confirmation(source_id=key, at=now, folder=folders[key]) for key in locked if key in folders]
    others = [Confirmation(source_id=key, at=now) for key in locked if key not in folders]
    for rows, changing in ((placed, ["at", "folder"]), (others, ["at"])):
        Confirmation.objects.bulk_create(
            rows,
            batch_size=ROWS_A_STATEMENT,
            update_conflicts=True,
            unique_fields=["tenant_id", "source"],
            update_fields=changing,
        )
    archived = ArchivePeriod.objects.filter(passage__source_id__in=locked, until=None)
    if archived_ids := set(archived.values_list("passage__source_id", flat=True)):
        in_use = Source.objects.filter(id__in=archived_ids).exclude(state__in=Source.OUT_OF_USE)
        unarchive(list(in_use), actor=actor)


def _outdated(documents: Sequence[Version]) -> set[Version]:
    """Return the documents whose files an older parser read."""
    found = {each for each in documents if each.length and is_outdated(each.parser, each.warnings)}
    # Release 1.0.0 did not record what came from a file. Sent text has its own digest, and no outline.
    unknown = Version.objects.filter(id__in=[each.id for each in found if each.parser is None])
    template = "encode(sha256(convert_to(%(expressions)s, 'UTF8')), 'hex')"
    sent_as_text = unknown.filter(outline=[], sha256=Func("text", template=template))
    return found - set(sent_as_text.only("id"))


def _refuse_a_large_loss(gone: Collection[Version], *, held: int, digests: set[str]) -> None:
    """Refuse a sync that would withdraw too much. A document that was only renamed does not count as lost."""
    left = held - sum(version.sha256 not in digests for version in gone)
    if held > SMALL_COLLECTION and 2 * left < held:
        raise PruneTooLarge(
            f"Pruning would leave {left:,} of the collection's {held:,} documents, so nothing was changed. "
            'If you mean it, say "force": true (on a command line, --force).'
        )


def _withdraw_unless_rewritten(sources: list[Source], *, actor: Actor) -> list[Source]:
    seen = {source.id: source.latest for source in sources}
    locked_sources = [
        each for each in lock_with_content(seen).values() if each.source.latest == seen[each.source.id]
    ]
    return take_out_of_use(locked_sources, actor=actor, block=False)
