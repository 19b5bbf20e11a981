"""What this process remembers between recalls, and how it learns that memory has changed.

Nothing here is trusted by itself. Each recall checks what it takes against the tenant's ledger.
"""

import threading
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from cachetools import TTLCache
from django.conf import settings

from recalld_core.actions import INVALIDATING_ACTIONS
from recalld_core.db.sql import Bindings

LIFETIME = timedelta(minutes=10)
SWEEP_SECONDS = 30
MAX_CHANGES = 2_000
"""After this many changes to a scope, what was cached of it is read again in full."""

LEDGER_TIME = "(SELECT at FROM tenants_ledgerhead WHERE tenant_id = %(tenant)s)"
"""This is SQL for the time of the last change. Times follow the order of commits, so none turns up late."""
# The actions are literals, so that the partial index matches.
INVALIDATED_AT = f"""(
    SELECT max(at) FROM tenants_ledgerentry
    WHERE tenant_id = %(tenant)s AND action IN ({", ".join(f"'{each}'" for each in INVALIDATING_ACTIONS)})
)"""
"""This is SQL for the time of the last change that versions' validity does not show, such as an erasure."""


def last_change(scope_id: str) -> str:
    """Return SQL for the time at which a version in the scope last began or ended."""
    of_scope = f"FROM recall_version WHERE tenant_id = %(tenant)s AND scope_id = {scope_id}"
    return f"greatest((SELECT max(valid_from) {of_scope}), (SELECT max(valid_until) {of_scope}))"


def changed_sources(scope_id: str, *, since: object, bind: Bindings) -> str:
    """Return SQL for an array of the sources that have had a version begin or end in the scope."""
    of_scope = f"SELECT source_id FROM recall_version WHERE tenant_id = %(tenant)s AND scope_id = {scope_id}"
    then = f"{bind(since)}::timestamptz"
    return f"""ARRAY(
        {of_scope} AND valid_from > {then} UNION ALL {of_scope} AND valid_until > {then} LIMIT {MAX_CHANGES}
    )"""


@dataclass(frozen=True, kw_only=True)
class LastChanges:
    """When memory had last changed, as a recall saw it when it began."""

    of_scope: Mapping[UUID, datetime | None]
    invalidated_at: datetime | None

    def none_since(self, checked: datetime | None, scope_id: UUID) -> bool:
        """Return whether the scope is known to have had no change after the time `checked`."""
        if scope_id not in self.of_scope or checked is None:
            return False
        return (changed_at := self.of_scope[scope_id]) is None or changed_at <= checked


class ProcessCache:
    """Holds values up to a total size, and drops the least recently used first. Every key names its tenant.

    A thread drops each value `LIFETIME` after it was put, so that an idle process does not keep erased text.
    """

    def __init__(self, *, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._kept: TTLCache[Hashable, tuple[Any, int]] = TTLCache(
            max_bytes, LIFETIME.total_seconds(), getsizeof=lambda kept: kept[1]
        )
        self._lock = threading.Lock()
        self._sweeper: threading.Thread | None = None

    def get(self, key: Hashable) -> Any:
        with self._lock:
            try:
                return self._kept[key][0]
            except KeyError:
                return None

    def put(self, key: Hashable, value: object, *, size: int) -> None:
        with self._lock:
            if size > self.max_bytes:
                self._kept.pop(key, None)
                return
            self._kept[key] = value, size
            if not (self._sweeper and self._sweeper.is_alive()):
                self._sweeper = threading.Thread(target=self._sweep, name="cache", daemon=True)
                self._sweeper.start()

    def _sweep(self) -> None:
        while True:
            time.sleep(SWEEP_SECONDS)
            with self._lock:
                self._kept.expire()
                if not self._kept:
                    self._sweeper = None
                    return


cached = ProcessCache(max_bytes=settings.COPIES_MEGABYTES * 2**20)
