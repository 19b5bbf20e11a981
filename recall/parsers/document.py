"""What every parser gives."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from recalld_core.text import storable

HEADING_CHARS = 200


class UnreadableFile(Exception):
    """The message says why, in words for whoever sent the file."""


class EmptyFile(UnreadableFile):
    def __init__(self, cause: str = "It holds no text.") -> None:
        super().__init__(cause)


class OversizedFile(UnreadableFile):
    pass


class Section(NamedTuple):
    """It runs from `start` to the next one. No chunk crosses its ends, so a chunk's label is always true."""

    start: int
    page: int | None = None
    heading: str = ""


@dataclass(frozen=True)
class Block:
    """A paragraph, a table's row or a page."""

    text: str
    page: int | None = None
    heading: str | None = None
    """Opens a section of this name."""

    @classmethod
    def of_heading(cls, text: str) -> Self:
        return cls(text, heading=text)


@dataclass(frozen=True)
class Document:
    text: str
    outline: tuple[Section, ...] = ()

    @classmethod
    def of_blocks(cls, blocks: Iterable[Block], *, between: str = "\n\n") -> Self:
        texts: list[str] = []
        outline: list[Section] = []
        start, only_headings = 0, False
        for block in blocks:
            text = storable(block.text)
            if not text.strip():
                continue
            if block.page is not None or block.heading is not None:
                heading = one_line(storable(block.heading or ""))[:HEADING_CHARS]
                # A heading with nothing under it would be a chunk by itself. It joins the next section.
                outline.append(Section(outline.pop().start if only_headings else start, block.page, heading))
            only_headings = block.heading == block.text
            texts.append(text)
            start += len(text) + len(between)
        return cls(between.join(texts), tuple(outline))


def one_line(text: str) -> str:
    return " ".join(text.split())
