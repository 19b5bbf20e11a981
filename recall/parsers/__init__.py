"""Turning files into text, with the pages and headings that divide it.

Each format is a module with `parse(content, encoding) -> Document`. It is imported when a file needs it, so
that a process which reads a note does not load a PDF library. Formats that record their own encoding ignore
that argument.
"""

from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from pathlib import PurePath
from typing import NamedTuple

from recall.parsers.document import Document, Section, UnreadableFile

__all__ = [
    "SUFFIXES",
    "Document",
    "Section",
    "UnreadableFile",
    "format_of",
    "is_outdated",
    "parse",
    "parser_id",
    "parser_version",
]


class _Format(NamedTuple):
    suffixes: tuple[str, ...]
    version: int
    """Raise it when a change gives the same bytes another text, so that a sync reads them again."""


UNREAD_SCAN = "The scan or picture on page"
"""These words open the warning about a page that OCR could read."""

HAS_OCR = find_spec("rapidocr") is not None
_FORMATS = {
    "text": _Format((".txt", ".text"), 2),
    "markdown": _Format((".md", ".markdown"), 2),
    "html": _Format((".html", ".htm"), 2),
    "pdf": _Format((".pdf",), 2),
    "docx": _Format((".docx",), 2),
    "pptx": _Format((".pptx",), 1),
    "csv": _Format((".csv", ".tsv"), 2),
    "xlsx": _Format((".xlsx", ".xlsm"), 2),
    "xls": _Format((".xls",), 1),
    "jsonl": _Format((".jsonl", ".ndjson"), 2),
    "json": _Format((".json",), 1),
    "eml": _Format((".eml",), 1),
    "mbox": _Format((".mbox",), 1),
    "image": _Format((".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp"), 1),
}
SUFFIXES = {
    suffix: name for name, each in _FORMATS.items() if HAS_OCR or name != "image" for suffix in each.suffixes
}


def format_of(name: str) -> str:
    suffix = PurePath(name).suffix.lower()
    if found := SUFFIXES.get(suffix):
        return found
    if suffix in _FORMATS["image"].suffixes:
        raise UnreadableFile("A picture cannot be read without OCR. Install recalld with its ocr extra.")
    raise UnreadableFile(f"This kind of file cannot be read. These can: {' '.join(SUFFIXES)}")


def parser_version(name: str) -> int:
    """Return the version of the parser for a file of this name. Every parser of release 1.0.0 counts as 1."""
    return _FORMATS[format_of(name)].version


def parser_id(name: str) -> str:
    """Return what a version records about the parser of its file, such as `pdf/2` or `pdf/2/ocr`."""
    return f"{format_of(name)}/{parser_version(name)}{'/ocr' * HAS_OCR}"


def is_outdated(parser: str | None, warnings: Iterable[str]) -> bool:
    """Return whether a file that this parser read, with these warnings, should be read again.

    None stands for release 1.0.0, which recorded no parser. An empty string means that no file was read.
    """
    if not parser:
        return parser is None
    name, version, *extras = parser.split("/")
    if name in _FORMATS and int(version) < _FORMATS[name].version:
        return True
    return HAS_OCR and "ocr" not in extras and any(UNREAD_SCAN in warning for warning in warnings)


def parse(content: bytes, *, name: str, encoding: str | None = None) -> Document:
    """Parse in this process, with no cap. Other people's files go through `child.Reader`."""
    document: Document = import_module(f"{__name__}.{format_of(name)}").parse(content, encoding)
    return document
