"""From chunk ids to results, for a recall as it happens and for its receipt later."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from recall.masking import mask, mask_json
from recall.models import Hit, Receipt
from recall.models.sources import ANSWERING_ROLES
from recall.ranking import Score
from recall.ranking.candidates import Withheld
from recall.retrieval import context
from recall.retrieval.answers import Answer, Basis, EmptyReason, Result, Scored
from recall.retrieval.staleness import bases_of, question_length
from recall.sources.turns import without_reasoning
from recalld_core.db.sql import Bindings, row_of

_SHOWN = {
    "version_id": "chunk.version_id",
    **{name: f'chunk."{name}"' for name in ("start", "end", "page", "heading")},
    **{name: f"version.{name}" for name in ("source_id", "external_id", "collection", "title", "origin")},
    **{name: f"version.{name}" for name in ("occurred_at", "role", "speaker")},
    "version": "version.number",
    "metadata": "version.metadata::json",
    "turn": "version.turn::json",
    "kind": "source.kind",
    "session": "source.session_id",
    "position": "source.position",
    "text": "(SELECT text FROM recall_passage WHERE tenant_id = %(tenant)s AND id = chunk.passage_id)",
    "whole_text": "CASE WHEN version.turn IS NOT NULL THEN version.text END",
    "user_id": "(SELECT external_id FROM recall_enduser WHERE tenant_id = %(tenant)s AND id = scope.user_id)",
    "case_id": "(SELECT external_id FROM recall_case WHERE tenant_id = %(tenant)s AND id = scope.case_id)",
}


def results_of(scores: Sequence[Score], *, as_of: datetime | None = None) -> list[Result]:
    """Less any chunk that has been erased since it was ranked."""
    rows = _chunks([score.candidate.chunk_id for score in scores])
    answers = {row["version_id"] for row in rows.values() if row["role"] in ANSWERING_ROLES}
    bases = bases_of(answers, as_of=as_of) if answers else {}
    results = []
    for score in scores:
        if row := rows.get(score.candidate.chunk_id):
            is_trimmed = score.candidate.withheld is Withheld.AFTER_THE_QUESTION
            basis = Basis.WITHHELD if is_trimmed else bases.get(row["version_id"])
            results.append(_result(Scored.of(score), row, basis=basis, renderer=context.VERSION))
    return results


def answer_of(receipt: Receipt) -> Answer:
    """The answer as it was given, less any chunk that has been erased since."""
    return answers_of([receipt], hits_of([receipt]))[0]


def hits_of(receipts: Sequence[Receipt]) -> defaultdict[UUID, list[Hit]]:
    hits = defaultdict(list)
    for hit in Hit.objects.filter(receipt__in=receipts).order_by("rank"):
        hits[hit.receipt_id].append(hit)
    return hits


def answers_of(receipts: Sequence[Receipt], hits: Mapping[UUID, Sequence[Hit]]) -> list[Answer]:
    rows = _chunks({hit.chunk_id for given in hits.values() for hit in given})
    return [_answer(receipt, hits[receipt.id], rows) for receipt in receipts]


def _answer(receipt: Receipt, hits: Sequence[Hit], rows: Mapping[UUID, dict[str, Any]]) -> Answer:
    results = [
        _result(
            Scored(chunk_id=hit.chunk_id, similarity=hit.similarity, score=hit.score, parts=hit.parts),
            rows[hit.chunk_id],
            basis=Basis(hit.basis) if hit.basis else None,
            renderer=receipt.renderer,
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


def _result(scored: Scored, row: Mapping[str, Any], *, basis: Basis | None, renderer: int) -> Result:
    """Build a result as the given renderer shows it. Renderer 1 shows turns exactly as they were stored."""
    shown = dict(row)
    whole_text = shown.pop("whole_text") or shown["text"]
    if shown["turn"] is not None and renderer > 1:
        turn = without_reasoning(shown["turn"])
        if basis is Basis.WITHHELD:
            shown["end"] = min(shown["end"], question_length(whole_text, turn))
            turn = {name: value for name, value in turn.items() if name != "response"}
        # The whole turn is masked at once, because a secret can span two chunks.
        shown["text"] = mask(whole_text)[shown["start"] : shown["end"]]
        shown["turn"], shown["metadata"] = mask_json(turn), mask_json(shown["metadata"])
    return Result(**vars(scored), **shown, basis=basis)


def _chunks(chunk_ids: Collection[UUID]) -> dict[UUID, dict[str, Any]]:
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT chunk.id, {", ".join(_SHOWN.values())}
        FROM recall_chunk chunk,
            {row_of("version", "chunk.version_id")},
            {row_of("source", "version.source_id")},
            {row_of("scope", "version.scope_id")}
        WHERE chunk.tenant_id = %(tenant)s AND chunk.id = ANY({bind.ids(chunk_ids)})
    """)
    return {chunk_id: dict(zip(_SHOWN, values, strict=True)) for chunk_id, *values in rows}
