"""Prepare a chat's next recall when its turns are recorded.

A model waits for a recall, while nobody need wait for a recording. Nothing depends on this work, since a
recall does for itself whatever has not been done.
"""

from collections.abc import Collection
from contextlib import suppress
from uuid import UUID

from django.db import DatabaseError
from django.utils import timezone

from recall.models.sources import USER
from recall.request import Reach, RecallRequest
from recall.retrieval import cache
from recall.retrieval.backends.cached.scopes import snapshots
from recall.retrieval.scopes import resolve_scopes
from recall.retrieval.search import Search
from recall.retrieval.staleness import Judge, remembered_verdicts
from recalld_core.db.isolation import autocommit_in_tenant
from recalld_core.errors import Problem
from tenants.models import Tenant

MAX_PASSAGES = 20
"""Only the last so many passages of a recording are prepared."""
BYTES_FOR_A_CHAT = 1_000


def note_recall(search: Search, *, tenant: Tenant) -> None:
    """Remember that this process serves the chat, if the recall was an ordinary one in a session."""
    request = search.conditions.request
    if request.session_id and request.scope is not Reach.TENANT and not request.filters:
        key = ("chat", tenant.id, request.user_id, request.case_id)
        cache.cached.put(key, search.judge, size=BYTES_FOR_A_CHAT)


def prepare_next_recall(
    turn_ids: Collection[UUID], *, tenant: Tenant, user_id: str | None, case_id: str | None
) -> None:
    """Read the new turns into the cache, analyse them and judge them, if this process serves their chat."""
    judge: Judge | None = cache.cached.get(("chat", tenant.id, user_id, case_id))
    if judge is None:
        return
    # The turns are stored, so their write must not fail because of this.
    with suppress(DatabaseError, Problem), autocommit_in_tenant(tenant.id):
        request = RecallRequest(query="", user_id=user_id, case_id=case_id)
        found = resolve_scopes(request, policy=tenant.policy, now=timezone.now())
        others = {*found.conditions.scope_ids}.difference(found.conditions.personal_scope_ids)
        own = found.without({*others, *found.large_scope_ids})
        current = snapshots(own, embedder_id=tenant.embedder, language=tenant.policy.language) or {}
        passages = [(it, row) for it in current.values() for row in it.rows_of_sources(turn_ids)]
        answers = set()
        for snapshot, row in passages[-MAX_PASSAGES:]:
            snapshot.said(row).analyse()
            entry = snapshot.entries[row]
            if entry.chunk:
                _ = entry.chunk.version.masked
            if entry.placed.role != USER:
                answers.add(entry.placed.version_id)
        remembered_verdicts(answers, judge, now=found.conditions.at, changes=found.changes)
