"""From chunk ids to results, for a recall as it happens and for its receipt later."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q

from recall import context
from recall.models import Chunk, Citation, Hit, Receipt
from recall.results import Answer, Basis, EmptyReason, Result, Scored
from recall.turns import ANSWERING_ROLES

_OWN_COLUMNS = ("id", "version_id", "start", "end", "page", "heading")
_OF_THE_VERSION = (
    *("source_id", "external_id", "collection", "title", "origin"),
    *("occurred_at", "metadata", "turn", "role", "speaker"),
)
_JOINED_COLUMNS = {
    **{name: F(f"version__{name}") for name in _OF_THE_VERSION},
    "number": F("version__number"),
    "kind": F("version__source__kind"),
    "session": F("version__source__session_id"),
    "position": F("version__source__position"),
    "user_id": F("version__scope__user__external_id"),
    "case_id": F("version__scope__case__external_id"),
    "text": F("passage__text"),
}


def results_of(ranked: Sequence[Scored], *, as_of: datetime | None = None) -> list[Result]:
    rows = _chunks([scored.chunk_id for scored in ranked])
    answers = {row["version_id"] for row in rows.values() if row["role"] in ANSWERING_ROLES}
    bases = _bases(answers, as_of=as_of)
    return [
        Result(**vars(scored), **rows[scored.chunk_id], basis=bases.get(rows[scored.chunk_id]["version_id"]))
        for scored in ranked
    ]


def answer_of(receipt: Receipt) -> Answer:
    """The answer as it was given, less any chunk that has been erased since."""
    hits = list(receipt.hits.order_by("rank"))
    rows = _chunks([hit.chunk_id for hit in hits])
    results = [
        Result(
            chunk_id=hit.chunk_id,
            similarity=hit.similarity,
            score=hit.score,
            parts=hit.parts,
            basis=Basis(hit.basis) if hit.basis else None,
            **rows[hit.chunk_id],
        )
        for hit in hits
        if hit.chunk_id in rows
    ]
    return Answer(
        recall_id=receipt.id,
        embedder=receipt.embedder,
        results=results,
        context=context.render(results, recall_id=receipt.id),
        empty_reason=EmptyReason(receipt.empty_reason) if receipt.empty_reason else None,
        degraded=receipt.degraded,
    )


def _chunks(chunk_ids: Collection[UUID]) -> dict[UUID, dict[str, Any]]:
    found = {}
    for values in Chunk.objects.filter(id__in=chunk_ids).values(*_OWN_COLUMNS, **_JOINED_COLUMNS):
        row: dict[str, Any] = dict(values)
        row["version"] = row.pop("number")
        found[row.pop("id")] = row
    return found


def _bases(answers: Collection[UUID], *, as_of: datetime | None) -> dict[UUID, Basis]:
    """An answer is stale once a passage that it drew on is in no valid version, or is erased."""
    cited = list(Citation.objects.filter(version_id__in=answers).values_list("version_id", "receipt_id"))
    bases = dict.fromkeys(answers, Basis.UNKNOWN)
    if not cited:
        return bases
    valid = Q(version__valid_from__isnull=False, version__valid_until=None)
    if as_of:
        valid = Q(version__valid_from__lte=as_of) & ~Q(version__valid_until__lte=as_of)
    still_said = Exists(Chunk.objects.filter(valid, passage__chunks__id=OuterRef("chunk_id")))
    outdated = Exists(Hit.objects.filter(~still_said, receipt=OuterRef("id")))
    receipts = Receipt.objects.filter(id__in=[receipt_id for _, receipt_id in cited])
    is_stale = dict(receipts.annotate(stale=outdated).values_list("id", "stale"))
    for version_id, receipt_id in cited:
        if receipt_id in is_stale and bases[version_id] is not Basis.STALE:
            bases[version_id] = Basis.STALE if is_stale[receipt_id] else Basis.CURRENT
    return bases
