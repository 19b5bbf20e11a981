"""Find out who is asking and which scopes they may see, before a recall searches."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple, Self
from uuid import UUID

from recall.models import Case, EndUser
from recall.request import RecallRequest
from recall.retrieval.cache import INVALIDATED_AT, LastChanges, last_change
from recall.retrieval.conditions import SearchConditions, expired_sources
from recall.sources import reasoning, turns
from recall.sources.visibility import owner_sql, visible_scopes_sql
from recalld_core import digests
from recalld_core.db.sql import Bindings, row_of
from tenants.policy import Policy

MAX_CACHED_SCOPES = 64

_ARCHIVED = "SELECT FROM recall_archiveperiod WHERE tenant_id = %(tenant)s AND until IS NULL"


@dataclass(frozen=True, kw_only=True)
class CallerIds:
    """Our ids for the user, case and session of a request. Each is None if it is not named or is new."""

    user: UUID | None
    case: UUID | None
    session: UUID | None


class RunInForce(NamedTuple):
    id: UUID
    number: int
    cutoff: datetime


@dataclass(frozen=True, kw_only=True)
class ResolvedScopes:
    caller: CallerIds
    conditions: SearchConditions
    large_scope_ids: list[UUID]
    """This is empty for a recall of the past or of the archive, because no vector index holds those."""
    run: RunInForce | None
    """This is None before the first scoring run, and for a recall with `as_of`."""
    changes: LastChanges
    """This has no scope's time if there are more than `MAX_CACHED_SCOPES`."""

    def without(self, scope_ids: Collection[UUID]) -> Self:
        rest = [each for each in self.conditions.scope_ids if each not in scope_ids]
        return replace(self, conditions=replace(self.conditions, scope_ids=rest))


def resolve_scopes(request: RecallRequest, *, policy: Policy, now: datetime) -> ResolvedScopes:
    """Read in one statement all that a recall must know before it searches."""
    at, bind = request.as_of or now, Bindings()
    user, case = "(SELECT user_id FROM caller)", "(SELECT case_id FROM caller)"
    visible = visible_scopes_sql(bind, reach=request.scope, user=user, case=case, audiences=request.audiences)
    session_user = "IS NULL" if request.case_id else f"= {user}"
    session_case = f"= {case}" if request.case_id else "IS NULL"
    columns = {
        "user": "caller.user_id",
        "case": "caller.case_id",
        "session": f"(SELECT id FROM named WHERE user_id {session_user} AND case_id {session_case})",
        "sessions": "ARRAY(SELECT id FROM named)",
        "scopes": "ARRAY(SELECT id FROM visible)",
        "personal": "ARRAY(SELECT id FROM personal ORDER BY id)",
        "changed_at": f"ARRAY(SELECT {last_change('visible.id')} FROM visible LIMIT {MAX_CACHED_SCOPES})",
        "invalidated_at": INVALIDATED_AT,
        "large": """ARRAY(
            SELECT scope_id FROM recall_largescopestats
            WHERE tenant_id = %(tenant)s AND (scope_id IN (SELECT id FROM visible)) IS TRUE
        )""",
        "expired": f"EXISTS ({expired_sources('ARRAY(SELECT id FROM visible)', at=at, bind=bind)})",
        "archived": f"EXISTS ({_ARCHIVED})",
        "zone": "(SELECT time_zone FROM recall_enduser WHERE tenant_id = %(tenant)s AND id = caller.user_id)",
        **{name: f"run.{name}" for name in RunInForce._fields},
        **_already_in_the_prompt(request, bind),
    }
    [row] = bind.fetch(f"""
        WITH caller AS MATERIALIZED (
            SELECT {owner_sql(bind, EndUser, request.user_id)} AS user_id,
                {owner_sql(bind, Case, request.case_id)} AS case_id
        ),
        visible AS MATERIALIZED ({visible}),
        personal AS MATERIALIZED (SELECT id FROM visible WHERE user_id = {user} OR case_id = {case}),
        named AS MATERIALIZED ({_sessions_named(request.session_id, bind)})
        SELECT {", ".join(columns.values())}
        FROM caller LEFT JOIN recall_run run ON run.tenant_id = %(tenant)s AND run.in_force
    """)
    found = dict(zip(columns, row, strict=True))
    # The receipt keeps the time zone with the request, so that its context can be rendered again.
    zone = request.time_zone or found["zone"] or policy.time_zone
    run = RunInForce._make(found[name] for name in RunInForce._fields)
    sees_more, is_few = request.sees_past_or_archive, len(found["scopes"]) <= MAX_CACHED_SCOPES
    return ResolvedScopes(
        caller=CallerIds(user=found["user"], case=found["case"], session=found["session"]),
        conditions=SearchConditions(
            request=replace(request, time_zone=None if zone == "UTC" else zone),
            at=at,
            scope_ids=found["scopes"],
            own_scope_ids=found["personal"] if request.session_id else [],
            personal_scope_ids=found["personal"],
            session_ids=found["sessions"],
            query_sources=found.get("query", ()),
            hidden_sources=[each for why in ("query", "recent", "in_prompt") for each in found.get(why, ())],
            some_expired=found["expired"],
            has_archive=found["archived"] and not sees_more,
        ),
        large_scope_ids=[] if sees_more else found["large"],
        run=run if run.id and not request.as_of else None,
        changes=LastChanges(
            of_scope=dict(zip(found["scopes"], found["changed_at"], strict=True)) if is_few else {},
            invalidated_at=found["invalidated_at"],
        ),
    )


