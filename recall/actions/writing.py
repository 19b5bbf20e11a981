"""Adding sources and changing them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import TypeVar
from uuid import UUID

from django.utils import timezone

from recall import audiences
from recall.actions.accepting import Accepted, accept
from recall.actions.archiving import unarchive
from recall.actions.inheriting import cited_by, read_recalls, with_inheritance
from recall.actions.locking import lock_by_external_id, lock_visible
from recall.actions.mending import mending_of
from recall.actions.parties import Parties
from recall.actions.revising import Revision, Standing
from recall.actions.storing import Written, store
from recall.drafts import DEFAULT_COLLECTION, OMITTED, Address, Content, Draft
from recall.models import NOBODY, Source, Version
from recall.queries.sources import latest_versions
from recalld_core.errors import Conflict, Forbidden, Problem
from recalld_core.idempotency import Idempotency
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
        found = zip(drafts, standings, strict=True)
        sources = [(draft, each.source) for draft, each in found if isinstance(each, Standing)]
        private_ids, restricted = _private_ids([source for _, source in sources]), _restricted_files(sources)
        recalls = read_recalls({recall_id for draft in drafts for recall_id in cited_by(draft)})

        def apply(item: tuple[Draft, Address, Standing | Conflict]) -> Revision:
            draft, address, standing = item
            if isinstance(standing, Conflict):
                raise standing
            source, earlier = standing.source, standing.content
            _check_identity(draft, source, private_ids)
            address = draft.address_over(earlier.address) if earlier else address
            draft = with_inheritance(draft, address=address, known=recalls, actor=actor)
            revision = standing.revise(draft, actor=actor, now=now)
            if revision.content and earlier:
                _check_date(
                    source, earlier, revision.content, given=draft.occurred_at is not OMITTED, now=now
                )
            elif revision.content and not address.audience and not draft.means_to_widen(address):
                _check_copy(revision.content, restricted[_file_name(draft), source.home], actor=actor)
            return revision

        revisions = _each(zip(drafts, addresses, standings, strict=True), apply, batch=batch)
        return accept(revisions, actor=actor, now=now, parties=parties)

    return store(revise, actor=actor, wait=wait, idempotency=idempotency)


def amend(*, actor: Actor, source_id: UUID, draft: Draft, wait: bool = True) -> Written:
    """Change the fields that the draft gives. This is the only way to move a source."""

    def revise() -> Accepted:
        standing = lock_visible(actor=actor, source_id=source_id)
        # Sending its text brings back a document that a key withdrew. Nothing else is brought back so.
        is_withdrawn_document = (standing.source.kind, standing.source.state) == (
            Source.Kind.DOCUMENT,
            Source.State.WITHDRAWN,
        )
        if draft.text is OMITTED or not is_withdrawn_document:
            standing.require_in_use()
        return _accept_one(standing, draft, actor=actor)

    return store(revise, actor=actor, wait=wait)[0]


def restore(*, actor: Actor, source_id: UUID, idempotency: Idempotency | None = None) -> Written:
    """Bring a source back. One that was withdrawn gets a new version, so its absence stays on record."""

    def revise() -> Accepted:
        standing = lock_visible(actor=actor, source_id=source_id)
        if standing.source.state == Source.State.BLOCKED:
            if not actor.may(Permission.REVIEW):
                raise Forbidden("A member blocked this source, so an app key cannot restore it.")
            standing.source.state, standing.source.blocked_digests = Source.State.WITHDRAWN, []
        accepted = _accept_one(standing, mending_of(standing), actor=actor)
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


def _file_name(draft: Draft) -> str | None:
    """A document goes by its id. An uploaded file that has none has its name as its title."""
    if draft.turn is not OMITTED:
        return None
    name = (
        draft.title
        if draft.external_id in (OMITTED, None) and draft.sha256 is not OMITTED
        else draft.external_id
    )
    return name if isinstance(name, str) else None


def _restricted_files(
    written: Sequence[tuple[Draft, Source]],
) -> dict[tuple[str | None, UUID], list[Version]]:
    """Find the documents, in any collection, that have an audience and the name and home of a new one."""
    new = [
        (name, source.home) for draft, source in written if not source.latest and (name := _file_name(draft))
    ]
    found = defaultdict[tuple[str | None, UUID], list[Version]](list)
    if not new:
        return found
    names, homes = map(set, zip(*new, strict=True))
    namesakes = Source.objects.filter(kind=Source.Kind.DOCUMENT, external_id__in=names, home__in=homes)
    if source_ids := [source_id for source_id, latest in namesakes.values_list("id", "latest") if latest]:
        for version in latest_versions().filter(source_id__in=source_ids).defer("text", "outline"):
            if version.scope.audience:
                found[version.external_id, version.source.home].append(version)
    return found


def _check_copy(content: Content, restricted: Sequence[Version], *, actor: Actor) -> None:
    """Refuse a new document without an audience that looks like a restricted one sent to the wrong place.

    Two collections that were both chosen may well hold different files of one name.
    """
    for version in restricted:
        if content.collection in (DEFAULT_COLLECTION, version.collection) or content.sha256 == version.sha256:
            audience = version.scope.audience
            may_know = actor.audiences is None or audiences.names_in(audience) <= actor.audiences
            where = f" in the collection {version.collection!r} is only for {audience!r}"
            raise Conflict.of_field(
                "audience",
                f"A document of this name{where if may_know else ' is restricted'}, and this has no "
                'audience. Give that collection to replace it, give an audience, or say "widen": true.',
                code="would_widen",
            )


def _check_date(source: Source, earlier: Content, content: Content, *, given: bool, now: datetime) -> None:
    """Refuse a write that is older than what is stored, if callers gave both dates."""
    if not given or (content.turn is not None and content.text == earlier.text):
        return
    stored = list(source.versions.order_by("-number").values_list("occurred_at", "accepted_at"))
    # A date that the service chose is the very moment at which it accepted one of the versions.
    chosen = {now, *(accepted_at for _, accepted_at in stored)}
    dates = (earlier.occurred_at, *(occurred_at for occurred_at, _ in stored))
    last_given = next((date for date in dates if date not in chosen), None)
    if last_given and content.occurred_at < last_given:
        raise Conflict.of_field(
            "occurred_at",
            f"A stored version is dated {last_given.isoformat()}, which is later. "
            f"To replace it all the same, PATCH /v1/sources/{source.id}.",
            code="older_than_stored",
        )
