"""Keep snapshots of small scopes in this process, and bring them up to date."""

import logging
import threading
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db import DatabaseError, connections

from recall.retrieval import cache
from recall.retrieval.backends.cached.reading import Reading, SnapshotKey, count_vectors, read_scope
from recall.retrieval.backends.cached.snapshot import ENTRY_BYTES, ScopeSnapshot
from recall.retrieval.scopes import ResolvedScopes
from recalld_core.db.isolation import autocommit_in_tenant, statement_tenant
from recalld_core.errors import Problem

READ_AT_ONCE = 3_000
"""A scope with more vectors is read in the background, and Postgres searches it meanwhile."""

logger = logging.getLogger(__name__)

_being_read: dict[SnapshotKey, object] = {}


@dataclass(frozen=True, kw_only=True)
class _Kept:
    snapshot: ScopeSnapshot | None
    """This is None for a scope that is too large to cache."""
    checked: datetime
    """The snapshot has every change up to this time of the ledger."""
    invalidated_at: datetime | None
    run: int
    good_from: datetime
    good_until: datetime

    @property
    def size(self) -> int:
        return self.snapshot.size if self.snapshot else ENTRY_BYTES


def run_of(found: ResolvedScopes) -> int:
    return found.run.number if found.run else 0


def snapshots(found: ResolvedScopes, *, embedder_id: str, language: str) -> dict[UUID, ScopeSnapshot] | None:
    """Return a current snapshot of each scope, or None if they cannot be cached or one is being read."""
    room, scope_ids = _largest(), found.conditions.scope_ids
    if scope_ids and not found.changes.of_scope:
        return None
    keys = {
        scope_id: SnapshotKey(statement_tenant(), scope_id, embedder_id, language) for scope_id in scope_ids
    }
    good = {
        scope_id: kept for scope_id, key in keys.items() if _is_good(kept := cache.cached.get(key), found)
    }
    current = {}
    for scope_id, key in keys.items():
        # Scopes that do not fit in half the cache together would evict each other on every recall.
        if not room or sum(kept.size for kept in good.values()) > room:
            return None
        kept = _up_to_date(key, good.get(scope_id), found)
        if kept is None or kept.snapshot is None:
            return None
        good[scope_id], current[scope_id] = kept, kept.snapshot
    return current


def _largest() -> int:
    return cache.cached.max_bytes // 2


def _is_good(kept: _Kept | None, found: ResolvedScopes) -> bool:
    return (
        kept is not None
        and (kept.invalidated_at, kept.run) == (found.changes.invalidated_at, run_of(found))
        and kept.good_from <= found.conditions.at < kept.good_until
    )


def _up_to_date(key: SnapshotKey, kept: _Kept | None, found: ResolvedScopes) -> _Kept | None:
    if kept and (kept.snapshot is None or found.changes.none_since(kept.checked, key.scope_id)):
        return kept
    if kept and kept.snapshot and 2 * kept.snapshot.live.sum() + READ_AT_ONCE > len(kept.snapshot.live):
        reading = read_scope(key, run=kept.run, now=found.conditions.at, since=kept.checked)
        if len(reading.changed) < cache.MAX_CHANGES:
            return _keep(key, found, reading, earlier=kept)
    return _read_anew(key, found)


def _read_anew(key: SnapshotKey, found: ResolvedScopes) -> _Kept | None:
    if key in _being_read:
        return None
    count, size = count_vectors(key, most=_largest() // ENTRY_BYTES + 1)
    if size > _largest():
        return _keep(key, found, None)
    claim = object()
    if _being_read.setdefault(key, claim) is not claim:
        return None
    if count <= READ_AT_ONCE:
        return _read_whole(key, found)
    threading.Thread(target=_read_in_background, args=(key, found), name="cache", daemon=True).start()
    return None


def _read_whole(key: SnapshotKey, found: ResolvedScopes) -> _Kept:
    try:
        return _keep(key, found, read_scope(key, run=run_of(found), now=found.conditions.at))
    finally:
        del _being_read[key]


def _read_in_background(key: SnapshotKey, found: ResolvedScopes) -> None:
    try:
        with autocommit_in_tenant(key.tenant_id):
            _read_whole(key, found)
    except (DatabaseError, Problem) as error:  # The next recall tries again.
        logger.warning("A scope could not be cached: %s", type(error).__name__)
    finally:
        connections.close_all()


def _keep(
    key: SnapshotKey, found: ResolvedScopes, reading: Reading | None, *, earlier: _Kept | None = None
) -> _Kept:
    now, snapshot, expiries = found.conditions.at, None, []
    if reading:
        snapshot = (earlier and earlier.snapshot) or ScopeSnapshot(
            user_id=reading.user_id, language=key.language
        )
        snapshot = snapshot.renewed(reading.changed, now_holding=reading.passages)
        expiries = [entry.expires_at for entry in reading.passages.entries if entry.expires_at]
    kept = _Kept(
        snapshot=snapshot if snapshot and snapshot.size <= _largest() else None,
        checked=reading.at if reading else now,
        invalidated_at=found.changes.invalidated_at,
        run=run_of(found),
        good_from=earlier.good_from if earlier else now,
        good_until=min([earlier.good_until if earlier else now + cache.LIFETIME, *expiries]),
    )
    cache.cached.put(key, kept, size=kept.size)
    return kept
