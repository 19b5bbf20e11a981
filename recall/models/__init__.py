from recall.models.confirmations import Confirmation
from recall.models.embedders import EmbedderUse
from recall.models.holds import Hold
from recall.models.learning import STILL, Lesson, Run
from recall.models.parties import NOBODY, Case, EndUser, Scope, Session
from recall.models.passages import ArchivePeriod, Chunk, Passage, Posting, Vector
from recall.models.receipts import Hit, Receipt
from recall.models.sources import Citation, Source, Upload, Version
from recall.models.surveys import CommonTerm, Label, Survey

__all__ = [
    "NOBODY",
    "STILL",
    "ArchivePeriod",
    "Case",
    "Chunk",
    "Citation",
    "CommonTerm",
    "Confirmation",
    "EmbedderUse",
    "EndUser",
    "Hit",
    "Hold",
    "Label",
    "Lesson",
    "Passage",
    "Posting",
    "Receipt",
    "Run",
    "Scope",
    "Session",
    "Source",
    "Survey",
    "Upload",
    "Vector",
    "Version",
]
