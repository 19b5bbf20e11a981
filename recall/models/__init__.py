from recall.models.embedders import EmbedderUse
from recall.models.parties import NOBODY, Case, EndUser, Scope, Session
from recall.models.passages import ArchivePeriod, Chunk, Passage, Posting, Vector
from recall.models.receipts import Hit, Receipt
from recall.models.sources import Citation, Source, Version

__all__ = [
    "NOBODY",
    "ArchivePeriod",
    "Case",
    "Chunk",
    "Citation",
    "EmbedderUse",
    "EndUser",
    "Hit",
    "Passage",
    "Posting",
    "Receipt",
    "Scope",
    "Session",
    "Source",
    "Vector",
    "Version",
]
