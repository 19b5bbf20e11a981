"""Find stored answers that are outdated, or that may repeat another user's private text."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.utils import timezone

from recall.models import Chunk, Version
from recall.models.sources import USER
from recall.ranking.attribution import GivenHit, used_changed_hit
from recall.ranking.candidates import Withheld
from recall.retrieval.answers import Basis
from recall.retrieval.conditions import version_is_valid
from recall.sources import turns
from recalld_core.db.sql import Bindings, row_of

LONGEST_CHAIN = 20
"""An answer can draw on an answer that drew on another. This many steps are followed."""


class _Hit(NamedTuple):
    """A hit of a recall that an answer named."""

    chunk_id: UUID | None
    """This is None for a recall that returned nothing."""
    version_id: UUID | None
    match: float
    changed: bool
    asker: UUID | None
    """The user who made the recall, if the hit was their own text."""
    case: UUID | None


def bases_of(answers: Collection[UUID], *, as_of: datetime | None) -> dict[UUID, Basis]:
    """Return each answer's basis.

    It is stale if any hit of its recalls has changed or is itself a stale answer.
    """
    hits = _hits_behind(answers, as_of=as_of)
    stale = _tainted(hits, lambda hit: hit.changed)
    return {
        answer: Basis.STALE if answer in stale else Basis.CURRENT if answer in hits else Basis.UNKNOWN
        for answer in answers
    }


class Recipient(NamedTuple):
    """Our ids of the user and the case that a recall is for."""

    user: UUID | None
    case: UUID | None


def withheld_chunks(
    chunk_ids: Collection[UUID], *, reader: Recipient | None, knee: float, language: str
) -> dict[UUID, Withheld]:
    """Of these chunks of answers, return those that a recall must leave out.

    An answer is left out if it really used a passage that has changed, or if it may repeat text that is
    private to another user of the case. A `reader` of None may see everyone's text.
    """
    bind = Bindings()
    cited = bind.fetch(f"""
        SELECT chunk.id, chunk.version_id, chunk.start FROM recall_chunk chunk
        WHERE chunk.tenant_id = %(tenant)s AND chunk.id = ANY({bind.ids(chunk_ids)}) AND (
            SELECT true FROM recall_citation
            WHERE tenant_id = %(tenant)s AND version_id = chunk.version_id
            LIMIT 1
        )
    """)
    hits = _hits_behind({answer for _, answer, _ in cited}, as_of=None)
    private = _tainted(hits, lambda hit: _is_private(hit, reader))
    if not (stale := _tainted(hits, lambda hit: hit.changed) | private):
        return {}

    given = Chunk.objects.filter(id__in={hit.chunk_id for answer in stale for hit in hits[answer]})
    chunks = {
        id: (text, role) for id, text, role in given.values_list("id", "passage__text", "version__role")
    }
    outdated: set[UUID] = set()
    begins: dict[UUID, int] = {}
    # The oldest goes first, since an answer can draw only on those before it.
    for answer in Version.objects.filter(id__in=stale).order_by("accepted_at").only("text", "turn"):
        drawn_on = [
            GivenHit(
                text=text,
                match=hit.match,
                is_users=role == USER,
                changed=hit.changed or hit.version_id in outdated,
            )
            for hit in hits[answer.id]
            if hit.chunk_id
            for text, role in [chunks.get(hit.chunk_id, (None, ""))]
        ]
        begins[answer.id] = question_length(answer.text, answer.turn or {})
        if used_changed_hit(answer.text[begins[answer.id] :], drawn_on, knee=knee, language=language):
            outdated.add(answer.id)
    return {
        chunk_id: Withheld.AFTER_THE_QUESTION
        if start < begins.get(answer, 0)
        else Withheld.PRIVATE
        if answer in private
        else Withheld.OUTDATED
        for chunk_id, answer, start in cited
        if answer in outdated or answer in private
    }


def question_length(text: str, turn: Mapping[str, Any]) -> int:
    """Return how many characters at the start of a pair's text are the user's. For other turns it is 0."""
    question = f"Q: {turns.as_query(turn)}"
    return len(question) if turns.is_pair(turn) and text.startswith(question) else 0


def replaced_chunks(chunk_ids: Collection[UUID]) -> set[UUID]:
    """Return the chunks whose passage is in no valid version. Erased chunks are not included."""
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT chunk.id FROM recall_chunk chunk
        WHERE chunk.tenant_id = %(tenant)s AND chunk.id = ANY({bind.ids(chunk_ids)})
            AND NOT {_still_said(bind, as_of=None)}
    """)
    return {chunk_id for (chunk_id,) in rows}


