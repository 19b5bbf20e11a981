"""Read old conversations from a CSV or JSON lines file that has one turn in each row."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import product, zip_longest
from typing import Any, Literal

from rest_framework.exceptions import ValidationError

from recall.api.turns import TurnSerializer
from recall.parsers.csv import read_table
from recall.sources import turns
from recall.sources.drafts import OMITTED, Draft
from recalld_core.api.problems import validation_problem
from recalld_core.digests import digest
from recalld_core.errors import Invalid

NAMES = {
    "case_id": ("case",),
    "user_id": ("user",),
    "session_id": ("session",),
    "content": ("text", "message"),
    "occurred_at": ("time", "timestamp", "created_at", "date"),
    **dict.fromkeys(("role", "speaker", "prompt", "response", "external_id", "audience"), ()),
}
"""This maps each of the API's fields to the other names that a file may use for it."""

Records = dict[int, dict[str, Any]]
"""Records are keyed by their row or line number."""

DateOrder = Literal["dmy", "mdy"]

_CLEAR_DAYS = ("%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_UNCLEAR_DAYS = {"dmy": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"), "mdy": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y")}
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_NUMBER = re.compile(r"\d{5}(\.\d+)?|\d{9,13}(\.\d+)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


def csv_records(content: bytes, encoding: str | None = None) -> Records:
    """Read the records of a CSV file. A column that matches no field of the API becomes metadata."""
    table = read_table(content, encoding)
    ours = _our_names(table.header)
    if table.header and not {"content", "prompt"} & set(ours.values()):
        raise Invalid(f"It has no column named content. Its columns are: {', '.join(table.header)}")
    if twice := [name for name, count in Counter(table.header).items() if name and count > 1]:
        raise Invalid(f"It has two columns named {twice[0]}. Rename or remove one.")
    records: Records = {}
    for number, row in table.rows:
        if any(value.strip() for value in row[len(table.header) :]):
            raise Invalid(
                f"Row {number} has more values than the header has names. Quote a value with a comma."
            )
        cells = {name: value.strip() for name, value in zip_longest(table.header, row, fillvalue="")}
        record: dict[str, Any] = {
            ours[name]: cells[name] for name in ours if cells[name] or ours[name] == "content"
        }
        if others := {name: value for name, value in cells.items() if name and value and name not in ours}:
            record["metadata"] = others
        records[number] = record
    return records


def jsonl_records(values: Iterable[tuple[int, Any]]) -> Records:
    """Read JSON values, given with their lines. An unknown field is kept with the turn, as in the API."""
    records: Records = {}
    for line, record in values:
        if not isinstance(record, dict):
            raise Invalid(f"Row {line} is not a JSON object.")
        renamed = {name: name for name in record} | _our_names(list(record))
        # The records of one JSON list share a line, but each needs its own number.
        number = max(line, next(reversed(records), 0) + 1)
        records[number] = {renamed[name]: value for name, value in record.items()}
    return records


def drafts_of(
    records: Records, *, placing: Mapping[str, str], date_order: DateOrder | None
) -> dict[int, Draft]:
    """Validate every record, and return the drafts by row. `placing` supplies the ids that a row lacks."""
    written = {row: str(record.get("occurred_at") or "").strip() for row, record in records.items()}
    times = read_times({row: text for row, text in written.items() if text}, order=date_order)
    drafts, faults, serializer = {}, {}, TurnSerializer()
    for row, record in records.items():
        try:
            checked = serializer.run_validation(_as_sent(record, times.get(row)))
        except ValidationError as error:
            faults[f"Row {row}"] = [str(validation_problem(error))]
            continue
        draft = drafts[row] = replace(checked["draft"], **{**placing, **checked["details"]})
        if draft.user_id is OMITTED and draft.case_id is OMITTED:
            faults[f"Row {row}"] = ["It has no user and no case. Add one, or give --user or --case."]
    if faults:
        raise Invalid.of_fields(faults)
    if records and all(map(_is_blank, records.values())):
        raise Invalid(
            "Its content column is empty in every row, so there is nothing to remember. "
            "If the text is in another column, name that column content."
        )
    return dict(with_stable_ids(drafts, _as_written))


def with_stable_ids(
    drafts: Mapping[int, Draft], as_written: Callable[[Draft], dict[str, str]]
) -> Iterator[tuple[int, Draft]]:
    """Give each draft an id derived from its content, so that importing a file again adds only new turns.

    `as_written` returns the role and the text as the file has them, so that the id does not depend on
    parsing.
    """
    seen: Counter[str] = Counter()
    for row, draft in drafts.items():
        names = ("user_id", "case_id", "session_id", "occurred_at", "role", "speaker", "text")
        said = {name: value for name in names if (value := getattr(draft, name)) is not OMITTED}
        key = digest(said | as_written(draft))[:32]
        seen[key] += 1  # The same words, such as "Thanks", may be said twice.
        yield row, replace(draft, external_id=f"{key}-{seen[key]}") if draft.external_id is OMITTED else draft


def read_times(written: Mapping[int, str], *, order: DateOrder | None) -> dict[int, datetime]:
    """Parse the time of each row. A time with no offset is taken as UTC."""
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


def _is_blank(record: Mapping[str, Any]) -> bool:
    """Return whether a record has a content field, and says nothing there or anywhere else."""
    said = (record.get(name) for name in ("content", "prompt", "response", "parts", "tool_calls"))
    return "content" in record and not any(str(value or "").strip() for value in said)


def _as_written(draft: Draft) -> dict[str, str]:
    turn = {} if draft.turn is OMITTED else draft.turn
    role = None if turns.is_pair(turn) else turn.get("role")
    return {"role": str(role or draft.role), "text": turns.text_of(turn, with_reasoning=True)}


def _our_names(names: Sequence[str]) -> dict[str, str]:
    """Map the names in a file to the API's fields, ignoring letter case and separators."""
    given = {re.sub(r"[\s_-]", "", name.lower()): name for name in names}
    ours = {}
    for field, others in NAMES.items():
        spellings = (name.replace("_", "") for name in (field, *others))
        if found := next((given[each] for each in spellings if each in given), None):
            ours[found] = field
    return ours


def _as_sent(record: Mapping[str, Any], moment: datetime | None) -> dict[str, Any]:
    """Return a record in the form in which the API would receive the turn."""
    turn = {name: value for name, value in record.items() if value != "" or name == "content"}
    turn.pop("occurred_at", None)
    if isinstance(turn.get("role"), str):
        turn["role"] = turn["role"].strip().lower()
    return {**turn, "occurred_at": moment.isoformat()} if moment else turn


def _clear(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        if _NUMBER.fullmatch(text):
            return _counted(float(text))
        moment = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return _by_patterns(text, _CLEAR_DAYS)


def _counted(number: float) -> datetime:
    """Read a number as a spreadsheet's days, or as Unix seconds or milliseconds, according to its size."""
    if number < 1e5:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    return datetime.fromtimestamp(number if number < 1e11 else number / 1000, UTC)


def _by_patterns(text: str, days: tuple[str, ...]) -> datetime | None:
    for day, clock in product(days, _CLOCKS):
        with suppress(ValueError):
            return datetime.strptime(text, day + clock).replace(tzinfo=UTC)
    return None
