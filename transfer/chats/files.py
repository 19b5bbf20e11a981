"""Choose the reader for a file that another program wrote."""

import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath

from recall.parsers.jsonl import read_records
from recall.sources.drafts import Draft
from recalld_core.errors import Invalid, TooLarge
from transfer.archive import ZIP_ERRORS
from transfer.chats.assistants import Selection, conversation_records, is_conversation
from transfer.chats.ffai import read_ffai
from transfer.chats.mem0 import memories_in, memory_drafts
from transfer.chats.read import DateOrder, Records, csv_records, drafts_of, jsonl_records

PARQUET, TABLES, JSON = ".parquet", (".csv", ".tsv"), (".jsonl", ".ndjson", ".json")
MAX_UNZIPPED_BYTES = 2**31
_NO_ACCOUNTS = "It is not Claude's export, so leave out --account."
# A large ChatGPT export numbers its files. Claude's has a memories.json of another kind, so order matters.
_FILES_IN_A_ZIP = (re.compile(r"conversations(-\d+)?\.json"), re.compile(r"memories\.json"))


def is_own_export(path: Path) -> bool:
    """Return whether this is a zip file that no reader here knows, which leaves recalld's own export."""
    return _is_zip(path) and not _known_members(path)


def read_drafts(
    path: Path,
    *,
    placing: Mapping[str, str],
    date_order: DateOrder | None,
    encoding: str | None,
    selection: Selection,
    tell: Callable[[str], None],
) -> dict[int, Draft]:
    """Read and check the whole file. `placing` supplies the ids that the file does not give.

    `tell` is given a sentence about anything that the user may expect to be imported, but is not.
    """
    suffix = path.suffix.lower()
    if _is_zip(path):
        values = [each for content in _unzipped(path) for each in read_records(content, encoding)]
    elif suffix in JSON:
        values = list(read_records(path.read_bytes(), encoding))
    elif selection.account is not None:
        raise Invalid(_NO_ACCOUNTS)
    elif suffix in TABLES:
        return _turns(csv_records(path.read_bytes(), encoding), placing=placing, date_order=date_order)
    elif suffix == PARQUET:
        return read_ffai(path, placing=placing)
    else:
        known = " ".join((".zip", PARQUET, *TABLES, *JSON))
        raise Invalid(f"This kind of file cannot be imported. These can: {known}")
    if values and is_conversation(values[0][1]):
        if not placing.keys() & {"user_id", "case_id"}:
            raise Invalid("It does not say whose conversations these are. Give --user or --case.")
        records = conversation_records([value for _, value in values], selection=selection, tell=tell)
        return _turns(records, placing=placing, date_order=date_order)
    if selection.account is not None:
        raise Invalid(_NO_ACCOUNTS)
    if (memories := memories_in([value for _, value in values], tell=tell)) is not None:
        return memory_drafts(memories, placing=placing, date_order=date_order)
    return _turns(jsonl_records(values), placing=placing, date_order=date_order)


def _turns(records: Records, *, placing: Mapping[str, str], date_order: DateOrder | None) -> dict[int, Draft]:
    if not records:
        raise Invalid("It holds no turns.")
    return drafts_of(records, placing=placing, date_order=date_order)


def _is_zip(path: Path) -> bool:
    with path.open("rb") as content:
        return content.read(4) == b"PK\x03\x04" or path.suffix.lower() == ".zip"


def _known_members(path: Path) -> list[zipfile.ZipInfo]:
    """Return the JSON files of a known export, in whatever folder they were zipped."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = sorted(archive.infolist(), key=lambda member: member.filename)
    except (*ZIP_ERRORS, ValueError):
        return []
    for pattern in _FILES_IN_A_ZIP:
        if found := [each for each in members if pattern.fullmatch(PurePosixPath(each.filename).name)]:
            return found
    return []


def _unzipped(path: Path) -> list[bytes]:
    members = _known_members(path)
    if sum(member.file_size for member in members) > MAX_UNZIPPED_BYTES:
        raise TooLarge(f"Its JSON has more than {MAX_UNZIPPED_BYTES:,} bytes.")
    try:
        with zipfile.ZipFile(path) as archive:
            return [archive.read(member) for member in members]
    except ZIP_ERRORS as error:
        raise Invalid(f"It is damaged or encrypted ({error}).") from None