def _is_private(hit: _Hit, reader: Recipient | None) -> bool:
    if reader is None or hit.asker in (None, reader.user):
        return False
    return hit.case is None or hit.case != reader.case


def _hits_behind(answers: Collection[UUID], *, as_of: datetime | None) -> dict[UUID, list[_Hit]]:
    """Return the hits behind these answers, best first, and behind the answers among those hits."""
    hits: dict[UUID, list[_Hit]] = defaultdict(list)
    for _ in range(LONGEST_CHAIN):
        if not answers:
            break
        bind, further = Bindings(), set()
        rows = bind.fetch(f"""
            SELECT citation.version_id, hit.chunk_id, hit.version_id, coalesce(hit.match, 0),
                hit.chunk_id IS NOT NULL AND NOT EXISTS (
                    SELECT FROM {row_of("chunk", "hit.chunk_id")}
                    WHERE {_still_said(bind, as_of=as_of)}
                    OFFSET 0
                ),
                CASE WHEN whose.user_id = receipt.user_id THEN whose.user_id END, whose.case_id,
                whose.role <> '{USER}' AND EXISTS (
                    SELECT FROM recall_citation WHERE tenant_id = %(tenant)s AND version_id = hit.version_id
                    OFFSET 0
                )
            FROM recall_citation citation CROSS JOIN {row_of("receipt", "citation.receipt_id")}
            LEFT JOIN LATERAL (
                SELECT chunk_id, version_id, rank, (parts ->> 'match')::float8 AS match FROM recall_hit
                WHERE tenant_id = %(tenant)s AND receipt_id = receipt.id
                OFFSET 0
            ) hit ON true
            LEFT JOIN LATERAL (
                SELECT scope.user_id, scope.case_id, version.role
                FROM {row_of("version", "hit.version_id")}, {row_of("scope", "version.scope_id")}
            ) whose ON true
            WHERE citation.tenant_id = %(tenant)s AND citation.version_id = ANY({bind.ids(answers)})
            ORDER BY hit.rank
        """)
        for answer, *columns, cites_recalls in rows:
            hits[answer].append(hit := _Hit(*columns))
            if cites_recalls and hit.version_id:
                further.add(hit.version_id)
        answers = further - hits.keys()
    return dict(hits)


def _tainted(hits: dict[UUID, list[_Hit]], is_bad: Callable[[_Hit], bool]) -> set[UUID]:
    """Return the answers that drew on a bad hit, directly or through other answers."""
    found: set[UUID] = set()
    while more := {
        answer
        for answer in hits.keys() - found
        if any(is_bad(hit) or hit.version_id in found for hit in hits[answer])
    }:
        found |= more
    return found


def _still_said(bind: Bindings, *, as_of: datetime | None) -> str:
    """Return SQL for whether the passage of `chunk` is in a valid version that has not expired."""
    valid, at = version_is_valid(bind, as_of=as_of), bind(as_of or timezone.now())
    return f"""EXISTS (
        SELECT FROM recall_chunk same, {row_of("version", "same.version_id")}
        WHERE same.tenant_id = %(tenant)s AND same.passage_id = chunk.passage_id AND {valid}
            AND (version.expires_at IS NULL OR version.expires_at > {at})
        OFFSET 0
    )"""
