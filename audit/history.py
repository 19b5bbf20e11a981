"""Show what memory held at a past time, and what changed between two times."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any
from uuid import UUID

from django.db.models import Case, Exists, OuterRef, Q, Value, When
from django.utils import timezone

from audit import diffs
from recall.models import ArchivePeriod, Chunk, Version
from recall.models.sources import versions_in_full
from recalld_core.digests import digest
from recalld_core.ledger import Action
from recalld_core.listing import Listing, between, matching
from recalld_core.models import LedgerEntry
from tenants.roles import Actor, Permission


class StateThen(StrEnum):
    ACTIVE = "active"
    ARCHIVED = "archived"
    EXPIRED = "expired"
    DEPRECATED = "deprecated"
    UNSERVED = "unserved"


class ChangeKind(StrEnum):
    ADDED = "added"
    REPLACED = "replaced"
    RESTORED = "restored"
    MOVED = "moved"
    WITHDRAWN = "withdrawn"
    BLOCKED = "blocked"
    ARCHIVED = "archived"
    UNARCHIVED = "unarchived"
    ERASED = "erased"
    CLEARED = "cleared"


_KINDS: dict[str, ChangeKind] = {
    Action.VERSION_PUBLISHED: ChangeKind.ADDED,
    Action.VERSION_RETIRED: ChangeKind.MOVED,
    Action.SOURCE_WITHDRAWN: ChangeKind.WITHDRAWN,
    Action.SOURCE_BLOCKED: ChangeKind.BLOCKED,
    Action.PASSAGES_ARCHIVED: ChangeKind.ARCHIVED,
    Action.PASSAGES_RESTORED: ChangeKind.UNARCHIVED,
    Action.SOURCE_ERASED: ChangeKind.ERASED,
    Action.TENANT_CLEARED: ChangeKind.CLEARED,
}


@dataclass(frozen=True, kw_only=True)
class Change:
    sequence: int
    at: datetime
    actor: str
    change: ChangeKind
    source_id: UUID | None
    before: Version | None
    """This version was valid just before the change. Like `after`, it is None once the source is erased."""
    after: Version | None

    @property
    def external_id(self) -> str | None:
        version = self.after or self.before
        return version.external_id if version else None

    @property
    def diff(self) -> str:
        return diffs.by_line(self.before.text if self.before else "", self.after.text if self.after else "")

    @property
    def changed_fields(self) -> list[str]:
        """Return the names of the fields that differ between the two versions."""
        if not (self.before and self.after):
            return []
        old, new = self.before.content.digest_fields(), self.after.content.digest_fields()
        return [name for name in old if digest({name: old[name]}) != digest({name: new[name]})]


def history(
    *,
    actor: Actor,
    at: datetime | None = None,
    contains: str | None = None,
    user_id: str | None = None,
    case_id: str | None = None,
    collection: str | None = None,
) -> Listing[Version]:
    """List the versions that were valid at a time, each with its `state_then`.

    Given `contains` and no time, list every version that ever held that text, each with its present state.
    """
    actor.require(Permission.HISTORY)
    moment = at or timezone.now()
    versions = matching(
        versions_in_full().annotate(state_then=_state_at(moment)),
        text__icontains=contains,
        scope__user__external_id=user_id,
        scope__case__external_id=case_id,
        collection=collection,
    )
    if contains and not at:
        return Listing(tables=[versions], key=("id",))
    return Listing(tables=[versions.filter(_valid_at(moment))], key=("valid_from", "id"))


def changes(*, actor: Actor, since: datetime | None = None, until: datetime | None = None) -> Listing[Change]:
    actor.require(Permission.HISTORY)
    entries = between(LedgerEntry.objects.filter(action__in=_KINDS), "at", since=since, until=until)
    return Listing(tables=[entries], key=("at", "sequence"), load=_changes_of)


def _valid_at(moment: datetime) -> Q:
    return Q(valid_from__lte=moment) & (Q(valid_until=None) | Q(valid_until__gt=moment))


def _state_at(moment: datetime) -> Case:
    periods = ArchivePeriod.objects.filter(
        Q(until=None) | Q(until__gt=moment), passage=OuterRef("passage"), since__lte=moment
    )
    in_search = Chunk.objects.filter(~Exists(periods), version=OuterRef("id"))
    return Case(
        When(valid_from=None, then=Value(StateThen.UNSERVED.value)),
        When(valid_until__lte=moment, then=Value(StateThen.DEPRECATED.value)),
        When(expires_at__lte=moment, then=Value(StateThen.EXPIRED.value)),
        When(Q(chunk_count__gt=0) & ~Exists(in_search), then=Value(StateThen.ARCHIVED.value)),
        default=Value(StateThen.ACTIVE.value),
    )


def _changes_of(entries: list[LedgerEntry]) -> list[Change]:
    source_ids = [UUID(entry.details["source"]) if "source" in entry.details else None for entry in entries]
    periods: defaultdict[UUID | None, list[Any]] = defaultdict(list)
    served = Version.objects.filter(
        source_id__in=list(filter(None, source_ids)), valid_from__isnull=False
    ).order_by("number")
    for period in served.values_list("source_id", "id", "valid_from", "valid_until", named=True):
        periods[period.source_id].append(period)
    sides = [_sides(entry, periods[source_id]) for entry, source_id in zip(entries, source_ids, strict=True)]
    versions = versions_in_full().in_bulk({side for _, *pair in sides for side in pair if side})
    return [
        Change(
            sequence=entry.sequence,
            at=entry.at,
            actor=entry.actor,
            change=kind,
            source_id=source_id,
            before=versions.get(before),
            after=versions.get(after),
        )
        for entry, source_id, (kind, before, after) in zip(entries, source_ids, sides, strict=True)
    ]


def _sides(entry: LedgerEntry, periods: list[Any]) -> tuple[ChangeKind, UUID | None, UUID | None]:
    """Return the kind of change that an entry made, and the ids of the versions valid before and after it."""
    at, kind = entry.at, _KINDS[entry.action]
    earlier = [period for period in periods if period.valid_from < at]
    before = next((p.id for p in earlier if p.valid_until is None or p.valid_until >= at), None)
    after = next(
        (p.id for p in periods if p.valid_from <= at and not (p.valid_until and p.valid_until <= at)), None
    )
    if kind is ChangeKind.ADDED and earlier:
        return ChangeKind.REPLACED if before else ChangeKind.RESTORED, earlier[-1].id, after
    return kind, before, after
