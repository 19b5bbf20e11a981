from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """An entry of the ledger. Kept elsewhere, it shows later that nothing up to it was rewritten or cut."""

    sequence: int
    hash: str
    at: datetime | None = None
