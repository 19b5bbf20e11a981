"""The tables of this app."""

from recall.models.holds import Hold
from recall.models.large_scopes import CommonTerm, Label, LargeScopeStats
from recall.models.learning import STILL, Lesson, Run
from recall.models.passages import ArchivePeriod, Chunk, EmbedderUse, Passage, Posting, Vector
from recall.models.provenance import Input, Replacement
from recall.models.receipts import Hit, Receipt
from recall.models.scopes import NOBODY, Case, EndUser, Scope, Session
from recall.models.sources import Citation, Confirmation, Source, Upload, Version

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
    "Input",
    "Label",
    "LargeScopeStats",
    "Lesson",
    "Passage",
    "Posting",
    "Receipt",
    "Replacement",
    "Run",
    "Scope",
    "Session",
    "Source",
    "Upload",
    "Vector",
    "Version",
]
