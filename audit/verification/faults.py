"""The checks of a verification share these base classes and helpers."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from rfc8785 import CanonicalizationError

from recalld_core.ledger import Action
from recalld_core.models import LedgerEntry


@dataclass(frozen=True, order=True)
class Fault:
    entry: int
    reason: str
    source_id: UUID | None = field(default=None, compare=False)
    """This is the source of a row that has no entry. Any other fault's source is named by its entry."""


class Check(ABC):
    """A check compares one kind of stored row with the ledger's entries, which it reads in order."""

    noun: str

    def __init__(self) -> None:
        self.fault: Fault | None = None
        self.missing: dict[UUID, int] = {}
        """This maps each missing row to the first entry that needs it.

        A later entry may still explain the loss.
        """

    @abstractmethod
    def read(self, entries: Sequence[LedgerEntry]) -> None: ...

    @abstractmethod
    def has_unrecorded_rows(self) -> bool: ...

    def unrecorded_source(self) -> UUID | None:
        """Return the source of a row that no entry accounts for, if this check can tell."""
        return None

    def finish(self, *, next_entry: int) -> None:
        if self.missing:
            lost = min(self.missing, key=self.missing.__getitem__)
            self.report(
                self.missing[lost], f"The {self.noun} that it records is gone, and was not erased ({lost})."
            )
        if self.has_unrecorded_rows():
            reason = f"No entry accounts for some {self.noun} as it is stored."
            self.report(next_entry, reason, source_id=self.unrecorded_source())

    def report(self, entry: int, reason: str, *, source_id: UUID | None = None) -> None:
        if self.fault is None or entry < self.fault.entry:
            self.fault = Fault(entry, reason, source_id)


class SourceCheck(Check):
    """This kind of check covers rows that belong to a source, and are erased with it or on their own."""

    def __init__(self) -> None:
        super().__init__()
        self._missing_of: defaultdict[UUID, list[UUID]] = defaultdict(list)

    def note_missing(self, row_id: UUID, entry: LedgerEntry) -> None:
        if row_id not in self.missing:
            self.missing[row_id] = entry.sequence
            self._missing_of[named(entry, "source")].append(row_id)

    def note_removal(self, entry: LedgerEntry, *, detail: str) -> None:
        """Stop counting the rows that this entry removed as missing.

        `detail` is the key under which a `versions.erased` entry lists this check's rows.
        """
        if entry.action == Action.TENANT_CLEARED:
            self.missing.clear()
            self._missing_of.clear()
        elif entry.action == Action.SOURCE_ERASED:
            for row_id in self._missing_of.pop(named(entry, "source"), ()):
                self.missing.pop(row_id, None)
        elif entry.action == Action.VERSIONS_ERASED:
            for row_id in all_named(entry, detail):
                self.missing.pop(row_id, None)


def named(entry: LedgerEntry, detail: str) -> UUID:
    return UUID(entry.details[detail])


def all_named(entry: LedgerEntry, detail: str) -> list[UUID]:
    return [UUID(each) for each in entry.details[detail]]


def recomputed(digest: Callable[..., str], *rows: object) -> str | None:
    """Return the rows' digest, or None if they hold a number that could never have been digested."""
    try:
        return digest(*rows)
    except (CanonicalizationError, OverflowError):
        return None
