"""Look for the text of a sampled chunk in the original that a reviewer supplies."""

import re
import unicodedata
from collections import Counter

_WORD = re.compile(r"\w+")


def appears(text: str, *, within: str) -> bool:
    """Return whether `text` occurs in `within`, ignoring spacing and the way that accents are encoded."""
    return re.search(rf"(?<![0-9]){re.escape(_plain(text))}(?![0-9])", _plain(within)) is not None


def is_same(text: str, other: str) -> bool:
    return _plain(text) == _plain(other)


def closest_passage(text: str, *, within: str) -> str:
    """Return the stretch of `within` that is as long as `text` and shares most words with it, or ""."""
    lacking = Counter(word.casefold() for word in _WORD.findall(text))
    words, width = list(_WORD.finditer(within)), lacking.total()
    shared, best, best_end = 0, 0, 0
    for end, word in enumerate(words):
        shared += lacking[word[0].casefold()] > 0
        lacking[word[0].casefold()] -= 1
        if end >= width:
            left = words[end - width][0].casefold()
            lacking[left] += 1
            shared -= lacking[left] > 0
        if shared > best:
            best, best_end = shared, end
    if not best:
        return ""
    first = max(best_end - width + 1, 0)
    last = min(first + width, len(words)) - 1
    stop = words[last + 1].start() if last + 1 < len(words) else len(within)
    return within[words[first].start() : stop].rstrip()


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
