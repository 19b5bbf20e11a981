"""List what the assistant said, and what each answer was based on."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, Subquery
from django.db.models.lookups import LessThanOrEqual
from pgvector import HalfVector
from pgvector.django import MaxInnerProduct

from recall.embedders import EmbedderError, Vectors, get_embedder
from recall.models import Citation, Hit, Receipt, Vector, Version
from recall.models.sources import ANSWERING_ROLES, versions_in_full
from recall.retrieval.answers import Basis
from recall.retrieval.staleness import bases_of, replaced_chunks
from recalld_core.errors import Unavailable
from recalld_core.listing import Listing, between, matching
from tenants.roles import Actor, Permission

MAX_WORDS = 32


@dataclass(frozen=True, kw_only=True)
class Topic:
    words: list[str]
    embedder: str
    vector: Vectors
    threshold: float


@dataclass(frozen=True, kw_only=True)
class DrawnOn:
    source_id: UUID
    chunk_id: UUID
    external_id: str | None
    version: int | None
    replaced: bool
    erased: bool


@dataclass(frozen=True, kw_only=True)
class CitedRecall:
    recall_id: UUID
    at: datetime | None
    """The time is None once the recall's receipt has been erased or has passed its retention."""
    sources: list[DrawnOn]


@dataclass(frozen=True, kw_only=True)
class RecordedAnswer:
    version: Version
    basis: Basis
    recalls: list[CitedRecall]

    @property
    def linked(self) -> bool:
        return bool(self.recalls)


def subject_of(*, actor: Actor, q: str, threshold: float | None = None) -> Topic:
    """Return the topic that `q` describes. This embeds the query, so call it outside `in_tenant`."""
    actor.require(Permission.HISTORY)
    try:
        embedder = get_embedder(actor.tenant.embedder)
        vector = embedder.embed_query(q)
    except EmbedderError as error:
        raise Unavailable(f"Without the embedder this list would not be complete. {error}") from None
    bounds = (threshold, actor.tenant.policy.floor, embedder.floor)
    return Topic(
        words=q.split()[:MAX_WORDS],
        embedder=embedder.id,
        vector=vector,
        threshold=next(bound for bound in bounds if bound is not None),
    )


def answers(
    *,
    actor: Actor,
    subject: Topic | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    user_id: str | None = None,
    case_id: str | None = None,
) -> Listing[RecordedAnswer]:
    """List the assistant's answers, oldest first, including those later corrected, withdrawn or archived."""
    actor.require(Permission.HISTORY)
    same_again = Version.objects.filter(
        source=OuterRef("source"),
        number=OuterRef("number") - 1,
        turn=OuterRef("turn"),
        scope=OuterRef("scope"),
    )
    said = matching(
        versions_in_full().filter(Q(number=1) | ~Exists(same_again), role__in=ANSWERING_ROLES),
        scope__user__external_id=user_id,
        scope__case__external_id=case_id,
    )
    if subject:
        said = said.filter(_about(subject))
    said = between(said, "occurred_at", since=since, until=until)
    return Listing(tables=[said], key=("occurred_at", "id"), load=_answers_of)


def _about(topic: Topic) -> Q:
    """Match the answers that contain all the topic's words, or are close enough to it in meaning."""
    windows = Vector.objects.filter(passage__chunks__version=OuterRef("id"), embedder=topic.embedder)
    # The distance is in the select list, so that Postgres never computes it for another embedder's vectors,
    # whose size may differ.
    nearest = windows.annotate(minus_cosine=MaxInnerProduct("embedding", HalfVector(topic.vector)))
    best = Subquery(nearest.order_by("minus_cosine").values("minus_cosine")[:1])
    return Q(*(("text__icontains", word) for word in topic.words)) | Q(
        LessThanOrEqual(best, -topic.threshold)
    )


def _answers_of(versions: list[Version]) -> list[RecordedAnswer]:
    citations = list(Citation.objects.filter(version__in=versions).order_by("receipt_id"))
    recall_ids = {citation.receipt_id for citation in citations}
    times = dict(Receipt.objects.filter(id__in=recall_ids).values_list("id", "at"))
    sources, cited = _drawn_on(recall_ids), defaultdict(list)
    for citation in citations:
        recall_id = citation.receipt_id
        cited[citation.version_id].append(
            CitedRecall(recall_id=recall_id, at=times.get(recall_id), sources=sources[recall_id])
        )
    bases = bases_of([version.id for version in versions], as_of=None)
    return [
        RecordedAnswer(version=version, basis=bases[version.id], recalls=cited[version.id])
        for version in versions
    ]


def _drawn_on(recall_ids: set[UUID]) -> defaultdict[UUID, list[DrawnOn]]:
    hits = list(Hit.objects.filter(receipt_id__in=recall_ids).defer("parts").order_by("rank"))
    versions = Version.objects.only("external_id", "number").in_bulk({hit.version_id for hit in hits})
    replaced = replaced_chunks([hit.chunk_id for hit in hits])
    sources = defaultdict(list)
    for hit in hits:
        version = versions.get(hit.version_id)
        sources[hit.receipt_id].append(
            DrawnOn(
                source_id=hit.source_id,
                chunk_id=hit.chunk_id,
                external_id=version.external_id if version else None,
                version=version.number if version else None,
                replaced=hit.chunk_id in replaced,
                erased=version is None,
            )
        )
    return sources
