"""Excel workbooks: each visible sheet is a section of its name, with its values as the sheet shows them."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from recall.parsers.document import Block, Document, Omission, Omissions
from recall.parsers.drawings import A, graphic_blocks, text_of
from recall.parsers.office import RELATIONSHIP, Package, is_on
from recall.parsers.sheets import BUILT_IN_FORMATS, Sheet, shown
from recall.parsers.tables import Merge
from recall.parsers.typography import SHIFTS, Run, Shift, in_font, joined

_S = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_MARGIN_CODE = re.compile(r'&&|(?:[Pp]age )?&P(?: (?:of|/) &N)?|&"[^"]*"|&K\w\w[\w+-]{4}|&\d+|&[A-Z]')
_LAST_ROW, _LAST_COLUMN = 1_048_576, 16_384


class _Font(NamedTuple):
    name: str = ""
    bold: bool = False
    struck: bool = False
    shift: Shift = Shift.NONE

    @classmethod
    def of(cls, element: Any) -> "_Font":
        given = {child.tag.removeprefix(_S): child.get("val", "1") for child in element}
        shift = SHIFTS.get(given.get("vertAlign", ""), Shift.NONE)
        return cls(
            given.get("name") or given.get("rFont", ""),
            is_on(given.get("b")),
            is_on(given.get("strike")),
            shift,
        )


_Text = list[tuple[str, _Font | None]]
"""A cell's runs. A run with no font of its own has the cell's."""


def parse(content: bytes, encoding: str | None = None) -> Document:
    workbook = _Workbook(Package(content))
    return Document.of_blocks(workbook.blocks(), warnings=workbook.left_out.warnings())


class _Workbook:
    def __init__(self, package: Package) -> None:
        self.package = package
        self.left_out = Omissions()
        self.part, self.root = package.main("workbook", "an Excel workbook")
        self.date1904 = any(is_on(each.get("date1904")) for each in self.root.iterfind(f"{_S}workbookPr"))
        # A program that does not calculate may save 0 for every formula, and ask Excel to do the sums.
        self.uncalculated = any(
            is_on(each.get("fullCalcOnLoad")) for each in self.root.iterfind(f"{_S}calcPr")
        )
        shared = package.linked(self.part, "sharedStrings")
        self.strings = [_runs(item) for item in package.stream(shared, f"{_S}si")] if shared else []
        styles = package.xml(package.linked(self.part, "styles"))
        custom = styles.iterfind(f"{_S}numFmts/{_S}numFmt")
        formats = BUILT_IN_FORMATS | {
            int(each.get("numFmtId")): each.get("formatCode", "") for each in custom
        }
        fonts = dict(enumerate(map(_Font.of, styles.iterfind(f"{_S}fonts/{_S}font"))))
        self.styles = {
            str(n): (
                formats.get(int(xf.get("numFmtId", 0)), ""),
                fonts.get(int(xf.get("fontId", 0)), _Font()),
            )
            for n, xf in enumerate(styles.iterfind(f"{_S}cellXfs/{_S}xf"))
        }
        self.margins: set[str] = set()

    def blocks(self) -> Iterator[Block]:
        for entry in self.root.iterfind(f"{_S}sheets/{_S}sheet"):
            link = self.package.links(self.part).get(entry.get(f"{RELATIONSHIP}id"))
            if entry.get("state", "visible") != "visible":
                self.left_out[Omission.SHEET] += 1
            elif link:
                sheet = Sheet(entry.get("name", ""))
                margins = self._read(sheet, link.part)
                yield from sheet.blocks(self.left_out)
                if others := "\n\n".join(filter(None, (*self._drawn(link.part), *margins))):
                    yield Block(others, heading=sheet.name)
            else:
                self.left_out[Omission.OBJECT] += 1

    def _read(self, sheet: Sheet, part: str) -> list[str]:
        """Fill in the sheet, and return the page headers and footers that no earlier sheet had."""
        tags = (_S + name for name in ("row", "col", "mergeCell", "autoFilter", "oddHeader", "oddFooter"))
        number, margins, filtered_from = -1, [], _LAST_ROW
        zeros: list[tuple[int, int]] = []
        calculated = False
        for element in self.package.stream(part, *tags):
            kind = element.tag.removeprefix(_S)
            if kind == "row":
                number, column = min(int(element.get("r", number + 2)), _LAST_ROW) - 1, -1
                if is_on(element.get("hidden")) and element.get("outlineLevel", "0") == "0":
                    sheet.hidden_rows.add(number)
                for cell in element.iterchildren(f"{_S}c"):
                    column = _column(name.rstrip("0123456789")) if (name := cell.get("r")) else column + 1
                    if not len(cell):
                        continue
                    parts = {child.tag: child for child in cell}
                    code, font = self.styles.get(cell.get("s", "0"), ("", _Font()))
                    value = parts[f"{_S}v"].text if f"{_S}v" in parts else None
                    if f"{_S}f" in parts:
                        if value is None and (cell.get("t") != "str" or f"{_S}v" not in parts):
                            self.left_out[Omission.FORMULA] += 1
                        elif value == "0":
                            zeros.append((number, column))
                        else:
                            calculated = True
                    if text := self._text(cell.get("t", "n"), value, parts.get(f"{_S}is"), code, font):
                        sheet.cells[number][column] = text
                        if font.bold:
                            sheet.bold.add((number, column))
            elif kind == "col" and (is_on(element.get("hidden")) or float(element.get("width", 1)) == 0):
                sheet.hidden_columns.update(
                    range(int(element.get("min")) - 1, min(int(element.get("max")), _LAST_COLUMN))
                )
            elif kind == "mergeCell":
                sheet.merges.append(_area(element.get("ref")))
            elif kind == "autoFilter" and element.get("ref"):
                filtered_from = min(filtered_from, _area(element.get("ref")).top)
            elif kind.startswith("odd") and (text := _margin(element.text or "")) not in self.margins:
                self.margins.add(text)
                margins.append(text)
        if self.uncalculated and not calculated:
            self.left_out[Omission.FORMULA] += len(zeros)
            for row, column in zeros:
                sheet.cells[row].pop(column, None)
        for link in self.package.links(part).values():
            self.left_out[Omission.COMMENT] += link.kind == "comments"
            if link.kind == "table" and (table := self.package.xml(link.part)).get("headerRowCount") != "0":
                sheet.header_rows.add(top := _area(table.get("ref")).top)
                if table.find(f"{_S}autoFilter") is not None:
                    filtered_from = min(filtered_from, top)
        sheet.hidden_rows = {row for row in sheet.hidden_rows if row < filtered_from}
        return margins

    def _text(self, kind: str, value: str | None, inline: Any, code: str, font: _Font) -> str:
        runs: _Text
        if inline is not None:
            runs = _runs(inline)
        elif not value:
            return ""
        elif kind == "s":
            runs = self.strings[int(value)]
        elif kind == "n":
            runs = [(shown(float(value), code, date1904=self.date1904), None)]
        elif kind == "b":
            runs = [("TRUE" if is_on(value) else "FALSE", None)]
        else:
            runs = [(value.removesuffix("T00:00:00").replace("T", " ") if kind == "d" else value, None)]
        if code == ";;;":  # the usual way to hide a cell
            self.left_out[Omission.HIDDEN] += 1
            return ""
        live = [(text, own or font) for text, own in runs if not (own or font).struck]
        if len(live) < len(runs):
            self.left_out[Omission.STRUCK] += 1
        if len(live) == 1 and live[0][1].shift is Shift.NONE:
            return in_font(live[0][0], live[0][1].name)
        return joined(Run(in_font(text, each.name), each.shift) for text, each in live)

    def _drawn(self, sheet: str) -> Iterator[str]:
        """Yield the text of a sheet's text boxes and diagrams. Count pictures and charts as left out."""
        if part := self.package.linked(sheet, "drawing"):
            for element in self.package.xml(part).iter("{*}txBody", "{*}pic", f"{A}graphicData"):
                if element.tag.endswith("pic"):
                    self.left_out[Omission.PICTURE] += 1
                elif element.tag.endswith("txBody"):
                    yield text_of(element, self.left_out)
                elif element.find("{*}chart") is not None:  # its values are the sheet's, or are hidden there
                    self.left_out[Omission.CHART] += 1
                else:
                    yield from (
                        block.text for block in graphic_blocks(element, self.package, part, self.left_out)
                    )


def _runs(item: Any) -> _Text:
    runs: _Text = []
    for child in item:
        if child.tag == f"{_S}t":
            runs.append((child.text or "", None))
        elif child.tag == f"{_S}r":
            runs.append((child.findtext(f"{_S}t", ""), next(map(_Font.of, child.iterfind(f"{_S}rPr")), None)))
    return [(_ESCAPE.sub(lambda found: chr(int(found[1], 16)), text), font) for text, font in runs if text]


def _margin(codes: str) -> str:
    replacements = {"&&": "&", "&L": " ", "&C": " ", "&R": " "}
    return _MARGIN_CODE.sub(lambda found: replacements.get(found[0], ""), codes).strip()


@cache
def _column(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**n for n, letter in enumerate(reversed(letters))) - 1


def _area(reference: str) -> Merge:
    corners = [
        (int(row) - 1, _column(letters)) for letters, row in re.findall(r"([A-Z]+)\$?(\d+)", reference)
    ]
    (top, left), (bottom, right) = (corners[0], corners[-1]) if corners else ((0, 0), (0, 0))
    return Merge(top, left, bottom - top + 1, right - left + 1)
