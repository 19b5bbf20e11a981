"""What moving a tenant to another embedder would take, and what its embedders have cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Sum
from django.db.models.functions import Length

from recall.embedders import Embedder, PassageText
from recall.masking import MASK, mask
from recall.models import Chunk, EmbedderUse, Passage, Vector, Version
from recalld_core.models import Job
from tenants.models import Tenant

SAMPLED_PASSAGES = 200


@dataclass(frozen=True)
class Estimate:
    passages: int
    tokens: int


def passages_lacking(embedder_id: str, *, tenant: Tenant) -> QuerySet[Passage]:
    """Deprecated ones too, for `as_of`. One that was never embedded at all is left to its own indexing."""
    vectors = Vector.objects.filter(passage=OuterRef("id"), window=0)
    return Passage.objects.filter(
        ~Exists(vectors.filter(embedder=embedder_id)),
        Q(live=True) | Exists(vectors.filter(embedder=tenant.embedder)),
    )


def texts_to_embed(passages: Sequence[Passage]) -> dict[UUID, PassageText]:
    """Return each passage as an embedder may see it, which for a turn is with its secrets masked."""
    texts = {passage.id: passage.text for passage in passages}
    of_turns = Chunk.objects.filter(passage_id__in=texts, version__turn__isnull=False)
    places = list(of_turns.values_list("passage_id", "version_id", "start", "end"))
    turns = Version.objects.filter(id__in={version_id for _, version_id, _, _ in places})
    masked = {version_id: mask(text) for version_id, text in turns.values_list("id", "text")}
    for passage_id, version_id, start, end in places:
        # A version that was erased between the two reads has nothing to send.
        texts[passage_id] = masked[version_id][start:end] if version_id in masked else MASK
    return {passage.id: PassageText(texts[passage.id], passage.speaker) for passage in passages}


def estimate_reembedding(embedder: Embedder, *, tenant: Tenant) -> Estimate:
    """Tokens are counted in a random sample, and scaled by length."""
    lacking = passages_lacking(embedder.id, tenant=tenant)
    total = lacking.aggregate(passages=Count("id"), chars=Sum(Length("text"), default=0))
    sample = list(lacking.order_by("?").values_list("text", flat=True)[:SAMPLED_PASSAGES])
    tokens_a_char = sum(map(embedder.tokenizer.count, sample)) / max(1, sum(map(len, sample)))
    return Estimate(total["passages"], round(total["chars"] * tokens_a_char))


def reembedding_under_way(tenant: Tenant) -> Job | None:
    return tenant.jobs.filter(kind="reembed", finished_at=None).first()


def tokens_used() -> dict[str, int]:
    return dict(EmbedderUse.objects.filter(tokens__gt=0).values_list("embedder", "tokens"))
