"""Finding and locking sources.

Every writer takes its locks in one order, so that none deadlock: the users and cases that it creates;
sources, by id; scopes; sessions; cases; and last the ledger's head.
"""

from collections.abc import Collection, Iterable, Sequence
from uuid import UUID

from django.db.models import QuerySet

from recall.actions.parties import Parties
from recall.actions.revising import Standing
from recall.drafts import DEFAULT_COLLECTION, OMITTED, Address, Draft
from recall.models import Source
from recall.queries.sources import get_source, latest_versions, versions_in_full
from tenants.bulk import insert_unless_taken
from tenants.roles import Actor

_Identity = tuple[str, str | None, UUID]


def lock_sources(source_ids: Iterable[UUID]) -> list[UUID]:
    """Those that were erased meanwhile are left out."""
    return list(_locking(source_ids).values_list("id", flat=True))


def lock_standings(source_ids: Iterable[UUID]) -> dict[UUID, Standing]:
    sources = {source.id: source for source in _locking(source_ids)}
    known = [source.id for source in sources.values() if source.latest]
    latest = {version.source_id: version for version in latest_versions().filter(source_id__in=known)}
    unread = [source_id for source_id, version in latest.items() if version.content.unread]
    read = versions_in_full().filter(source_id__in=unread, length__gt=0).order_by("source_id", "-number")
    last_read = {version.source_id: version for version in read.distinct("source_id")} if unread else {}
    return {key: Standing.of(source, latest.get(key), last_read.get(key)) for key, source in sources.items()}


def lock_visible(*, actor: Actor, source_id: UUID) -> Standing:
    standings = lock_standings([source_id])
    # After the lock, as its audience may just have changed.
    return standings[get_source(actor=actor, source_id=source_id).source_id]


def lock_by_external_id(
    drafts: Sequence[Draft], addresses: Sequence[Address], parties: Parties
) -> list[Standing]:
    """Each draft's source, known or new. Drafts with one `external_id` share one."""
    proposed = [_new_source(draft, parties.home(at)) for draft, at in zip(drafts, addresses, strict=True)]
    named = {_identity(source): source for source in reversed(proposed) if source.external_id}
    # Racing writers all insert; one row wins, and they queue on its lock.
    inserted = insert_unless_taken([named[key] for key in sorted(named)])
    taken = {key: source for key, source in named.items() if source.id not in inserted}
    standings = lock_standings(_holders(taken)) if taken else {}
    found = {key: Standing(source, None) for key, source in named.items() if key not in taken}
    found |= {_identity(standing.source): standing for standing in standings.values()}
    return [found.setdefault(_identity(source), Standing(source, None)) for source in proposed]


def _locking(source_ids: Iterable[UUID]) -> QuerySet[Source]:
    return Source.objects.filter(id__in=source_ids).order_by("id").select_for_update(no_key=True)


def _holders(identities: Collection[_Identity]) -> list[UUID]:
    collections, external_ids, homes = map(set, zip(*identities, strict=True))
    rivals = Source.objects.filter(collection__in=collections, external_id__in=external_ids, home__in=homes)
    return [source.id for source in rivals if _identity(source) in identities]


def _new_source(draft: Draft, home: UUID) -> Source:
    return Source(
        kind=Source.Kind.DOCUMENT if draft.turn is OMITTED else Source.Kind.TURN,
        collection=DEFAULT_COLLECTION if draft.collection is OMITTED else draft.collection,
        external_id=None if draft.external_id is OMITTED else draft.external_id,
        home=home,
    )


def _identity(source: Source) -> _Identity:
    return source.collection, source.external_id, source.home if source.external_id else source.id
