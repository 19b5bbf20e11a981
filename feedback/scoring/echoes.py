"""Tell real answers from echoes, the recorded turns that match a question because it was asked before."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple, Self
from uuid import UUID

from django.db.models import OuterRef, Subquery
from django.db.models.functions import Coalesce

from feedback.scoring.past_queries import query_vectors
from recall.embedders import get_embedder
from recall.models import Chunk, Citation, Receipt, Version
from recall.models.sources import ANSWERING_ROLES
from recall.ranking.candidates import stated_terms
from tenants.models import Tenant

SAME_QUESTION_MARGIN = 0.1
"""Two queries ask the same thing when their cosine is this much above that of a confident match."""
SAME_WORDS = 0.9
"""At or above this cosine, a user's turn repeats the query even if it is not worded as a question."""
STRONG_KEYWORDS = 0.5
REPLY_WITHIN = timedelta(hours=1)

_QUESTION = re.compile(
    r"^\W*(?:how|what|where|when|why|who|which)\W+(?:to|do|does|did|is|are|s|can|should|will|much|many|long)\b"
    r"|^\W*(?:can|could|do|does|is|are|should|will)\s+(?:i|you|we|it|there|my)\b",
    re.IGNORECASE,
)
_IGNORANCE = re.compile(
    r"""\b (?: i | we ) \ (?: do\ not | don.?t ) \ (?: know | have\ (?:any\ |that\ |enough\ )?information ) \b
      | \b (?: i | we ) \ have\ no\ (?: idea | information ) \b
      | \b (?: i | we ) \ (?: can.?t | cannot | could\ ?n.?t ) \ (?: find | answer ) \b
      | \b i (?: .?m | \ am ) \ (?: not\ sure | unable\ to\ (?:find|answer) ) \b""",
    re.VERBOSE | re.IGNORECASE,
)


class Found(NamedTuple):
    """This holds the scores of one result of a recall."""

    chunk_id: UUID
    similarity: float
    meaning: float
    keywords: float

    @classmethod
    def of(cls, chunk_id: UUID, similarity: float | None, parts: Mapping[str, float]) -> Self:
        return cls(chunk_id, similarity or 0.0, parts.get("meaning", 0.0), parts.get("keywords", 0.0))


class _Turn(NamedTuple):
    version_id: UUID
    role: str
    text: str


def real_answers(found: Mapping[UUID, Sequence[Found]], *, tenant: Tenant) -> dict[UUID, Sequence[Found]]:
    """Return, for each recall, the results that may really answer it, in their original order.

    An echo is a user's own asking of the question, the reply that an earlier asking got, or a reply that
    admits to not knowing. Beside an echo, a result counts only if it would have been returned without the
    echo.
    """
    embedder = get_embedder(tenant.embedder)
    floor = embedder.floor if tenant.policy.floor is None else tenant.policy.floor
    alike = embedder.knee + SAME_QUESTION_MARGIN
    chunks = Chunk.objects.filter(
        id__in={each.chunk_id for results in found.values() for each in results}, version__turn__isnull=False
    )
    rows = chunks.values_list("id", "version_id", "version__role", "passage__text")
    turns = {chunk_id: _Turn(version_id, role, text) for chunk_id, version_id, role, text in rows}
    with_turns = [key for key, results in found.items() if any(each.chunk_id in turns for each in results)]
    replied_to = _recalls_replied_to(
        {turn.version_id for turn in turns.values() if turn.role in ANSWERING_ROLES}
    )
    queries = query_vectors({*with_turns, *replied_to.values()}, tenant.embedder)

    def is_echo(result: Found, recall_id: UUID) -> bool:
        turn = turns.get(result.chunk_id)
        if turn is None:
            return False
        if turn.role not in ANSWERING_ROLES:
            return turn.role == "user" and _asks(turn.text, similarity=result.similarity, alike=alike)
        earlier = replied_to.get(turn.version_id)
        if earlier in queries and recall_id in queries and queries[earlier] @ queries[recall_id] >= alike:
            return True
        return bool(_IGNORANCE.search(turn.text))

    def stands_alone(result: Found) -> bool:
        # A turn's `meaning` score may have been raised by reading the query together with the echo.
        closeness = result.similarity if result.chunk_id in turns else result.meaning
        return closeness >= floor or result.keywords >= STRONG_KEYWORDS

    answers = dict(found)
    for recall_id in with_turns:
        others = [each for each in found[recall_id] if not is_echo(each, recall_id)]
        if len(others) < len(found[recall_id]):
            answers[recall_id] = [each for each in others if stands_alone(each)]
    return answers


def _asks(text: str, *, similarity: float, alike: float) -> bool:
    """Return whether a user's turn only asks something, or asks the same as the query."""
    stated = stated_terms(text.strip(), length=1)
    is_question = stated < 1 or bool(_QUESTION.search(text))
    return not stated or similarity >= (alike if is_question else SAME_WORDS)


def _recalls_replied_to(version_ids: Collection[UUID]) -> dict[UUID, UUID]:
    """Map each reply to the recall that it cites, or else to the previous recall of its user or case."""
    cited = Citation.objects.filter(version=OuterRef("id")).order_by("-receipt_id").values("receipt_id")
    just_before = Receipt.objects.filter(
        purpose=Receipt.Purpose.LIVE,
        at__lte=OuterRef("accepted_at"),
        at__gte=OuterRef("accepted_at") - REPLY_WITHIN,
    ).order_by("-at", "-id")
    recall_id = Coalesce(
        Subquery(cited[:1]),
        Subquery(just_before.filter(user=OuterRef("scope__user")).values("id")[:1]),
        Subquery(just_before.filter(case=OuterRef("scope__case")).values("id")[:1]),
    )
    rows = Version.objects.filter(id__in=version_ids).values_list("id", recall_id)
    return {version_id: found for version_id, found in rows if found}
