"""The course of every write.

It is accepted in one transaction, together with a job that will index it. If the caller waits and the
text is short, this process then does the job's work itself, and the job is only there in case it dies.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TypedDict
from uuid import UUID

from django.conf import settings

from recall.actions import indexing
from recall.actions.accepting import Accepted
from recall.actions.backlog import queue_indexing, queue_standby
from recall.actions.parsing import queue_parsing
from recall.embedders import EmbedderError
from recall.models import Version
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import NotFound
from recalld_core.idempotency import Idempotency, once
from recalld_core.models import Job
from tenants.roles import Actor, Permission

TIME_TO_INDEX_INLINE = timedelta(seconds=15)
INLINE_REPLY_SECONDS = 2.0
"""A caller waits this long for a hosted embedder, and is then told `pending`."""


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
            indexing.finish(tenant_id=actor.tenant.id, version_ids=pending, seconds=INLINE_REPLY_SECONDS)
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
