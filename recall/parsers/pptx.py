"""PowerPoint decks: each slide is a page, with its title as the heading and its speaker's notes below."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from recall.parsers.document import Block, Document, Omission, Omissions
from recall.parsers.drawings import A, graphic_blocks, text_of
from recall.parsers.office import RELATIONSHIP, Package, is_on, local_name

_TITLES = ("title", "ctrTitle")
_MARGINS = ("ftr", "hdr", "dt")


def parse(content: bytes, encoding: str | None = None) -> Document:
    deck = _Deck(Package(content))
    return Document.of_blocks(deck.blocks(), warnings=deck.left_out.warnings())


class _Deck:
    def __init__(self, package: Package) -> None:
        self.package = package
        self.left_out = Omissions()
        self._template = cache(package.xml)
        self._said_once: set[str] = set()

    def blocks(self) -> Iterator[Block]:
        main, presentation = self.package.main("presentation", "a PowerPoint deck")
        for page, entry in enumerate(presentation.iterfind("{*}sldIdLst/{*}sldId"), 1):
            part = self.package.links(main)[entry.get(f"{RELATIONSHIP}id")].part
            slide = self.package.xml(part)
            if not is_on(slide.get("show", "1")):
                self.left_out[Omission.SLIDE] += 1
            elif blocks := [block for block in self._slide(slide, part) if block.text.strip()]:
                yield replace(blocks[0], page=page)
                yield from (Block(block.text) for block in blocks[1:])

    def _slide(self, slide: Any, part: str) -> Iterator[Block]:
        layout = self.package.linked(part, "slideLayout")
        master = layout and self.package.linked(layout, "slideMaster")
        templates = [self._template(layout), self._template(master)]
        for shape in sorted(_shapes(slide, self.left_out), key=_reading_order):
            role = _role(shape)
            if local_name(shape) == "pic":
                self.left_out[Omission.PICTURE] += 1
            elif (graphic := shape.find(f"{A}graphic/{A}graphicData")) is not None:
                yield from graphic_blocks(graphic, self.package, part, self.left_out)
            elif role != "sldNum" and (body := shape.find("{*}txBody")) is not None:
                styles = [
                    each.find(f"{{*}}txBody/{A}lstStyle") for each in _placeholders_above(shape, templates)
                ]
                if role in ("body", "obj"):
                    styles.append(templates[1].find("{*}txStyles/{*}bodyStyle"))
                text = text_of(body, self.left_out, styles)
                yield Block(
                    self._once(text) if role in _MARGINS else text, heading=text if role in _TITLES else None
                )
        for showing, template in zip((slide, templates[0]), templates, strict=True):
            if not is_on(showing.get("showMasterSp", "1")):
                break
            fixed = (shape for shape in _shapes(template, Omissions()) if not _role(shape))
            yield from (Block(self._once(text_of(shape, self.left_out))) for shape in fixed)
        notes = _shapes(self.package.xml(self.package.linked(part, "notesSlide")), self.left_out)
        spoken = (text_of(shape, self.left_out) for shape in notes if _role(shape) in ("body", "obj", ""))
        if text := "\n".join(filter(None, spoken)):
            yield Block(f"Notes: {text}")
        self.left_out[Omission.COMMENT] += bool(self.package.linked(part, "comments"))

    def _once(self, text: str) -> str:
        """A footer, or the fixed text of a layout, is stored with the first slide that shows it."""
        is_new = text not in self._said_once
        self._said_once.add(text)
        return text if is_new else ""


def _shapes(parent: Any, left_out: Omissions) -> Iterator[Any]:
    for child in parent:
        kind = local_name(child)
        if any(is_on(each.get("hidden")) for each in child.iterfind("*/{*}cNvPr")) and kind != "spTree":
            left_out[Omission.HIDDEN] += 1
        elif kind in ("sp", "pic", "graphicFrame"):
            yield child
        elif kind in ("cSld", "spTree", "grpSp", "AlternateContent", "Choice"):
            yield from _shapes(child, left_out)


def _role(shape: Any) -> str:
    """Return a placeholder's type, or an empty string for a shape that is no placeholder."""
    placeholder = shape.find("*/{*}nvPr/{*}ph")
    return "" if placeholder is None else str(placeholder.get("type", "obj"))


def _placeholders_above(shape: Any, templates: list[Any]) -> list[Any]:
    """Return the shapes of the layout and the master that a placeholder takes its list styles from."""
    if not (role := _role(shape)):
        return []
    index = shape.find("*/{*}nvPr/{*}ph").get("idx", "0")
    layout, master = ([each for each in template.iter("{*}sp") if _role(each)] for template in templates)
    return [
        *(each for each in layout if each.find("*/{*}nvPr/{*}ph").get("idx", "0") == index),
        *(each for each in master if _role(each) == {"obj": "body", "ctrTitle": "title"}.get(role, role)),
    ]


def _reading_order(shape: Any) -> tuple[bool, bool]:
    """The title comes first and the footer last. The rest keep the order that a screen reader follows."""
    return _role(shape) not in _TITLES, _role(shape) in _MARGINS
