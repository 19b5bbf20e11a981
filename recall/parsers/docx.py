"""Word documents, as they read with their tracked changes accepted."""

import re
from collections.abc import Iterator
from typing import Any

from recall.parsers.document import Block, Document, Omission, Omissions, one_line
from recall.parsers.drawings import A, graphic_blocks
from recall.parsers.equations import OFFICE_MATH, office_equation
from recall.parsers.office import RELATIONSHIP, Package, is_on, local_name
from recall.parsers.tables import Grid, Merge
from recall.parsers.typography import SHIFTS, Run, Shift, in_font, joined
from recall.parsers.word_styles import Numbering, Settings, Styles, W, number_in_style, settings_of

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"  # a second copy
_UNREAD = {_FALLBACK, *(W + name for name in ("del", "moveFrom", "pPr", "rPr", "sdtPr", "rt"))}
_EQUATIONS = (f"{OFFICE_MATH}oMathPara", f"{OFFICE_MATH}oMath")
_PAGE_NUMBER = re.compile(r"\W*(?:page\s*)?\d*(?:\s*(?:of|/)\s*\d*)?\W*", re.IGNORECASE)


def parse(content: bytes, encoding: str | None = None) -> Document:
    word = _Word(Package(content))
    return Document.of_blocks(word.blocks(), warnings=word.left_out.warnings())


