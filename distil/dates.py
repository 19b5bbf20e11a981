"""Check the dates that a model resolved, which are the only numbers and names that it may add to a turn."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta

from distil.excerpt import Message
from recall.ranking.periods import named_periods

# The names are spelled out, because `calendar` follows the server's locale.
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
NUMBER_WORDS = {
    word: str(number)
    for number, word in enumerate(
        (
            "zero",
            "one",
            "two",
            "three",
            "four",
            "five",
            "six",
            "seven",
            "eight",
            "nine",
            "ten",
            "eleven",
            "twelve",
        )
    )
}

_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_NAMED_DAY = rf"(?:(?P<weekday>{'|'.join(_WEEKDAYS)}),? )?"
_FORMS = [
    re.compile(rf"\b{form}\b", re.IGNORECASE)
    for form in (
        rf"{_NAMED_DAY}{_YEAR}-(?P<month>\d\d)(?:-(?P<day>\d\d))?",
        rf"{_NAMED_DAY}{_DAY} (?:of )?(?P<month>{_MONTH})(?:,? {_YEAR})?",
        rf"{_NAMED_DAY}(?P<month>{_MONTH}) {_DAY}(?:,? {_YEAR})?",
        rf"(?P<month>{_MONTH}),? {_YEAR}",
        rf"(?:in|since|until|of) {_YEAR}",
    )
]
_UNITS = {"day": 1, "night": 1, "week": 7, "weekend": 7, "fortnight": 14, "month": 30, "year": 365}
_UNITS |= dict.fromkeys(("spring", "summer", "autumn", "fall", "winter"), 365)
_SHIFT = re.compile(
    rf"\b(?:(?P<before>last|past|next|coming|this|in|for|the) )?"
    rf"(?:(?P<count>\d{{1,3}}|an?|{'|'.join(NUMBER_WORDS)}) )?"
    rf"(?P<unit>{'|'.join(_UNITS)})s?\b(?P<ago> ago)?"
)

_Span = tuple[date, date]


def without_proven_dates(text: str, messages: Sequence[Message], *, language: str) -> str:
    """Remove each date that the messages could mean. Any other stays, and fails the check of numbers."""
    if not any(form.search(text) for form in _FORMS):
        return text
    spans = [span for message in messages for span in _meant(message, language=language)]
    for form in _FORMS:
        text = form.sub(
            lambda found: "," if any(_is_within(found, each) for each in spans) else found[0], text
        )
    return text


def _meant(message: Message, *, language: str) -> Iterator[_Span]:
    """Yield the spans of days that a message may refer to, beginning with its own day."""
    said, words = message.day, message.text.lower()
    yield said, said
    with suppress(OverflowError, ValueError):  # The turn is dated at an end of the calendar.
        for first, last in _shifts(words, weekday=said.weekday()):
            yield said + timedelta(first), said + timedelta(last)
        for found in (each for form in _FORMS[:-1] for each in form.finditer(words)):
            years = [int(found["year"])] if found["year"] else range(said.year - 1, said.year + 2)
            yield from filter(None, (_span_of(found, year) for year in years))
        for period in named_periods(message.text, today=said, language=language)[0]:
            yield period.first, period.last
        for number, name in enumerate(_MONTHS, start=1):
            if name in words and re.search(rf"\b(?:in|next|this|until|by) {name}\b", words):
                opening = date(said.year + (number < said.month), number, 1)
                yield opening, opening


def _shifts(words: str, *, weekday: int) -> Iterator[tuple[int, int]]:
    """Yield the least and the greatest number of days by which each expression moves from the present."""
    for word, days in (("yesterday", -1), ("before yesterday", -2), ("tomorrow", 1), ("after tomorrow", 2)):
        if word in words:
            yield days, days
    for number, name in enumerate(_WEEKDAYS):
        if name in words:
            yield from ((days, days) for days in range(-14, 15) if (weekday + days) % 7 == number)
    for found in _SHIFT.finditer(words):
        unit, count = _UNITS[found["unit"]], found["count"]
        back = bool(found["ago"]) or found["before"] in ("last", "past", "for")
        if count and (back or found["before"] == "in"):
            days = unit * int(NUMBER_WORDS.get(count, count) if count not in ("a", "an") else 1)
            days *= -1 if back else 1
            yield days - unit // 2, days + unit // 2
        elif not count and found["before"] in ("last", "past"):
            yield 1 - 2 * unit, -1
        elif not count and found["before"] in ("next", "coming"):
            yield 1, 2 * unit - 1
        elif not count and found["before"] in ("this", "the"):
            yield 1 - unit, unit - 1


def _is_within(found: re.Match[str], span: _Span) -> bool:
    years = [int(found["year"])] if found["year"] else {span[0].year, span[1].year}
    weekday = (found.groupdict().get("weekday") or "").lower()
    return any(
        first <= span[1] and last >= span[0] and weekday in ("", _WEEKDAYS[first.weekday()])
        for first, last in filter(None, (_span_of(found, year) for year in years))
    )


def _span_of(found: re.Match[str], year: int) -> _Span | None:
    """Return the days that a written date covers, or None if there is no such date."""
    month, day = (found.groupdict().get(name) for name in ("month", "day"))
    if month is None:
        return date(year, 1, 1), date(year, 12, 31)
    number = int(month) if month.isdigit() else [name[:3] for name in _MONTHS].index(month[:3].lower()) + 1
    try:
        first = date(year, number, int(day or 1))
        return first, first if day else (first + timedelta(31)).replace(day=1) - timedelta(1)
    except (OverflowError, ValueError):
        return None
