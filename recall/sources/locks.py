"""Find and lock the sources that a write changes.

To avoid deadlocks, every writer takes its locks in the same order: the users and cases that it creates,
sources by id, scopes, sessions, cases, and last the ledger's head.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Q

from recall.indexing.serving import select_locked
from recall.models import Session, Source
from recall.models.scopes import ScopeKey
from recall.models.sources import DEFAULT_COLLECTION, USER, latest_versions, versions_in_full
from recall.sources.drafts import OMITTED, Draft
from recall.sources.queries import get_source
from recall.sources.revise import LockedSource
from recall.sources.scopes import Owners
from recalld_core.db.sql import insert_all
from recalld_core.errors import Conflict
from tenants.roles import Actor

_Identity = tuple[str, str | None, UUID, str]
"""A source is identified by its collection, external id, home and namespace."""


@dataclass(frozen=True)
class _Namesake:
    """A stored source with a draft's external id, in the draft's collection and home."""

    source: Source
    user_id: str | None
    session_id: str | None
    role: str


def lock_with_content(source_ids: Iterable[UUID]) -> dict[UUID, LockedSource]:
    sources = {source.id: source for source in select_locked(source_ids)}
    known = [source.id for source in sources.values() if source.latest]
    latest = {version.source_id: version for version in latest_versions().filter(source_id__in=known)}
    unread = [source_id for source_id, version in latest.items() if version.content.unread]
    read = versions_in_full().filter(source_id__in=unread, length__gt=0).order_by("source_id", "-number")
    last_read = {version.source_id: version for version in read.distinct("source_id")} if unread else {}
    return {
        key: LockedSource.of(source, latest.get(key), last_read.get(key)) for key, source in sources.items()
    }


def lock_visible(*, actor: Actor, source_id: UUID) -> LockedSource:
    locked_sources = lock_with_content([source_id])
    # Visibility is checked after locking, because the source's audience may just have changed.
    return locked_sources[get_source(actor=actor, source_id=source_id).source_id]


def lock_by_external_id(
    drafts: Sequence[Draft], addresses: Sequence[ScopeKey], owners: Owners
) -> list[LockedSource | Conflict]:
    """Return each draft's source, known or new, or the refusal of a draft that could mean several.

    Drafts with one `external_id`, user and session share one source.
    """
    proposed = [_new_source(draft, at, owners) for draft, at in zip(drafts, addresses, strict=True)]
    meant = _sources_meant(drafts, proposed)
    sources = [each for each in meant if isinstance(each, Source) and each.external_id]
    stored = {source.id for source in sources if source.latest}
    new = {_identity(source): source for source in reversed(sources) if not source.latest}
    # Concurrent writers all try to insert. One row wins, and the other writers wait for its lock.
    inserted = insert_all([new[key] for key in sorted(new)], ignore_conflicts=True)
    lost = {key for key, source in new.items() if source.id not in inserted}
    stored |= {source.id for source in _rivals(lost) if _identity(source) in lost}
    found = {key: LockedSource(source, None) for key, source in new.items() if key not in lost}
    found |= {_identity(each.source): each for each in (lock_with_content(stored) if stored else {}).values()}

    def locked(source: Source, fresh: Source) -> LockedSource:
        """Return the locked source, or a new one if it was moved or erased before it was locked."""
        return found.get(_identity(source)) or found.setdefault(_identity(fresh), LockedSource(fresh, None))

    return [
        locked(each, fresh) if isinstance(each, Source) else each
        for each, fresh in zip(meant, proposed, strict=True)
    ]


def _sources_meant(drafts: Sequence[Draft], proposed: Sequence[Source]) -> list[Source | Conflict]:
    """Return for each draft the stored source that it revises, or else the proposed one."""
    named = {_identity(source) for source in proposed if source.external_id}
    # A chat product may have an `m1` in each of a user's sessions, and only one of them can be meant.
    precise = all(draft.session_id and isinstance(draft.user_id, str) for draft in drafts)
    rivals = {_identity(source): source for source in _rivals(named, other_namespaces=not precise)}
    unsettled = {key[:3] for key in named - rivals.keys()}
    namesakes = defaultdict(list)
    if others := [source.id for key, source in rivals.items() if key[:3] in unsettled]:
        for version in latest_versions().filter(source_id__in=others).defer("text", "outline", "turn"):
            source, user_id = version.source, version.scope.address.user_id
            session_id = source.session.external_id if source.session else None
            namesakes[_identity(source)[:3]].append(_Namesake(source, user_id, session_id, version.role))
    pairs = list(zip(drafts, proposed, strict=True))
    rivals |= _turns_in_other_collections([pair for pair in pairs if _identity(pair[1]) not in rivals])
    return [
        rivals.get(_identity(source)) or _among(namesakes[_identity(source)[:3]], draft, source)
        for draft, source in pairs
    ]


def _turns_in_other_collections(pairs: Sequence[tuple[Draft, Source]]) -> dict[_Identity, Source]:
    """Return the turn that each draft with no collection means, by the identity of its proposed source.

    Only a session makes that certain. Without one, two collections may each number a user's turns from 1.
    """
    unplaced = [
        (draft.session_id, source)
        for draft, source in pairs
        if draft.session_id and source.external_id and draft.collection is OMITTED
    ]
    if not unplaced:
        return {}
    wanted = {_identity(source) for _, source in unplaced}
    homes = {source.home for _, source in unplaced}
    sessions = Session.objects.filter(
        Q(user__in=homes) | Q(case__in=homes), external_id__in={session_id for session_id, _ in unplaced}
    )
    turns = Source.objects.filter(session__in=sessions, external_id__in={key[1] for key in wanted})
    found = defaultdict(list)
    for turn in turns:
        found[(DEFAULT_COLLECTION, *_identity(turn)[1:])].append(turn)
    return {key: found[key][0] for key in wanted if len(found[key]) == 1}


def _among(namesakes: Sequence[_Namesake], draft: Draft, proposed: Source) -> Source | Conflict:
    """Choose the stored source that a draft means, from those with its external id.

    A source of another user or session is never chosen. A user or session that the draft leaves out matches
    any.
    """
    user_id = None if draft.user_id is OMITTED else draft.user_id
    alike = [each for each in namesakes if each.source.kind == proposed.kind]
    exact = [each for each in alike if (each.user_id, each.session_id) == (user_id, draft.session_id)]
    possible = exact[:1] or [
        each
        for each in alike
        # A user's turn without a user id is an anonymous visitor's, so it never corrects a named user's turn.
        if (user_id == each.user_id or (user_id is None and draft.role != USER))
        and draft.session_id in (None, each.session_id)
        and draft.role in (OMITTED, each.role)
    ]
    if len(possible) > 1:
        return Conflict.of_field(
            "external_id",
            "Several users or sessions have this id. Give the user_id and session_id that you mean.",
            code="ambiguous_external_id",
        )
    # A source of another kind is returned so that the write is refused.
    chosen = possible or [each for each in namesakes if each.source.kind != proposed.kind]
    return chosen[0].source if chosen else proposed


def _rivals(identities: Collection[_Identity], *, other_namespaces: bool = False) -> list[Source]:
    """Return the stored sources that may have these identities.

    The empty namespace always matches, because older sources of any user or session were stored with it.
    """
    if not identities:
        return []
    collections, external_ids, homes, namespaces = map(set, zip(*identities, strict=True))
    rivals = Source.objects.filter(collection__in=collections, external_id__in=external_ids, home__in=homes)
    return list(rivals if other_namespaces else rivals.filter(namespace__in={"", *namespaces}))


def _new_source(draft: Draft, address: ScopeKey, owners: Owners) -> Source:
    return Source(
        kind=draft.kind,
        collection=DEFAULT_COLLECTION if draft.collection is OMITTED else draft.collection,
        external_id=None if draft.external_id is OMITTED else draft.external_id,
        home=owners.home(address),
        namespace=owners.namespace(address, kind=draft.kind, session_id=draft.session_id),
    )


def _identity(source: Source) -> _Identity:
    home = source.home if source.external_id else source.id
    return source.collection, source.external_id, home, source.namespace
