"""Markdown is stored as it was written. Only its headings are looked for."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt

from recall.parsers.document import Block, Document
from recall.parsers.text import read_text

# Its closing dashes would make its last line a heading.
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n\w[\w-]*:.*?\n---[ \t]*$", re.DOTALL | re.MULTILINE)

_BLOCKS = MarkdownIt().disable("inline")
_INLINE = MarkdownIt()


def parse(content: bytes) -> Document:
    text = read_text(content)
    return Document.of_blocks(_sections(text), between="")


def _sections(text: str) -> Iterator[Block]:
    lines = re.split(r"(?<=\n)", text)
    tokens = _BLOCKS.parse(_FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text))
    heading, start, body = None, 0, 0
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open" and opening.level == 0 and opening.map:
            first, after = opening.map
            if "".join(lines[body:first]).strip():
                yield Block("".join(lines[start:first]), heading=heading)
                start = first
            heading, body = _plain(inline.content), after
    yield Block("".join(lines[start:]), heading=heading)


def _plain(markup: str) -> str:
    parts = _INLINE.parseInline(markup)[0].children or []
    return "".join(
        part.content or " " * (part.type == "softbreak") for part in parts if part.type != "html_inline"
    )
