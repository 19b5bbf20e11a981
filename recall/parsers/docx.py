"""Word documents, as they read with their tracked changes accepted."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.exceptions import OpcError
from docx.oxml.ns import qn
from docx.oxml.parser import parse_xml

from recall.parsers.document import Block, Document, UnreadableFile
from recall.parsers.office import check_archive
from recall.parsers.tables import Table

_PARAGRAPH, _TABLE, _ROW, _CELL, _TEXT = map(qn, ("w:p", "w:tbl", "w:tr", "w:tc", "w:t"))
_CHARACTERS = {qn("w:tab"): "\t", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"  # a second copy
_UNREAD = {_FALLBACK, qn("w:del"), qn("w:moveFrom"), qn("w:pPr")}
_NOTES = {RELATIONSHIP_TYPE.FOOTNOTES: "Footnotes", RELATIONSHIP_TYPE.ENDNOTES: "Endnotes"}


def parse(content: bytes) -> Document:
    check_archive(content)
    try:
        word = docx.Document(io.BytesIO(content))
    except (OpcError, zipfile.BadZipFile, KeyError, ValueError, SyntaxError):
        raise UnreadableFile("It is damaged, in Strict Open XML, or not a Word document.") from None
    headings = _heading_styles(word.styles.element)
    blocks = list(_blocks(word.element, headings))
    for link in word.part.rels.values():
        if link.reltype in _NOTES and (notes := _text(parse_xml(link.target_part.blob)).strip()):
            blocks.append(Block(notes, heading=_NOTES[link.reltype]))
    return Document.of_blocks(blocks)


def _heading_styles(styles: Any) -> set[str]:
    """Their ids are translated with Word. Their names are not."""
    found = styles.xpath(
        "w:style[w:pPr/w:outlineLvl/@w:val < 9 or w:name/@w:val = 'Title'"
        " or starts-with(translate(w:name/@w:val, 'H', 'h'), 'heading ')]/@w:styleId"
    )
    return set(found)


def _blocks(parent: Any, headings: set[str]) -> Iterator[Block]:
    for element in _within(parent, _PARAGRAPH, _TABLE):
        if element.tag == _TABLE:
            yield from _table(element, headings)
        else:
            text = _text(element).strip()
            yield Block.of_heading(text) if element.style in headings else Block(text)


def _table(table: Any, headings: set[str]) -> Iterator[Block]:
    rows: list[list[str]] = []
    for row in _within(table, _ROW):
        values = [""] * row.grid_before
        for cell in _within(row, _CELL):
            above = rows[-1][len(values) :][:1] if rows and cell.vMerge == "continue" else []
            values += [above[0] if above else _text(cell), *[""] * (cell.grid_span - 1)]
        rows.append(values)
    if any(len(values) > 1 for values in rows):
        yield from Table.of(rows).blocks()
    else:  # a frame around some paragraphs
        yield from _blocks(table, headings)


def _within(parent: Any, *tags: str) -> Iterator[Any]:
    """python-docx's own iteration misses what is inside a content control or a tracked insertion."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag not in _UNREAD:
            yield from _within(child, *tags)


def _text(parent: Any) -> str:
    return "".join(
        f"{_text(each)}\n" if each.tag == _PARAGRAPH else _CHARACTERS.get(each.tag) or each.text or ""
        for each in _within(parent, _TEXT, _PARAGRAPH, *_CHARACTERS)
    )
