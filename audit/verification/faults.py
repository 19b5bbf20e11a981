from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from uuid import UUID

from rfc8785 import CanonicalizationError

from tenants.models import LedgerEntry


@dataclass(frozen=True, order=True)
class Fault:
    entry: int
    reason: str


class Check(ABC):
    """Holds one kind of row against the entries, as they stream past."""

    noun: str

    def __init__(self) -> None:
        self.fault: Fault | None = None
        self.missing: dict[UUID, int] = {}
        """What is not stored, with the first entry that needs it. A later entry may yet explain it."""

    @abstractmethod
    def read(self, entries: Sequence[LedgerEntry]) -> None: ...

    @abstractmethod
    def has_unrecorded_rows(self) -> bool: ...

    def finish(self, *, next_entry: int) -> None:
        if self.missing:
            lost = min(self.missing, key=self.missing.__getitem__)
            self.report(
                self.missing[lost], f"The {self.noun} that it records is gone, and was not erased ({lost})."
            )
        if self.has_unrecorded_rows():
            self.report(next_entry, f"No entry accounts for some {self.noun} as it is stored.")

    def report(self, entry: int, reason: str) -> None:
        if self.fault is None or entry < self.fault.entry:
            self.fault = Fault(entry, reason)


def named(entry: LedgerEntry, detail: str) -> UUID:
    return UUID(entry.details[detail])


def all_named(entry: LedgerEntry, detail: str) -> list[UUID]:
    return [UUID(each) for each in entry.details[detail]]


def recomputed(digest: Callable[..., str], *rows: object) -> str | None:
    """None if a row holds a number with no canonical form, which no digested row did."""
    try:
        return digest(*rows)
    except (CanonicalizationError, OverflowError):
        return None
