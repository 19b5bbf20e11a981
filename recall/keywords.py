"""Turn text into the terms that keyword search matches. Stored text and queries use the same function.

Postings hold these terms, so a change here needs every tenant's postings rebuilt.
"""

import hashlib
import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import regex
import Stemmer

LANGUAGES: tuple[str, ...] = ("none", *sorted(Stemmer.algorithms()))
MAX_TERM_LENGTH = 64
MIN_IDENTIFIER_LENGTH = 4

# Other languages work without a list of stop words, because BM25 gives common words almost no weight.
_ENGLISH_STOP_WORDS = frozenset(
    regex.split(
        r"\s+",
        """a an the this that these those
        i me my we our you your he him his she her it its they them their
        am is are was were be been being do does did has have had can could will would should
        and but or if so as at by for from in of on to with
        how what when where which who whom why
        s t d m ll re ve""",
    )
)

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]*+"
_TOKEN = regex.compile(rf"([{_UNSPACED}]++)|({_WORD})((?:[-_.+@/:]{_WORD})*+)", regex.VERSION1)
_ASCII_TOKEN = re.compile(r"()([a-z0-9]++)((?:[-_.+@/:][a-z0-9]++)*+)", re.IGNORECASE | re.ASCII)
"""This finds the same tokens in ASCII text, and is faster."""
_JOINER = regex.compile(r"[-_.+@/:]")
_PATH_JOINER = regex.compile(r"[/:]")
_IDENTIFIER_SIGN = regex.compile(r"[\d@_]")
_HAN = regex.compile(r"\p{Han}")

# Unicode normalisation sorts a run of marks in quadratic time, and no script stacks this many marks.
_PILED_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{8})[\p{M}\uff9e\uff9f]++")
# Only optional marks are removed. In Hindi, Thai or Japanese, a mark makes a different word.
_OPTIONAL_MARKS = regex.compile(
    r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}\u0435])\p{Mn}++|\p{Variation_Selector}"
)
_INVISIBLE = regex.compile("[\u00ad\u200c-\u200f\u2060\ufeff]")
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "\u2010": "-", "\u2212": "-"}
)


def terms(text: str, *, language: str) -> Counter[str]:
    """Count stemmed words, whole identifiers, and character pairs in scripts without spaces."""
    found: list[str] = []
    words: list[str] = []
    folded = fold(text)
    for unspaced, word, joined in (_ASCII_TOKEN if folded.isascii() else _TOKEN).findall(folded):
        if unspaced:
            found.extend(_character_pairs(unspaced))
        elif joined:
            found.extend(_identifiers(word + joined))
            words.extend(_JOINER.split(word + joined))
        else:
            words.append(word)
    if language in ("english", "porter"):
        words = [word for word in words if word not in _ENGLISH_STOP_WORDS]
    if stem := _stemmer(language, threading.get_ident()):
        words = [stem.stemWord(word) if _is_stemmable(word) else word for word in words]
    return Counter(
        [term if len(term) <= MAX_TERM_LENGTH else _shortened(term) for term in found + words if term]
    )


def is_identifier(term: str) -> bool:
    """Return whether a term looks like an order number, an error code or an e-mail address."""
    return len(term) >= MIN_IDENTIFIER_LENGTH and _IDENTIFIER_SIGN.search(term) is not None


def fold(text: str) -> str:
    """Drop the differences that a person searching does not mean: case, accents, width and ligatures."""
    if text.isascii():
        return text.lower()
    text = _PILED_MARKS.sub(r"\1", _INVISIBLE.sub("", text))
    text = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", text).translate(_PLAIN_LETTERS)


def _identifiers(compound: str) -> list[str]:
    """Return a compound token and each segment of its path, so that a code inside a URL can be found."""
    return [
        piece for piece in dict.fromkeys([compound, *_PATH_JOINER.split(compound)]) if _is_joined_code(piece)
    ]


def _is_joined_code(piece: str) -> bool:
    return is_identifier(piece) and _JOINER.search(piece) is not None


def _character_pairs(run: str) -> Iterator[str]:
    if len(run) == 1:
        yield run
        return
    yield from (run[start : start + 2] for start in range(len(run) - 1))
    yield from _HAN.findall(run)  # One Chinese character is often a whole word.


def _is_stemmable(word: str) -> bool:
    return len(word) <= MAX_TERM_LENGTH and (word.isalpha() or not is_identifier(word))


def _shortened(term: str) -> str:
    """Shorten a term to fit an index entry. The digest keeps two long terms with one beginning apart."""
    digest = hashlib.blake2b(term.encode(), digest_size=8).hexdigest()
    return f"{term[: MAX_TERM_LENGTH - len(digest) - 1]}#{digest}"


@lru_cache(maxsize=256)
def _stemmer(language: str, _thread: int) -> Stemmer.Stemmer | None:
    """Return this thread's stemmer for the language. A stemmer keeps state, so threads cannot share one."""
    if language not in LANGUAGES:
        raise ValueError(f"There is no stemmer named {language!r}. Choose one of: {', '.join(LANGUAGES)}.")
    return None if language == "none" else Stemmer.Stemmer(language)
