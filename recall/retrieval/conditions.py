"""Express as SQL which passages one recall may see. Every search in Postgres uses these conditions."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self
from uuid import UUID

from django.conf import settings

from recall import filters
from recall.filters import Condition, Filter
from recall.request import RecallRequest
from recalld_core.db.sql import Bindings, row_of

_CHUNKS_OF_VERSION = """LATERAL (
    SELECT * FROM recall_chunk WHERE tenant_id = %(tenant)s AND version_id = version.id OFFSET 0
) chunk"""

_COMPARISONS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


@dataclass(frozen=True, kw_only=True)
class SearchConditions:
    request: RecallRequest
    at: datetime
    """The moment that the recall is about, which is its `as_of` or else the present."""
    scope_ids: list[UUID]
    own_scope_ids: list[UUID]
    """The visible scopes that can hold the turns of the recall's session. It is empty outside a session."""
    hidden_sources: list[UUID]
    """The session's turns that are left out because the caller's prompt already holds them."""
    some_expired: bool
    personal_scope_ids: Sequence[UUID] = ()
    """The visible scopes of the recall's own user and case."""
    session_ids: Sequence[UUID] = ()
    """The sessions that have the recall's session id."""
    query_sources: Sequence[UUID] = ()
    """The session's turns that hold the query itself."""
    has_archive: bool = False
    """Whether the scopes may hold archived passages that the recall would otherwise not see."""
    passage_ids: str | None = None
    """The ids of all the visible passages as an array literal, once `listed` has computed them."""

    def listed(self) -> Self:
        """Return the same conditions with the filter evaluated, so later statements need not repeat it."""
        if self.passage_ids is not None or not self.needs_versions:
            return self
        bind = Bindings()
        [(passage_ids,)] = bind.fetch(f"SELECT ARRAY({self._passages(bind)})::text")
        return replace(self, passage_ids=passage_ids)

    def conversation(self) -> Self:
        """Return conditions for finding earlier turns: the caller's own sources but the query, unfiltered."""
        request = self.request
        plain = RecallRequest(
            query=request.query, as_of=request.as_of, include_archived=request.include_archived
        )
        hidden = list(self.query_sources)
        return replace(
            self, request=plain, scope_ids=self.own_scope_ids, hidden_sources=hidden, passage_ids=None
        )

    def rows(self, alias: str, bind: Bindings, *, passage_id: str = "passage_id") -> str:
        """Return a WHERE condition for vectors, postings or passages, under the given alias."""
        request, passage = self.request, f"{alias}.{passage_id}"
        clauses = [f"{alias}.tenant_id = %(tenant)s", self._in_scope(alias, bind)]
        if not request.sees_past_or_archive:
            clauses.append(f"{alias}.live")
        # IS TRUE makes this a look-up in a hash table. A join could take quadratic time with stale
        # statistics.
        if self.passage_ids is not None:
            clauses.append(f"({passage} IN (SELECT unnest({bind(self.passage_ids)}::uuid[]))) IS TRUE")
        elif self.needs_versions:
            clauses.append(f"({passage} IN ({self._passages(bind)})) IS TRUE")
        elif self.hidden_sources or self.some_expired:
            # `live` has already excluded nearly everything, so the few exceptions are listed.
            clauses.append(f"{passage} NOT IN ({self._exceptions(bind)})")
        return " AND ".join(clauses)

    def admits(self, passage_id: str, bind: Bindings) -> str:
        """Return SQL for whether the recall may see one passage, at the same cost in a scope of any size."""
        return f"(SELECT true {self.chunks_of(passage_id, bind)} LIMIT 1)"

    def chunks(self, bind: Bindings) -> str:
        """Return FROM and WHERE for the visible chunks of a few sources, to be narrowed by `source`.

        Each row has `chunk` and `version`. One plan serves scopes of every size, so the order of the joins is
        fixed.
        """
        return f"""
            FROM recall_source source, LATERAL (
                SELECT * FROM recall_version WHERE tenant_id = %(tenant)s AND source_id = source.id OFFSET 0
            ) version, {_CHUNKS_OF_VERSION}
            WHERE source.tenant_id = %(tenant)s AND {self._of_chunk(bind)}
        """

    def chunks_of(self, passage_id: str, bind: Bindings) -> str:
        """Return FROM and WHERE for the visible chunks of one passage."""
        return f"""
            FROM recall_chunk chunk, {row_of("version", "chunk.version_id")},
                {row_of("source", "version.source_id")}
            WHERE chunk.tenant_id = %(tenant)s AND chunk.passage_id = {passage_id} AND {self._of_chunk(bind)}
        """

    @property
    def is_narrowed(self) -> bool:
        asked = self.request
        return bool(asked.collections or asked.kind or asked.since or asked.until or asked.filters)

    @property
    def metadata_filter(self) -> filters.Filter | None:
        given = self.request.filters
        return filters.parse(given, max_conditions=settings.LIMITS.filter_conditions) if given else None

    def _passages(self, bind: Bindings) -> str:
        return f"""
            SELECT chunk.passage_id
            FROM recall_version version, {row_of("source", "version.source_id")}, {_CHUNKS_OF_VERSION}
            WHERE version.tenant_id = %(tenant)s AND {self._of_chunk(bind)}
        """

    def _of_chunk(self, bind: Bindings) -> str:
        at = bind(self.at)
        archived = "period.until IS NULL"
        if self.request.as_of:
            archived = f"period.since <= {at} AND (period.until IS NULL OR period.until > {at})"
        clauses = [
            self._in_scope("version", bind),
            version_is_valid(bind, as_of=self.request.as_of),
            f"(version.expires_at IS NULL OR version.expires_at > {at})",
            f"source.id <> ALL({bind.ids(self.hidden_sources)})",
            *self._narrowing(bind),
        ]
        if not self.request.include_archived:
            clauses.append(f"""NOT EXISTS (
                SELECT FROM recall_archiveperiod period
                WHERE period.tenant_id = %(tenant)s AND period.passage_id = chunk.passage_id AND {archived}
            )""")
        return " AND ".join(clauses)

    @property
    def needs_versions(self) -> bool:
        return self.is_narrowed or self.request.sees_past_or_archive

    def _in_scope(self, alias: str, bind: Bindings) -> str:
        return f"{alias}.scope_id = ANY({bind.ids(self.scope_ids)})"

    def _narrowing(self, bind: Bindings) -> list[str]:
        request, clauses = self.request, []
        if request.collections:
            clauses.append(f"version.collection = ANY({bind(list(request.collections))})")
        if request.kind:
            clauses.append(f"source.kind = {bind(request.kind)}")
        if request.since:
            clauses.append(f"version.occurred_at >= {bind(request.since)}")
        if request.until:
            clauses.append(f"version.occurred_at < {bind(request.until)}")
        if tree := self.metadata_filter:
            clauses.append(filter_sql(tree, column="version.metadata", bind=bind))
        return clauses

    def _exceptions(self, bind: Bindings) -> str:
        return f"""
            SELECT passage.id
            FROM recall_passage passage
            WHERE passage.tenant_id = %(tenant)s AND passage.source_id = ANY(
                {bind.ids(self.hidden_sources)}
                || ARRAY({expired_sources(bind.ids(self.scope_ids), at=self.at, bind=bind)})
            )
        """


