"""Control which passages are searchable and which versions are valid. Callers hold the sources' locks."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from uuid import UUID

from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from recall.models import ArchivePeriod, Chunk, Passage, Posting, Source, Vector, Version
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.db.sql import insert_all
from tenants.roles import Actor


def lock_sources(source_ids: Iterable[UUID]) -> list[UUID]:
    """Lock the sources in order of id, and return the ids of those that have not been erased."""
    return list(select_locked(source_ids).values_list("id", flat=True))


def select_locked(source_ids: Iterable[UUID]) -> QuerySet[Source]:
    return Source.objects.filter(id__in=source_ids).order_by("id").select_for_update(no_key=True)


def serve(version_ids: Collection[UUID], *, of_sources: Collection[UUID]) -> None:
    """Make a passage of these sources live only if it is in one of these versions and is not archived."""
    if not of_sources:
        return
    in_version = Exists(Chunk.objects.filter(passage=OuterRef("id"), version_id__in=version_ids))
    archived = Exists(ArchivePeriod.objects.filter(passage=OuterRef("id"), until=None))
    wrong = Passage.objects.filter(source_id__in=of_sources).annotate(wanted=in_version & ~archived)
    flips = list(wrong.exclude(live=F("wanted")).values_list("id", "live"))
    for live in (True, False):
        passage_ids = [passage_id for passage_id, was_live in flips if was_live != live]
        Passage.objects.filter(id__in=passage_ids).update(live=live)
        Vector.objects.filter(passage_id__in=passage_ids).update(live=live)
        Posting.objects.filter(passage_id__in=passage_ids).update(live=live)


def stop_serving(source_ids: Collection[UUID]) -> dict[UUID, UUID]:
    """Take the sources out of search and cancel their pending versions.

    Return each source's current version, to pass to `end_validity` once the ledger has stamped the time.
    """
    if not source_ids:
        return {}
    serve([], of_sources=source_ids)
    versions = Version.objects.filter(source_id__in=source_ids)
    versions.filter(status=Version.Status.PENDING).update(status=Version.Status.READY)
    return dict(versions.filter(Version.CURRENT).values_list("source_id", "id"))


def end_validity(version_ids: Collection[UUID], *, at: datetime) -> None:
    if version_ids:
        Version.objects.filter(id__in=version_ids).update(valid_until=at)


def take_out(sources: Collection[Source], *, state: Source.State, actor: Actor) -> None:
    """Withdraw or block the sources, and record that in the ledger."""
    if not sources:
        return
    for source in sources:
        source.state = state
    insert_all(sources, or_update=("state", "blocked_digests", "suspended"))
    current = stop_serving([source.id for source in sources])
    action = ledger.Action.SOURCE_BLOCKED if state == Source.State.BLOCKED else ledger.Action.SOURCE_WITHDRAWN
    with ledger.new_page() as page:
        end_validity(current.values(), at=page.at)
        for source in sources:
            page.append(action, actor=actor.label, source=source.id, version=current.get(source.id))


def record_failures(versions: Collection[Version]) -> None:
    """Record in the ledger that these versions have just failed. Take every other lock first."""
    if not versions:
        return
    with ledger.new_page() as page:
        for version in versions:
            page.append(
                ledger.Action.VERSION_FAILED,
                actor=version.actor,
                source=version.source_id,
                version=version.id,
            )


def archive(passages: Collection[Passage], *, actor: Actor) -> int:
    """Archive the passages, and any source that is left with no live passage.

    Return the number of such sources.
    """
    by_source = _by_source((passage.source_id, passage.id) for passage in passages)
    periods = ArchivePeriod.objects.bulk_create(
        ArchivePeriod(passage=passage, since=timezone.now()) for passage in passages
    )
    _serve_current(by_source)
    in_use = Exists(Passage.objects.filter(source=OuterRef("id"), live=True))
    emptied = Source.objects.filter(~in_use, id__in=by_source).update(state=Source.State.ARCHIVED)
    with ledger.new_page() as page:
        ArchivePeriod.objects.filter(id__in=[period.id for period in periods]).update(since=page.at)
        for source_id, ids in by_source.items():
            page.append(ledger.Action.PASSAGES_ARCHIVED, actor=actor.label, source=source_id, passages=ids)
    return emptied


def unarchive(sources: Collection[Source], *, actor: Actor) -> None:
    periods = ArchivePeriod.objects.filter(passage__source__in=sources, until=None)
    rows = list(periods.values_list("id", "passage__source_id", "passage_id"))
    if not rows:
        return
    by_source = _by_source((source_id, passage_id) for _, source_id, passage_id in rows)
    ending = ArchivePeriod.objects.filter(id__in=[period_id for period_id, _, _ in rows])
    ending.update(until=timezone.now())
    _serve_current(by_source)
    Source.objects.filter(id__in=by_source, state=Source.State.ARCHIVED).update(state=Source.State.ACTIVE)
    for source in sources:
        if source.state == Source.State.ARCHIVED:
            source.state = Source.State.ACTIVE
    with ledger.new_page() as page:
        ending.update(until=page.at)
        for source_id, ids in by_source.items():
            page.append(ledger.Action.PASSAGES_RESTORED, actor=actor.label, source=source_id, passages=ids)


def restore_from_archive(source_ids: Collection[UUID], *, actor: Actor) -> None:
    """Bring back sources that a recall found in the archive. This function takes their locks itself."""
    with in_tenant(actor.tenant.id):
        unarchive(list(Source.objects.filter(id__in=lock_sources(source_ids))), actor=actor)


def _by_source(pairs: Iterable[tuple[UUID, UUID]]) -> dict[UUID, list[UUID]]:
    grouped = defaultdict(list)
    for source_id, passage_id in sorted(pairs):
        grouped[source_id].append(passage_id)
    return grouped


def _serve_current(source_ids: Collection[UUID]) -> None:
    current = Version.objects.filter(Version.CURRENT, source_id__in=source_ids)
    serve(list(current.values_list("id", flat=True)), of_sources=source_ids)
