"""The scope cache, which keeps snapshots of small scopes in this process and brings them up to date."""

import threading
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from cachetools import TTLCache
from django.conf import settings

from recall.retrieval.backends.cached.snapshot import ENTRY_BYTES, Copy, News, read_copy, read_news, would_fit
from recall.retrieval.conditions import SearchConditions
from recalld_core.db.isolation import current_tenant

LIFETIME = timedelta(minutes=10)
"""An older snapshot is read again, to pick up changes that the ledger does not show, such as new lengths."""
MOST_CHANGES = 2_000
"""A scope with this many changes is read again in full."""

_Key = tuple[UUID, UUID, str]
"""The cache is keyed by tenant, scope and embedder."""


@dataclass(kw_only=True)
class _Kept:
    copy: Copy | None
    """This is None for a scope that is too large to cache."""
    good_from: datetime
    good_until: datetime
    changed: datetime
    checked: datetime
    """The snapshot shows the scope as it was at any ledger time from `changed` to `checked`."""


class ScopeCache:
    def __init__(self, *, most_bytes: int) -> None:
        self._largest = most_bytes // 2
        self._kept: TTLCache[_Key, _Kept] = TTLCache(most_bytes, LIFETIME.total_seconds(), getsizeof=_size)
        self._being_read: set[_Key] = set()
        self._lock = threading.Lock()

    def copies(self, eligible: SearchConditions, *, embedder_id: str) -> dict[UUID, Copy] | None:
        """Return each scope as this transaction sees it, or None if they are too large or one is being read.
        """
        keys = {scope_id: (current_tenant(), scope_id, embedder_id) for scope_id in eligible.scope_ids}
        with self._lock:
            self._kept.expire()
            found = {scope_id: self._kept.get(key) for scope_id, key in keys.items()}
        good = {
            id: kept for id, kept in found.items() if kept and kept.good_from <= eligible.at < kept.good_until
        }
        if not self._largest or not self._fit(good.values()):
            return None
        news = read_news({id: good[id].checked if id in good else None for id in keys}, most=MOST_CHANGES)
        copies = {}
        for scope_id, key in keys.items():
            kept = self._up_to_date(key, good.get(scope_id), news, eligible)
            if kept is None or kept.copy is None or kept.changed > news.at:
                return None
            good[scope_id], copies[scope_id] = kept, kept.copy
            if not self._fit(good.values()):
                return None
        return copies

    def _fit(self, together: Collection[_Kept]) -> bool:
        """Return whether the scopes fit in half the cache.

        Larger ones would evict each other on every recall.
        """
        return all(kept.copy is not None for kept in together) and sum(map(_size, together)) <= self._largest

    def _up_to_date(
        self, key: _Key, kept: _Kept | None, news: News, eligible: SearchConditions
    ) -> _Kept | None:
        _, scope_id, _ = key
        changes = len(news.sources[scope_id])
        if kept and (changes == MOST_CHANGES or (news.invalidated_at and news.invalidated_at > kept.checked)):
            kept = None
        if kept and not changes:
            kept.checked = max(kept.checked, news.at)
            return kept
        with self._lock:
            if key in self._being_read:
                return None
            self._being_read.add(key)
        try:
            kept = self._read(key, kept, news, eligible)
            with self._lock:
                self._kept[key] = kept
            return kept
        finally:
            self._being_read.discard(key)

    def _read(self, key: _Key, kept: _Kept | None, news: News, eligible: SearchConditions) -> _Kept:
        _, scope_id, embedder_id = key
        copy = new = None
        if kept and kept.copy:
            changed = set(news.sources[scope_id])
            new = read_copy(eligible, scope_id, embedder_id=embedder_id, source_ids=changed)
            copy = kept.copy.renewed(changed, now_holding=new)
        elif would_fit(scope_id, embedder_id=embedder_id, most_bytes=self._largest):
            copy = new = read_copy(eligible, scope_id, embedder_id=embedder_id)
        expiries = [entry.expires_at for entry in new.entries if entry.expires_at] if new else []
        return _Kept(
            copy=copy if copy and copy.size <= self._largest else None,
            good_from=kept.good_from if kept else eligible.at,
            good_until=min([kept.good_until if kept else eligible.at + LIFETIME, *expiries]),
            changed=news.at,
            checked=news.at,
        )


def _size(kept: _Kept) -> int:
    return kept.copy.size if kept.copy else ENTRY_BYTES


scope_cache = ScopeCache(most_bytes=settings.COPIES_MEGABYTES * 2**20)
