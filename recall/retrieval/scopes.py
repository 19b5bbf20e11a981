"""Find out who is asking and which scopes they may see, before a recall searches."""

from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

from recall.models import Case, EndUser
from recall.request import RecallRequest
from recall.retrieval.conditions import SearchConditions, expired_sources
from recall.retrieval.learning import Lessons
from recall.retrieval.sessions import sessions_named
from recall.sources import reasoning, turns
from recall.sources.visibility import owner_sql, visible_scopes_sql
from recalld_core import digests
from recalld_core.db.sql import Bindings
from tenants.policy import Policy


@dataclass(frozen=True, kw_only=True)
class CallerIds:
    """Our ids for the user, case and session of a request. Each is None if it is not named or is new."""

    user: UUID | None
    case: UUID | None
    session: UUID | None


@dataclass(frozen=True, kw_only=True)
class ResolvedScopes:
    caller: CallerIds
    conditions: SearchConditions
    large_scope_ids: list[UUID]
    """This is empty for a recall of the past or of the archive, because no vector index holds those."""
    lessons: Lessons | None
    """This is None before the first scoring run, and for a recall with `as_of`."""


def resolve_scopes(request: RecallRequest, *, policy: Policy, now: datetime) -> ResolvedScopes:
    at, bind = request.as_of or now, Bindings()
    user, case = "(SELECT user_id FROM caller)", "(SELECT case_id FROM caller)"
    visible = visible_scopes_sql(bind, reach=request.scope, user=user, case=case, audiences=request.audiences)
    session_user = "IS NULL" if request.case_id else f"= {user}"
    session_case = f"= {case}" if request.case_id else "IS NULL"
    [row] = bind.fetch(f"""
        WITH caller AS MATERIALIZED (
            SELECT {owner_sql(bind, EndUser, request.user_id)} AS user_id,
                {owner_sql(bind, Case, request.case_id)} AS case_id
        ),
        visible AS MATERIALIZED ({visible})
        SELECT
            caller.user_id,
            caller.case_id,
            (
                SELECT id FROM recall_session
                WHERE tenant_id = %(tenant)s AND external_id = {bind(request.session_id)}
                    AND user_id {session_user} AND case_id {session_case}
            ),
            ARRAY(SELECT id FROM visible),
            ARRAY(SELECT id FROM visible WHERE user_id = {user} OR case_id = {case} ORDER BY id),
            ARRAY(
                SELECT scope_id FROM recall_largescopestats
                WHERE tenant_id = %(tenant)s AND (scope_id IN (SELECT id FROM visible)) IS TRUE
            ),
            EXISTS ({expired_sources("ARRAY(SELECT id FROM visible)", at=at, bind=bind)}),
            EXISTS (SELECT FROM recall_archiveperiod WHERE tenant_id = %(tenant)s AND until IS NULL),
            (SELECT time_zone FROM recall_enduser WHERE tenant_id = %(tenant)s AND id = caller.user_id),
            run.id, run.number, run.cutoff
        FROM caller LEFT JOIN recall_run run ON run.tenant_id = %(tenant)s AND run.in_force
    """)
    user_id, case_id, session_id, scope_ids, personal, large, some_expired, archived, zone, *run = row
    own_scope_ids = personal if request.session_id else []
    hidden = _already_in_the_prompt(request, own_scope_ids) if own_scope_ids else []
    if request.in_prompt and personal:
        hidden += _turns_with_texts(request.in_prompt, personal)
    # The receipt keeps the time zone with the request, so that its context can be rendered again.
    zone = request.time_zone or zone or policy.time_zone
    request = replace(request, time_zone=None if zone == "UTC" else zone)
    run_id, number, cutoff = run
    lessons = Lessons(run_id=run_id, number=number, cutoff=cutoff, policy=policy) if run_id else None
    return ResolvedScopes(
        caller=CallerIds(user=user_id, case=case_id, session=session_id),
        conditions=SearchConditions(
            request=request,
            at=at,
            scope_ids=scope_ids,
            own_scope_ids=own_scope_ids,
            personal_scope_ids=personal,
            hidden_sources=hidden,
            some_expired=some_expired,
            has_archive=archived and not (request.as_of or request.include_archived),
        ),
        large_scope_ids=[] if request.as_of or request.include_archived else large,
        lessons=None if request.as_of else lessons,
    )


def _already_in_the_prompt(request: RecallRequest, own_scope_ids: list[UUID]) -> list[UUID]:
    """Return the session's turns that hold the query itself, and its latest `skip_recent` turns."""
    bind = Bindings()
    # Pending versions count too, because a turn that is still being indexed is also in the prompt.
    standing = "version.valid_until IS NULL"
    if request.as_of:
        then = bind(request.as_of)
        standing = f"version.accepted_at <= {then} AND ({standing} OR version.valid_until > {then})"
    rows = bind.fetch(f"""
        SELECT id FROM (
            SELECT turn.id, said.is_the_query,
                row_number() OVER (ORDER BY turn.position DESC, turn.id DESC) AS from_the_end
            FROM recall_source turn, LATERAL (
                SELECT bool_or(version.text = ANY({bind(request.spellings)}::text[])) AS is_the_query
                FROM recall_version version
                WHERE version.tenant_id = %(tenant)s AND version.source_id = turn.id
                    AND {standing}
                    AND (version.scope_id = ANY({bind.ids(own_scope_ids)})) IS TRUE
            ) said
            WHERE turn.tenant_id = %(tenant)s AND said.is_the_query IS NOT NULL
                AND turn.session_id = ANY({sessions_named(request.session_id, bind)})
        ) turns
        WHERE is_the_query OR from_the_end <= {bind(request.skip_recent)}
    """)
    return [source_id for (source_id,) in rows]


def _turns_with_texts(texts: tuple[str, ...], scope_ids: list[UUID]) -> list[UUID]:
    """Return the turns, of any session, that were stored from messages with these texts."""
    as_stored = {turns.without_references(turns.blocks_to_references(text)) for text in texts}
    as_stored |= {reasoning.removed_from_text(text) for text in as_stored}
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT source_id FROM recall_version
        WHERE tenant_id = %(tenant)s AND scope_id = ANY({bind.ids(scope_ids)}) AND valid_until IS NULL
            AND turn IS NOT NULL AND sha256 = ANY({bind(list(map(digests.sha256, as_stored)))}::text[])
    """)
    return [source_id for (source_id,) in rows]
