"""Find the periods of time that a query names, such as "yesterday", "in March" or "the last ten days".

dateparser reads each phrase. A pattern picks the phrases out first, because dateparser's own search takes
ordinary words for dates: it reads "we" as Wednesday.
"""

import calendar
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache

from dateparser.date import DateDataParser
from dateparser.search import search_dates

DAYS_AFTER = 7
"""People mention an event for some days, so a calendar date also favours this many days after it."""
MAX_PHRASES = 4
LOCALES = {
    "dutch": "nl",
    "french": "fr",
    "german": "de",
    "italian": "it",
    "portuguese": "pt",
    "spanish": "es",
}
"""A tenant with one of these languages has dates read in that language as well as in English."""

# In lower case, "may" and "march" are months only beside a number or after a preposition.
_MONTH = "january|february|april|june|july|august|september|october|november|december"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_NUMBER = r"\d{1,3}|an?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
_UNIT = "(?:day|week|month|year)"
_PHRASE = re.compile(
    rf"""\b(?:
        (?P<dated> \d{{4}}-\d\d-\d\d
            | {_DAY} \s (?:of\s)? (?:{_MONTH}|may|march) (?:,?\s?\d{{4}})?
            | (?:{_MONTH}|may|march) (?: \s{_DAY}\b (?:,?\s?\d{{4}})? | ,?\s?\d{{4}} )
            | {_MONTH} | (?-i:March) | (?<=\bin\s)(?:may|march) )
        | (?:last|past) \s (?P<count>{_NUMBER}|few|couple\sof) \s (?P<unit>{_UNIT})s
        | (?:{_NUMBER}) \s {_UNIT}s? \s ago
        | (?:day\sbefore\s)? yesterday | today | this\smorning | last\snight | (?:last|this) \s {_UNIT}
        | (?<=\blast\s)(?:mon|tues|wednes|thurs|fri|satur|sun)day
        | (?<=\bon\s)(?:mon|tues|wednes|thurs|fri|satur|sun)day
    )\b""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_VAGUE_COUNTS = {"few": "4", "couple of": "2"}
_SHORTEST_FOREIGN_PHRASE = 4


@dataclass(frozen=True, kw_only=True)
class Period:
    first: date
    last: date
    is_dated: bool = False
    """Whether the query gave a calendar date, and not a time relative to today."""
    any_year: bool = False
    """Whether the date had no year. `first` and `last` then give its latest occurrence."""

    def holds(self, day: date, *, days_after: int = 0) -> bool:
        length = (self.last - self.first).days + days_after
        starts = [self.first]
        if self.any_year:
            starts = [_in_year(self.first, year) for year in (day.year, day.year - 1) if year]
        return any(0 <= (day - start).days <= length for start in starts)

    def favours(self, day: date) -> bool:
        return self.holds(day, days_after=DAYS_AFTER if self.is_dated else 0)


def named_periods(query: str, *, today: date, language: str) -> tuple[list[Period], str]:
    """Return the periods that a query names, and the query without their phrases."""
    query = " ".join(query.split())
    found = list(_in_english(query, today))
    if not found and language in LOCALES:
        found = list(_in_language(query, today, LOCALES[language]))
    for phrase, _ in found:
        query = query.replace(phrase, " ")
    return [period for _, period in found], query


def _in_english(query: str, today: date) -> Iterator[tuple[str, Period]]:
    for phrase in list(_PHRASE.finditer(query))[:MAX_PHRASES]:
        if count := phrase["count"]:
            ago = f"{_VAGUE_COUNTS.get(count.lower(), count)} {phrase['unit']}s ago"
            if start := _parse(ago, today, "en"):
                yield phrase[0], Period(first=start[0], last=today)
        elif period := _period(phrase[0], today, "en", is_dated=bool(phrase["dated"])):
            yield phrase[0], period


def _in_language(query: str, today: date, locale: str) -> Iterator[tuple[str, Period]]:
    for phrase, _ in (search_dates(query[:500], languages=[locale]) or [])[:MAX_PHRASES]:
        is_words = len(phrase) >= _SHORTEST_FOREIGN_PHRASE and not phrase.isdigit()
        if is_words and (period := _period(phrase, today, locale, is_dated=False)):
            yield phrase, period


def _period(phrase: str, today: date, locale: str, *, is_dated: bool) -> Period | None:
    if (parsed := _parse(phrase, today, locale)) is None:
        return None
    day, length = parsed
    match length:
        case "week":
            first = day - timedelta(days=day.weekday())
            # On a Wednesday, "last week" means the calendar's last week to some and seven days to others.
            last = today - timedelta(days=1) if (today - day).days == 7 else first + timedelta(days=6)
        case "month":
            first, last = day.replace(day=1), day.replace(day=calendar.monthrange(day.year, day.month)[1])
        case "year":
            first, last = date(day.year, 1, 1), date(day.year, 12, 31)
        case _:
            first = last = day
    any_year = is_dated and not re.search(r"\d{4}", phrase)
    if any_year and today.year - day.year > 4:  # dateparser takes the 99 of "99 March" for a year.
        return None
    return Period(first=first, last=last, is_dated=is_dated, any_year=any_year)


@lru_cache(maxsize=1024)
def _parse(phrase: str, today: date, locale: str) -> tuple[date, str] | None:
    """Return the day that a phrase names, and whether it stands for a day, a week, a month or a year."""
    noon = datetime.fromisoformat(f"{today}T12:00")
    parser = DateDataParser(languages=[locale], settings={"RELATIVE_BASE": noon, "PREFER_DATES_FROM": "past"})
    parsed = parser.get_date_data(phrase)
    is_plausible = parsed.date_obj and 1900 < parsed.date_obj.year < 9000
    return (parsed.date_obj.date(), parsed.period) if is_plausible else None


def _in_year(day: date, year: int) -> date:
    return date(year, day.month, min(day.day, calendar.monthrange(year, day.month)[1]))