class _Word:
    def __init__(self, package: Package) -> None:
        self.package = package
        self.left_out = Omissions()
        self.main, self.root = package.main("document", "a Word document")
        self.part = self.main
        self.styles = Styles(self._linked("styles"))
        self.numbering = Numbering(self._linked("numbering"))
        self.notes: dict[str, dict[str, str]] = {"footnote": {}, "endnote": {}}
        """The mark of each note that the text has referred to, by the note's id."""

    def blocks(self) -> Iterator[Block]:
        yield Block(self._margins("header"))
        self.part = self.main
        yield from self._blocks(self.root)
        for kind, marks in self.notes.items():
            self.part = self.package.linked(self.main, f"{kind}s") or ""
            notes = {note.get(f"{W}id"): note for note in self._linked(f"{kind}s")}
            lines = [f"{mark} {self._text(notes[key])}" for key, mark in list(marks.items()) if key in notes]
            yield Block("\n".join(lines), heading=f"{kind.title()}s")
        yield Block(self._margins("footer"), heading="Page footer")
        self.left_out[Omission.COMMENT] += len(self._linked("comments"))

    def _linked(self, kind: str) -> Any:
        return self.package.xml(self.package.linked(self.main, kind))

    def _margins(self, kind: str) -> str:
        """Return each distinct line of the page headers, or of the footers, that a page can show."""
        even = is_on(settings_of(self._linked("settings")).get("evenAndOddHeaders"))
        sections = list(self.root.iter(f"{W}sectPr"))
        shown = {"even": even, "first": any(is_on(settings_of(each).get("titlePg")) for each in sections)}
        lines: list[str] = []
        for reference in self.root.iter(f"{W}{kind}Reference"):
            link = self.package.links(self.main).get(reference.get(f"{RELATIONSHIP}id"))
            if link and shown.get(reference.get(f"{W}type"), True):
                self.part, margin = link.part, self.package.xml(link.part)
                counts_pages = b"PAGE" in self.package.read(link.part)
                texts = (block.text for block in self._blocks(margin) if block.text)
                lines += (text for text in texts if not (counts_pages and _PAGE_NUMBER.fullmatch(text)))
        return "\n".join(dict.fromkeys(lines))

    def _text(self, parent: Any) -> str:
        return "\n".join(block.text for block in self._blocks(parent) if block.text)

    def _blocks(self, parent: Any) -> Iterator[Block]:
        for element in _within(parent, f"{W}p", f"{W}tbl", f"{W}altChunk"):
            if element.tag == f"{W}p":
                yield from self._paragraph(element)
            elif element.tag == f"{W}tbl":
                yield from self._table(element)
            else:
                self.left_out[Omission.OBJECT] += 1

    def _paragraph(self, paragraph: Any) -> Iterator[Block]:
        settings = self.styles.of_paragraph(paragraph)
        style, drawn = settings["pStyle"], list[Any]()
        text = re.sub(" {2,}", " ", joined(self._runs(paragraph, style, drawn))).strip()
        if "numId" in settings:
            mark = self.styles.of_run(paragraph.find(f"{W}pPr/{W}rPr"), style)
            is_gone = not text and ("del" in mark or "moveFrom" in mark or is_on(mark.get("vanish")))
            if not is_gone and (label := self.numbering.next_label(settings)) and text:
                text = f"{label} {text}"
        is_heading = self.styles.is_heading(style) or settings.get("outlineLvl", "9") != "9"
        yield Block.of_heading(text) if is_heading else Block(text)
        for drawing in drawn:
            yield from self._drawing(drawing)

    def _runs(self, paragraph: Any, style: str, drawn: list[Any]) -> Iterator[Run]:
        """Yield a paragraph's visible runs, and add its text boxes and pictures to `drawn`."""
        size = self.styles.of_run(None, style).get("sz", "20")
        for run in _within(paragraph, f"{W}r", *_EQUATIONS):
            if run.tag in _EQUATIONS:
                yield Run(office_equation(run))
                continue
            look = self.styles.of_run(run.find(f"{W}rPr"), style)
            struck = is_on(look.get("strike")) or is_on(look.get("dstrike"))
            if struck or is_on(look.get("vanish")):
                self.left_out[Omission.STRUCK if struck else Omission.HIDDEN] += bool(
                    run.findtext(f"{W}t", "").strip()
                )
                continue
            shift = _shift(look, size)
            size = look.get("sz", "20") if shift is Shift.NONE else size
            for child in run:
                name = local_name(child)
                if name == "t":
                    yield Run(in_font(child.text or "", look.get("rFonts", "")), shift)
                elif name == "sym":
                    yield Run(
                        in_font(chr(int(child.get(f"{W}char", "20"), 16)), child.get(f"{W}font", "")), shift
                    )
                elif name in _CHARACTERS:
                    yield Run(_CHARACTERS[name])
                elif name in ("footnoteReference", "endnoteReference"):
                    marks = self.notes[name.removesuffix("Reference")]
                    number = number_in_style(len(marks) + 1, "lowerRoman" if name[0] == "e" else "")
                    yield Run(marks.setdefault(child.get(f"{W}id"), f"[{number}]"))
                elif name == "fldChar":
                    yield Run(_form_field(child))
                elif name == "ruby":
                    yield from self._runs(child, style, drawn)
                elif name in ("drawing", "pict", "object", "AlternateContent"):
                    drawn.append(child)

    def _drawing(self, drawing: Any) -> Iterator[Block]:
        if drawing.tag == f"{W}object":
            self.left_out[Omission.OBJECT] += 1
        elif boxes := list(_within(drawing, f"{W}txbxContent")):
            for box in boxes:
                yield from self._blocks(box)
        else:
            for graphic in _within(drawing, f"{A}graphicData"):
                if "wordprocessing" not in graphic.get("uri", ""):  # a line or a shape with no text
                    yield from graphic_blocks(graphic, self.package, self.part, self.left_out)
            for shape in _within(drawing, "{urn:schemas-microsoft-com:vml}textpath"):
                yield Block(shape.get("string", ""))  # a watermark, such as "Draft"

    def _table(self, table: Any) -> Iterator[Block]:
        rows = [row for row in _within(table, f"{W}tr") if row.find(f"{W}trPr/{W}del") is None]
        cells = [list(_within(row, f"{W}tc")) for row in rows]
        if all(len(each) < 2 for each in cells):  # a frame around some paragraphs
            for cell in (cell for each in cells for cell in each):
                yield from self._blocks(cell)
            return
        texts: list[dict[int, str]] = [{} for _ in rows]
        grid = Grid(texts)
        merges: dict[tuple[int, int], Merge] = {}
        above: dict[int, tuple[int, int]] = {}
        styled_header = self._has_styled_header(table) and max(map(len, cells)) > 2
        for top, row in enumerate(rows):
            settings = settings_of(row.find(f"{W}trPr"))
            if is_on(settings.get("tblHeader")):
                grid.header_rows.add(top)
            left = corner = int(settings.get("gridBefore", 0))
            for cell in cells[top]:
                layout = settings_of(cell.find(f"{W}tcPr"))
                width = int(layout.get("gridSpan", 1))
                if layout.get("vMerge", "restart") != "restart" and left in above:
                    merges[above[left]] = merges[above[left]]._replace(height=top - above[left][0] + 1)
                elif layout.get("hMerge", "restart") != "restart" and (top, corner) in merges:
                    merges[top, corner] = merges[top, corner]._replace(width=left + width - corner)
                else:
                    corner, above[left], merges[top, left] = left, (top, left), Merge(top, left, 1, width)
                    texts[top][left] = one_line(self._text(cell))
                    if (top == 0 and styled_header) or self._is_bold(cell):
                        grid.bold.add((top, left))
                left += width
        grid.merges = [merge for merge in merges.values() if merge.height > 1 or merge.width > 1]
        yield from grid.blocks()

    def _has_styled_header(self, table: Any) -> bool:
        look: Any = next(table.iterfind(f"{W}tblPr/{W}tblLook"), {})
        is_used = is_on(look.get(f"{W}firstRow")) or bool(int(look.get(f"{W}val", "0"), 16) & 0x20)
        chain = self.styles.chain(settings_of(table.find(f"{W}tblPr")).get("tblStyle", ""))
        return is_used and any(each.find(f"{W}tblStylePr[@{W}type='firstRow']") is not None for each in chain)

    def _is_bold(self, cell: Any) -> bool:
        for paragraph in cell.iter(f"{W}p"):
            style = self.styles.of_paragraph(paragraph)["pStyle"]
            for run in paragraph.iter(f"{W}r"):
                if run.findtext(f"{W}t", "").strip() and not is_on(
                    self.styles.of_run(run.find(f"{W}rPr"), style).get("b")
                ):
                    return False
        return True


