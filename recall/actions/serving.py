"""Which passages search sees, and which versions are valid. Callers hold the sources' locks."""

from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from django.db.models import Exists, F, OuterRef

from recall.models import ArchivePeriod, Chunk, Passage, Posting, Vector, Version


def serve(version_ids: Collection[UUID], *, of_sources: Collection[UUID]) -> None:
    """Of these sources' passages, make live just the unarchived ones that stand in these versions."""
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
    """Take the sources out of search and cancel what they have pending.

    Gives each one's current version, for `end_validity` once the ledger has stamped the time.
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