def version_is_valid(bind: Bindings, *, as_of: datetime | None) -> str:
    """Return SQL for whether `version` is its source's valid version now, or was at `as_of`."""
    if as_of is None:
        return "version.valid_from IS NOT NULL AND version.valid_until IS NULL"
    at = bind(as_of)
    return f"version.valid_from <= {at} AND (version.valid_until IS NULL OR version.valid_until > {at})"


def expired_sources(scope_ids: str, *, at: datetime, bind: Bindings) -> str:
    """Return SQL for the sources that have expired, given SQL for an array of scopes."""
    return f"""
        SELECT source_id
        FROM recall_version
        WHERE tenant_id = %(tenant)s AND scope_id = ANY({scope_ids})
            AND expires_at <= {bind(at)} AND valid_from IS NOT NULL AND valid_until IS NULL
    """


def filter_sql(node: Filter, *, column: str, bind: Bindings) -> str:
    """Return SQL for a metadata filter. It is always true or false and never null, so that NOT is exact."""
    if isinstance(node, Condition):
        return _condition(node, column=column, bind=bind)
    members = [filter_sql(member, column=column, bind=bind) for member in node.members]
    joined = f"({(' AND ' if node.joiner == 'AND' else ' OR ').join(members)})"
    return f"(NOT {joined})" if node.joiner == "NOT" else joined


def is_eligible(source_id: UUID, conditions: SearchConditions) -> bool:
    """Return whether the recall could return any chunk of this source."""
    bind = Bindings()
    return bool(bind.fetch(f"SELECT 1 {conditions.chunks(bind)} AND source.id = {bind(source_id)} LIMIT 1"))


def postings_of(terms: Collection[str], conditions: SearchConditions, bind: Bindings) -> str:
    """Return FROM items that give `posting`.

    With two ANYs, a generic plan would read all the tenant's postings.
    """
    scope_ids, asked = bind.ids(conditions.scope_ids), bind(list(terms))
    return f"""unnest({scope_ids}) scope (id), unnest({asked}::text[]) asked (term), LATERAL (
        SELECT * FROM recall_posting
        WHERE tenant_id = %(tenant)s AND scope_id = scope.id AND term = asked.term
        OFFSET 0
    ) posting"""


def _condition(condition: Condition, *, column: str, bind: Bindings) -> str:
    # "a.b" means the key of that name if there is one, and otherwise b inside a.
    stored = (
        f"COALESCE({column} -> {bind(condition.key)}::text, {column} #> {bind(condition.key.split('.'))})"
    )
    value, operator = condition.value, condition.operator
    given = f"{bind(json.dumps(value))}::jsonb"
    as_text = f"({stored} #>> '{{}}') COLLATE \"C\""
    match operator:
        case "exists":
            return f"({stored} IS {'NOT NULL' if value else 'NULL'})"
        case "eq" | "ne":
            test = f"{stored} = {given}"
        case "in" | "nin":  # A subquery is hashed, whereas ANY would walk the list for each row.
            test = f"{stored} IN (SELECT jsonb_array_elements({given}))"
        case "contains":
            test = f"{stored} @> {bind(json.dumps([value]))}::jsonb"
            if isinstance(value, str):
                test += f" OR jsonb_typeof({stored}) = 'string' AND strpos({as_text}, {bind(value)}) > 0"
        case _ if isinstance(value, str):
            test = f"jsonb_typeof({stored}) = 'string' AND {as_text} {_COMPARISONS[operator]} {bind(value)}"
        case _:
            test = f"jsonb_typeof({stored}) = 'number' AND {stored} {_COMPARISONS[operator]} {given}"
    return f"(({test}) IS {'NOT TRUE' if operator in ('ne', 'nin') else 'TRUE'})"
