"""Analyse a query: its intent, the speakers and periods that it names, and its vector after earlier turns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import regex

from recall.embedders import Vectors
from recall.keywords import fold, terms
from recall.ranking.periods import Period, named_periods
from recall.ranking.wording import Intent, intent_of

_WORD = regex.compile(r"(\w+)(?:['\u2019]s\b)?")

# Chat products use these words as speakers' labels, but "how do I reach support?" does not name a speaker.
_LABELS = frozenset(
    {"a", "agent", "assistant", "bot", "customer", "i", "me", "support", "system", "the", "user", "you"}
)
# In lower case, or at the start of a query, these are far more often ordinary words than names.
_ALSO_WORDS = frozenset({"an", "bill", "can", "do", "grant", "he", "mark", "may", "my", "so", "will"})
_ASKING = terms(
    "about all anything ask everything know mention remember said say talk tell told us write wrote "
    "discuss happen decide agree chat cover conversation speak spoke work go went up over last during past "
    "remind recap summary summarise summarize please give there topic thing "
    "de qué hablamos dije quoi a on parlé avons nous "
    "was haben wir ich habe besprochen gesagt worüber gesprochen",
    language="english",
).keys()

WEIGHTS = (0.3, 0.3, 0.15, 0.15)
"""The weights of the messages before the query, latest first.

They were chosen on MTRAG-UN, where larger weights hurt when the user changes the subject.
"""


@dataclass(frozen=True, kw_only=True)
class QueryAnalysis:
    subject: str
    """The query without speakers' names, which would pull its vector towards every turn of theirs."""
    speakers: frozenset[str] = frozenset()
    periods: Sequence[Period] = ()
    is_about_periods: bool = False
    """Whether the query asks for whatever was said at some time, as in "What did we discuss yesterday?"."""
    intent: Intent = Intent.SUBJECT

    @cached_property
    def is_about_speakers(self) -> bool:
        """Return whether the query asks about nothing but its speakers, as in "What did Ana say?"."""
        named = terms(" ".join(self.speakers), language="english")
        return (
            bool(self.speakers) and terms(self.subject, language="english").keys() <= _ASKING | named.keys()
        )

    def names(self, day: date) -> bool:
        if self.is_about_periods:
            return any(period.holds(day) for period in self.periods)
        return any(period.favours(day) for period in self.periods)


def read(query: str, *, speakers: Iterable[str], today: date, language: str = "english") -> QueryAnalysis:
    """Find the periods and the speakers that a query names."""
    subject, named = without_speakers(query, speakers)
    periods, undated = named_periods(subject, today=today, language=language)
    return QueryAnalysis(
        subject=subject,
        speakers=frozenset(named),
        periods=periods,
        is_about_periods=bool(periods) and terms(undated, language="english").keys() <= _ASKING,
        intent=intent_of(query),
    )


def without_speakers(query: str, speakers: Iterable[str]) -> tuple[str, set[str]]:
    """Return the query without the speakers that it names by full name or first name, and those speakers."""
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
    return rest if named and _WORD.search(rest) else query, named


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
