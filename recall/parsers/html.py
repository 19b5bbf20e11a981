"""Web pages as a browser shows them, without their navigation and scripts."""

import re
from collections.abc import Iterator
from html import unescape
from itertools import groupby

from selectolax.lexbor import LexborHTMLParser, LexborNode

from recall.parsers.css import styles_of
from recall.parsers.document import Block, Document, Omission, Omissions, UnreadableFile, one_line
from recall.parsers.equations import mathml
from recall.parsers.tables import Cell, Grid
from recall.parsers.text import decode
from recall.parsers.typography import SHIFTS, Run, Shift, in_font, joined, list_number

_BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div", "dl"),
    *("dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "li", "main"),
    *("ol", "p", "section", "summary", "table", "td", "th", "tr", "ul"),
}
_FURNITURE = """
    script, style, noscript, template, svg, iframe, nav, a.headerlink, .breadcrumb, .breadcrumbs,
    [role=navigation], [role=banner], [role=contentinfo], [role=search], [role=menu], [role=menubar]
"""
# These hold either the site's links or the page's own content, such as a restaurant's menu.
_SIDES = ("menu", "sidebar", "nav", "navbar", "navigation", "footer")
_BESIDE = ", ".join(("aside", *(f":is(div, ul, ol, table):is(.{name}, #{name})" for name in _SIDES)))
_CONTENT = "main, [role=main]"
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_FOLDED = re.compile(
    r"faq|accordion|collaps|answer|tab-?(?:pane|content)|panel|toggle|expand|fold|spoiler|until-found", re.I
)
_CHARSET = re.compile(rb"""<(?:meta[^>]*charset|\?xml[^>]*encoding)\s*=\s*["']?([\w-]+)""", re.I)
_LIST_STYLES = {
    "lower-alpha": "a",
    "lower-latin": "a",
    "upper-alpha": "A",
    "upper-latin": "A",
    "lower-roman": "i",
    "upper-roman": "I",
    "decimal": "1",
    "decimal-leading-zero": "01",
}
_WIDEST_SPAN = 100
_BREAK = Block("")


def parse(content: bytes, encoding: str | None = None) -> Document:
    decoded = decode(content, encoding, declared=_declared_charset(content))
    page = _Page(decoded.text)
    blocks = [block for root in page.content() for block in page.blocks(root)]
    return Document.of_blocks(blocks, warnings=(*decoded.warnings, *page.left_out.warnings()))


def title_of(content: bytes, encoding: str | None = None) -> str:
    """Return a page's title, or "". It builds no tree, so it is safe to call outside the child process."""
    found = re.search(rb"<title[^<>]{0,200}>([^<]{1,4000})</title", content[:262_144], re.IGNORECASE)
    try:
        title = decode(found[1], encoding, declared=_declared_charset(content)) if found else None
    except UnreadableFile:
        return ""
    return one_line(unescape(title.text)) if title else ""


def _declared_charset(content: bytes) -> str | None:
    declared = _CHARSET.search(content[:8192])
    return declared[1].decode() if declared else None


def read_message(markup: str) -> Document:
    """Read the body of an e-mail, whose header and footer are part of what it says."""
    page = _Page(markup)
    page.tree.strip_tags(["script", "style", "template"])
    return Document.of_blocks(
        page.blocks(page.tree.body) if page.tree.body else (), warnings=page.left_out.warnings()
    )


