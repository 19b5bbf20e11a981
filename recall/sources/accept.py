"""The first step of a write, which stores pending versions. Once it commits, the write cannot be lost."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NotRequired, TypedDict

from django.conf import settings
from django.db import IntegrityError
from django.db.models import BigIntegerField, F, Func, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone
from psycopg.errors import UniqueViolation

from recall.digests import version_digest
from recall.indexing import serving
from recall.indexing.backlog import queue_indexing, queue_standby
from recall.indexing.parse import queue_parsing
from recall.indexing.serving import unarchive
from recall.models import Case, Citation, Session, Source, Upload, Version
from recall.models.scopes import ScopeKey
from recall.models.sources import Content
from recall.sources import derived, turns
from recall.sources.facts import follow
from recall.sources.revise import Revision
from recall.sources.scopes import Owners
from recalld_core import ledger
from recalld_core.db import sql
from recalld_core.db.models import new_id
from recalld_core.db.sql import insert_all
from recalld_core.digests import new_salt
from recalld_core.errors import Conflict, TooLarge
from recalld_core.ledger import Action
from tenants.models import StorageTally, Tenant
from tenants.roles import Actor

RECOUNT_AFTER = timedelta(hours=1)
"""Storage is recounted after this long, to include imports and the text of files that were parsed later."""

BYTES_FOR_EACH_VERSION = 1024
"""Each version is charged this much for its rows and ledger entries, so that very short texts are not free.
"""


TIME_TO_INDEX_INLINE = timedelta(seconds=15)
"""A standby job becomes due after this long, in case the process that accepted the write has died."""

_CHANGEABLE = (
    *("collection", "external_id", "home", "namespace", "session_id", "position", "in_former_session"),
    *("latest", "state", "pinned", "blocked_digests", "category", "suspended"),
)


class RecordedVersion(TypedDict):
    version: str
    created: bool
    changed: bool
    state: str
    pending: bool


class WriteRecord(TypedDict):
    """The outcome of accepting a write. Idempotency records store it as JSON, so its keys must not change."""

    items: list[RecordedVersion]
    inline: bool
    job: str | None
    facts: NotRequired[list[str]]
    """The pending versions of facts that followed their turns."""


def accept(
    revisions: Sequence[Revision], *, actor: Actor, now: datetime, wait: bool, owners: Owners | None = None
) -> WriteRecord:
    """Store the revisions as pending versions, and queue the jobs that will parse and index them.

    Call it in the transaction that locked the sources. Passing `owners` saves looking them up again.
    """
    following = follow(revisions)
    stored = _store_versions([*revisions, *following.revisions], actor=actor, now=now, owners=owners)
    serving.take_out(following.ending, state=Source.State.WITHDRAWN, actor=actor)
    derived.hooks.turns_written([each for each in stored if each.source.rules.conversational], actor)
    derived.make_again(following.ending, actor=actor)
    followers = {each.source.id for each in following.revisions}
    serving.stop_serving(
        [each.source.id for each in following.revisions if each.source.state in Source.OUT_OF_USE]
    )
    facts = [v for v in stored if v.source_id in followers and v.source.state not in Source.OUT_OF_USE]
    latest = list(zip(revisions, _latest_versions(revisions, stored), strict=True))
    pending = {version for _, version in latest if version.status == Version.Status.PENDING}
    inline = wait and sum(version.length for version in pending) <= settings.LIMITS.inline_chars

    job, to_index = None, list(facts)
    for revision, version in latest:
        if revision.reread:
            Version.objects.filter(id=version.id).update(**revision.reread.reading())
        if revision.content and revision.content.unread:
            queue_parsing(version, actor=actor)
        elif revision.content:
            to_index.append(version)
    if to_index and inline:
        job = queue_standby(to_index, actor=actor, after=TIME_TO_INDEX_INLINE)
    else:
        queue_indexing(to_index, actor=actor)
    items = [
        RecordedVersion(
            version=str(version.id),
            created=revision.number == 1 and revision.content is not None,
            changed=revision.content is not None or revision.repinned,
            state=revision.source.state,
            pending=version in pending,
        )
        for revision, version in latest
    ]
    record = WriteRecord(items=items, inline=inline, job=str(job.id) if job else None)
    if facts:
        record["facts"] = [str(version.id) for version in facts]
    return record


def charge(tenant: Tenant, versions: Sequence[Version]) -> None:
    """Count newly inserted versions against the tenant's storage limit, and refuse them if they exceed it.

    Call it inside `ledger.new_page()`, whose lock makes the tenant's writers take turns. The tally only
    grows, and it is recounted before any refusal, so code that deletes need not update it.
    """
    limit = tenant.storage_limit
    if not limit or not versions:
        return
    added, now = stored_bytes(of=versions), timezone.now()
    roomy = StorageTally.objects.filter(
        tenant=tenant, counted_at__gt=now - RECOUNT_AFTER, bytes__lte=limit - added
    )
    if roomy.update(bytes=F("bytes") + added):
        return
    total = stored_bytes()
    if total > limit:
        raise TooLarge(
            f"This write would bring the tenant to {total:,} bytes, and its limit is {limit:,}. Nothing of "
            "it was stored. Erase what is no longer needed, or ask the administrator for more room.",
            code="storage_limit",
        )
    StorageTally.objects.update_or_create(tenant=tenant, defaults={"bytes": total, "counted_at": now})


def stored_bytes(*, of: Sequence[Version] | None = None) -> int:
    """Return the size of all versions and waiting files, or of only `of`. No large value is decompressed."""
    versions, uploads = Version.objects.all(), Upload.objects.all()
    if of is not None:
        versions = versions.filter(id__in=[version.id for version in of])
        uploads = uploads.filter(source__in=[version.source_id for version in of])
    texts = [_size("octet_length", name) for name in ("text", "title", "origin")]
    objects = [_size("pg_column_size", name) for name in ("metadata", "turn")]
    written = versions.aggregate(size=Sum(sum(texts + objects) + BYTES_FOR_EACH_VERSION, default=0))
    waiting = uploads.aggregate(size=Sum(_size("octet_length", "content"), default=0))
    return int(written["size"] + waiting["size"])


def _latest_versions(revisions: Sequence[Revision], stored: Sequence[Version]) -> list[Version]:
    """Return for each revision the version that it made, or the existing one if it changed nothing."""
    versions = list(stored)
    if unchanged := [revision for revision in revisions if not revision.content]:
        versions += Version.objects.only("source_id", "number", "status", "length").filter(
            source_id__in={revision.source.id for revision in unchanged},
            number__in={revision.number for revision in unchanged},
        )
    by_number = {(version.source_id, version.number): version for version in versions}
    return [by_number[revision.source.id, revision.number] for revision in revisions]


def _store_versions(
    revisions: Sequence[Revision], *, actor: Actor, now: datetime, owners: Owners | None
) -> list[Version]:
    """Save the changed sources, insert their new versions, and record both in the ledger."""
    changed = [revision for revision in revisions if revision.content or revision.repinned]
    if not changed:
        return []
    new = [(revision, revision.content) for revision in changed if revision.content]
    owners = Owners.of((content.address for _, content in new), known=owners)
    scopes = owners.scopes(content.address for _, content in new)
    for revision, content in new:
        revision.source.home = owners.home(content.address)
    _place_turns(
        [(r, content) for r, content in new if r.source.rules.conversational], owners=owners, now=now
    )
    for revision, content in new:
        if revision.moved:
            _move(revision.source, content, owners=owners)
    _save_sources([revision.source for revision in changed])
    if known := [r.source for r in changed if (r.number > 1 if r.content else r.source.pinned)]:
        unarchive(known, actor=actor)

    # The old version stays searchable until the new one is published, unless the source has changed scope.
    retiring = serving.stop_serving({revision.source.id for revision in changed if revision.moved})
    versions = [
        Version(
            source=revision.source,
            number=revision.number,
            scope=scopes[content.address],
            length=len(content.text),
            actor=actor.label,
            accepted_at=now,
            salt=new_salt(),
            **content.columns(),
        )
        for revision, content in new
    ]
    insert_all(versions)
    uploads = [
        {
            "id": new_id(),
            "source_id": revision.source.id,
            "name": file.name,
            "sha256": file.sha256,
            "content": file.content,
        }
        for revision, content in new
        if (file := revision.draft.file) and content.unread
    ]
    # These are bound as parameters, because as literals a file's bytes take seven times their size.
    if uploads:
        sql.run([sql.insertion(Upload, uploads)])
    Citation.objects.bulk_create(
        Citation(version=version, receipt_id=receipt_id)
        for version in versions
        for receipt_id in turns.cited_recalls(version.turn)
    )
    digests = [version_digest(version) for version in versions]

    with ledger.new_page() as page:
        charge(actor.tenant, versions)
        serving.end_validity(retiring.values(), at=page.at)
        for source_id, version_id in retiring.items():
            page.append(Action.VERSION_RETIRED, actor=actor.label, source=source_id, version=version_id)
        for version, digest in zip(versions, digests, strict=True):
            page.append(
                Action.VERSION_ACCEPTED,
                actor=actor.label,
                source=version.source_id,
                version=version.id,
                number=version.number,
                digest=digest,
            )
        for source in (revision.source for revision in changed if revision.repinned):
            page.append(Action.SOURCE_PINNED, actor=actor.label, source=source.id, pinned=source.pinned)
    return versions


def _move(source: Source, content: Content, *, owners: Owners) -> None:
    session, user = source.session, owners.users.get(content.address.user_id)
    source.namespace = owners.namespace(
        content.address, kind=source.kind, session_id=session.external_id if session else None
    )
    if session and user and session.user_id == user.id:
        source.in_former_session = False


def _place_turns(written: Sequence[tuple[Revision, Content]], *, owners: Owners, now: datetime) -> None:
    """Append new turns to their sessions, and update their cases. A corrected turn keeps its position."""
    named = [
        (revision.source, (revision.draft.session_id, content.address))
        for revision, content in written
        if revision.number == 1 and revision.draft.session_id
    ]
    if named:
        _append_to_sessions(named, owners=owners)
    if case_ids := {content.address.case_id for _, content in written} - {None}:
        cases = Case.objects.filter(external_id__in=case_ids).order_by("id").select_for_update(no_key=True)
        Case.objects.filter(id__in=list(cases.values_list("id", flat=True))).update(last_turn_at=now)


def _append_to_sessions(named: Sequence[tuple[Source, tuple[str, ScopeKey]]], *, owners: Owners) -> None:
    sessions = owners.sessions(name for _, name in named)
    locked = Session.objects.filter(id__in=[s.id for s in sessions.values()]).select_for_update(no_key=True)
    counts = Counter(dict(locked.order_by("id").values_list("id", "turn_count")))
    for source, name in named:
        session = source.session = sessions[name]
        source.position = counts[session.id]
        counts[session.id] += 1
    Session.objects.bulk_update([Session(id=key, turn_count=n) for key, n in counts.items()], ["turn_count"])


def _save_sources(sources: Sequence[Source]) -> None:
    try:
        insert_all({source.id: source for source in sources}.values(), or_update=_CHANGEABLE)
    except IntegrityError as error:
        if isinstance(error.__cause__, UniqueViolation):
            raise Conflict.of_field(
                "external_id", "Another source already has this id there.", code="external_id_taken"
            ) from None
        raise


def _size(function: str, column: str) -> Func:
    return Coalesce(Func(column, function=function), 0, output_field=BigIntegerField())
