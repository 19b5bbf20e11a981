"""Judge stored answers: whether what they drew on has changed, and whether they may repeat private text.

In a chat nearly every answer draws on earlier answers, so judging one anew means reading the whole chat's
receipts. `remembered_verdicts` therefore keeps the verdicts until something that they rest on changes.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache as computed_once
from graphlib import TopologicalSorter
from typing import Any, NamedTuple
from uuid import UUID

from django.utils import timezone

from recall import keywords
from recall.models.sources import USER
from recall.ranking.attribution import GivenHit, used_changed_hit
from recall.ranking.candidates import Withheld
from recall.retrieval import cache
from recall.retrieval.answers import Basis
from recall.retrieval.conditions import version_is_valid
from recall.sources import turns
from recalld_core.db import sql
from recalld_core.db.isolation import statement_tenant
from recalld_core.db.sql import Bindings, row_of

BYTES_FOR_AN_ID = 200


class Recipient(NamedTuple):
    """Our ids of the user and the case that a recall is for."""

    user: UUID | None
    case: UUID | None


class Judge(NamedTuple):
    """Everything besides memory that decides a verdict."""

    reader: Recipient | None
    """A reader of None may see everyone's text."""
    knee: float
    language: str


class Verdict(NamedTuple):
    basis: Basis
    """It is stale if any hit of the answer's recalls has changed, or is itself a stale answer."""
    private: bool = False
    """The answer may repeat text that is private to another user of the case."""
    outdated: bool = False
    """The answer really used a passage that has changed."""
    begins: int = 0
    """In a pair, the answer begins after this many characters."""

    def withheld(self, start: int) -> Withheld | None:
        """Return why a recall must leave out the answer's chunk that starts here, if it must."""
        if not (self.private or self.outdated):
            return None
        if start < self.begins:
            return Withheld.AFTER_THE_QUESTION
        return Withheld.PRIVATE if self.private else Withheld.OUTDATED


class _Given(NamedTuple):
    """A chunk that a recall returned. The ids of its scope and owners are None if it has been erased."""

    chunk_id: UUID
    version_id: UUID
    source_id: UUID
    scope_id: UUID | None
    changed: bool
    expires_at: datetime | None
    asker: UUID | None
    """The user who made the recall, if the chunk was their own text."""
    case: UUID | None
    cites_recalls: bool
    receipt_is_gone: bool
    """Only a derivation records this hit. It decides whether the answer is private, and nothing else."""


_Hits = dict[UUID, list[tuple[int, float, _Given]]]
"""Each answer that names a stored recall has that recall's hits, each with its rank and its match."""


@dataclass(frozen=True, kw_only=True)
class _Remembered:
    verdicts: Mapping[UUID, Verdict] = field(default_factory=dict)
    sources: frozenset[UUID] = frozenset()
    scopes: frozenset[UUID] = frozenset()
    """The verdicts rest on those sources, which are in these scopes."""
    checked: datetime | None = None
    invalidated_at: datetime | None = None
    good_from: datetime
    good_until: datetime | None = None


def bases_of(answers: Collection[UUID], *, as_of: datetime | None) -> dict[UUID, Basis]:
    """Return the basis of each of these versions."""
    verdicts = _without_reading(answers, _hits_behind(answers, known={}, as_of=as_of), known={}, reader=None)
    return {answer: verdicts[answer].basis for answer in answers}


def verdicts_of(answers: Collection[UUID], judge: Judge) -> Mapping[UUID, Verdict]:
    return _judged(answers, _hits_behind(answers, known={}, as_of=None), known={}, judge=judge)


