"""Plain text and Markdown."""

import re

from charset_normalizer import from_bytes

SUFFIXES = frozenset({".txt", ".text", ".md", ".markdown"})

# Left free to guess among all encodings, the library misreads short Western texts as Czech, Urdu or Chinese.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


class UnreadableFile(Exception):
    """The message says why, in words for whoever sent the file."""


def read_text(content: bytes) -> str:
    """The text without a byte-order mark, its lines ending in LF."""
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False)
    if not matches:
        raise UnreadableFile("It is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    # Not `best()`, which now and then prefers Windows-1252 for valid UTF-8 that holds an emoji.
    match = min(matches, key=lambda match: match.encoding == "cp1252")
    return re.sub(r"\r\n?", "\n", str(match))
