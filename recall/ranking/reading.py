"""Reading a query for whom and when it asks about. It is never parsed as syntax."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import regex

from recall.keywords import fold, terms
from recall.ranking.dates import NamedDate, named_dates

_WORD = regex.compile(r"(\w+)(?:['\u2019]s\b)?")

# Chat products label speakers with these, and "how do I reach support?" asks about nobody.
_LABELS = frozenset(
    {"a", "agent", "assistant", "bot", "customer", "i", "me", "support", "system", "the", "user", "you"}
)
# In lower case or first in a query, these are far more often words than names.
_ALSO_WORDS = frozenset({"an", "bill", "can", "do", "grant", "he", "mark", "may", "my", "so", "will"})
_ASKING = terms(
    "about all anything ask everything know mention remember said say talk tell told us write wrote",
    language="english",
).keys()


@dataclass(frozen=True, kw_only=True)
class Reading:
    subject: str
    """The query without speakers' names, which would pull its vector towards every turn of theirs."""
    speakers: frozenset[str] = frozenset()
    dates: frozenset[NamedDate] = frozenset()

    @property
    def is_about_speakers(self) -> bool:
        """Whether the speakers are all that it asks about, as in "What did Ana say?"."""
        named = terms(" ".join(self.speakers), language="english")
        return (
            bool(self.speakers) and terms(self.subject, language="english").keys() <= _ASKING | named.keys()
        )

    def names(self, day: date) -> bool:
        return any(named.covers(day) for named in self.dates)


def read(query: str, *, speakers: Iterable[str]) -> Reading:
    """`speakers` are those of the turns that the recall may see. Each is known by full name or first name."""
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
    return Reading(subject=subject, speakers=frozenset(named), dates=named_dates(query))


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
