"""Start, run and cancel a tenant's move to another embedder."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Sum
from django.db.models.functions import Length
from django.utils import timezone

from recall.embedders import (
    Embedder,
    EmbedderError,
    EmbedderMisconfigured,
    EmbedderUnavailable,
    PassageText,
    TextRejected,
    Vectors,
    get_embedder,
    is_offered_to_tenants,
    resolve_embedder_id,
)
from recall.indexing.backlog import pause_after, seconds_to_wait
from recall.indexing.embeddable import Embeddable
from recall.indexing.embedding import embed_round
from recall.indexing.publish import add_vectors
from recall.indexing.serving import lock_sources
from recall.masking import MASK
from recall.models import Chunk, EmbedderUse, Passage, Vector, Version
from recall.models.sources import MASKED_KINDS
from recalld_core import jobs, ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict, Forbidden, Invalid, NotFound, Unavailable
from recalld_core.jobs import Again, Stop
from recalld_core.models import Job
from tenants.models import Tenant
from tenants.roles import Actor, ActorKind, Permission

ROUND_PASSAGES = 512
MAX_REJECTED = 100
DROPPED_AT_ONCE = 2_000
GRACE = timedelta(minutes=2)
"""Old vectors are kept this long, because a recall that began before the switch still reads them."""
KEPT_AFTER_FAILURE = timedelta(days=7)

SAMPLED_PASSAGES = 200

CANCELLED, NOT_SWITCHED = "cancelled", "Not switched"
"""A move's `error` starts with one of these if it was cancelled, or if refused passages stopped it."""


def checked_embedder(*, actor: Actor, embedder: str) -> str:
    """Return the embedder's id after a trial embedding, so that a wrong key or name is reported at once."""
    actor.require(Permission.MANAGE)
    try:
        embedder_id = resolve_embedder_id(embedder)
        if actor.kind is not ActorKind.SYSTEM and not is_offered_to_tenants(embedder_id):
            raise Forbidden.of_field(
                "embedder", "This server does not offer it: see RECALLD_EMBEDDER_CHOICES."
            )
        outcome = get_embedder(embedder_id).attempt_query("hello").outcomes[0]
        # The job can wait for an outage to end.
        if isinstance(outcome, EmbedderMisconfigured | TextRejected):
            raise outcome
    except EmbedderUnavailable as error:
        raise Unavailable(str(error), code="embedder_unavailable") from None
    except (EmbedderMisconfigured, TextRejected) as error:
        raise Invalid.of_field("embedder", str(error)) from None
    return embedder_id


def start_reembedding(*, actor: Actor, embedder: str, allow_missing: bool = False) -> Job:
    """Queue the move to another embedder, or return the job that is already moving to it.

    With `allow_missing`, the tenant switches even if the new embedder refuses a few passages.
    """
    embedder_id = checked_embedder(actor=actor, embedder=embedder)
    with in_tenant(actor.tenant.id):
        tenant = Tenant.objects.select_for_update(no_key=True).get(id=actor.tenant.id)
        if running := reembedding_under_way(tenant):
            if running.params["embedder"] != embedder_id:
                detail = f"The tenant is already moving to {running.params['embedder']}. Cancel that first."
                raise Conflict(detail, code="reembedding_under_way")
            return running
        if embedder_id != tenant.embedder:
            tenant.next_embedder = embedder_id
            tenant.save(update_fields=["next_embedder"])
        params = {"embedder": embedder_id, "allow_missing": allow_missing, "after": None, "rejected": []}
        return jobs.enqueue(actor=actor, kind="reembed", params=params)


def cancel_reembedding(*, actor: Actor, job_id: UUID) -> Job:
    """Cancel a move. The tenant stays on its embedder, and the new vectors are dropped."""
    actor.require(Permission.MANAGE)
    with in_tenant(actor.tenant.id):
        tenant = Tenant.objects.select_for_update(no_key=True).get(id=actor.tenant.id)
        job = tenant.jobs.filter(id=job_id).first()
        if job is None:
            raise NotFound("There is no such job.")
        # The switch comes a moment before its job is marked done.
        if job != reembedding_under_way(tenant) or job.params["embedder"] == tenant.embedder:
            raise Conflict(
                "Only a move to another embedder can be cancelled, before it ends.", code="not_cancellable"
            )
        job.status, job.error, job.finished_at = Job.Status.FAILED, CANCELLED, timezone.now()
        job.save(update_fields=["status", "error", "finished_at"])
        stop_moving(job, keep_for_another_try=False)
    return job


