"""The `distil` job. Each slice has the model read one batch of turns, and stores what is proven."""

import random
from collections import Counter
from datetime import timedelta

from django.conf import settings
from django.db.models import Min
from django.utils import timezone

from distil import chat, prompt, queue
from distil.batches import MOST_TURNS, Batch, next_batch
from distil.evidence import Dropped, check
from distil.excerpt import Proposal, Proven
from distil.models import Conversation
from distil.rejections import sift
from distil.store import Overtaken, store
from recall.embedders import EmbedderError, TextRejected
from recall.indexing.publish import Stale
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.jobs import Again, Stop
from recalld_core.models import Job
from tenants.roles import Actor

BAD_REPLIES, OUTAGES = 3, 5
"""One batch is tried this many times after bad replies, and this many times during an outage."""
AFTER_AN_OUTAGE = timedelta(minutes=10)
AT_THE_BUDGET = timedelta(minutes=1)
NOT_DISTILLED = "Some turns were not distilled. Start a `distil` job to try them again."
COUNTS = ("turns", "failed", "proposed", "kept", "dropped", "lines_kept", "lines_dropped")


def run_slice(job: Job) -> Again | Stop | None:
    actor, requested = Actor.system(job.tenant), job.params["requested"]
    job.params |= {"backing_off": False, "paused": False}
    if not job.tenant.policy.chat_model:
        return Stop("The tenant no longer has a `chat_model`.") if requested else None
    if _must_give_way(job):
        return Again(timedelta(seconds=random.uniform(0.5, 2)), error=job.error)
    if requested and not job.counts:
        queue.queue_everything(actor=actor)
    job.counts = dict.fromkeys(COUNTS, 0) | job.counts
    with in_tenant(job.tenant_id, snapshot=True):
        due = Conversation.objects.filter(due_at__lte=timezone.now()).order_by("began_at", "id")
        conversation, most_turns = due.first(), job.params.get("most_turns", MOST_TURNS)
        batch = next_batch(conversation, tenant=job.tenant, most_turns=most_turns) if conversation else None
        job.progress = job.params.get("done", 0) / max(1, job.params.get("done", 0) + due.count())
    if conversation is None:
        return _finish(job)
    if batch is None:
        with in_tenant(job.tenant_id):
            Conversation.objects.filter(id=conversation.id, change=conversation.change).delete()
        job.params["done"] = job.params.get("done", 0) + 1
        return _go_on(job)
    counts = Counter(job.counts)
    try:
        return _read(batch, conversation, job=job, counts=counts)
    except (Overtaken, Stale):
        return _go_on(job)
    finally:
        job.counts = dict(counts)


def _must_give_way(job: Job) -> bool:
    """Return whether the job must wait, so that a slow model never holds every worker."""
    if not job.params["requested"] and queue.unfinished_jobs(job.tenant_id, requested=True).exists():
        return True
    in_a_slice = Job.objects.filter(
        kind=queue.KIND, finished_at=None, attempts__gt=0, run_after__gt=timezone.now()
    )
    return in_a_slice.exclude(id=job.id).count() >= max(1, settings.WORKERS - 1)


def _read(batch: Batch, conversation: Conversation, *, job: Job, counts: Counter[str]) -> Again | Stop:
    try:
        proposals = _proposals(batch, job=job, counts=counts)
        outcomes = _judged(proposals, batch, job=job)
        store([each for each in outcomes if isinstance(each, Proven)], batch, tenant=job.tenant)
    except chat.OverBudget as error:
        job.params["paused"] = True
        return Again(AT_THE_BUDGET, error=str(error))
    except (chat.BadReply, TextRejected) as error:
        return _after_bad_reply(error, batch, job=job, counts=counts)
    except (chat.Unavailable, EmbedderError) as error:
        if isinstance(error, chat.Late):
            _read_fewer(batch, job=job)
        return _after_outage(error, conversation, job=job)
    counts["turns"] += len(batch.unread)
    for proposal, outcome in zip(proposals, outcomes, strict=True):
        verdict = "dropped" if isinstance(outcome, Dropped) else "kept"
        if not proposal.is_fact:
            counts[f"lines_{verdict}"] += 1
        else:
            counts.update(
                ["proposed", verdict, *([f"dropped_{outcome}"] if isinstance(outcome, Dropped) else [])]
            )
    return _go_on(job)


