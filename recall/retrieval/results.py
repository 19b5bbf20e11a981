"""Load results by their chunk ids and render them, for a new recall or for a stored receipt."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

from recall.masking import mask, mask_json
from recall.models import Hit, Receipt
from recall.models.sources import ANSWERING_ROLES, KINDS, MASKED_KINDS
from recall.ranking import Score
from recall.ranking.candidates import Withheld
from recall.ranking.scoring import Section
from recall.retrieval import blocks, context
from recall.retrieval.answers import Answer, Basis, EmptyReason, Result, local_time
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
    "whole_text": f"CASE WHEN source.kind = ANY(ARRAY{MASKED_KINDS}) THEN version.text END",
    "noticed_in": """(
        SELECT json_build_object('source_id', id, 'external_id', external_id) FROM recall_source turn
        WHERE tenant_id = %(tenant)s AND id = source.noticed_in_id
    )""",
    "cites": "(source.provenance -> 'cites')::json",
    "user_id": "(SELECT external_id FROM recall_enduser WHERE tenant_id = %(tenant)s AND id = scope.user_id)",
    "case_id": "(SELECT external_id FROM recall_case WHERE tenant_id = %(tenant)s AND id = scope.case_id)",
}


@dataclass(frozen=True, kw_only=True)
class Renderer:
    """One version of the way in which stored chunks are shown to a caller."""

    result: Callable[[Result, str], Result]
    """Takes a result as it is stored, with the whole text of its source, and returns it as it is shown."""
    context: Callable[..., str | None]
    """Takes the results, a `recall_id` and the time `now`, and returns the text for a prompt."""


def _as_stored(result: Result, whole_text: str) -> Result:
    return result


def _masked(result: Result, whole_text: str) -> Result:
    """Hide a turn's secrets and reasoning, and the answer of a pair whose answer is withheld."""
    if not KINDS[result.kind].masked:
        return result
    end, turn = result.end, result.turn
    if turn is not None:
        turn = without_reasoning(turn)
        if result.basis is Basis.WITHHELD:
            end = min(end, question_length(whole_text, turn))
            turn = {name: value for name, value in turn.items() if name != "response"}
    # The whole text is masked at once, because a secret can span two chunks.
    text = mask(whole_text)[result.start : end]
    return replace(result, text=text, end=end, turn=mask_json(turn), metadata=mask_json(result.metadata))


RENDERERS = {
    1: Renderer(result=_as_stored, context=blocks.render),
    2: Renderer(result=_masked, context=blocks.render),
    3: Renderer(result=_masked, context=context.render),
}
"""A receipt stores no text, and is shown again by the renderer whose number it holds.

To change what a recall shows, add a row. Changing an existing row would falsify the old receipts.
"""
CURRENT_RENDERER = max(RENDERERS)


def results_of(scores: Sequence[Score], *, as_of: datetime | None = None) -> list[Result]:
    """Load the result for each score, leaving out any chunk that has been erased since it was ranked."""
    if not scores:
        return []
    rows = _chunks([score.candidate.chunk_id for score in scores])
    answers = {row["version_id"] for row in rows.values() if row["role"] in ANSWERING_ROLES}
    bases = bases_of(answers, as_of=as_of) if answers else {}
    results = []
    for score in scores:
        if row := rows.get(score.candidate.chunk_id):
            is_trimmed = score.candidate.withheld is Withheld.AFTER_THE_QUESTION
            basis = Basis.WITHHELD if is_trimmed else bases.get(row["version_id"])
            results.append(
                _result(
                    row,
                    CURRENT_RENDERER,
                    basis=basis,
                    chunk_id=score.candidate.chunk_id,
                    similarity=score.candidate.similarity,
                    score=score.total,
                    parts=_recorded_parts(score),
                )
            )
    return results


def _recorded_parts(score: Score) -> dict[str, Any]:
    """Return the factors of the score, and what a receipt needs in order to render the chunk again."""
    parts: dict[str, Any] = score.parts
    if score.section is not Section.RESULT:
        parts["section"] = score.section.value
    if score.quote:
        parts["quote"] = list(score.quote)
    if score.candidate.fact:
        parts["category"] = score.candidate.fact
    if score.changed:
        parts["changed"] = True
    return parts


def answer_of(receipt: Receipt) -> Answer:
    """Return the answer as it was given, without any chunk that has been erased since."""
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
            rows[hit.chunk_id],
            receipt.renderer,
            basis=Basis(hit.basis) if hit.basis else None,
            chunk_id=hit.chunk_id,
            similarity=hit.similarity,
            score=hit.score,
            parts=hit.parts,
        )
        for hit in hits
        if hit.chunk_id in rows
    ]
    as_of = receipt.request.get("as_of")
    now = local_time(datetime.fromisoformat(as_of) if as_of else receipt.at, receipt.request.get("time_zone"))
    return Answer(
        recall_id=receipt.id,
        embedder=receipt.embedder,
        given=results,
        context=RENDERERS[receipt.renderer].context(results, recall_id=receipt.id, now=now),
        empty_reason=EmptyReason(receipt.empty_reason) if receipt.empty_reason else None,
        degraded=receipt.degraded,
    )


def _result(row: Mapping[str, Any], renderer: int, *, basis: Basis | None, **scores: Any) -> Result:
    stored = dict(row)
    whole_text = stored.pop("whole_text") or stored["text"]
    return RENDERERS[renderer].result(Result(**stored, **scores, basis=basis), whole_text)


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
