"""A file's column of times. Whether the day or the month comes first is settled by the whole column."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import product
from typing import Literal

from recalld_core.errors import Invalid

DateOrder = Literal["dmy", "mdy"]

_CLEAR_DAYS = ("%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_UNCLEAR_DAYS = {"dmy": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"), "mdy": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y")}
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_NUMBER = re.compile(r"\d{5}(\.\d+)?|\d{9,13}(\.\d+)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


def read_times(written: Mapping[int, str], *, order: DateOrder | None) -> dict[int, datetime]:
    """By row. A time with no offset is UTC."""
    clear = {row: moment for row, text in written.items() if (moment := _clear(text))}
    rest = {row: text for row, text in written.items() if row not in clear}
    readings = [
        {row: _by_patterns(text, _UNCLEAR_DAYS[each]) for row, text in rest.items()}
        for each in ([order] if order else _UNCLEAR_DAYS)
    ]
    whole = [reading for reading in readings if all(reading.values())]
    if not whole:
        row = max(min(row for row, moment in reading.items() if not moment) for reading in readings)
        raise Invalid(f"Row {row}: {rest[row]!r} is not a time. Write it as 2026-03-01T09:30:00Z.")
    if differing := [row for row in rest if whole[0][row] != whole[-1][row]]:
        raise Invalid(
            f"Row {differing[0]}: {rest[differing[0]]!r} could have the day or the month first. "
            "Say which with --date-order dmy or --date-order mdy."
        )
    return clear | {row: moment for row, moment in whole[0].items() if moment}


def _clear(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        if _NUMBER.fullmatch(text):
            return _counted(float(text))
        moment = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return _by_patterns(text, _CLEAR_DAYS)


def _counted(number: float) -> datetime:
    """A spreadsheet's days, or Unix seconds or milliseconds. For a recent time their sizes are far apart."""
    if number < 1e5:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    return datetime.fromtimestamp(number if number < 1e11 else number / 1000, UTC)


def _by_patterns(text: str, days: tuple[str, ...]) -> datetime | None:
    for day, clock in product(days, _CLOCKS):
        with suppress(ValueError):
            return datetime.strptime(text, day + clock).replace(tzinfo=UTC)
    return None
