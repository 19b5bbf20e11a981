"""What every parser gives."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Self

from recalld_core.text import storable

HEADING_CHARS = 200
MAX_WARNINGS = 50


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
    warnings: tuple[str, ...] = ()
    """Sentences for whoever sent the file, which say what was left out or may have been misread."""

    @classmethod
    def of_blocks(
        cls, blocks: Iterable[Block], *, between: str = "\n\n", warnings: Iterable[str] = ()
    ) -> Self:
        """Join the blocks. `warnings` is read afterwards, so producing the blocks may still add to it."""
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
        said = list(dict.fromkeys(map(storable, warnings)))
        if len(said) > MAX_WARNINGS:
            said[MAX_WARNINGS - 1 :] = [f"{len(said) - MAX_WARNINGS + 1:,} more warnings are not listed."]
        return cls(between.join(texts), tuple(outline), tuple(said))


class Omission(Enum):
    """Something that a parser leaves out, with the warning for one of them and the warning for several."""

    STRUCK = ("Crossed-out text was left out.",) * 2
    HIDDEN = ("Hidden text was left out.",) * 2
    COLUMN = "1 hidden column was left out.", "{} hidden columns were left out."
    ROW = "1 hidden row was left out.", "{} hidden rows were left out."
    SHEET = "1 hidden sheet was left out.", "{} hidden sheets were left out."
    SLIDE = "1 hidden slide was left out.", "{} hidden slides were left out."
    FORMULA = (
        "1 formula has no saved value. Open the file in a spreadsheet program and save it again.",
        "{} formulas have no saved value. Open the file in a spreadsheet program and save it again.",
    )
    COMMENT = ("Comments were left out.",) * 2
    PICTURE = "1 picture was not read.", "{} pictures were not read."
    CHART = "1 chart was not read.", "{} charts were not read."
    OBJECT = "1 embedded object was not read.", "{} embedded objects were not read."


class Omissions(Counter[Omission]):
    def warnings(self) -> Iterator[str]:
        for kind in Omission:
            if count := self[kind]:
                yield kind.value[count > 1].replace("{}", f"{count:,}")


def one_line(text: str) -> str:
    return " ".join(text.split())