def _proposals(batch: Batch, *, job: Job, counts: Counter[str]) -> list[Proposal]:
    unread = {turn.source_id for turn in batch.unread}
    if not any(each.citable and each.turn_id in unread for each in batch.excerpt.messages):
        return []
    reply = chat.ask(
        tenant=job.tenant,
        instructions=prompt.INSTRUCTIONS,
        data=prompt.data_of(batch.excerpt),
        schema=prompt.SCHEMA,
        temperature=0.5 if job.params.get("bad_replies") else 0,  # Asking alike would bring the same reply.
        spent=counts,
    )
    return prompt.proposals_in(reply)


def _judged(proposals: list[Proposal], batch: Batch, *, job: Job) -> list[Proven | Dropped]:
    checked = [check(each, batch.excerpt) for each in proposals]
    if not (proven := [each for each in checked if isinstance(each, Proven)]):
        return checked
    with in_tenant(job.tenant_id):
        sifted = iter(sift(proven, batch))
    return [next(sifted) if isinstance(each, Proven) else each for each in checked]


def _go_on(job: Job) -> Again:
    for name in ("bad_replies", "outages", "most_turns"):
        job.params.pop(name, None)
    return Again(error=job.params.get("failure", ""))


def _read_fewer(batch: Batch, *, job: Job) -> None:
    job.params["most_turns"] = max(2, len(batch.unread) // 2)


def _after_bad_reply(error: Exception, batch: Batch, *, job: Job, counts: Counter[str]) -> Again:
    tries = job.params["bad_replies"] = job.params.get("bad_replies", 0) + 1
    if tries < BAD_REPLIES:
        if isinstance(error, chat.TooLong):
            _read_fewer(batch, job=job)
        return Again(error=str(error))
    store([], batch, tenant=job.tenant, failed=True)
    counts["failed"] += len(batch.unread)
    job.params["failure"] = f"{error} {NOT_DISTILLED}"
    return _go_on(job)


def _after_outage(error: Exception, conversation: Conversation, *, job: Job) -> Again | Stop:
    """Wait, and after a few tries put the conversation off, since its own text may be the cause."""
    tries = job.params["outages"] = job.params.get("outages", 0) + 1
    if tries % OUTAGES == 0:
        due_at = timezone.now() + AFTER_AN_OUTAGE
        with in_tenant(job.tenant_id):
            Conversation.objects.filter(id=conversation.id).update(due_at=due_at)
            if job.params["requested"]:
                queue.ensure_job(actor=Actor.system(job.tenant), due_at=due_at)
                return Stop(f"{error} The turns will be tried again later.")
    job.params["backing_off"] = True
    asked = error.wait if isinstance(error, chat.Unavailable) else None
    return Again(timedelta(seconds=max(asked or 0, 2 ** min(tries - 1, 9))), error=str(error))


def _finish(job: Job) -> Again | Stop | None:
    """End the job, unless it is the one that waits for the sessions that are not yet quiet."""
    others = queue.unfinished_jobs(job.tenant_id, requested=False).filter(attempts=0).exclude(id=job.id)
    with in_tenant(job.tenant_id):
        next_due = Conversation.objects.aggregate(at=Min("due_at"))["at"]
        if job.params["requested"] and not next_due:
            jobs.hasten(others)  # They have nothing left to wait for.
        elif next_due and (job.params["requested"] or "failure" in job.params or others.exists()):
            queue.ensure_job(actor=Actor.system(job.tenant), due_at=next_due)
        elif next_due:
            return Again(next_due - timezone.now(), error=job.error)
    return Stop(job.params["failure"]) if "failure" in job.params else None
