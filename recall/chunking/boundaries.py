"""Find where to cut a text. The order of preference is paragraph, sentence, line, word, character."""

import re

import regex

# Each pattern matches the whitespace between two pieces of text. Whitespace that carries a combining mark
# does not count.
_PARAGRAPH = re.compile(r"\n[^\S\n]*\n\s*")
_SENTENCE = re.compile(r"""(?:(?<=[.!?…؟।])|(?<=[.!?…]["'”’)\]]))\s+(?![\sa-z])|(?<=[。！？])\s*""")  # noqa: RUF001
_LINE = re.compile(r"\n\s*")
_WORD = re.compile(r"\s+")
_NOT_BLANK = re.compile(r"\S")

_GRAPHEME = regex.compile(r"\X")
_FLAG_HALVES = "".join(map(chr, range(0x1F1E6, 0x1F200)))
_LONGEST_GRAPHEME = 32


def best_break(text: str, *, origin: int, low: int, high: int, latest: bool) -> int:
    """Return the best place to cut between `low` and `high`.

    Among equally good places it chooses the latest or the earliest, as `latest` says. `origin` is an earlier
    offset at which a character is known to start.
    """
    for kind in (_PARAGRAPH, _SENTENCE, _LINE, _WORD):
        gaps = [gap for gap in kind.finditer(text, low, high + 2) if gap.start() <= high]
        for gap in reversed(gaps) if latest else gaps:
            if character_start(text, origin=origin, at=gap.end()) == gap.end():
                return gap.start()
    return character_start(text, origin=origin, at=high if latest else low)


def character_start(text: str, *, origin: int, at: int) -> int:
    """Return the offset at which the visible character at `at` starts.

    An accented letter or a joined emoji spans several code points. A run of marks that is too long to be a
    real character may be cut anywhere.
    """
    if at <= origin or at >= len(text) or text[at - 1 : at + 1].isascii():
        return at
    context = max(origin, at - _LONGEST_GRAPHEME)
    # A flag emoji is a pair of regional indicators, so only counting them shows where a flag ends.
    before = text[origin:context]
    context -= (len(before) - len(before.rstrip(_FLAG_HALVES))) % 2
    start = at + 1 - len(_GRAPHEME.findall(text[context : at + 1])[-1])
    return start if start > context else at


def skip_blank(text: str, at: int) -> int:
    found = _NOT_BLANK.search(text, at)
    return found.start() if found else len(text)


def trim_end(text: str, start: int, end: int) -> int:
    return start + len(text[start:end].rstrip())
