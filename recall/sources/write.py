"""The course of every write.

It is accepted in one transaction, together with a job that will index it. If the caller waits and the
text is short, this process then does the job's work itself, and the job is only there in case it dies.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypedDict, TypeVar
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from recall.embedders import EmbedderError
from recall.indexing import pipeline
from recall.indexing.backlog import queue_indexing, queue_standby
from recall.indexing.parse import queue_parsing
from recall.models import NOBODY, Source, Version, scopes
from recall.models.scopes import ScopeKey
from recall.models.sources import DEFAULT_COLLECTION, Content, latest_versions
from recall.sources.accept import Accepted, accept
from recall.sources.drafts import OMITTED, Draft
from recall.sources.inheritance import cited_by, read_recalls, with_inheritance
from recall.sources.locks import lock_by_external_id, lock_visible
from recall.sources.revise import LockedSource, Revision
from recall.sources.scopes import Owners
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict, NotFound, Problem
from recalld_core.idempotency import Idempotency, once
from recalld_core.models import Job
from tenants.roles import Actor, Permission

TIME_TO_INDEX_INLINE = timedelta(seconds=15)
INLINE_REPLY_SECONDS = 2.0
"""A caller waits this long for a hosted embedder, and is then told `pending`."""

_Input = TypeVar("_Input")
_Outcome = TypeVar("_Outcome")


@dataclass(frozen=True, kw_only=True)
class Written:
    id: UUID
    external_id: str | None
    version: int
    version_id: UUID
    created: bool
    changed: bool
    status: str
    error: str | None
    state: str
    chunks: int
    sha256: str


class _Item(TypedDict):
    version: str
    created: bool
    changed: bool
    state: str
    pending: bool


class _Acceptance(TypedDict):
    """What an idempotency record keeps of a write."""

    items: list[_Item]
    inline: bool
    job: str | None


def store(
    revise: Callable[[], Accepted],
    *,
    actor: Actor,
    wait: bool,
    idempotency: Idempotency | None = None,
) -> list[Written]:
    actor.require(Permission.WRITE)
    with in_tenant(actor.tenant.id):
        acceptance = once(actor, idempotency, lambda: _queue(revise(), actor=actor, wait=wait))
    pending = [UUID(item["version"]) for item in acceptance["items"] if item["pending"]]
    if pending and acceptance["inline"]:
        standby = Job.objects.filter(id=acceptance["job"]) if acceptance["job"] else Job.objects.none()
        try:
            pipeline.finish(tenant_id=actor.tenant.id, version_ids=pending, seconds=INLINE_REPLY_SECONDS)
        except EmbedderError:
            jobs.hasten(standby)
        else:
            standby.filter(status=Job.Status.QUEUED).delete()  # once taken, it may hold others' writes
    with in_tenant(actor.tenant.id):
        return _report(acceptance)


def _queue(accepted: Accepted, *, actor: Actor, wait: bool) -> _Acceptance:
    revisions, versions = accepted.revisions, _latest_versions(accepted)
    pending = {version for version in versions if version.status == Version.Status.PENDING}
    small = sum(version.length for version in pending) <= settings.LIMITS.inline_chars

    job, new = None, []
    for version, revision in zip(versions, revisions, strict=True):
        if revision.content and revision.content.unread:
            queue_parsing(version, actor=actor)
        elif revision.content:
            new.append(version)
    if new and wait and small:
        job = queue_standby(new, actor=actor, after=TIME_TO_INDEX_INLINE)
    else:
        queue_indexing(new, actor=actor)
    items = [
        _Item(
            version=str(version.id),
            created=revision.number == 1 and revision.content is not None,
            changed=revision.content is not None or revision.repinned,
            state=revision.source.state,
            pending=version in pending,
        )
        for version, revision in zip(versions, revisions, strict=True)
    ]
    return _Acceptance(items=items, inline=wait and small, job=str(job.id) if job else None)


def _latest_versions(accepted: Accepted) -> list[Version]:
    """For each revision the version that it made, or else the one that it left as it was."""
    versions = list(accepted.versions)
    if unchanged := [revision for revision in accepted.revisions if not revision.content]:
        versions += Version.objects.only("source_id", "number", "status", "length").filter(
            source_id__in={revision.source.id for revision in unchanged},
            number__in={revision.number for revision in unchanged},
        )
    by_number = {(version.source_id, version.number): version for version in versions}
    return [by_number[revision.source.id, revision.number] for revision in accepted.revisions]


def _report(acceptance: _Acceptance) -> list[Written]:
    shown = ("id", "source_id", "external_id", "number", "status", "error", "chunk_count", "sha256")
    rows = Version.objects.filter(id__in=[item["version"] for item in acceptance["items"]])
    versions = {str(row.id): row for row in rows.values_list(*shown, named=True)}
    report = []
    for item in acceptance["items"]:
        version = versions.get(item["version"])
        if version is None:
            raise NotFound("This write was stored, and has since been erased.", code="erased")
        # A queued write answers `pending` however quick the worker is, and so does its replay.
        status = Version.Status.PENDING if item["pending"] and not acceptance["inline"] else version.status
        report.append(
            Written(
                id=version.source_id,
                external_id=version.external_id,
                version=version.number,
                version_id=version.id,
                created=item["created"],
                changed=item["changed"],
                status=status,
                error=version.error or None if status != Version.Status.READY else None,
                state=item["state"],
                chunks=version.chunk_count or 0 if status == Version.Status.READY else 0,
                sha256=version.sha256,
            )
        )
    return report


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
        addresses = _each(drafts, lambda draft: draft.address_over(ScopeKey()), batch=batch)
        owners = Owners.of(addresses)
        locked_sources = lock_by_external_id(drafts, addresses, owners)
        found = zip(drafts, locked_sources, strict=True)
        sources = [(draft, each.source) for draft, each in found if isinstance(each, LockedSource)]
        private_ids, restricted = _private_ids([source for _, source in sources]), _restricted_files(sources)
        recalls = read_recalls({recall_id for draft in drafts for recall_id in cited_by(draft)})

        def apply(item: tuple[Draft, ScopeKey, LockedSource | Conflict]) -> Revision:
            draft, address, locked = item
            if isinstance(locked, Conflict):
                raise locked
            source, earlier = locked.source, locked.content
            _check_identity(draft, source, private_ids)
            address = draft.address_over(earlier.address) if earlier else address
            draft = with_inheritance(draft, address=address, known=recalls, actor=actor)
            revision = locked.revise(draft, actor=actor, now=now)
            if revision.content and earlier:
                _check_date(
                    source, earlier, revision.content, given=draft.occurred_at is not OMITTED, now=now
                )
            elif revision.content and not address.audience and not draft.means_to_widen(address):
                _check_copy(revision.content, restricted[_file_name(draft), source.home], actor=actor)
            return revision

        revisions = _each(zip(drafts, addresses, locked_sources, strict=True), apply, batch=batch)
        return accept(revisions, actor=actor, now=now, owners=owners)

    return store(revise, actor=actor, wait=wait, idempotency=idempotency)


def amend(*, actor: Actor, source_id: UUID, draft: Draft, wait: bool = True) -> Written:
    """Change the fields that the draft gives. This is the only way to move a source."""

    def revise() -> Accepted:
        locked = lock_visible(actor=actor, source_id=source_id)
        # Sending its text brings back a document that a key withdrew. Nothing else is brought back so.
        is_withdrawn_document = (locked.source.kind, locked.source.state) == (
            Source.Kind.DOCUMENT,
            Source.State.WITHDRAWN,
        )
        if draft.text is OMITTED or not is_withdrawn_document:
            locked.require_in_use()
        return _accept_one(locked, draft, actor=actor)

    return store(revise, actor=actor, wait=wait)[0]


def _accept_one(locked: LockedSource, draft: Draft, *, actor: Actor) -> Accepted:
    now = timezone.now()
    return accept([locked.revise(draft, actor=actor, now=now)], actor=actor, now=now)


def _each(
    items: Iterable[_Input], step: Callable[[_Input], _Outcome], *, batch: str | None
) -> list[_Outcome]:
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
            may_know = actor.audiences is None or scopes.names_in(audience) <= actor.audiences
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