def remembered_verdicts(
    answers: Collection[UUID], judge: Judge, *, now: datetime, changes: cache.LastChanges
) -> Mapping[UUID, Verdict]:
    """Return what `verdicts_of` would, for these answers among others.

    It usually takes one round trip, and none if they are known and `changes` shows that they still hold.
    """
    key = ("verdicts", statement_tenant(), judge)
    kept: _Remembered | None = cache.cached.get(key)
    if not kept or now < kept.good_from or (kept.good_until and kept.good_until <= now):
        kept = _Remembered(good_from=now)
    new = {answer for answer in answers if answer not in kept.verdicts}
    is_unchanged = all(changes.none_since(kept.checked, scope_id) for scope_id in kept.scopes)
    if not new and is_unchanged and changes.invalidated_at == kept.invalidated_at:
        return kept.verdicts
    # The ledger's time is read first, so that the next check sees whatever changes while the hits are read.
    [(checked, invalidated_at, changed)], *rows = sql.run(
        [_changes_since(kept), *([_hits_statement(new, as_of=None)] if new else [])]
    )
    is_flooded = len(changed) >= cache.MAX_CHANGES
    if kept.verdicts and (
        invalidated_at != kept.invalidated_at or is_flooded or not kept.sources.isdisjoint(changed)
    ):
        kept, new, rows = _Remembered(good_from=now), set(answers), []
    if new:
        hits = _hits_behind(new, known=kept.verdicts, as_of=None, first_rows=rows[0] if rows else None)
        given = [hit for of_answer in hits.values() for _, _, hit in of_answer]
        expiries = [kept.good_until, *(each.expires_at for each in given)]
        kept = replace(
            kept,
            verdicts=_judged(new, hits, known=kept.verdicts, judge=judge),
            sources=kept.sources.union(each.source_id for each in given),
            scopes=kept.scopes.union(each.scope_id for each in given if each.scope_id),
            good_until=min(filter(None, expiries), default=None),
        )
    size = BYTES_FOR_AN_ID * (len(kept.verdicts) + len(kept.sources))
    cache.cached.put(key, replace(kept, checked=checked, invalidated_at=invalidated_at), size=size)
    return kept.verdicts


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
            AND NOT EXISTS ({_still_said(bind, as_of=None)})
    """)
    return {chunk_id for (chunk_id,) in rows}


def _changes_since(kept: _Remembered) -> sql.Statement:
    bind = Bindings()
    changed = cache.changed_sources("scope.id", since=kept.checked, bind=bind)
    return bind.statement(f"""
        SELECT {cache.LEDGER_TIME}, {cache.INVALIDATED_AT},
            ARRAY(SELECT unnest({changed}) FROM unnest({bind.ids(kept.scopes)}) scope (id))
    """)


def _hits_behind(
    answers: Collection[UUID],
    *,
    known: Collection[UUID],
    as_of: datetime | None,
    first_rows: sql.Rows | None = None,
) -> _Hits:
    """Return the hits behind these answers, and behind the answers among those hits that are not `known`."""
    hits: _Hits = defaultdict(list)
    seen, rows = set(answers), first_rows
    while answers:
        further = set()
        for citing, ranks, matches, *columns in (
            sql.fetch(*_hits_statement(answers, as_of=as_of)) if rows is None else rows
        ):
            given = _Given._make(columns)
            for answer, rank, match in zip(citing, ranks, matches, strict=True):
                hits[answer] += [(rank, match, given)] if given.chunk_id else []
            if given.cites_recalls and given.version_id not in known:
                further.add(given.version_id)
        answers, rows = further - seen, None
        seen |= further
    return dict(hits)


def _hits_statement(answers: Collection[UUID], *, as_of: datetime | None) -> sql.Statement:
    """Select each chunk once, with the answers that were given it. A recall with no hit has a null chunk.

    The derivations of the answer and of its earlier versions stand in for a deleted receipt. They do not say
    who asked, so any user's text among them is taken to be the asker's.
    """
    bind = Bindings()
    return bind.statement(f"""
        SELECT hit.answers, hit.ranks, hit.matches, hit.chunk_id, hit.version_id, hit.source_id, whose.id,
            said.holds IS NULL, said.expires_at,
            CASE WHEN hit.is_gone OR whose.user_id = hit.user_id THEN whose.user_id END, whose.case_id,
            whose.role <> '{USER}' AND EXISTS (
                SELECT FROM recall_citation WHERE tenant_id = %(tenant)s AND version_id = hit.version_id
                OFFSET 0
            ), hit.is_gone
        FROM (
            SELECT hit.chunk_id, hit.version_id, hit.source_id, receipt.user_id,
                receipt.id IS NULL AS is_gone,
                array_agg(citation.version_id) AS answers, array_agg(hit.rank) AS ranks,
                array_agg(coalesce(hit.match, 0)) AS matches
            FROM recall_citation citation LEFT JOIN {row_of("receipt", "citation.receipt_id")} ON true
            LEFT JOIN LATERAL (
                SELECT chunk_id, version_id, source_id, rank, (parts ->> 'match')::float8 AS match
                FROM recall_hit WHERE tenant_id = %(tenant)s AND receipt_id = receipt.id
                UNION ALL
                SELECT kept.chunk_id, kept.version_id, kept.source_id, 0, 0
                FROM {row_of("version", "citation.version_id")}, LATERAL (
                    SELECT id FROM recall_version
                    WHERE tenant_id = %(tenant)s AND source_id = version.source_id
                        AND number <= version.number
                    OFFSET 0
                ) earlier, LATERAL (
                    SELECT * FROM audit_derivation
                    WHERE tenant_id = %(tenant)s AND answer_version_id = earlier.id
                    OFFSET 0
                ) kept
                WHERE receipt.id IS NULL
                OFFSET 0
            ) hit ON true
            WHERE citation.tenant_id = %(tenant)s AND citation.version_id = ANY({bind.ids(answers)})
                AND (receipt.id IS NOT NULL OR hit.chunk_id IS NOT NULL)
            GROUP BY hit.chunk_id, hit.version_id, hit.source_id, receipt.user_id, receipt.id IS NULL
        ) hit
        LEFT JOIN LATERAL (
            SELECT scope.id, scope.user_id, scope.case_id, version.role
            FROM {row_of("version", "hit.version_id")}, {row_of("scope", "version.scope_id")}
        ) whose ON true
        LEFT JOIN LATERAL (
            SELECT true AS holds, valid.expires_at
            FROM {row_of("chunk", "hit.chunk_id")}, LATERAL ({_still_said(bind, as_of=as_of)}) valid
        ) said ON true
    """)


def _still_said(bind: Bindings, *, as_of: datetime | None) -> str:
    """Return SQL for the valid version, if it has not expired, that holds the passage of `chunk`."""
    valid, at = version_is_valid(bind, as_of=as_of), bind(as_of or timezone.now())
    return f"""
        SELECT version.expires_at FROM recall_chunk same, {row_of("version", "same.version_id")}
        WHERE same.tenant_id = %(tenant)s AND same.passage_id = chunk.passage_id AND {valid}
            AND (version.expires_at IS NULL OR version.expires_at > {at})
        LIMIT 1
    """


def _oldest_first(hits: _Hits) -> list[UUID]:
    """Order the answers so that each comes after those that it drew on."""
    drawn_on = {
        answer: [each.version_id for _, _, each in given if each.cites_recalls]
        for answer, given in hits.items()
    }
    return [answer for answer in TopologicalSorter(drawn_on).static_order() if answer in hits]


def _without_reading(
    answers: Collection[UUID], hits: _Hits, *, known: Mapping[UUID, Verdict], reader: Recipient | None
) -> dict[UUID, Verdict]:
    """Return the `known` verdicts and the new ones, as far as ids decide them. None is `outdated` yet."""
    unknown = Verdict(Basis.UNKNOWN)
    verdicts = {**known, **dict.fromkeys(answers, unknown)}
    for answer in _oldest_first(hits):
        given = [each for _, _, each in hits[answer]]
        drawn_on = [
            (it, verdicts.get(it.version_id, unknown) if it.cites_recalls else unknown) for it in given
        ]
        recorded = [(it, earlier) for it, earlier in drawn_on if not it.receipt_is_gone]
        is_stale = any(it.changed or earlier.basis is Basis.STALE for it, earlier in recorded)
        verdicts[answer] = Verdict(
            Basis.STALE if is_stale else Basis.CURRENT if recorded or not given else Basis.UNKNOWN,
            private=any(_is_private(it, reader) or earlier.private for it, earlier in drawn_on),
        )
    return verdicts


def _is_private(given: _Given, reader: Recipient | None) -> bool:
    if reader is None or given.asker is None or given.asker == reader.user:
        return False
    return given.case is None or given.case != reader.case


def _judged(
    answers: Collection[UUID], hits: _Hits, *, known: Mapping[UUID, Verdict], judge: Judge
) -> dict[UUID, Verdict]:
    """Return the `known` verdicts and the new ones. Only a stale or a private answer has its text read."""
    verdicts = _without_reading(answers, hits, known=known, reader=judge.reader)
    doubtful = [
        each for each in _oldest_first(hits) if verdicts[each].basis is Basis.STALE or verdicts[each].private
    ]
    if not doubtful:
        return verdicts
    hits = {answer: [hit for hit in hits[answer] if not hit[2].receipt_is_gone] for answer in doubtful}
    said, chunks = _texts(doubtful, {each.chunk_id for answer in doubtful for _, _, each in hits[answer]})

    @computed_once
    def terms_of(chunk_id: UUID) -> frozenset[str] | None:
        return (
            frozenset(keywords.terms(chunks[chunk_id][0], language=judge.language))
            if chunk_id in chunks
            else None
        )

    def has_changed(given: _Given) -> bool:
        return given.changed or (given.version_id in verdicts and verdicts[given.version_id].outdated)

    for answer in doubtful:
        text, turn = said.get(answer, ("", None))
        begins, outdated = question_length(text, turn or {}), False
        if any(has_changed(each) for _, _, each in hits[answer]):
            drawn_on = [
                GivenHit(
                    terms=terms_of(each.chunk_id),
                    match=match,
                    is_users=chunks.get(each.chunk_id, ("", ""))[1] == USER,
                    changed=has_changed(each),
                )
                for _, match, each in sorted(hits[answer], key=lambda hit: hit[0])
            ]
            outdated = used_changed_hit(text[begins:], drawn_on, knee=judge.knee, language=judge.language)
        verdicts[answer] = verdicts[answer]._replace(outdated=outdated, begins=begins)
    return verdicts


def _texts(
    answers: Sequence[UUID], chunk_ids: Collection[UUID]
) -> tuple[dict[UUID, tuple[str, Any]], dict[UUID, tuple[str, str]]]:
    """Return the text and the turn of each answer, and the text and the role of each chunk."""
    bind = Bindings()
    statements = (
        f"""SELECT id, text, turn FROM recall_version
            WHERE tenant_id = %(tenant)s AND id = ANY({bind.ids(answers)})""",
        f"""SELECT chunk.id, passage.text, version.role
            FROM recall_chunk chunk, {row_of("passage", "chunk.passage_id")},
                {row_of("version", "chunk.version_id")}
            WHERE chunk.tenant_id = %(tenant)s AND chunk.id = ANY({bind.ids(chunk_ids)})""",
    )
    versions, chunks = sql.run([bind.statement(each) for each in statements])
    return {row[0]: row[1:] for row in versions}, {row[0]: row[1:] for row in chunks}
