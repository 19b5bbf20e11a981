"""Turning files into text, with the pages and headings that divide it.

Each format is a module with `parse(content) -> Document`. It is imported when a file needs it, so that a
process which reads a note does not load a PDF library.
"""

from importlib import import_module
from pathlib import PurePath

from recall.parsers.document import Document, Section, UnreadableFile

__all__ = ["SUFFIXES", "Document", "Section", "UnreadableFile", "format_of", "parse"]

_FORMATS = {
    "text": (".txt", ".text"),
    "markdown": (".md", ".markdown"),
    "html": (".html", ".htm"),
    "pdf": (".pdf",),
    "docx": (".docx",),
    "csv": (".csv", ".tsv"),
    "xlsx": (".xlsx", ".xlsm"),
    "jsonl": (".jsonl", ".ndjson"),
}
SUFFIXES = {suffix: name for name, suffixes in _FORMATS.items() for suffix in suffixes}


def format_of(name: str) -> str:
    if found := SUFFIXES.get(PurePath(name).suffix.lower()):
        return found
    raise UnreadableFile(f"This kind of file cannot be read. These can: {' '.join(SUFFIXES)}")


def parse(content: bytes, *, name: str) -> Document:
    """In this process, and with no cap. Other people's files go through `child.Reader`."""
    document: Document = import_module(f"{__name__}.{format_of(name)}").parse(content)
    return document
