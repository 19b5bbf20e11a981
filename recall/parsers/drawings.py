"""The text boxes, tables, charts and diagrams that Word, Excel and PowerPoint all draw in the same markup."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from recall.parsers.document import Block, Omission, Omissions
from recall.parsers.equations import OFFICE_MATH, office_equation
from recall.parsers.office import RELATIONSHIP, Package, is_on, local_name
from recall.parsers.sheets import shown
from recall.parsers.tables import Grid, Merge
from recall.parsers.typography import Run, Shift, in_font, joined, list_number

A = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_NUMBERING = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}


def text_of(body: Any, left_out: Omissions, inherited: Sequence[Any] = ()) -> str:
    """Return a text body's paragraphs. `inherited` holds the list styles of its layout, the nearest first."""
    lines: list[str] = []
    counts: dict[int, tuple[tuple[str, str], int]] = {}
    styles = [style for style in (body.find(f"{A}lstStyle"), *inherited) if style is not None]
    for paragraph in body.iter(f"{A}p"):
        own = paragraph.find(f"{A}pPr")
        level = 0 if own is None else int(own.get("lvl", 0))
        found = (own, *(style.find(f"{A}lvl{level + 1}pPr") for style in styles))
        settings = [each for each in found if each is not None]
        if not (text := joined(_runs(paragraph, settings, left_out)).strip()):
            continue
        bullets = (child for each in settings for child in each)
        bullet = next(
            (b for b in bullets if local_name(b) in ("buAutoNum", "buNone", "buChar", "buBlip")), None
        )
        last = counts.get(level)
        counts = {depth: count for depth, count in counts.items() if depth < level}
        if bullet is not None and (scheme := bullet.get("type")):
            kind = scheme, bullet.get("startAt", "1")
            counts[level] = kind, last[1] + 1 if last and last[0] == kind else int(kind[1])
            number = list_number(counts[level][1], _NUMBERING.get(scheme[:7], "1"))
            form = "({})" if "ParenBoth" in scheme else "{})" if "ParenR" in scheme else "{}."
            text = f"{form.format(number)} {text}"
        lines.append(text)
    return "\n".join(lines)


def _runs(paragraph: Any, settings: list[Any], left_out: Omissions) -> Iterator[Run]:
    defaults = [found for each in settings if (found := each.find(f"{A}defRPr")) is not None]
    for child in paragraph:
        if child.tag == f"{A}br":
            yield Run("\n")
        elif child.tag in (f"{A}r", f"{A}fld"):
            layers = [*child.iterfind(f"{A}rPr"), *defaults]
            look = {name: value for layer in reversed(layers) for name, value in layer.items()}
            if look.get("strike", "noStrike") != "noStrike":
                left_out[Omission.STRUCK] += 1
                continue
            text = child.findtext(f"{A}t", "")
            symbols = child.find(f"{A}rPr/{A}sym")  # this font draws only the private characters
            if symbols is not None:
                text = "".join(in_font(c, symbols.get("typeface", "")) if c >= "\uf000" else c for c in text)
            font = child.find(f"{A}rPr/{A}latin")
            height = float(look.get("baseline", "0").rstrip("%"))
            shift = Shift.RAISED if height > 0 else Shift.LOWERED if height < 0 else Shift.NONE
            yield Run(in_font(text, "" if font is None else font.get("typeface", "")), shift)
        else:
            yield from (Run(office_equation(equation)) for equation in child.iter(f"{OFFICE_MATH}oMath"))


def graphic_blocks(graphic: Any, package: Package, part: str, left_out: Omissions) -> Iterator[Block]:
    """Yield what a `graphicData` element holds: a table, a chart or a diagram."""
    links = package.links(part)
    for child in graphic:
        link = links.get(child.get(f"{RELATIONSHIP}id") or child.get(f"{RELATIONSHIP}dm") or "")
        if child.tag == f"{A}tbl":
            yield from _table(child, left_out).blocks()
        elif link and link.kind == "chart":
            yield from _chart(package.xml(link.part), left_out)
        elif link and link.kind == "diagramData":
            yield Block(text_of(package.xml(link.part), left_out))
        else:
            left_out[Omission.PICTURE if local_name(child) == "pic" else Omission.OBJECT] += 1


def _table(table: Any, left_out: Omissions) -> Grid:
    rows: list[list[str]] = []
    grid = Grid(rows)
    look: Any = next(table.iterfind(f"{A}tblPr"), {})
    for top, row in enumerate(table.iterfind(f"{A}tr")):
        rows.append([])
        for left, cell in enumerate(row.iterfind(f"{A}tc")):
            covered = is_on(cell.get("hMerge")) or is_on(cell.get("vMerge"))
            rows[-1].append("" if covered else text_of(cell, left_out))
            size = int(cell.get("rowSpan", 1)), int(cell.get("gridSpan", 1))
            if size != (1, 1) and not covered:
                grid.merges.append(Merge(top, left, *size))
            bold = [run.find(f"{A}rPr[@b='1']") is not None for run in cell.iter(f"{A}r")]
            # Every new table has `firstRow`, so in two columns it does not tell a header from a first pair.
            is_header = top == 0 and is_on(look.get("firstRow")) and len(row.findall(f"{A}tc")) > 2
            if (bold and all(bold)) or is_header or (left == 0 and is_on(look.get("firstCol"))):
                grid.bold.add((top, left))
    return grid


def _chart(chart: Any, left_out: Omissions) -> Iterator[Block]:
    """A chart is written as its titles, and a table of the values that were saved with it."""
    yield from (Block(text_of(title, left_out)) for title in chart.iter("{*}title"))
    for series in chart.iter("{*}ser"):
        labels = _points(series.find("{*}cat")) or _points(series.find("{*}xVal"))
        values = _points(series.find("{*}val")) or _points(series.find("{*}yVal"))
        name = series.findtext("{*}tx//{*}v", "")
        rows = [["", name or "Value"], *([labels.get(place, ""), value] for place, value in values.items())]
        if values:
            yield from Grid(rows, header_rows={0}).blocks()


def _points(data: Any) -> dict[str, str]:
    points: dict[str, str] = {}
    if data is not None:
        code = data.findtext(".//{*}formatCode")
        for point in data.iter("{*}pt"):
            text = point.findtext("{*}v", "")
            is_figure = code and re.fullmatch(r"-?\d*\.?\d+(?:[eE][-+]?\d+)?", text)
            points.setdefault(point.get("idx"), shown(float(text), code) if is_figure else text)
    return points