class _Page:
    def __init__(self, markup: str) -> None:
        self.tree = LexborHTMLParser(markup)
        self.styles = styles_of(self.tree)
        self.left_out = Omissions()
        self.labels: dict[int, str] = {}
        self.opened_by_click = {
            target.lstrip("#")
            for name in ("aria-controls", "data-target", "data-bs-target", "href")
            for node in self.tree.css(f"[{name}]")
            for target in (node.attributes[name] or "").split()
        }

    def content(self) -> list[LexborNode]:
        """Remove the site's furniture, and return the main element and the page's own text beside it."""
        beside = self.tree.css(_BESIDE)
        furniture = [
            *self.tree.css(_FURNITURE),
            *(
                node
                for node in beside
                if _is_mostly_links(node) and not node.css_first(f"{_CONTENT}, article, h1")
            ),
            *(
                n
                for n in self.tree.css("header, footer, div.footer, div#footer")
                if not _is_inside(n, "article", "main", "section") and not n.css_first(_CONTENT)
            ),
        ]
        for node in furniture:
            node.decompose(recursive=False)
        # A page may have several, all but one of them hidden, or an empty one for its script to fill.
        shown = (n for n in self.tree.css(_CONTENT) if "hidden" not in n.attributes and n.text().strip())
        if main := next(shown, None):
            sides = {
                n.mem_id: n
                for n in self.tree.css(_BESIDE)
                if not n.css_first(_CONTENT) and not _is_inside(n, "main")
            }
            return [
                main,
                *(
                    n
                    for n in sides.values()
                    if not any(a.mem_id in sides or self._is_hidden(a) for a in _ancestors(n))
                    and not self._is_hidden(n)
                ),
            ]
        return [self.tree.body] if self.tree.body else []

    def blocks(self, root: LexborNode) -> Iterator[Block]:
        label = ""
        for is_text, group in groupby(self._pieces(root), key=lambda piece: isinstance(piece, Run)):
            pieces = list(group)
            if is_text:
                text = joined(piece for piece in pieces if isinstance(piece, Run))
                pieces = [Block("\n".join(map(one_line, text.split("\n"))).strip())]
            for piece in pieces:
                if isinstance(piece, str):
                    label += piece
                elif isinstance(piece, Block) and piece.text:
                    text, label = label + piece.text, ""
                    yield Block(text) if piece.heading is None else Block.of_heading(text)

    def _pieces(self, root: LexborNode) -> Iterator[Run | Block | str]:
        """Yield running text, the blocks that end it, and list numbers.

        This is not recursive, because unclosed tags nest thousands deep.
        """
        ahead: list[tuple[LexborNode | Block, Shift, str]]
        ahead = [(child, Shift.NONE, "") for child in reversed([*root.iter(include_text=True)])]
        while ahead:
            node, shift, font = ahead.pop()
            if isinstance(node, Block):
                yield node
            elif node.is_text_node:
                text = node.text_content or ""
                yield Run(in_font(re.sub(r"\s+", " ", text), font), shift)
            elif not node.is_element_node or self._is_left_out(node):
                continue
            elif node.tag == "br":
                yield Run("\n")
            elif node.tag in _HEADINGS:
                yield Block.of_heading(self._line(node))
            elif node.tag == "pre":
                yield Block(self._preformatted(node).strip("\n"))
            elif node.tag == "math":
                yield Run(_equation(node))
            elif node.tag in ("input", "select"):
                yield Run(_field(node))
            elif node.tag == "table" and not _lays_out_a_page(node):
                yield from (_BREAK, *self._table(node))
            else:
                style = self._style(node)
                if node.tag == "ol":
                    self._number(node)
                if node.mem_id in self.labels and node.text().strip():
                    yield self.labels[node.mem_id]
                shift = SHIFTS.get(
                    style.get("vertical-align", {"sup": "super"}.get(node.tag or "", node.tag or "")), shift
                )
                font = (style.get("font-family") or node.attributes.get("face") or font).split(",")[0]
                edge = [_BREAK] if node.tag in _BLOCKS or style.get("display") == "block" else []
                children: list[LexborNode | Block] = [*edge, *node.iter(include_text=True), *edge]
                ahead += [(child, shift, font) for child in reversed(children)]

    def _style(self, node: LexborNode) -> dict[str, str]:
        return self.styles.get(node.mem_id, {})

    def _line(self, node: LexborNode) -> str:
        return one_line(" ".join(block.text for block in self.blocks(node)))

    def _preformatted(self, node: LexborNode) -> str:
        if node.is_text_node or node.tag == "br":
            return node.text_content or "\n"
        shown = (
            child
            for child in node.iter(include_text=True)
            if child.is_text_node or (child.is_element_node and not self._is_left_out(child))
        )
        return "".join(map(self._preformatted, shown))

    def _is_left_out(self, node: LexborNode) -> bool:
        struck = "line-through" in self._style(node).get(
            "text-decoration", "line-through" if node.tag in ("s", "del", "strike") else ""
        )
        if left_out := struck or self._is_hidden(node):
            self.left_out[Omission.STRUCK if struck else Omission.HIDDEN] += bool(node.text().strip())
        return left_out

    def _is_hidden(self, node: LexborNode) -> bool:
        style = self._style(node)
        hidden = (
            style.get("display", "none" if "hidden" in node.attributes else "") == "none"
            or style.get("visibility") in ("hidden", "collapse")
            or style.get("mso-hide") == "all"
            or (re.fullmatch(r"0[a-z%]*", style.get("font-size", "")) and not any(node.iter()))
        )
        # A page that hides its whole content shows it again by script.
        return bool(hidden) and not self._is_folded(node) and not node.css_first("h1, body, html")

    def _is_folded(self, node: LexborNode) -> bool:
        """Tell whether a click would show a hidden element, as it shows the answer to a question."""
        if node.id and node.id in self.opened_by_click:
            return True
        is_block = node.tag in _BLOCKS
        near = [node, *(_ancestors(node)[:2] if is_block else ())]
        if any(
            _FOLDED.search(each.attributes.get(name) or "")
            for each in near
            for name in ("class", "id", "role", "hidden")
        ):
            return True
        before = node.prev
        while before and not before.is_element_node:
            before = before.prev
        if not before or not is_block:
            return False
        return before.text().strip().endswith("?") or bool(
            before.css_first("button, summary, dt, [aria-expanded], [onclick]")
        )

    def _number(self, ordered: LexborNode) -> None:
        items = [item for item in ordered.iter() if item.tag == "li" and not self._is_hidden(item)]
        step = -1 if "reversed" in ordered.attributes else 1
        number = _integer(ordered, "start", len(items) if step < 0 else 1)
        for item in items:
            number = _integer(item, "value", number)
            given = (
                self._style(item).get("list-style-type") or self._style(ordered).get("list-style-type", "")
            ).split()
            style = next((_LIST_STYLES[word] for word in given if word in _LIST_STYLES), None)
            if "none" not in given:
                self.labels[item.mem_id] = (
                    f"{list_number(number, style or ordered.attributes.get('type') or '1')}. "
                )
            number += step

    def _table(self, table: LexborNode) -> Iterator[Block]:
        yield from (Block(self._line(caption)) for caption in table.css("caption"))
        rows = [
            row
            for row in table.css("tr")
            if not self._is_left_out(row) and not (row.parent and self._is_left_out(row.parent))
        ]
        cells = [
            [cell for cell in row.iter() if cell.tag in ("td", "th") and not self._is_hidden(cell)]
            for row in rows
        ]
        headers = (
            n
            for n, row in enumerate(rows)
            if (row.parent and row.parent.tag == "thead") or all(cell.tag == "th" for cell in cells[n])
        )
        self.left_out[Omission.HIDDEN] += any(self._is_hidden(cell) for cell in table.css("td, th"))
        yield from Grid.of_cells([[self._cell(cell) for cell in row] for row in cells], headers).blocks()

    def _cell(self, cell: LexborNode) -> Cell:
        text = "" if self._is_left_out(cell) else self._line(cell) or self._icons(cell)
        strong = cell.css_first("b, strong")
        bold = cell.tag == "th" or self._style(cell).get("font-weight") in ("bold", "600", "700")
        height, width = (_integer(cell, name, 1) for name in ("rowspan", "colspan"))
        return Cell(
            text,
            height or 65534,
            min(max(width, 1), _WIDEST_SPAN),
            bold or bool(strong and one_line(strong.text()) == text),
        )

    def _icons(self, cell: LexborNode) -> str:
        """Return what the pictures in a cell with no words stand for, such as "Yes" for a tick."""
        labels = []
        for icon in cell.css("img, [aria-label]"):
            if not any(map(self._is_hidden, (icon, *_ancestors(icon)))):
                labels.append(icon.attributes.get("alt") or icon.attributes.get("aria-label") or "")
                self.left_out[Omission.PICTURE] += icon.tag == "img" and "alt" not in icon.attributes
        return one_line(" ".join(dict.fromkeys(labels)))


