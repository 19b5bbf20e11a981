"""Analyse a query: the speakers and dates that it names, and its vector in the light of earlier turns.

Dates are recognised in forms such as "7 May", "May 7th, 2024", "in March" and "2024-05-07".
"""

import calendar
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import regex

from recall.embedders import Vectors
from recall.keywords import fold, terms

DAYS_AFTER = 7
"""A named date also matches this many days after it, because people mention an event for some days."""

# The names are spelled out, because `calendar.month_name` follows the server's locale.
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_ORDINAL = "(?:st|nd|rd|th)?"
_IN_WORDS = re.compile(
    rf"""\b(?: (?P<day_before>\d\d?) {_ORDINAL} \s (?:of\s)? )?
         (?P<month>{"|".join(_MONTHS)})\b
         (?: \s (?P<day_after>\d\d?) {_ORDINAL} \b )?
         (?: ,? \s? (?P<year>\d{{4}}) \b )?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_IN_FIGURES = re.compile(r"\b(\d{4})-(\d\d)-(\d\d)\b")

_WORD = regex.compile(r"(\w+)(?:['\u2019]s\b)?")

# Chat products use these words as speakers' labels, but "how do I reach support?" does not name a speaker.
_LABELS = frozenset(
    {"a", "agent", "assistant", "bot", "customer", "i", "me", "support", "system", "the", "user", "you"}
)
# In lower case, or at the start of a query, these are far more often ordinary words than names.
_ALSO_WORDS = frozenset({"an", "bill", "can", "do", "grant", "he", "mark", "may", "my", "so", "will"})
_ASKING = terms(
    "about all anything ask everything know mention remember said say talk tell told us write wrote",
    language="english",
).keys()

WEIGHTS = (0.3, 0.3, 0.15, 0.15)
"""The weights of the messages before the query, latest first.

They were chosen on MTRAG-UN, where larger weights hurt when the user changes the subject.
"""


@dataclass(frozen=True, kw_only=True)
class NamedDate:
    month: int
    day: int | None = None
    year: int | None = None
    """A year of None matches every year."""

    def covers(self, day: date) -> bool:
        """Return whether `day` falls on this date or soon after it. An impossible date covers nothing."""
        years = (day.year, day.year - 1) if self.year is None else (self.year,)
        return any(self._covers(day, year=year) for year in years)

    def _covers(self, day: date, *, year: int) -> bool:
        try:
            first = date(year, self.month, 1 if self.day is None else self.day)
        except ValueError:
            return False
        length = calendar.monthrange(year, self.month)[1] if self.day is None else 1
        return 0 <= (day - first).days < length + DAYS_AFTER


def named_dates(query: str) -> frozenset[NamedDate]:
    in_figures = (
        NamedDate(year=int(year), month=int(month), day=int(day))
        for year, month, day in _IN_FIGURES.findall(query)
    )
    return frozenset((*in_figures, *_in_words(" ".join(query.split()))))


@dataclass(frozen=True, kw_only=True)
class QueryAnalysis:
    subject: str
    """The query without speakers' names, which would pull its vector towards every turn of theirs."""
    speakers: frozenset[str] = frozenset()
    dates: frozenset[NamedDate] = frozenset()

    @property
    def is_about_speakers(self) -> bool:
        """Return whether the query asks about nothing but its speakers, as in "What did Ana say?"."""
        named = terms(" ".join(self.speakers), language="english")
        return (
            bool(self.speakers) and terms(self.subject, language="english").keys() <= _ASKING | named.keys()
        )

    def names(self, day: date) -> bool:
        return any(named.covers(day) for named in self.dates)


def read(query: str, *, speakers: Iterable[str]) -> QueryAnalysis:
    """Find the dates and the speakers that a query names.

    A speaker is recognised by full name or first name.
    """
    names = _names(speakers)
    longest = max(map(len, names), default=0)
    words = list(_WORD.finditer(query)) if names else []
    folded = tuple(fold(word[1]) for word in words)

    named: set[str] = set()
    kept, cut_until, at = [], 0, 0
    while at < len(words):
        runs = (folded[at : at + size] for size in range(longest, 0, -1))
        name = next((run for run in runs if run in names), ())
        if not name or _is_a_plain_word(name, as_written=words[at][1], is_first=at == 0):
            at += 1
            continue
        named |= names[name]
        kept.append(query[cut_until : words[at].start()])
        at += len(name)
        cut_until = words[at - 1].end()

    rest = " ".join("".join([*kept, query[cut_until:]]).split())
    subject = rest if named and _WORD.search(rest) else query
    return QueryAnalysis(subject=subject, speakers=frozenset(named), dates=named_dates(query))


@dataclass(frozen=True, kw_only=True)
class Said:
    vector: Vectors
    """The mean of the vectors of the turn's windows."""
    messages: int = 1
    """This is 2 for a question and its answer that were stored as one turn."""


def in_context(query: Vectors, earlier: Sequence[Said]) -> Vectors:
    """Return the query's vector, moved towards the turns before it. `earlier` has the latest turn first."""
    messages = [_unit(said.vector) for said in earlier for _ in range(said.messages)]
    return _unit(query + sum(weight * message for weight, message in zip(WEIGHTS, messages, strict=False)))


def _in_words(query: str) -> Iterator[NamedDate]:
    for found in _IN_WORDS.finditer(query):
        month, day, year = found["month"], found["day_before"] or found["day_after"], found["year"]
        may_be_a_verb = month.lower() == "may" or month == "march"
        if day or year or not may_be_a_verb:
            yield NamedDate(
                month=_MONTHS.index(month.lower()) + 1,
                day=int(day) if day else None,
                year=int(year) if year else None,
            )


def _names(speakers: Iterable[str]) -> dict[tuple[str, ...], set[str]]:
    names = defaultdict(set)
    for speaker in speakers:
        words = tuple(_WORD.findall(fold(speaker)))
        for name in (words, words[:1]):
            if not _LABELS.issuperset(name):
                names[name].add(speaker)
    return names


def _is_a_plain_word(name: tuple[str, ...], *, as_written: str, is_first: bool) -> bool:
    return len(name) == 1 and name[0] in _ALSO_WORDS and (is_first or as_written.islower())


def _unit(vector: Vectors) -> Vectors:
    return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)