def _within(parent: Any, *tags: str) -> Iterator[Any]:
    """Find the nearest such elements, looking through content controls, links and tracked insertions."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag not in _UNREAD and child.find(f"{W}sdtPr/{W}showingPlcHdr") is None:
            yield from _within(child, *tags)


def _shift(look: Settings, usual_size: str) -> Shift:
    """A figure is raised either as a superscript, or by setting it smaller and moving it up."""
    moved, size = look.get("position", "0"), look.get("sz", usual_size)
    if (
        look.get("vertAlign") not in SHIFTS
        and re.fullmatch(r"-?[1-9]\d* \d+ \d+", f"{moved} {size} {usual_size}")
        and int(size) < int(usual_size)
    ):
        return Shift.RAISED if int(moved) > 0 else Shift.LOWERED
    return SHIFTS.get(look.get("vertAlign", ""), Shift.NONE)


def _form_field(field: Any) -> str:
    """A check box and a drop-down list keep their state in the field, and not in the text."""
    if (box := field.find(f"{W}ffData/{W}checkBox")) is not None:
        state = settings_of(box)
        return "☒" if is_on(state.get("checked", state.get("default"))) else "☐"
    if (choices := field.find(f"{W}ffData/{W}ddList")) is not None:
        entries = [entry.get(f"{W}val", "") for entry in choices.iterfind(f"{W}listEntry")]
        return "".join(entries[int(settings_of(choices).get("result", 0)) :][:1])
    return ""