def _ancestors(node: LexborNode) -> list[LexborNode]:
    found = []
    while node.tag != "html" and (parent := node.parent):
        found.append(node := parent)
    return found


def _is_inside(node: LexborNode, *tags: str) -> bool:
    return any(above.tag in tags or above.attributes.get("role") == "main" for above in _ancestors(node))


def _is_mostly_links(node: LexborNode) -> bool:
    linked = sum(len(one_line(link.text())) for link in node.css("a[href]"))
    return linked * 2 > len(one_line(node.text()))


def _lays_out_a_page(table: LexborNode) -> bool:
    is_layout = table.attributes.get("role") == "presentation" or table.css_first("h1, h2, h3")
    return (
        bool(is_layout) or len(table.css("table")) > 1 or len(table.css("td, th")) == 1
    )  # it matches itself


def _integer(node: LexborNode, name: str, default: int) -> int:
    given = (node.attributes.get(name) or "").strip()[:6]
    return int(given) if given.isdecimal() else default


def _equation(node: LexborNode) -> str:
    return mathml(
        node.tag or "",
        [_equation(child) for child in node.iter() if child.is_element_node] or [node.text().strip()],
    )


def _field(node: LexborNode) -> str:
    """Return what is filled in on a form."""
    if node.tag == "select":
        return "".join(f" {option.text()} " for option in node.css("option[selected]"))
    kind = node.attributes.get("type") or "text"
    if kind in ("checkbox", "radio"):
        return " ☒ " if "checked" in node.attributes else " ☐ "
    return (
        f" {node.attributes.get('value') or ''} "
        if kind in ("text", "number", "date", "email", "tel")
        else ""
    )
