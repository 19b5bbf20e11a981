"""Read questions, and the sources that should answer them, from CSV or JSON lines."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from recall.parsers.document import UnreadableFile
from recall.parsers.text import read_text
from recalld_core.text import storable

DELIMITERS = ",;\t|"
_ALIASES = {"query": "question", "source": "sources", "external_id": "sources", "expected": "sources"}
_COLUMNS = ("question", "sources", "answer", "user_id", "case_id")
_BETWEEN_SOURCES = re.compile(r"[|\n]")

_Record = tuple[int, Mapping[str, object]]
"""A record is the number of the line that it starts on, and its fields."""


@dataclass(frozen=True, kw_only=True)
class Question:
    line: int
    text: str
    sources: tuple[str, ...]
    """A source with any of these external ids answers the question.

    If there is none, nothing should be found.
    """
    names_sources: bool = True
    """This is false if the question gives only its answer, and so has no part in the hit rate."""
    answer: str | None = None
    user_id: str | None = None
    case_id: str | None = None


def read_questions(content: bytes) -> list[Question]:
    """Parse a file of questions. A question that is listed several times gets the sources of all its rows."""
    text = read_text(content)
    records = _json_records(text) if text.lstrip().startswith("{") else _csv_records(text)
    questions: dict[tuple[str, str | None, str | None], Question] = {}
    for line, record in records:
        question = _question(record, line=line)
        key = (question.text, question.user_id, question.case_id)
        first = questions.get(key, question)
        questions[key] = replace(first, sources=tuple(dict.fromkeys(first.sources + question.sources)))
    if not questions:
        raise UnreadableFile("It holds no questions.")
    return list(questions.values())


def _json_records(text: str) -> Iterator[_Record]:
    for line, written in enumerate(text.split("\n"), start=1):
        if not written.strip():
            continue
        try:
            record = json.loads(written)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise UnreadableFile(f"Line {line} is not a JSON object. Write one whole object on each line.")
        yield line, dict(zip(_column_names(list(record), line=line), record.values(), strict=True))


def _csv_records(text: str) -> Iterator[_Record]:
    """Yield the rows of a CSV file.

    The header is the first row that names the question and its sources or answer, and it sets the delimiter.
    """
    lines = io.StringIO(text).readlines()
    for line, written in enumerate(lines, start=1):
        for delimiter in DELIMITERS:
            header = [cell.strip().strip('"') for cell in written.split(delimiter)]
            names = set(map(_column_name, header))
            if "question" in names and names & {"sources", "answer"}:
                return _rows(lines[line:], _column_names(header, line=line), delimiter=delimiter, after=line)
    raise UnreadableFile(
        "It needs a header row with the columns `question` and `sources` (or `answer`), "
        "or a JSON object on each line."
    )


def _rows(lines: Sequence[str], names: list[str], *, delimiter: str, after: int) -> Iterator[_Record]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = after + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(names) :]):
                raise UnreadableFile(
                    f"Line {line} has more cells than the header. Quote a cell with {delimiter!r}."
                )
            if any(map(str.strip, cells)) and list(map(_column_name, cells)) != names:
                yield line, dict(zip(names, cells, strict=False))
            line = after + reader.line_num + 1
    except csv.Error as error:
        raise UnreadableFile(f"Line {line} is not valid CSV: {error}.") from None


def _column_name(written: str) -> str:
    name = "_".join(written.lower().replace("-", " ").split())
    return _ALIASES.get(name, name)


def _column_names(written: Sequence[str], *, line: int) -> list[str]:
    names = [_column_name(each) for each in written]
    if repeated := [name for name in _COLUMNS if names.count(name) > 1]:
        raise UnreadableFile(f"Line {line} gives `{repeated[0]}` twice.")
    return names


def _question(record: Mapping[str, object], *, line: int) -> Question:
    def word(value: object, name: str) -> str:
        if value is None or type(value) in (str, int):
            return "" if value is None else storable(str(value)).strip()
        raise UnreadableFile(f"Line {line}: `{name}` must be text.")

    if not (text := word(record.get("question"), "question")):
        raise UnreadableFile(f"Line {line} has no question.")
    answer = "" if record.get("answer") is None else storable(str(record["answer"])).strip()
    if "sources" not in record and not answer:
        raise UnreadableFile(f"Line {line} has no `sources`. Give an empty one where nothing should answer.")
    given = record.get("sources")
    sources = given if isinstance(given, list) else _BETWEEN_SOURCES.split(word(given, "sources"))
    return Question(
        line=line,
        text=" ".join(text.split()),
        sources=tuple(name for source in sources if (name := word(source, "sources"))),
        names_sources="sources" in record,
        answer=answer or None,
        user_id=word(record.get("user_id"), "user_id") or None,
        case_id=word(record.get("case_id"), "case_id") or None,
    )
