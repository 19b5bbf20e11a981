"""Workbooks of Excel 97 to 2003, read by the same rules as newer ones."""

import io
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import xlrd

from recall.parsers import xlsx
from recall.parsers.document import Block, Document, Omission, Omissions, UnreadableFile
from recall.parsers.sheets import BUILT_IN_FORMATS, Sheet, shown
from recall.parsers.tables import Merge
from recall.parsers.typography import Run, Shift, in_font, joined

_SHIFTS = {1: Shift.RAISED, 2: Shift.LOWERED}
_LOCAL_DATES = (14, 22)


def parse(content: bytes, encoding: str | None = None) -> Document:
    if content.startswith(b"PK"):  # exports often give a newer workbook the older extension
        return xlsx.parse(content)
    try:
        book = xlrd.open_workbook(
            file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError) as error:
        if "encrypted" in str(error):
            raise UnreadableFile("It is encrypted. Save a copy with no password.") from None
        raise UnreadableFile("It is damaged, or not an Excel workbook. Save it again as .xlsx.") from None
    left_out = Omissions()
    return Document.of_blocks(_blocks(book, left_out), warnings=left_out.warnings())


def _blocks(book: Any, left_out: Omissions) -> Iterator[Block]:
    filtered = {name.scope for name in book.name_obj_list if name.name == "_FilterDatabase"}
    for given in book.sheets():
        if given.visibility:
            left_out[Omission.SHEET] += 1
            continue
        left_out[Omission.COMMENT] += len(given.cell_note_map)
        sheet = Sheet(given.name)
        sheet.merges = [
            Merge(top, left, end - top, right - left) for top, end, left, right in given.merged_cells
        ]
        sheet.hidden_columns = {column for column, info in given.colinfo_map.items() if info.hidden}
        if given.number not in filtered:
            sheet.hidden_rows = {
                n for n, info in given.rowinfo_map.items() if info.hidden and not info.outline_level
            }
        for row in range(given.nrows):
            for column, cell in enumerate(given.row(row)):
                if cell.value == "":
                    continue
                style = book.xf_list[cell.xf_index]
                changes = [(0, style.font_index), *given.rich_text_runlist_map.get((row, column), ())]
                sheet.cells[row][column] = _styled(
                    book, _value(book, cell, style.format_key), changes, left_out
                )
                if book.font_list[style.font_index].weight >= 700:
                    sheet.bold.add((row, column))
        yield from sheet.blocks(left_out)


def _value(book: Any, cell: Any, format_key: int) -> str:
    own = book.format_map.get(format_key)
    code = (format_key not in _LOCAL_DATES and own and own.format_str) or BUILT_IN_FORMATS.get(format_key, "")
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return "TRUE" if cell.value else "FALSE"
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return str(xlrd.error_text_from_code.get(cell.value, "#N/A"))
    if cell.ctype == xlrd.XL_CELL_TEXT:
        return "" if code == ";;;" else str(cell.value)
    return shown(cell.value, code, date1904=bool(book.datemode))


def _styled(book: Any, text: str, changes: list[tuple[int, int]], left_out: Omissions) -> str:
    """`changes` holds each place in the text where another font begins, and that font's number."""
    runs = []
    for (start, index), (end, _) in pairwise([*changes, (len(text), 0)]):
        font = book.font_list[index]
        if font.struck_out:
            left_out[Omission.STRUCK] += start < end
        else:
            runs.append(Run(in_font(text[start:end], font.name), _SHIFTS.get(font.escapement, Shift.NONE)))
    return joined(runs)
