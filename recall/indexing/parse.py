"""The job that parses a queued upload, stores its text in the version, and queues it for indexing."""

from uuid import UUID

from django.conf import settings
from django.db.models import Q

from recall.digests import version_digest
from recall.indexing.backlog import queue_indexing
from recall.indexing.serving import lock_sources, record_failures
from recall.models import Upload, Version
from recall.models.sources import versions_in_full
from recall.parsers import Document, UnreadableFile, parser_id
from recall.parsers.child import Reader
from recalld_core import jobs, ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.models import Job
from tenants.roles import Actor, Permission

_WAITING = Version.UNREAD & Q(status=Version.Status.PENDING)


def queue_parsing(version: Version, *, actor: Actor) -> None:
    params = {"source": str(version.source_id), "version": str(version.id)}
    jobs.enqueue(actor=actor, kind="parse", params=params, priority=Job.Priority.BULK)


def run_slice(job: Job) -> None:
    with in_tenant(job.tenant_id):
        wanted = Version.objects.filter(_WAITING, id=job.params["version"])
        uploads = Upload.objects.filter(source_id=job.params["source"], sha256__in=wanted.values("sha256"))
        upload, encoding = uploads.first(), wanted.values_list("encoding", flat=True).first()
    if upload is None:
        _settle(job, "Its file is no longer kept. Send it again.")
        return
    try:
        with Reader(settings.LIMITS) as reader:
            document = reader.read(bytes(upload.content), name=upload.name, encoding=encoding)
    except UnreadableFile as fault:
        _settle(job, f"{upload.name}: {fault}")
    else:
        _settle(job, document, parser=parser_id(upload.name))


def give_up(job: Job) -> None:
    _settle(job, "Its file could not be read; the worker's log has the cause. Send it again to retry.")


def resume_pending(*, actor: Actor) -> int:
    """Queue jobs for pending versions that have none, and return the number of versions.

    An import brings no jobs, and on Citus a crash can come between committing a version and committing its
    job. Nothing is queued while a parse or index job is unfinished, because that job may cover the same
    versions.
    """
    actor.require(Permission.MANAGE)
    with in_tenant(actor.tenant.id):
        pending = Version.objects.filter(status=Version.Status.PENDING).only("source_id", "length")
        unread, read = (
            list(pending.filter(Version.UNREAD)),
            list(pending.exclude(Version.UNREAD).order_by("id")),
        )
        if actor.tenant.jobs.filter(kind__in=("parse", "index"), finished_at=None).exists():
            return 0
        for version in unread:
            queue_parsing(version, actor=actor)
        queue_indexing(read, actor=actor)
    return len(unread) + len(read)


def _settle(job: Job, outcome: Document | str, *, parser: str = "") -> None:
    """Store the text or the error, unless the version was meanwhile superseded, withdrawn or erased."""
    source_id = UUID(job.params["source"])
    with in_tenant(job.tenant_id):
        lock_sources([source_id])
        waiting = versions_in_full().filter(_WAITING, source_id=source_id)
        still_needed = waiting.exclude(id=job.params["version"]).values("sha256")
        Upload.objects.filter(source_id=source_id).exclude(sha256__in=still_needed).delete()
        version = waiting.filter(id=job.params["version"]).first()
        if version is None:
            return
        if isinstance(outcome, str):
            version.status, version.error = Version.Status.FAILED, outcome
            version.save(update_fields=["status", "error"])
            record_failures([version])
            return
        version.text, version.length, version.outline = outcome.text, len(outcome.text), outcome.outline
        version.parser, version.warnings = parser, list(outcome.warnings)
        version.save(update_fields=["text", "length", "outline", "parser", "warnings"])
        actor = Actor.system(job.tenant)
        queue_indexing([version], actor=actor)
        digest = version_digest(version)
        ledger.record(
            ledger.Action.VERSION_READ, actor=actor, source=source_id, version=version.id, digest=digest
        )
