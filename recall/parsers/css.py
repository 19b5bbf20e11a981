"""The few style properties that change what a web page says. Linked style sheets are never fetched."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import tinycss2
from selectolax.lexbor import LexborHTMLParser, SelectolaxError

_ALIASES = {"text-decoration-line": "text-decoration", "list-style": "list-style-type"}
_PROPERTIES = {
    "display",
    "visibility",
    "font-size",
    "font-weight",
    "font-family",
    "vertical-align",
    "mso-hide",
    *_ALIASES.values(),
}
_WIDE_SCREEN = re.compile(r"(?:only|screen|all|and|,|\s|\(min-width:[^)]*\))*")
_INLINE = (1000, 0, 0)


def styles_of(page: LexborHTMLParser) -> dict[int, dict[str, str]]:
    """Return the winning declarations for each element, by its `mem_id`, as on a wide screen."""
    found: list[tuple[tuple[bool, tuple[int, ...]], int, str, str]] = []
    for sheet in page.css("style"):
        if _WIDE_SCREEN.fullmatch(sheet.attributes.get("media") or ""):
            for selector, declarations in _rules(sheet.text()):
                weight = tuple(
                    len(re.findall(each, selector)) for each in ("#", r"[.\[:]", r"(?:^|[\s>+~])\w")
                )
                with suppress(SelectolaxError):  # a browser skips a selector that it does not know, too
                    for node in page.css(selector):
                        found += (
                            ((urgent, weight), node.mem_id, name, value)
                            for urgent, name, value in declarations
                        )
    for node in page.css("[style]"):
        for urgent, name, value in _declarations(node.attributes["style"] or ""):
            found.append(((urgent, _INLINE), node.mem_id, name, value))
    styles: dict[int, dict[str, str]] = defaultdict(dict)
    for _, element, name, value in sorted(found, key=lambda each: each[0]):
        styles[element][name] = value
    return styles


def _rules(sheet: Any) -> Iterator[tuple[str, list[tuple[bool, str, str]]]]:
    for rule in tinycss2.parse_stylesheet(sheet, skip_comments=True, skip_whitespace=True):
        if rule.type == "qualified-rule" and (declarations := _declarations(rule.content)):
            selectors = "".join("\0" if token == "," else token.serialize() for token in rule.prelude)
            yield from ((each.strip(), declarations) for each in selectors.split("\0") if "::" not in each)
        elif rule.type == "at-rule" and rule.content:
            condition = tinycss2.serialize(rule.prelude)
            if rule.lower_at_keyword == "layer" or (
                rule.lower_at_keyword == "media" and _WIDE_SCREEN.fullmatch(condition)
            ):
                yield from _rules(rule.content)


def _declarations(block: Any) -> list[tuple[bool, str, str]]:
    return [
        (each.important, name, tinycss2.serialize(each.value).strip().lower())
        for each in tinycss2.parse_blocks_contents(block, skip_comments=True)
        if each.type == "declaration"
        and (name := _ALIASES.get(each.lower_name, each.lower_name)) in _PROPERTIES
    ]
