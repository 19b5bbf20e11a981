"""Plain text, and the decoding that every text format shares."""

import re

from charset_normalizer import from_bytes

from recall.parsers.document import Document, UnreadableFile
from recalld_core.text import storable

# Left free to guess among all encodings, the library misreads short Western texts as Czech, Urdu or Chinese.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_OTHER_FORMATS = (b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x89PNG", b"\xff\xd8\xff", b"\x1f\x8b")


def parse(content: bytes) -> Document:
    return Document(storable(read_text(content)))


def read_text(content: bytes, *, declared: str | None = None) -> str:
    """The text without a byte-order mark, its lines ending in LF."""
    allowed = [*ENCODINGS, declared] if declared else ENCODINGS
    matches = from_bytes(content, cp_isolation=allowed, threshold=1.0, preemptive_behaviour=False)
    if not matches or content.startswith(_OTHER_FORMATS):
        raise UnreadableFile("It is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    # Not `best()`, which now and then prefers Windows-1252 for valid UTF-8 that holds an emoji.
    match = min(matches, key=lambda match: (not match.encoding.startswith("utf"), match.encoding != declared))
    return re.sub(r"\r+\n|\r", "\n", str(match))
