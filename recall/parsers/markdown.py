"""Markdown is stored as it was written, except that each row of a table is given its columns' names."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from recall.parsers.document import Block, Document
from recall.parsers.tables import Grid
from recall.parsers.text import decode

# Its closing dashes would make its last line a heading.
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n\w[\w-]*:.*?\n---[ \t]*$", re.DOTALL | re.MULTILINE)

_BLOCKS = MarkdownIt().enable("table").disable("inline")
_INLINE = MarkdownIt()


def parse(content: bytes, encoding: str | None = None) -> Document:
    decoded = decode(content, encoding)
    return Document.of_blocks(_sections(decoded.text), between="", warnings=decoded.warnings)


def _sections(text: str) -> Iterator[Block]:
    lines = re.split(r"(?<=\n)", text)
    tokens = _BLOCKS.parse(_FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text))
    _rewrite_tables(lines, tokens)
    heading, start, body = None, 0, 0
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open" and opening.level == 0 and opening.map:
            first, after = opening.map
            if "".join(lines[body:first]).strip():
                yield Block("".join(lines[start:first]), heading=heading)
                start = first
            heading, body = _plain(inline.content), after
    yield Block("".join(lines[start:]), heading=heading)


def _rewrite_tables(lines: list[str], tokens: list[Token]) -> None:
    """Put each table's rows in place of its first line and empty the others, so that no line moves."""
    first, after, rows = 0, 0, list[list[str]]()
    for token in tokens:
        if token.type == "table_open" and token.map:
            (first, after), rows = token.map, []
        elif token.type == "tr_open" and token.map:
            # The library drops the cells beyond the header's last, so the line is split here.
            line = lines[token.map[0]].lstrip(" \t>").strip()
            cells = re.split(r"(?<!\\)\|", line.removeprefix("|"))
            rows.append([cell.replace("\\|", "|") for cell in cells])
        elif token.type == "table_close" and len(rows) > 1:
            margin = lines[first + 1][: len(lines[first + 1]) - len(lines[first + 1].lstrip(" \t>"))]
            blocks = Grid(rows, header_rows={0}).blocks()
            text = f"{margin.rstrip()}\n".join(f"{margin}{block.text}\n" for block in blocks)
            lines[first:after] = [text, *[""] * (after - first - 1)]


def _plain(markup: str) -> str:
    parts = _INLINE.parseInline(markup)[0].children or []
    return "".join(
        part.content or " " * (part.type == "softbreak") for part in parts if part.type != "html_inline"
    )
