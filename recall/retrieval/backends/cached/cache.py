"""The scope cache, which keeps snapshots of small scopes in this process and brings them up to date."""

import threading
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from cachetools import TTLCache
from django.conf import settings

from recall.retrieval.backends.cached.snapshot import (
    ENTRY_BYTES,
    ScopeChanges,
    ScopeSnapshot,
    read_changes,
    read_snapshot,
    would_fit,
)
from recall.retrieval.conditions import SearchConditions
from recalld_core.db.isolation import current_tenant

LIFETIME = timedelta(minutes=10)
"""An older snapshot is read again, to pick up changes that the ledger does not show, such as new lengths."""
MAX_CHANGES = 2_000
"""A scope with this many changes is read again in full."""

_Key = tuple[UUID, UUID, str]
"""The cache is keyed by tenant, scope and embedder."""


@dataclass(kw_only=True)
class _CacheEntry:
    snapshot: ScopeSnapshot | None
    """This is None for a scope that is too large to cache."""
    good_from: datetime
    good_until: datetime
    changed: datetime
    checked: datetime
    """The snapshot shows the scope as it was at any ledger time from `changed` to `checked`."""


class ScopeCache:
    def __init__(self, *, max_bytes: int) -> None:
        self._largest = max_bytes // 2
        self._kept: TTLCache[_Key, _CacheEntry] = TTLCache(
            max_bytes, LIFETIME.total_seconds(), getsizeof=_size
        )
        self._being_read: set[_Key] = set()
        self._lock = threading.Lock()

    def snapshots(
        self, conditions: SearchConditions, *, embedder_id: str
    ) -> dict[UUID, ScopeSnapshot] | None:
        """Return a current snapshot of each scope, or None if they are too large or one is being read."""
        keys = {scope_id: (current_tenant(), scope_id, embedder_id) for scope_id in conditions.scope_ids}
        with self._lock:
            self._kept.expire()
            found = {scope_id: self._kept.get(key) for scope_id, key in keys.items()}
        good = {
            id: kept
            for id, kept in found.items()
            if kept and kept.good_from <= conditions.at < kept.good_until
        }
        if not self._largest or not self._fit(good.values()):
            return None
        changes = read_changes(
            {id: good[id].checked if id in good else None for id in keys}, most=MAX_CHANGES
        )
        snapshots = {}
        for scope_id, key in keys.items():
            kept = self._up_to_date(key, good.get(scope_id), changes, conditions)
            if kept is None or kept.snapshot is None or kept.changed > changes.at:
                return None
            good[scope_id], snapshots[scope_id] = kept, kept.snapshot
            if not self._fit(good.values()):
                return None
        return snapshots

    def _fit(self, together: Collection[_CacheEntry]) -> bool:
        """Return whether the scopes fit in half the cache.

        Larger ones would evict each other on every recall.
        """
        return (
            all(kept.snapshot is not None for kept in together) and sum(map(_size, together)) <= self._largest
        )

    def _up_to_date(
        self, key: _Key, kept: _CacheEntry | None, changes: ScopeChanges, conditions: SearchConditions
    ) -> _CacheEntry | None:
        _, scope_id, _ = key
        change_count = len(changes.sources[scope_id])
        if kept and (
            change_count == MAX_CHANGES or (changes.invalidated_at and changes.invalidated_at > kept.checked)
        ):
            kept = None
        if kept and not change_count:
            kept.checked = max(kept.checked, changes.at)
            return kept
        with self._lock:
            if key in self._being_read:
                return None
            self._being_read.add(key)
        try:
            kept = self._read(key, kept, changes, conditions)
            with self._lock:
                self._kept[key] = kept
            return kept
        finally:
            self._being_read.discard(key)

    def _read(
        self, key: _Key, kept: _CacheEntry | None, changes: ScopeChanges, conditions: SearchConditions
    ) -> _CacheEntry:
        _, scope_id, embedder_id = key
        snapshot = new = None
        if kept and kept.snapshot:
            changed = set(changes.sources[scope_id])
            new = read_snapshot(conditions, scope_id, embedder_id=embedder_id, source_ids=changed)
            snapshot = kept.snapshot.renewed(changed, now_holding=new)
        elif would_fit(scope_id, embedder_id=embedder_id, max_bytes=self._largest):
            snapshot = new = read_snapshot(conditions, scope_id, embedder_id=embedder_id)
        expiries = [entry.expires_at for entry in new.entries if entry.expires_at] if new else []
        return _CacheEntry(
            snapshot=snapshot if snapshot and snapshot.size <= self._largest else None,
            good_from=kept.good_from if kept else conditions.at,
            good_until=min([kept.good_until if kept else conditions.at + LIFETIME, *expiries]),
            changed=changes.at,
            checked=changes.at,
        )


def _size(kept: _CacheEntry) -> int:
    return kept.snapshot.size if kept.snapshot else ENTRY_BYTES


scope_cache = ScopeCache(max_bytes=settings.COPIES_MEGABYTES * 2**20)
