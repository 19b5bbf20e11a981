from recall.models.embedders import EmbedderUse
from recall.models.holds import Hold
from recall.models.learning import STILL, Lesson, Run
from recall.models.parties import NOBODY, Case, EndUser, Scope, Session
from recall.models.passages import ArchivePeriod, Chunk, Passage, Posting, Vector
from recall.models.receipts import Hit, Receipt
from recall.models.sources import Citation, Source, Upload, Version

__all__ = [
    "NOBODY",
    "STILL",
    "ArchivePeriod",
    "Case",
    "Chunk",
    "Citation",
    "EmbedderUse",
    "EndUser",
    "Hit",
    "Hold",
    "Lesson",
    "Passage",
    "Posting",
    "Receipt",
    "Run",
    "Scope",
    "Session",
    "Source",
    "Upload",
    "Vector",
    "Version",
]
