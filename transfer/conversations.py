"""Old conversations, from CSV or JSON lines with a turn in each row."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import zip_longest
from typing import Any

from rest_framework.exceptions import ValidationError

from recall.api.turns import TurnSerializer
from recall.parsers.csv import read_table
from recall.parsers.jsonl import read_records
from recall.sources import turns
from recall.sources.drafts import OMITTED, Draft
from recalld_core.api.problems import validation_problem
from recalld_core.digests import digest
from recalld_core.errors import Invalid
from transfer.times import DateOrder, read_times

NAMES = {
    "case_id": ("case",),
    "user_id": ("user",),
    "session_id": ("session",),
    "content": ("text", "message"),
    "occurred_at": ("time", "timestamp", "created_at", "date"),
    **dict.fromkeys(("role", "speaker", "prompt", "response", "external_id", "audience"), ()),
}
"""The API's fields, each with what else a file may call it."""

Records = dict[int, dict[str, Any]]
"""By row, or line."""


def csv_records(content: bytes) -> Records:
    """A column that is none of ours becomes metadata."""
    table = read_table(content)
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


def jsonl_records(content: bytes) -> Records:
    """Any other field is kept with the turn, as the API keeps it."""
    records: Records = {}
    for line, record in read_records(content):
        if not isinstance(record, dict):
            raise Invalid(f"Row {line} is not a JSON object.")
        renamed = {name: name for name in record} | _our_names(list(record))
        number = max(line, next(reversed(records), 0) + 1)  # the records of one list share a line
        records[number] = {renamed[name]: value for name, value in record.items()}
    return records


def drafts_of(
    records: Records, *, placing: Mapping[str, str], date_order: DateOrder | None
) -> dict[int, Draft]:
    """`placing` is for the rows that lack it. Every row is checked before any is stored."""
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
    return dict(with_steady_ids(drafts, _as_written))


def with_steady_ids(
    drafts: Mapping[int, Draft], as_written: Callable[[Draft], dict[str, str]]
) -> Iterator[tuple[int, Draft]]:
    """Ids made from what each turn says, so that importing a file again adds only what is new in it.

    `as_written` gives the role and the text as the file has them, however they are then read.
    """
    seen: Counter[str] = Counter()
    for row, draft in drafts.items():
        names = ("user_id", "case_id", "session_id", "occurred_at", "role", "speaker", "text")
        said = {name: value for name in names if (value := getattr(draft, name)) is not OMITTED}
        key = digest(said | as_written(draft))[:32]
        seen[key] += 1  # "Thanks" may well be said twice
        yield row, replace(draft, external_id=f"{key}-{seen[key]}") if draft.external_id is OMITTED else draft


def _as_written(draft: Draft) -> dict[str, str]:
    turn = {} if draft.turn is OMITTED else draft.turn
    role = None if turns.is_pair(turn) else turn.get("role")
    return {"role": str(role or draft.role), "text": turns.text_of(turn, with_reasoning=True)}


def _our_names(names: Sequence[str]) -> dict[str, str]:
    """For each of our fields, the name that the file has for it, in any letter case."""
    given = {re.sub(r"[\s_-]", "", name.lower()): name for name in names}
    ours = {}
    for field, others in NAMES.items():
        spellings = (name.replace("_", "") for name in (field, *others))
        if found := next((given[each] for each in spellings if each in given), None):
            ours[found] = field
    return ours


def _as_sent(record: Mapping[str, Any], moment: datetime | None) -> dict[str, Any]:
    """The turn as the API would have been sent it."""
    turn = {name: value for name, value in record.items() if value != "" or name == "content"}
    turn.pop("occurred_at", None)
    if isinstance(turn.get("role"), str):
        turn["role"] = turn["role"].strip().lower()
    return {**turn, "occurred_at": moment.isoformat()} if moment else turn
