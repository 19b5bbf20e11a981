"""Check that each ledger entry matches its own hash and follows from the entry before it."""

from collections.abc import Iterator
from uuid import UUID

from audit.ledger import Checkpoint
from audit.verification.faults import Fault, recomputed
from recalld_core.ledger import FORMAT, GENESIS, Action, entry_hash
from recalld_core.models import LedgerEntry, LedgerHead

ENTRIES_PER_BATCH = 250

# The other checks read these details. Each is an id (`str`), a list of ids, or an object keyed by ids.
_IDS: dict[str, dict[str, type]] = {
    Action.VERSION_ACCEPTED: {"source": str, "version": str},
    Action.VERSION_READ: {"source": str, "version": str},
    Action.VERSION_PUBLISHED: {"source": str, "version": str},
    Action.VERSION_RETIRED: {"source": str},
    Action.SOURCE_WITHDRAWN: {"source": str},
    Action.SOURCE_BLOCKED: {"source": str},
    Action.SOURCE_ERASED: {"source": str},
    Action.VERSIONS_ERASED: {"source": str, "versions": list, "passages": list},
    Action.VERSION_REDACTED: {"source": str, "version": str},
    Action.PASSAGES_ARCHIVED: {"source": str, "passages": list},
    Action.PASSAGES_RESTORED: {"source": str, "passages": list},
    Action.RECEIPTS_SEALED: {"receipts": dict},
    Action.RECEIPTS_ERASED: {"receipts": list},
    Action.RECEIPTS_EXPIRED: {"receipts": list},
    Action.ERASURE_DONE: {"erasure": str},
    Action.REVIEW_OPENED: {"review": str, "chunks": list},
    Action.REVIEW_JUDGED: {"review": str, "chunk": str},
    Action.REVIEW_UNDONE: {"review": str, "chunk": str},
    Action.REVIEW_SIGNED_OFF: {"review": str},
}


class Chain:
    def __init__(self, checkpoint: Checkpoint | None) -> None:
        self.checkpoint = checkpoint
        self.head: Checkpoint | None = None
        self.fault: Fault | None = None

    @property
    def length(self) -> int:
        return self.head.sequence if self.head else 0

    def batches(self) -> Iterator[list[LedgerEntry]]:
        """Yield the entries in order, in batches, as far as the chain is unbroken."""
        ordered = LedgerEntry.objects.order_by("sequence")
        remaining = ordered
        while batch := list(remaining[:ENTRIES_PER_BATCH]):
            for index, entry in enumerate(batch):
                if reason := self._flaw(entry):
                    self.fault = Fault(self.length + 1, reason)
                    yield batch[:index]
                    return
                self.head = Checkpoint(sequence=entry.sequence, hash=entry.hash, at=entry.at)
            yield batch
            remaining = ordered.filter(sequence__gt=self.length)
        self.fault = self._flaw_at_the_end()

    def _flaw(self, entry: LedgerEntry) -> str | None:
        head, kept = self.head, self.checkpoint
        if entry.sequence != self.length + 1:
            return f"It is missing: entry {entry.sequence} stands in its place."
        if entry.format != FORMAT:
            return f"Its format is {entry.format}, and this release knows only {FORMAT}."
        if recomputed(entry_hash, entry) != entry.hash:
            return "It does not match its own hash."
        if entry.previous != (head.hash if head else GENESIS):
            return "It does not follow from the entry before it."
        if head and head.at and entry.at < head.at:
            return "Its time is earlier than that of the entry before it."
        if not _well_formed(entry):
            return "Its details are not those of its action."
        if kept and kept.sequence == entry.sequence and kept.hash != entry.hash:
            return "It is not the checkpoint's entry: the ledger was rewritten here or before, or is another."
        return None

    def _flaw_at_the_end(self) -> Fault | None:
        if self.checkpoint and self.checkpoint.sequence > self.length:
            return Fault(
                self.length + 1, f"It is missing: the checkpoint is of entry {self.checkpoint.sequence}."
            )
        stored = LedgerHead.objects.first()
        if self.head is None or stored is None or stored.sequence > self.length:
            return Fault(self.length + 1, "It is missing: the ledger's end was cut off.")
        if (stored.sequence, stored.hash) != (self.head.sequence, self.head.hash):
            return Fault(min(stored.sequence + 1, self.length), "The ledger's head does not lead to it.")
        return None


def _well_formed(entry: LedgerEntry) -> bool:
    try:
        for name, shape in _IDS.get(entry.action, {}).items():
            value = entry.details[name]
            if type(entry.details[name]) is not shape:
                return False
            for each in [value] if shape is str else value:
                UUID(each)
    except (AttributeError, KeyError, TypeError, ValueError):
        return False
    return isinstance(entry.details, dict)
