"""Web pages, without their navigation and scripts."""

import re
from collections.abc import Iterator
from itertools import groupby

from charset_normalizer.utils import any_specified_encoding
from selectolax.lexbor import LexborHTMLParser, LexborNode

from recall.parsers.document import Block, Document, one_line
from recall.parsers.tables import Table, row_of_values
from recall.parsers.text import read_text

# `hidden` stays: a help centre hides each answer until its question is clicked.
_FURNITURE = """
    script, style, noscript, template, svg, iframe, select, nav, a.headerlink,
    [role=navigation], [role=banner], [role=contentinfo], [role=search], [role=menu], [role=menubar]
"""
_NAMED_FURNITURE = ", ".join(
    f":is(div, ul, ol, table):is(.{name}, #{name})"
    for name in ("nav", "navbar", "navigation", "menu", "breadcrumb", "breadcrumbs", "sidebar", "footer")
)
_CONTENT = "main, [role=main]"
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div", "dl"),
    *("dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "li", "main"),
    *("ol", "p", "section", "summary", "table", "td", "th", "tr", "ul"),
}
_WIDEST_SPAN = 100
_BREAK = Block("")


def parse(content: bytes) -> Document:
    page = LexborHTMLParser(read_text(content, declared=any_specified_encoding(content)))
    furniture = [
        *page.css(_FURNITURE),
        *(node for node in page.css(_NAMED_FURNITURE) if not node.css_first(f"{_CONTENT}, article, h1")),
        *(node for node in page.css("header, footer, aside") if _belongs_to_site(node)),
    ]
    for node in furniture:
        node.decompose(recursive=False)
    for line_break in page.css(f":is({', '.join(_HEADINGS)}, pre) br"):  # these are read as plain text
        line_break.replace_with("\n")
    # A page may have several, all but one of them hidden, or an empty one for its script to fill.
    shown = (node for node in page.css(_CONTENT) if "hidden" not in node.attributes and node.text().strip())
    root = next(shown, page.body)
    return Document.of_blocks(_blocks(root) if root else ())


def _belongs_to_site(node: LexborNode) -> bool:
    """Inside an article, a header or an aside is part of what it says."""
    above = node.parent
    while (
        above and above.tag not in ("article", "main", "section") and above.attributes.get("role") != "main"
    ):
        above = above.parent if above.tag != "html" else None
    return above is None


def _blocks(root: LexborNode) -> Iterator[Block]:
    for is_text, run in groupby(_pieces(root), key=lambda piece: isinstance(piece, str)):
        if is_text:
            yield Block("\n".join(map(one_line, "".join(map(str, run)).split("\n"))).strip())
        else:
            yield from (piece for piece in run if isinstance(piece, Block))


def _pieces(root: LexborNode) -> Iterator[str | Block]:
    """Running text, and blocks that end it. Not recursive: unclosed tags nest thousands deep."""
    ahead: list[LexborNode | Block] = [*root.iter(include_text=True)]
    ahead.reverse()
    while ahead:
        node = ahead.pop()
        if isinstance(node, Block):
            yield node
        elif node.is_text_node:
            yield re.sub(r"\s+", " ", node.text_content or "")
        elif node.tag == "br":
            yield "\n"
        elif node.tag in _HEADINGS:
            yield Block.of_heading(one_line(node.text()))
        elif node.tag == "pre":
            yield Block(node.text().strip("\n"))
        elif node.tag == "table" and not _lays_out_a_page(node):
            yield from _table(node)
        elif node.is_element_node:
            edge = [_BREAK] if node.tag in _BLOCKS else []
            ahead += [*edge, *list(node.iter(include_text=True))[::-1], *edge]


def _lays_out_a_page(table: LexborNode) -> bool:
    return bool(table.css_first("h1, h2, h3")) or len(table.css("table")) > 1  # it matches itself


def _table(table: LexborNode) -> Iterator[Block]:
    yield from (Block(_cell(caption)) for caption in table.css("caption"))
    cells = [[cell for cell in row.iter() if cell.tag in ("td", "th")] for row in table.css("tr")]
    rows = _grid(cells)
    # Two columns with no header are names and their values, such as opening hours.
    if all(len(row) == 2 and row[1].tag == "td" for row in cells) and not table.css_first("thead"):
        yield from (Block(": ".join(filter(None, row))) for row in rows)
    elif all(len(row) < 2 for row in rows):
        yield from (Block(row_of_values(row)) for row in rows)
    else:
        yield from Table.of(rows).blocks()


def _grid(cells: list[list[LexborNode]]) -> list[list[str]]:
    """A cell that spans rows belongs to each of them."""
    grid: list[dict[int, str]] = [{} for _ in cells]
    for number, row in enumerate(cells):
        column = 0
        for cell in row:
            while column in grid[number]:
                column += 1
            values = dict.fromkeys(range(column, column + _span(cell, "colspan")), "") | {column: _cell(cell)}
            for spanned in grid[number : number + _span(cell, "rowspan")]:
                spanned.update(values)
    return [[row.get(column, "") for column in range(max(row, default=-1) + 1)] for row in grid]


def _span(cell: LexborNode, name: str) -> int:
    given = (cell.attributes.get(name) or "").strip()[:4]
    return min(max(int(given), 1), _WIDEST_SPAN) if given.isdecimal() else 1


def _cell(cell: LexborNode) -> str:
    return one_line(" ".join(block.text for block in _blocks(cell)))
