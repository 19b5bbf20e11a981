"""Load results by their chunk ids and render them, for a new recall or for a stored receipt."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from recall.models import Hit, Receipt
from recall.models.sources import ANSWERING_ROLES, KINDS
from recall.ranking import Score
from recall.ranking.candidates import Withheld
from recall.ranking.scoring import Section
from recall.retrieval import blocks, context
from recall.retrieval.answers import Answer, Basis, EmptyReason, Result, local_time
from recall.retrieval.chunks import StoredChunk, read_chunks
from recall.retrieval.staleness import bases_of, question_length


@dataclass(frozen=True, kw_only=True)
class Renderer:
    """One version of the way in which stored chunks are shown to a caller."""

    result: Callable[[Result, StoredChunk], None]
    """Changes a result from how its chunk is stored to how it is shown."""
    context: Callable[..., str | None]
    """Takes the results, a `recall_id` and the time `now`, and returns the text for a prompt."""


def _as_stored(result: Result, chunk: StoredChunk) -> None:
    pass


def _masked(result: Result, chunk: StoredChunk) -> None:
    """Hide a turn's secrets and reasoning, and the answer of a pair whose answer is withheld."""
    if not KINDS[result.kind].masked:
        return
    text, turn, result.metadata = chunk.version.masked
    if turn and result.turn and result.basis is Basis.WITHHELD:
        result.end = min(result.end, question_length(chunk.version.text, result.turn))
        turn = {name: value for name, value in turn.items() if name != "response"}
    result.text, result.turn = text[result.start : result.end], turn


RENDERERS = {
    1: Renderer(result=_as_stored, context=blocks.render),
    2: Renderer(result=_masked, context=blocks.render),
    3: Renderer(result=_masked, context=context.render),
}
"""A receipt stores no text, and is shown again by the renderer whose number it holds.

To change what a recall shows, add a row. Changing an existing row would falsify the old receipts.
"""
CURRENT_RENDERER = max(RENDERERS)


def results_of(
    scores: Sequence[Score],
    *,
    as_of: datetime | None = None,
    bases: Mapping[UUID, Basis] | None = None,
    cached: Mapping[UUID, StoredChunk] | None = None,
) -> list[Result]:
    """Return the result for each score. A chunk that is not `cached` is read, and left out if it is erased.

    `bases` saves judging the answers again, if ranking has judged them.
    """
    chunks = dict(cached or {})
    chunks |= read_chunks([it.candidate.chunk_id for it in scores if it.candidate.chunk_id not in chunks])
    results = [
        _result(
            chunk,
            CURRENT_RENDERER,
            chunk_id=score.candidate.chunk_id,
            basis=Basis.WITHHELD if score.candidate.withheld is Withheld.AFTER_THE_QUESTION else None,
            similarity=score.candidate.similarity,
            score=score.total,
            parts=_recorded_parts(score),
        )
        for score in scores
        if (chunk := chunks.get(score.candidate.chunk_id))
    ]
    answers = [each for each in results if each.role in ANSWERING_ROLES and not each.basis]
    if bases is None:
        bases = bases_of({each.version_id for each in answers}, as_of=as_of)
    for each in answers:
        each.basis = bases.get(each.version_id)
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
    chunks = read_chunks({hit.chunk_id for given in hits.values() for hit in given})
    return [_answer(receipt, hits[receipt.id], chunks) for receipt in receipts]


def _answer(receipt: Receipt, hits: Sequence[Hit], chunks: Mapping[UUID, StoredChunk]) -> Answer:
    results = [
        _result(
            chunks[hit.chunk_id],
            receipt.renderer,
            basis=Basis(hit.basis) if hit.basis else None,
            chunk_id=hit.chunk_id,
            similarity=hit.similarity,
            score=hit.score,
            parts=hit.parts,
        )
        for hit in hits
        if hit.chunk_id in chunks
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


def _result(chunk: StoredChunk, renderer: int, **of_hit: Any) -> Result:
    version, text, start, end, page, heading = chunk
    result = Result(text=text, start=start, end=end, page=page, heading=heading, **version.labels, **of_hit)
    RENDERERS[renderer].result(result, chunk)
    return result