def reembed_slice(job: Job) -> Again | Stop | None:
    try:
        embedder = get_embedder(job.params["embedder"])
    except EmbedderError as error:
        return pause_after(job, error, advanced=False)
    with in_tenant(job.tenant_id):
        lacking = passages_lacking(embedder.id, tenant=job.tenant).exclude(id__in=job.params["rejected"])
        if "passages" not in job.counts:
            job.counts = {"passages": lacking.count(), "embedded": 0, "rejected": 0}
        ahead = lacking.filter(id__gt=job.params["after"]) if job.params["after"] else lacking
        passages = list(ahead.order_by("id")[:ROUND_PASSAGES])
        texts = texts_to_embed(passages)
    if passages and len(job.params["rejected"]) <= MAX_REJECTED:
        return _embed(job, passages, texts, embedder)
    if job.params["rejected"] and (
        len(job.params["rejected"]) > MAX_REJECTED or not job.params["allow_missing"]
    ):
        return _fail_for_rejections(job)
    job.params["after"] = None  # The next pass picks up the passages that an outage or a writer left behind.
    return None if _switch(job) else Again()


def stop_moving(job: Job, *, keep_for_another_try: bool = True) -> None:
    with in_tenant(job.tenant_id):
        target = job.params["embedder"]
        if Tenant.objects.filter(id=job.tenant_id, next_embedder=target).update(next_embedder=""):
            _drop_later(job.tenant, target, after=KEPT_AFTER_FAILURE if keep_for_another_try else GRACE)


def drop_vectors(job: Job) -> Again | None:
    """Delete a batch of old vectors. It locks the tenant, which may be moving back to the same embedder."""
    with in_tenant(job.tenant_id):
        tenant = Tenant.objects.select_for_update(no_key=True).get(id=job.tenant_id)
        if job.params["embedder"] in (tenant.embedder, tenant.next_embedder):
            return None
        passages = Passage.objects.filter(id__gt=job.params.get("after", UUID(int=0))).order_by("id")
        sources = dict(passages.values_list("id", "source_id")[:DROPPED_AT_ONCE])
        if not sources:
            return None
        lock_sources(set(sources.values()))
        Vector.objects.filter(passage_id__in=sources, embedder=job.params["embedder"]).delete()
    job.params["after"] = str(max(sources))
    return Again()


@dataclass(frozen=True)
class Estimate:
    passages: int
    tokens: int


def passages_lacking(embedder_id: str, *, tenant: Tenant) -> QuerySet[Passage]:
    """Return the passages that have no vector from this embedder, including replaced ones that `as_of` needs.

    A passage that was never embedded at all is left to its own indexing job.
    """
    vectors = Vector.objects.filter(passage=OuterRef("id"), window=0)
    return Passage.objects.filter(
        ~Exists(vectors.filter(embedder=embedder_id)),
        Q(live=True) | Exists(vectors.filter(embedder=tenant.embedder)),
    )


def texts_to_embed(passages: Sequence[Passage]) -> dict[UUID, PassageText]:
    """Return each passage as an embedder may see it."""
    texts = {passage.id: passage.text for passage in passages}
    of_turns = Chunk.objects.filter(passage_id__in=texts, version__source__kind__in=MASKED_KINDS)
    places = list(of_turns.values_list("passage_id", "version_id", "start", "end"))
    turns = Version.objects.filter(id__in={version_id for _, version_id, _, _ in places})
    masked = {key: Embeddable(text, role=role) for key, text, role in turns.values_list("id", "text", "role")}
    for passage_id, version_id, start, end in places:
        # A version that was erased between the two reads has nothing to send.
        texts[passage_id] = masked[version_id].chunk(start, end) if version_id in masked else MASK
    return {passage.id: PassageText(texts[passage.id], passage.speaker) for passage in passages}


def estimate_reembedding(embedder: Embedder, *, tenant: Tenant) -> Estimate:
    """Estimate the size of a move, by counting the tokens in a random sample and scaling by length."""
    lacking = passages_lacking(embedder.id, tenant=tenant)
    total = lacking.aggregate(passages=Count("id"), chars=Sum(Length("text"), default=0))
    sample = list(lacking.order_by("?").values_list("text", flat=True)[:SAMPLED_PASSAGES])
    tokens_a_char = sum(map(embedder.tokenizer.count, sample)) / max(1, sum(map(len, sample)))
    return Estimate(total["passages"], round(total["chars"] * tokens_a_char))


