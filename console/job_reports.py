"""Describe jobs for the screens: what held each up, which sources it concerns, and what can be done.

A job's own `error` is written for the API and the command line, so it has ids and options that no screen has.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from django.template.defaultfilters import pluralize
from django.utils import timezone

from audit.models import Erasure
from console.retrying import can_index_again, can_queue_again
from distil.job import NOT_DISTILLED
from distil.queue import KIND as DISTIL
from integrations.models import Feed
from recall.indexing import failed_moves
from recall.indexing.reembed import MAX_REJECTED
from recall.models import Passage, Version
from recall.models.sources import latest_by_source
from recalld_core.models import Job
from tenants.models import Tenant

VERSIONS_NAMED = 5
FAILURES_SHOWN_FOR = timedelta(days=7)

NAMES = {
    "reembed": "Move of embedder",
    "index": "Indexing",
    "parse": "Reading a file",
    "drop_vectors": "Removal of unused vectors",
    DISTIL: "Distilling",
}


@dataclass(frozen=True)
class Link:
    label: str
    screen: str
    id: UUID | None = None


@dataclass(frozen=True, kw_only=True)
class Report:
    job: Job
    name: str
    status: str
    cause: str
    sources: Sequence[Version]
    """These are the latest versions of the sources that the job failed on, skipped or is working on."""
    unnamed: int
    """The job covers this many further writes."""
    can_retry: bool
    can_skip: bool
    link: Link | None
    """This leads to the screen on which the job's work is started again, if that is not Jobs."""


def reports_of(listed: Sequence[Job], *, tenant: Tenant) -> list[Report]:
    """Describe the jobs with a fixed number of statements. Call it inside `in_tenant`."""
    failed = [job for job in listed if job.status == Job.Status.FAILED]
    move = failed_moves.latest_move(tenant) if any(job.kind == "reembed" for job in failed) else None
    named_feeds = [job.params["feed"] for job in failed if job.kind == "feed"]
    feeds = {str(feed_id) for feed_id in Feed.objects.filter(id__in=named_feeds).values_list("id", flat=True)}

    def report(job: Job, sources: list[Version]) -> Report:
        undecided = job == move and failed_moves.awaits_decision(job)
        return Report(
            job=job,
            name=NAMES.get(job.kind, job.kind.replace("_", " ").capitalize()),
            status="cancelled" if failed_moves.was_cancelled(job) else job.status,
            cause=_cause(job, sources, tenant=tenant),
            sources=sources,
            unnamed=len(job.params.get("versions", ())[VERSIONS_NAMED:]),
            can_retry=undecided
            or can_queue_again(job, tenant=tenant)
            or any(can_index_again(job, latest) for latest in sources),
            can_skip=undecided and failed_moves.can_skip(job),
            link=_link(job, feeds=feeds),
        )

    return [report(job, sources) for job, sources in zip(listed, _sources(listed), strict=True)]


def move_report(tenant: Tenant) -> Report | None:
    """Describe the tenant's latest move of embedder, if it has had one."""
    move = failed_moves.latest_move(tenant)
    return reports_of([move], tenant=tenant)[0] if move else None


def unmended_failures(tenant: Tenant) -> list[Report]:
    """Describe the latest recent failure of each kind of job, unless it has been retried or made good.

    Writes and moves of embedder are left out, because their own state says whether they still need attention.
    """
    later_success = Job.objects.filter(
        tenant=tenant, kind=OuterRef("kind"), status=Job.Status.DONE, id__gt=OuterRef("id")
    )
    failed = (
        tenant.jobs.filter(status=Job.Status.FAILED, finished_at__gt=timezone.now() - FAILURES_SHOWN_FOR)
        .exclude(kind__in=("index", "parse", "reembed"))
        .exclude(params__has_key="retried")
        .filter(Q(kind="erasure") | ~Exists(later_success))  # A later erasure may be of someone else.
        .alias(erasure=KT("params__erasure"))
        .filter(~Exists(_erasures_made_good().filter(key=OuterRef("erasure"))))
    )
    return reports_of(list(failed.order_by("kind", "-id").distinct("kind")), tenant=tenant)


