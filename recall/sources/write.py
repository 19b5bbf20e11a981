"""Writing sources, in three steps.

1. Accept: one transaction stores the new versions as pending, with a job that will index them.
2. Index: the text is cut into chunks and embedded, outside any transaction.
3. Publish: one transaction stores the chunks and vectors, and makes the versions searchable.

If the caller waits and the text is short, this process runs steps 2 and 3 itself, and the job only stands by
in case the process dies. Otherwise a worker runs them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TypeVar
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from recall.embedders import EmbedderError
from recall.indexing import pipeline
from recall.models import NOBODY, Source, Version, scopes
from recall.models.scopes import ScopeKey
from recall.models.sources import DEFAULT_COLLECTION, FACT, KINDS, USER, Content, latest_versions
from recall.sources.accept import WriteRecord, accept
from recall.sources.drafts import OMITTED, Draft
from recall.sources.facts import lock_with_repeats
from recall.sources.inheritance import cited_by, read_recalls, with_inheritance
from recall.sources.locks import lock_by_external_id
from recall.sources.revise import LockedSource, Revision
from recall.sources.scopes import Owners
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.db.races import retry_if_overtaken
from recalld_core.errors import Conflict, Forbidden, NotFound, Problem, TooLarge
from recalld_core.idempotency import Idempotency, once
from recalld_core.models import Job
from tenants.roles import Actor, Permission

INLINE_REPLY_SECONDS = 2.0
"""A caller waits this long for a hosted embedder, and is then told `pending`."""

after_write: list[Callable[[Sequence[Draft], WriteRecord, Actor], None]] = []
"""Other apps add functions here, which run outside any transaction before a write answers."""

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
    warnings: list[str]


def write(
    *,
    actor: Actor,
    drafts: Sequence[Draft],
    wait: bool = True,
    batch: str | None = None,
    idempotency: Idempotency | None = None,
) -> list[Written]:
    """Accept all the drafts or none, then index and publish them, and return the outcome of each.

    `batch` is the name of the request's list, by which an error points to each faulty draft.
    """
    actor.require(Permission.WRITE)

    def attempt() -> WriteRecord:
        with in_tenant(actor.tenant.id):
            return once(
                actor, idempotency, partial(_accept_drafts, drafts, actor=actor, wait=wait, batch=batch)
            )

    record = retry_if_overtaken(attempt)
    index_and_publish(record, actor=actor)
    for hook in after_write:
        hook(drafts, record, actor)
    return report(record, actor=actor)


def amend(*, actor: Actor, source_id: UUID, draft: Draft, wait: bool = True) -> Written:
    """Change the fields that the draft gives. This is the only way to move a source."""
    actor.require(Permission.WRITE)
    with in_tenant(actor.tenant.id):
        locked, repeats = lock_with_repeats(actor=actor, source_id=source_id)
        if actor.user_id is not None:
            _check_own_correction(locked, draft)
        # Sending its text brings back a document that a key withdrew. Anything else needs a restore.
        can_return = locked.source.rules.editable and locked.source.state == Source.State.WITHDRAWN
        if draft.text is OMITTED or not can_return:
            locked.require_in_use()
        now = timezone.now()
        revisions = [locked.revise(draft, actor=actor, now=now)]
        if revisions[0].content:
            # A fact is listed once however often it was said, so its repeats are corrected with it.
            correction = Draft(text=draft.text, category=draft.category)
            revisions += [repeat.revise(correction, actor=actor, now=now) for repeat in repeats]
        record = accept(revisions, actor=actor, now=now, wait=wait)
    index_and_publish(record, actor=actor)
    return report(record, actor=actor)[0]


def _check_own_correction(locked: LockedSource, draft: Draft) -> None:
    """Let a user correct their facts and their own words, but not what the product said or wrote."""
    if not locked.content or locked.content.role not in (USER, FACT):
        raise Forbidden("A user token may correct only facts and the user's own turns.")
    if draft != Draft(text=draft.text, category=draft.category, expected_version=draft.expected_version):
        raise Forbidden("A user token may change only a text, and the category of a fact.")
    if isinstance(draft.text, str) and len(draft.text) > settings.LIMITS.query_chars:
        raise TooLarge.of_field("text", f"A user token may send {settings.LIMITS.query_chars:,} characters.")


def index_and_publish(record: WriteRecord, *, actor: Actor) -> None:
    """Finish an accepted write in this process, unless it was left to a worker or the embedder fails."""
    pending = [UUID(item["version"]) for item in record["items"] if item["pending"]]
    pending += map(UUID, record.get("facts", ()))
    if not pending or not record["inline"]:
        return
    standby = Job.objects.filter(id=record["job"]) if record["job"] else Job.objects.none()
    try:
        pipeline.finish(tenant_id=actor.tenant.id, version_ids=pending, seconds=INLINE_REPLY_SECONDS)
    except EmbedderError:
        jobs.hasten(standby)
    else:
        # A job that a worker has taken must stay, because other writes may have been merged into it.
        standby.filter(status=Job.Status.QUEUED).delete()


def report(record: WriteRecord, *, actor: Actor) -> list[Written]:
    """Return the present status of each version in an accepted write."""
    shown = ("id", "source_id", "external_id", "number", "status", "error", "chunk_count", "sha256")
    with in_tenant(actor.tenant.id):
        rows = Version.objects.filter(id__in=[item["version"] for item in record["items"]])
        versions = {str(row.id): row for row in rows.values_list(*shown, "warnings", named=True)}
    written = []
    for item in record["items"]:
        version = versions.get(item["version"])
        if version is None:
            raise NotFound("This write was stored, and has since been erased.", code="erased")
        # A queued write answers `pending` however quick the worker is, and so does its replay.
        status = Version.Status.PENDING if item["pending"] and not record["inline"] else version.status
        written.append(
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
                warnings=version.warnings,
            )
        )
    return written


def _accept_drafts(drafts: Sequence[Draft], *, actor: Actor, wait: bool, batch: str | None) -> WriteRecord:
    """Lock the source that each draft names, check and apply the drafts, and accept the revisions."""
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
            _check_date(source, earlier, revision.content, given=draft.occurred_at is not OMITTED, now=now)
        elif revision.content and not address.audience and not draft.means_to_widen(address):
            _check_duplicate(revision.content, restricted[_file_name(draft), source.home], actor=actor)
        return revision

    revisions = _each(zip(drafts, addresses, locked_sources, strict=True), apply, batch=batch)
    return accept(revisions, actor=actor, now=now, wait=wait, owners=owners)


def _each(
    items: Iterable[_Input], step: Callable[[_Input], _Outcome], *, batch: str | None
) -> list[_Outcome]:
    """Apply `step` to every item.

    In a batch it goes on after a fault, so that the error names all the faults.
    """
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
    """Return the collection and external id of each new shared source whose id a user or case also uses."""
    new = [source for source in sources if source.home == NOBODY and source.external_id and not source.latest]
    if not new:
        return set()
    stored = Source.objects.exclude(home=NOBODY).filter(
        collection__in={source.collection for source in new},
        external_id__in={source.external_id for source in new},
    )
    return set(stored.values_list("collection", "external_id").distinct())


def _check_identity(draft: Draft, source: Source, private_ids: set[tuple[str, str | None]]) -> None:
    if draft.kind != source.kind:
        raise Conflict.of_field("external_id", f"A {source.kind} has this id.", code="external_id_taken")
    newly_shared = source.home == NOBODY and not source.latest and not draft.shared
    if newly_shared and (source.collection, source.external_id) in private_ids:
        raise Conflict.of_field(
            "external_id",
            'A user or a case has a source with this id. Give its user_id or case_id, or say "shared": true.',
            code="would_be_shared",
        )


def _file_name(draft: Draft) -> str | None:
    """Return a document's name, which is its external id, or the title of an uploaded file that has no id."""
    if not KINDS[draft.kind].named_like_a_file:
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
    """Find the restricted documents, in any collection, that have the name and owner of a new document."""
    new = [
        (name, source.home) for draft, source in written if not source.latest and (name := _file_name(draft))
    ]
    found = defaultdict[tuple[str | None, UUID], list[Version]](list)
    if not new:
        return found
    names, homes = map(set, zip(*new, strict=True))
    kinds = {draft.kind for draft, _ in written if _file_name(draft)}
    namesakes = Source.objects.filter(kind__in=kinds, external_id__in=names, home__in=homes)
    if source_ids := [source_id for source_id, latest in namesakes.values_list("id", "latest") if latest]:
        for version in latest_versions().filter(source_id__in=source_ids).defer("text", "outline"):
            if version.scope.audience:
                found[version.external_id, version.source.home].append(version)
    return found


def _check_duplicate(content: Content, restricted: Sequence[Version], *, actor: Actor) -> None:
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
    if not given or (not source.rules.editable and content.text == earlier.text):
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
