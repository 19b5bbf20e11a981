"""Adding sources and changing them."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar
from uuid import UUID

from django.utils import timezone

from recall import turns
from recall.actions.accepting import Accepted, accept
from recall.actions.archiving import unarchive
from recall.actions.locking import lock_by_external_id, lock_visible
from recall.actions.parties import Parties
from recall.actions.revising import Revision, Standing
from recall.actions.storing import Written, store
from recall.drafts import OMITTED, Address, Draft
from recall.models import NOBODY, Receipt, Source
from tenants.errors import Conflict, Forbidden, Invalid, Problem
from tenants.idempotency import Idempotency
from tenants.roles import Actor, Permission

_Item = TypeVar("_Item")
_Outcome = TypeVar("_Outcome")


def write(
    *,
    actor: Actor,
    drafts: Sequence[Draft],
    wait: bool = True,
    batch: str | None = None,
    idempotency: Idempotency | None = None,
) -> list[Written]:
    """Store all the drafts or none. An error names each faulty one by its place in `batch`."""

    def revise() -> Accepted:
        now = timezone.now()
        addresses = _each(drafts, lambda draft: draft.address_over(Address()), batch=batch)
        parties = Parties.of(addresses)
        standings = lock_by_external_id(drafts, addresses, parties)
        private_ids = _private_ids([standing.source for standing in standings])
        known_recalls = _known_recalls(drafts)

        def apply(pair: tuple[Draft, Standing]) -> Revision:
            draft, standing = pair
            _check_identity(draft, standing.source, private_ids)
            _check_citations(draft, known_recalls)
            return standing.revise(draft, actor=actor, now=now)

        revisions = _each(zip(drafts, standings, strict=True), apply, batch=batch)
        return accept(revisions, actor=actor, now=now, parties=parties)

    return store(revise, actor=actor, wait=wait, idempotency=idempotency)


def amend(*, actor: Actor, source_id: UUID, draft: Draft, wait: bool = True) -> Written:
    """Change the fields that the draft gives. This is the only way to move a source."""

    def revise() -> Accepted:
        standing = lock_visible(actor=actor, source_id=source_id)
        if standing.source.state in Source.OUT_OF_USE and draft.text is OMITTED:
            raise Conflict(f"This source is {standing.source.state}: restore it first.", code="out_of_use")
        return _accept_one(standing, draft, actor=actor)

    return store(revise, actor=actor, wait=wait)[0]


def restore(*, actor: Actor, source_id: UUID, idempotency: Idempotency | None = None) -> Written:
    """Bring a source back. One that was withdrawn gets a new version, so its absence stays on record."""

    def revise() -> Accepted:
        standing = lock_visible(actor=actor, source_id=source_id)
        if standing.source.state == Source.State.BLOCKED:
            if not actor.may(Permission.REVIEW):
                raise Forbidden("A member blocked this source, so an app key cannot restore it.")
            standing.source.blocked_digests = []
        accepted = _accept_one(standing, Draft(), actor=actor)
        unarchive([standing.source], actor=actor)
        return accepted

    return store(revise, actor=actor, wait=True, idempotency=idempotency)[0]


def _accept_one(standing: Standing, draft: Draft, *, actor: Actor) -> Accepted:
    now = timezone.now()
    return accept([standing.revise(draft, actor=actor, now=now)], actor=actor, now=now)


def _each(items: Iterable[_Item], step: Callable[[_Item], _Outcome], *, batch: str | None) -> list[_Outcome]:
    """Go on past a faulty item, so that the refusal names them all."""
    outcomes, faults = [], {}
    for index, item in enumerate(items):
        try:
            outcomes.append(step(item))
        except Problem as fault:
            if batch is None:
                raise
            faults[index] = fault
    if batch and faults:
        raise Problem.of_items(batch, faults)
    return outcomes


def _private_ids(sources: Sequence[Source]) -> set[tuple[str, str | None]]:
    """Of the new shared sources' ids, those that some user or case has already, or gets in this batch."""
    new = [source for source in sources if source.home == NOBODY and source.external_id and not source.latest]
    if not new:
        return set()
    stored = Source.objects.exclude(home=NOBODY).filter(
        collection__in={source.collection for source in new},
        external_id__in={source.external_id for source in new},
    )
    return set(stored.values_list("collection", "external_id").distinct())


def _check_identity(draft: Draft, source: Source, private_ids: set[tuple[str, str | None]]) -> None:
    if (draft.turn is OMITTED) != (source.kind == Source.Kind.DOCUMENT):
        raise Conflict.of_field("external_id", f"A {source.kind} has this id.", code="external_id_taken")
    newly_shared = source.home == NOBODY and not source.latest and not draft.shared
    if newly_shared and (source.collection, source.external_id) in private_ids:
        raise Conflict.of_field(
            "external_id",
            'A user or a case has a source with this id. Give its user_id or case_id, or say "shared": true.',
            code="would_be_shared",
        )


def _cited(draft: Draft) -> set[UUID]:
    return set() if draft.turn is OMITTED else turns.cited_recalls(draft.turn)


def _known_recalls(drafts: Sequence[Draft]) -> set[UUID]:
    cited = {recall_id for draft in drafts for recall_id in _cited(draft)}
    return set(Receipt.objects.filter(id__in=cited).values_list("id", flat=True)) if cited else set()


def _check_citations(draft: Draft, known_recalls: set[UUID]) -> None:
    if unknown := _cited(draft) - known_recalls:
        raise Invalid.of_field("recall_ids", f"There is no recall {min(unknown)}.")