def _erasures_made_good() -> QuerySet[Any]:
    """Return the erasures whose subject a later one has erased. The `key` of each is its id as text."""
    done_later = Erasure.objects.filter(
        subject_hash=OuterRef("subject_hash"), status=Erasure.Status.DONE, id__gt=OuterRef("id")
    )
    return Erasure.objects.filter(Exists(done_later)).annotate(key=Cast("id", TextField()))


def _sources(listed: Sequence[Job]) -> list[list[Version]]:
    """Return each job's sources, leaving out those that have been erased."""
    rows = [_rows_named(job) for job in listed]
    source_of: dict[str, UUID] = {}
    for model, of_moves in ((Passage, True), (Version, False)):
        pairs = zip(listed, rows, strict=True)
        ids = [row for job, named in pairs if (job.kind == "reembed") == of_moves for row in named]
        found = model.objects.filter(id__in=ids).values_list("id", "source_id")
        source_of |= {str(row): source_id for row, source_id in found}
    latest = latest_by_source(source_of.values(), "text", "turn", "outline")
    return [
        list(dict.fromkeys(latest[source_of[row]] for row in named if source_of.get(row) in latest))
        for named in rows
    ]


def _rows_named(job: Job) -> list[str]:
    """Return the ids of the passages that a move was refused, or of the first versions of a write."""
    if job.kind == "reembed":
        return [] if failed_moves.was_cancelled(job) else list(job.params["rejected"])
    if job.kind == "parse":
        return [job.params["version"]]
    return list(job.params["versions"][:VERSIONS_NAMED]) if job.kind == "index" else []


def _cause(job: Job, sources: Sequence[Version], *, tenant: Tenant) -> str:
    if failed_moves.was_cancelled(job):
        return ""
    if job.kind == "reembed" and (count := len(job.params["rejected"])):
        passages = f"{count:,} passage{pluralize(count)}"
        if job.status == Job.Status.DONE:
            return f"It skipped {passages} that the embedder refused, and that only keywords now find."
        if failed_moves.stopped_by_refusals(job):
            too_many = f"No more than {MAX_REJECTED} can be skipped." if count > MAX_REJECTED else ""
            return f"{passages} could not be embedded. {job.params.get('refusal', '')} {too_many}".strip()
    if not job.error:
        return ""
    cause = _in_words(job.error)
    if job.finished_at is None:
        return f"{cause} It is tried again automatically."
    if job.kind == DISTIL and not tenant.policy.chat_model:
        return "The policy no longer names a chat model."
    if job.kind == "erasure" and job.error.startswith("Legal hold"):
        return "A legal hold covered what it would erase, so nothing was erased."
    if job.kind == "index" and len(job.params["versions"]) > 1:
        return f"{cause} Its writes were handed to smaller jobs."
    if job.kind == "parse" and sources:
        return f"{cause} Upload the file again on the source's page."
    return cause


def _in_words(error: str) -> str:
    if error == "worker_died":
        return "The worker stopped each time that it ran this job."
    if error.isidentifier():  # A slice that raised leaves only the name of its exception.
        return f"It met an unexpected error ({error}), which is in the worker's log."
    return error.replace(NOT_DISTILLED, "Some turns were not distilled.")


def _link(job: Job, *, feeds: set[str]) -> Link | None:
    if job.kind == "reembed" and job.finished_at is None:
        return Link("Follow the move", "embedder")
    if job.status != Job.Status.FAILED:
        return None
    if job.kind == "feed" and job.params["feed"] in feeds:
        return Link("Open the feed", "feed", UUID(job.params["feed"]))
    if job.kind == "erasure" and job.error.startswith("Legal hold"):
        return Link("See the holds", "holds")
    return {
        "erasure": Link("Ask for the erasure again", "erasure"),
        "check_origins": Link("Compare the originals in the review", "reviews"),
        DISTIL: Link("Check the chat model", "policy"),
    }.get(job.kind)