def _sessions_named(external_id: str | None, bind: Bindings) -> str:
    return f"""
        SELECT id, user_id, case_id FROM recall_session
        WHERE tenant_id = %(tenant)s AND external_id = {bind(external_id)}
    """


def _already_in_the_prompt(request: RecallRequest, bind: Bindings) -> dict[str, str]:
    """Return SQL for arrays of the turns that are the `query` itself, that are `recent`, and `in_prompt`."""
    # Pending versions count too, because a turn that is still being indexed is also in the prompt.
    standing = "version.valid_until IS NULL"
    if request.as_of:
        then = bind(request.as_of)
        standing = f"version.accepted_at <= {then} AND ({standing} OR version.valid_until > {then})"

    def with_texts(texts: Iterable[str]) -> str:
        return f"""
            personal, unnest({bind(list(map(digests.sha256, set(texts))))}::text[]) said (sha256), LATERAL (
                SELECT source_id FROM recall_version version
                WHERE tenant_id = %(tenant)s AND scope_id = personal.id AND sha256 = said.sha256
                    AND turn IS NOT NULL AND ({standing}) IS TRUE
                OFFSET 0
            ) version
        """

    arrays = {}
    if request.session_id:
        arrays["query"] = f"""ARRAY(
            SELECT source.id FROM {with_texts(request.spellings)}, {row_of("source", "version.source_id")}
            WHERE source.session_id IN (SELECT id FROM named)
        )"""
    if request.session_id and request.skip_recent:
        skipped = bind(request.skip_recent)
        arrays["recent"] = f"""ARRAY(
            SELECT turn.id FROM named, LATERAL (
                SELECT id, position FROM recall_source turn
                WHERE tenant_id = %(tenant)s AND session_id = named.id AND EXISTS (
                    SELECT FROM recall_version version
                    WHERE version.tenant_id = %(tenant)s AND version.source_id = turn.id AND {standing}
                        AND (version.scope_id IN (SELECT id FROM personal)) IS TRUE
                    OFFSET 0
                )
                ORDER BY position DESC LIMIT {skipped}
            ) turn
            ORDER BY turn.position DESC, turn.id DESC LIMIT {skipped}
        )"""
    if request.in_prompt:
        as_stored = {turns.without_references(turns.blocks_to_references(text)) for text in request.in_prompt}
        as_stored |= {reasoning.removed_from_text(text) for text in as_stored}
        arrays["in_prompt"] = f"ARRAY(SELECT source_id FROM {with_texts(as_stored)})"
    return arrays
