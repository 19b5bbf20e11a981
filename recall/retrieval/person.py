"""Fetch what a recall needs of a person besides the best matches: facts, later changes, and whole periods."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta, tzinfo
from functools import cache
from uuid import UUID

import numpy as np

from recall import keywords
from recall.embedders import Vectors
from recall.models.sources import ASSISTANT, SUMMARY
from recall.ranking import QueryAnalysis
from recall.ranking.person import ALWAYS, SHORT_REPLY
from recall.ranking.said import Said
from recall.ranking.wording import CHANGE_WORDS, Intent, announces_change
from recall.retrieval.conditions import SearchConditions, version_is_valid
from recalld_core.db.sql import Bindings, row_of

MAX_FACTS, MAX_SUMMARY_LINES, MAX_TURNS_OF_A_PERIOD = 300, 100, 150
LATEST_TURNS, SAMPLED_TURNS = 50, 200
"""An overview takes this many of the latest turns, and samples that many evenly from the whole history."""
MAX_CHANGES = 60
"""This many of the latest passages that hold a word of change are read, to see whether they announce one."""
TERMS_IN_A_CHANGE = 80
"""Longer passages are not read, since the assistant's essays hold every word of change."""

IS_CORRECTED = """(
    source.noticed_in_id IS NOT NULL AND source.latest > 1 AND passage.text <> (
        SELECT text FROM recall_version WHERE tenant_id = %(tenant)s AND source_id = source.id AND number = 1
    )
) IS TRUE"""
"""This is SQL for whether `passage` is of a fact that the product has corrected since it was noticed."""


@dataclass(frozen=True, kw_only=True)
class PersonsPassages:
    """Passages to measure whether or not a search finds them. The backend drops any that may not be seen."""

    facts: dict[UUID, str] = field(default_factory=dict)
    """This maps the passage of each of the user's facts to its category, and a summary's to `summary`."""
    changes: Collection[UUID] = ()
    """These are the latest turns that announce a change."""
    others: Collection[UUID] = ()


@dataclass(frozen=True, kw_only=True)
class PersonWanted:
    """What a query calls for of a person."""

    user: UUID | None
    reading: QueryAnalysis
    zone: tzinfo | None
    language: str
    distilled: bool
    """Whether what a language model wrote is given."""

    @property
    def summary(self) -> bool:
        return self.distilled and self.reading.intent in (Intent.OVERVIEW, Intent.PROFILE)

    @property
    def period(self) -> tuple[datetime, datetime] | None:
        """Return the start and the end of the time whose turns are all wanted."""
        if not self.reading.is_about_periods:
            return None
        first = min(each.first for each in self.reading.periods)
        after = max(each.last for each in self.reading.periods) + timedelta(days=1)
        return datetime.combine(first, time(), self.zone), datetime.combine(after, time(), self.zone)


@cache
def change_terms(language: str) -> list[str]:
    return sorted(keywords.terms(CHANGE_WORDS, language=language))


