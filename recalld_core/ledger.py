"""Appending to a tenant's hash chain. docs/ledger.md gives the format."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db import models
from django.utils import timezone

from recalld_core.actor import ActorLike
from recalld_core.db.sql import insert_all
from recalld_core.digests import as_json, digest
from recalld_core.models import LedgerEntry, LedgerHead

FORMAT = 1
GENESIS = "0" * 64


class Action(models.TextChoices):
    """Everything that the ledger records, each with its sentence."""

    TENANT_CREATED = "tenant.created", "created the tenant"
    TENANT_CLEARED = "tenant.cleared", "cleared the tenant's memory"
    TENANT_EXPORTED = "tenant.exported", "exported memory"
    TENANT_IMPORTED = "tenant.imported", "imported an export"
    SETTINGS_CHANGED = "settings.changed", "changed settings"
    EMBEDDER_CHANGED = "embedder.changed", "changed the embedder"
    KEY_CREATED = "key.created", "created a key"
    KEY_REVOKED = "key.revoked", "revoked a key"
    MEMBER_ADDED = "member.added", "gave a member a role"
    MEMBER_REMOVED = "member.removed", "removed a member"

    CASE_SAVED = "case.saved", "saved a case's details"
    VERSION_ACCEPTED = "version.accepted", "sent a version of a source"
    VERSION_READ = "version.read", "read the text of an uploaded file"
    VERSION_PUBLISHED = "version.published", "made a version current, in place of any before it"
    VERSION_RETIRED = "version.retired", "took a version out of use by moving its source"
    SOURCE_WITHDRAWN = "source.withdrawn", "withdrew a source"
    SOURCE_BLOCKED = "source.blocked", "blocked a source"
    SOURCE_PINNED = "source.pinned", "pinned or unpinned a source"
    PASSAGES_ARCHIVED = "passages.archived", "archived passages that nobody used"
    PASSAGES_RESTORED = "passages.restored", "brought archived passages back"
    RUN_ACTIVATED = "run.activated", "put a scoring run in force"
    RUN_ROLLED_BACK = "run.rolled_back", "rolled back a scoring run"

    RECEIPTS_SEALED = "receipts.sealed", "sealed receipts"
    RECEIPTS_EXPIRED = "receipts.expired", "deleted receipts at the end of their retention"
    RECEIPTS_ERASED = "receipts.erased", "erased receipts"
    SOURCE_ERASED = "source.erased", "erased a source"
    VERSIONS_ERASED = "versions.erased", "erased a former owner's versions of a source"
    VERSION_REDACTED = "version.redacted", "took an erased id out of a version"
    ERASURE_DONE = "erasure.done", "completed an erasure"
    HOLD_PLACED = "hold.placed", "placed a legal hold"
    HOLD_RELEASED = "hold.released", "released a legal hold"
    REVIEW_OPENED = "review.opened", "opened a coherence review"
    REVIEW_JUDGED = "review.judged", "gave a verdict on a chunk"
    REVIEW_UNDONE = "review.undone", "took back a verdict"
    REVIEW_SIGNED_OFF = "review.signed_off", "signed off a coherence review"


@dataclass
class Page:
    """The entries of one transaction. They share a time, so `as_of` sees all of them or none."""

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
def new_page() -> Iterator[Page]:
    """Lock the head and stamp the time, inside `in_tenant`.

    The tenant's other writers wait from here until the commit, so do this last, holding every other lock.
    """
    head = LedgerHead.objects.select_for_update().get()
    now = timezone.now()
    page = Page(at=max(now, head.at + timedelta(microseconds=1)) if head.at else now, head=head)
    yield page
    if page.entries:
        insert_all(page.entries)
        head.save(update_fields=["sequence", "at", "hash"])


def record(action: Action, *, actor: ActorLike, **details: Any) -> LedgerEntry:
    with new_page() as page:
        return page.append(action, actor=actor.label, **details)
