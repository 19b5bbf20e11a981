"""The days and months that a query names: "7 May", "May 7th, 2024", "in March", "2024-05-07"."""

import calendar
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

DAYS_AFTER = 7
"""People tell of a thing for some days after it happened."""

# Spelled out, since `calendar.month_name` follows the server's locale.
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


@dataclass(frozen=True, kw_only=True)
class NamedDate:
    month: int
    day: int | None = None
    year: int | None = None
    """None stands for every year."""

    def covers(self, day: date) -> bool:
        """Whether `day` falls on this date or soon after it. An impossible date covers nothing."""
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
