"""Fetch what a recall needs of a person besides the best matches: facts, later changes, and whole periods."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta, tzinfo
from uuid import UUID

import numpy as np

from recall import keywords
from recall.models.sources import ASSISTANT, SUMMARY
from recall.ranking import QueryAnalysis, Score
from recall.ranking.candidates import Withheld
from recall.ranking.person import SHORT_REPLY, Said
from recall.ranking.wording import CHANGE_WORDS, Intent
from recall.retrieval.conditions import SearchConditions, version_is_valid
from recalld_core.db.sql import Bindings, row_of

MAX_FACTS, MAX_CHANGES, MAX_TURNS_OF_A_PERIOD, MAX_TURNS_OF_AN_OVERVIEW = 300, 60, 150, 250
MAX_SUMMARY_LINES = 100
POSTINGS_OF_A_CHANGE_WORD = 40


@dataclass(frozen=True, kw_only=True)
class PersonsPassages:
    """Passages to measure whether or not a search finds them. The backend drops any that may not be seen."""

    facts: dict[UUID, str] = field(default_factory=dict)
    """This maps the passage of each of the user's facts to its category, and a summary's to `summary`."""
    changes: Collection[UUID] = ()
    """These are the latest turns that hold a word of change."""
    others: Collection[UUID] = ()


def persons_passages(
    conditions: SearchConditions,
    reading: QueryAnalysis,
    *,
    user: UUID | None,
    zone: tzinfo | None,
    language: str,
    distilled: bool,
) -> PersonsPassages:
    if not conditions.personal_scope_ids:
        return PersonsPassages()
    bind = Bindings()
    scopes = bind.ids(conditions.personal_scope_ids)
    versions = f"""
        SELECT version.* FROM recall_version version
        WHERE version.tenant_id = %(tenant)s AND version.scope_id = ANY({scopes})
            AND {version_is_valid(bind, as_of=conditions.request.as_of)}
    """
    first_passage = """(
        SELECT passage_id FROM recall_chunk
        WHERE tenant_id = %(tenant)s AND version_id = version.id ORDER BY start LIMIT 1
    )"""
    change_words = bind(sorted(keywords.terms(CHANGE_WORDS, language=language)))
    in_force = _not_replaced(conditions, bind) if distilled else "source.provenance IS NULL"
    parts = [
        f"""SELECT {first_passage}, source.category
            FROM ({versions} AND version.role = 'fact') version,
                {row_of("source", "version.source_id")}, {row_of("scope", "version.scope_id")}
            WHERE scope.user_id = {bind(user)}::uuid AND {in_force}
            ORDER BY source.category IN ('safety', 'instruction') DESC, version.occurred_at DESC
            LIMIT {MAX_FACTS}""",
        # The user's turns are short, and the assistant's essays hold every word of change.
        f"""SELECT found.passage_id, 'change' FROM (
                SELECT DISTINCT posting.passage_id
                FROM unnest({scopes}) scope (id), unnest({change_words}::text[]) word (term), LATERAL (
                    SELECT passage_id FROM recall_posting
                    WHERE tenant_id = %(tenant)s AND scope_id = scope.id AND term = word.term AND length <= 80
                    ORDER BY passage_id DESC LIMIT {POSTINGS_OF_A_CHANGE_WORD}
                ) posting
            ) found
            ORDER BY found.passage_id DESC LIMIT {MAX_CHANGES}""",
    ]
    if distilled and reading.intent in (Intent.OVERVIEW, Intent.PROFILE):
        parts.append(f"""
            SELECT {first_passage}, '{SUMMARY}'
            FROM ({versions} AND version.role = '{SUMMARY}') version, {row_of("source", "version.source_id")}
            WHERE source.kind = '{SUMMARY}' AND {in_force}
            ORDER BY version.occurred_at DESC LIMIT {MAX_SUMMARY_LINES}
        """)
    turns = f"{versions} AND version.turn IS NOT NULL AND version.chunk_count > 0"
    if reading.is_about_periods:
        first, last = min(each.first for each in reading.periods), max(each.last for each in reading.periods)
        since, until = (datetime.combine(day, time(), zone) for day in (first, last + timedelta(days=1)))
        parts.append(f"""
            SELECT {first_passage}, 'other'
            FROM ({turns} AND occurred_at >= {bind(since)} AND occurred_at < {bind(until)}) version
            ORDER BY role = '{ASSISTANT}', occurred_at DESC LIMIT {MAX_TURNS_OF_A_PERIOD}
        """)
    elif reading.intent is Intent.OVERVIEW:
        # The latest turns all count, and the rest are sampled evenly from the whole history.
        parts.append(f"""
            SELECT {first_passage}, 'other' FROM (
                SELECT id, row_number() OVER (ORDER BY occurred_at DESC, id DESC) AS age,
                    count(*) OVER () AS total
                FROM ({turns} AND (role <> '{ASSISTANT}' OR length <= {SHORT_REPLY})) version
            ) version
            WHERE age <= 50 OR mod(age, 1 + total / {MAX_TURNS_OF_AN_OVERVIEW - 50}) = 0
        """)
    rows = [row for row in bind.fetch(" UNION ALL ".join(f"({part})" for part in parts)) if row[0]]
    return PersonsPassages(
        facts={passage_id: label for passage_id, label in rows if label not in ("change", "other")},
        changes={passage_id for passage_id, label in rows if label == "change"},
        others={passage_id for passage_id, label in rows if label == "other"},
    )


def _not_replaced(conditions: SearchConditions, bind: Bindings) -> str:
    """Return SQL for whether no valid text has taken the place of `source`. Both would share one scope."""
    return f"""NOT EXISTS (
        SELECT FROM recall_replacement replacement, LATERAL (
            SELECT FROM recall_version version
            WHERE version.tenant_id = %(tenant)s AND version.source_id = replacement.newer_id
                AND {version_is_valid(bind, as_of=conditions.request.as_of)}
                AND (version.expires_at IS NULL OR version.expires_at > {bind(conditions.at)})
            OFFSET 0
        ) newer
        WHERE replacement.tenant_id = %(tenant)s AND replacement.older_id = source.id
        OFFSET 0
    )"""


def read_said(scores: Sequence[Score], *, embedder_id: str | None, language: str) -> dict[UUID, Said]:
    """Load the text and the vectors of these passages."""
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT passage.id, passage.text, source.session_id, coalesce(source.noticed_in_id, source.id),
            source.noticed_in_id IS NOT NULL AND source.latest > 1 AND passage.text <> (
                SELECT text FROM recall_version
                WHERE tenant_id = %(tenant)s AND source_id = source.id AND number = 1
            ),
            embedded.windows, embedded.vectors
        FROM recall_passage passage, {row_of("source", "passage.source_id")}, LATERAL (
            SELECT count(*) AS windows,
                string_agg(substr(halfvec_send(embedding), 5), '' ORDER BY "window") AS vectors
            FROM recall_vector
            WHERE tenant_id = %(tenant)s AND passage_id = passage.id AND embedder = {bind(embedder_id)}::text
        ) embedded
        WHERE passage.tenant_id = %(tenant)s
            AND passage.id = ANY({bind.ids(each.candidate.passage_id for each in scores)})
    """)
    trimmed = {
        it.candidate.passage_id for it in scores if it.candidate.withheld is Withheld.AFTER_THE_QUESTION
    }
    return {
        passage_id: Said(
            text=text.partition("\nA: ")[0] if passage_id in trimmed else text,
            vectors=np.frombuffer(halves or b"", ">f2")
            .astype(np.float32)
            .reshape(windows, -1 if windows else 0),
            session=session,
            language=language,
            turn_id=turn_id,
            is_corrected=bool(is_corrected),
        )
        for passage_id, text, session, turn_id, is_corrected, windows, halves in rows
    }
