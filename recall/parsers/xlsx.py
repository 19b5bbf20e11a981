"""Excel workbooks: each visible sheet is a table, and a section of its name."""

import io
from collections.abc import Iterator
from datetime import datetime, time

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from recall.parsers.document import Block, Document, UnreadableFile
from recall.parsers.office import check_archive
from recall.parsers.tables import Table


def parse(content: bytes) -> Document:
    check_archive(content)
    try:
        return Document.of_blocks(_blocks(CalamineWorkbook.from_filelike(io.BytesIO(content))))
    except CalamineError as error:
        raise UnreadableFile(f"It is damaged, or not an Excel workbook ({error}).") from None


def _blocks(workbook: CalamineWorkbook) -> Iterator[Block]:
    for sheet in workbook.sheets_metadata:
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
            yield from Table.of(_cells(workbook.get_sheet_by_name(sheet.name))).section(sheet.name)


def _cells(sheet: CalamineSheet) -> list[list[str]]:
    rows = [[_shown(value) for value in row] for row in sheet.to_python()]
    top, left = sheet.start or (0, 0)
    # A value that is merged down over several rows belongs to each of them.
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if first >= top and 0 <= column - left < sheet.width:
            spanned = rows[first - top : last - top + 1]
            for row in filter(any, spanned[1:]):
                row[column - left] = spanned[0][column - left]
    return rows


def _shown(value: object) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float():
            return f"{value:.15g}"  # all the digits that Excel keeps: 0.1 + 0.2 is 0.3
        case datetime() if value.time() == time():
            return str(value.date())
    return str(value)
