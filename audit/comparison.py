"""Holding one text against another."""

import difflib
import re
import unicodedata
from collections import Counter

LONGEST_DIFF = 2_000
"""Changed lines that are matched up one by one. The time for that grows with their square."""
CONTEXT_LINES = 3
_WORD = re.compile(r"\w+")


def diff(before: str, after: str) -> str:
    """The lines that differ, marked `-` and `+`, among a few that do not, marked with a space."""
    old, new = before.splitlines(), after.splitlines()
    head = _in_common(old, new)
    tail = _in_common(old[head:][::-1], new[head:][::-1])
    if max(len(old), len(new)) - head - tail > LONGEST_DIFF:
        gone, come = old[head : len(old) - tail], new[head : len(new) - tail]
        return "\n".join([*(f"-{line}" for line in gone), *(f"+{line}" for line in come)])
    head, tail = max(head - CONTEXT_LINES, 0), max(tail - CONTEXT_LINES, 0)
    lines = difflib.unified_diff(old[head : len(old) - tail], new[head : len(new) - tail], n=CONTEXT_LINES)
    # Its headers would count lines from where the texts were trimmed.
    return "\n".join("..." if line.startswith("@@") else line for line in list(lines)[3:])


def appears(text: str, *, within: str) -> bool:
    """Line breaks, spacing and the way that an accent is encoded make no difference."""
    return re.search(rf"(?<![0-9]){re.escape(_plain(text))}(?![0-9])", _plain(within)) is not None


def closest_passage(text: str, *, within: str) -> str:
    """The stretch, as many words long as `text`, that shares most words with it. Blank if none does."""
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


def _in_common(old: list[str], new: list[str]) -> int:
    differing = (index for index, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