def persons_passages(conditions: SearchConditions, wanted: PersonWanted) -> PersonsPassages:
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
    change_words = bind(change_terms(wanted.language))
    in_force = _not_replaced(conditions, bind) if wanted.distilled else "source.provenance IS NULL"
    sees_more = conditions.request.sees_past_or_archive
    parts = [
        f"""SELECT {first_passage}, source.category, NULL
            FROM ({versions} AND version.role = 'fact') version,
                {row_of("source", "version.source_id")}, {row_of("scope", "version.scope_id")}
            WHERE scope.user_id = {bind(wanted.user)}::uuid AND {in_force}
            ORDER BY source.category IN {ALWAYS} DESC, version.occurred_at DESC, version.id DESC
            LIMIT {MAX_FACTS}""",
        f"""SELECT found.passage_id, 'change', passage.text FROM (
                SELECT DISTINCT posting.passage_id
                FROM unnest({scopes}) scope (id), unnest({change_words}::text[]) word (term), LATERAL (
                    SELECT passage_id FROM recall_posting
                    WHERE tenant_id = %(tenant)s AND scope_id = scope.id AND term = word.term
                        AND length <= {TERMS_IN_A_CHANGE} AND (live OR {bind(sees_more)})
                    ORDER BY passage_id DESC LIMIT {MAX_CHANGES}
                ) posting
                ORDER BY passage_id DESC LIMIT {MAX_CHANGES}
            ) found, {row_of("passage", "found.passage_id")}""",
    ]
    if wanted.summary:
        parts.append(f"""
            SELECT {first_passage}, '{SUMMARY}', NULL
            FROM ({versions} AND version.role = '{SUMMARY}') version, {row_of("source", "version.source_id")}
            WHERE source.kind = '{SUMMARY}' AND {in_force}
            ORDER BY version.occurred_at DESC, version.id DESC LIMIT {MAX_SUMMARY_LINES}
        """)
    turns = f"{versions} AND version.turn IS NOT NULL AND version.chunk_count > 0"
    if wanted.period:
        since, until = wanted.period
        parts.append(f"""
            SELECT {first_passage}, 'other', NULL
            FROM ({turns} AND occurred_at >= {bind(since)} AND occurred_at < {bind(until)}) version
            ORDER BY role = '{ASSISTANT}', occurred_at DESC, id DESC LIMIT {MAX_TURNS_OF_A_PERIOD}
        """)
    elif wanted.reading.intent is Intent.OVERVIEW:
        parts.append(f"""
            SELECT {first_passage}, 'other', NULL FROM (
                SELECT id, row_number() OVER (ORDER BY occurred_at DESC, id DESC) AS age,
                    count(*) OVER () AS total
                FROM ({turns} AND (role <> '{ASSISTANT}' OR length <= {SHORT_REPLY})) version
            ) version
            WHERE age <= {LATEST_TURNS} OR mod(age, 1 + total / {SAMPLED_TURNS}) = 0
        """)
    rows = [row for row in bind.fetch(" UNION ALL ".join(f"({part})" for part in parts)) if row[0]]
    return PersonsPassages(
        facts={passage_id: label for passage_id, label, _ in rows if label not in ("change", "other")},
        changes={passage_id for passage_id, _, text in rows if text and announces_change(text)},
        others={passage_id for passage_id, label, _ in rows if label == "other"},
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


def read_said(passage_ids: Collection[UUID], *, embedder_id: str, language: str) -> dict[UUID, Said]:
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT passage.id, passage.text, source.session_id, coalesce(source.noticed_in_id, source.id),
            {IS_CORRECTED}, embedded.windows, embedded.vectors
        FROM recall_passage passage, {row_of("source", "passage.source_id")}, {embedded(bind(embedder_id))}
        WHERE passage.tenant_id = %(tenant)s AND passage.id = ANY({bind.ids(passage_ids)})
    """)
    return {
        passage_id: Said(
            text=text,
            vectors=widened(halves, rows=windows),
            session=session,
            language=language,
            turn_id=turn_id,
            is_corrected=is_corrected,
        )
        for passage_id, text, session, turn_id, is_corrected, windows, halves in rows
    }


def embedded(embedder_id: str) -> str:
    """Return a FROM item, `embedded`, with the number of the `windows` of `passage` and their `vectors`."""
    return f"""LATERAL (
        SELECT count(*) AS windows, coalesce(string_agg({halves_of("embedding")}, ''), '') AS vectors
        FROM (
            SELECT embedding FROM recall_vector
            WHERE tenant_id = %(tenant)s AND passage_id = passage.id AND embedder = {embedder_id}
            ORDER BY "window"
        ) vector
    ) embedded"""


def halves_of(vector: str) -> str:
    """Return SQL for a vector's numbers as bytes, which `widened` reads."""
    return f"substr(halfvec_send({vector}), 5)"


def widened(halves: bytes, *, rows: int) -> Vectors:
    return np.frombuffer(halves, dtype=">f2").astype(np.float32).reshape(rows, -1 if rows else 0)
