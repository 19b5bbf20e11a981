"""Append entries to a tenant's ledger, which is a hash chain. docs/ledger.md gives the format."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from recalld_core.actions import Action as Action
from recalld_core.actor import ActorLike
from recalld_core.db.sql import insert_all
from recalld_core.digests import as_json, digest
from recalld_core.models import LedgerEntry, LedgerHead

FORMAT = 1
GENESIS = "0" * 64


@dataclass
class LedgerPage:
    """The entries that one transaction appends. They share a time, so `as_of` sees all of them or none."""

    at: datetime
    head: LedgerHead
    entries: list[LedgerEntry] = field(default_factory=list)

    def append(self, action: Action, *, actor: str, **details: Any) -> LedgerEntry:
        entry = LedgerEntry(
            format=FORMAT,
            sequence=self.head.sequence + 1,
            at=self.at,
            action=action.value,
            actor=actor,
            details=as_json(details),
            previous=self.head.hash,
        )
        entry.hash = entry_hash(entry)
        self.head.sequence, self.head.at, self.head.hash = entry.sequence, entry.at, entry.hash
        self.entries.append(entry)
        return entry


def entry_hash(entry: LedgerEntry) -> str:
    covered = ("format", "sequence", "at", "action", "actor", "details", "previous")
    return digest({name: getattr(entry, name) for name in covered})


@contextmanager
def new_page() -> Iterator[LedgerPage]:
    """Lock the tenant's ledger, yield a page to append to, and store its entries. Call it inside `in_tenant`.

    The page takes its timestamp under the lock, so timestamps follow the order of commits. The tenant's
    other writers wait from here until the commit, so take every other lock first.
    """
    head = LedgerHead.objects.select_for_update().get()
    now = timezone.now()
    page = LedgerPage(at=max(now, head.at + timedelta(microseconds=1)) if head.at else now, head=head)
    yield page
    if page.entries:
        insert_all(page.entries)
        head.save(update_fields=["sequence", "at", "hash"])


def record(action: Action, *, actor: ActorLike, **details: Any) -> LedgerEntry:
    """Append one entry to the current tenant's ledger, and return it."""
    with new_page() as page:
        return page.append(action, actor=actor.label, **details)