def reembedding_under_way(tenant: Tenant) -> Job | None:
    return tenant.jobs.filter(kind="reembed", finished_at=None).first()


def tokens_used() -> dict[str, int]:
    return dict(EmbedderUse.objects.filter(tokens__gt=0).values_list("embedder", "tokens"))


def _embed(job: Job, passages: list[Passage], texts: dict[UUID, PassageText], embedder: Embedder) -> Again:
    found = embed_round(
        texts.values(), tenant_id=job.tenant_id, embedder=embedder, seconds=seconds_to_wait(job)
    )
    vectors: dict[UUID, Vectors] = {}
    obstacle = None
    for passage_id, text in texts.items():
        if (outcome := found.get(text)) is None:
            break
        job.params["after"] = str(passage_id)
        if isinstance(outcome, TextRejected):
            job.params["rejected"].append(str(passage_id))
            job.params["refusal"] = str(outcome)
        elif isinstance(outcome, EmbedderError):
            obstacle = obstacle or outcome
        else:
            vectors[passage_id] = outcome
    with in_tenant(job.tenant_id):
        lock_sources({passage.source_id for passage in passages if passage.id in vectors})
        # The passages are read again under the locks, because some may have been replaced or erased
        # meanwhile.
        present = Passage.objects.filter(id__in=vectors).only("scope_id", "live")
        add_vectors(((passage, vectors[passage.id]) for passage in present), embedder_id=embedder.id)
    embedded = job.counts["embedded"] + len(vectors)
    total = max(job.counts["passages"], embedded, 1)
    job.counts = {"passages": total, "embedded": embedded, "rejected": len(job.params["rejected"])}
    job.progress = min(0.99, embedded / total)
    return pause_after(job, obstacle, advanced=bool(vectors) or obstacle is None)


def _switch(job: Job) -> bool:
    """Switch the tenant to the new embedder.

    Return False, and do nothing, if a passage lacks its new vector.
    """
    target = job.params["embedder"]
    with in_tenant(job.tenant_id):
        tenant = Tenant.objects.select_for_update(no_key=True).get(id=job.tenant_id)
        if not Job.objects.filter(id=job.id, finished_at=None).exists():
            return True
        # A writer takes the ledger's lock before it commits, and then checks the embedder. So it has either
        # committed, and its passages are seen here, or will find that it must embed again.
        with ledger.new_page() as page:
            if passages_lacking(target, tenant=tenant).exclude(id__in=job.params["rejected"]).exists():
                return False
            job.counts["embedded"] = max(
                job.counts["embedded"], job.counts["passages"] - job.counts["rejected"]
            )
            if (old := tenant.embedder) == target:
                return True
            page.append(ledger.Action.EMBEDDER_CHANGED, actor=job.actor, before=old, after=target)
            # The floor was chosen for the old model's scale.
            if tenant.policy_changes.pop("floor", None) is not None:
                page.append(ledger.Action.SETTINGS_CHANGED, actor=job.actor, changes={"floor": None})
            tenant.embedder, tenant.next_embedder = target, ""
            tenant.save(update_fields=["embedder", "next_embedder", "policy_changes"])
        _drop_later(tenant, old, after=GRACE)
        for kind in jobs.KINDS.values():
            if kind.after_reembedding:
                jobs.enqueue(actor=Actor.system(tenant), kind=kind.name)
    return True


def _fail_for_rejections(job: Job) -> Stop:
    with in_tenant(job.tenant_id):
        refused = Passage.objects.filter(id__in=job.params["rejected"])
        sources = sorted({str(source_id) for source_id in refused.values_list("source_id", flat=True)})
        stop_moving(job)
    return Stop(
        f"{NOT_SWITCHED}: the embedder refused {len(job.params['rejected'])} passages, of sources such as "
        f"{', '.join(sources[:5])}. Ask again to resume; allow_missing skips up to {MAX_REJECTED}."
    )


def _drop_later(tenant: Tenant, embedder_id: str, *, after: timedelta) -> None:
    """Schedule the removal of an embedder's vectors, and cancel any job that would remove them sooner."""
    tenant.jobs.filter(kind="drop_vectors", params__embedder=embedder_id).delete()
    jobs.enqueue(
        actor=Actor.system(tenant), kind="drop_vectors", params={"embedder": embedder_id}, after=after
    )
