"""What a Word document's paragraphs and runs inherit from its styles, and the numbers that its lists get."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

from recall.parsers.office import is_on, local_name
from recall.parsers.typography import list_number

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_NUMBER_STYLES = {
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
    "decimalZero": "01",
}
_TOGGLES = ("b", "strike", "vanish")

Settings = dict[str, str]


def settings_of(properties: Any) -> Settings:
    """Return the children of a properties element by name. One with no value is a switch that is on."""
    settings: Settings = {}
    for child in () if properties is None else properties:
        name = local_name(child)
        if name == "numPr":
            settings |= settings_of(child)
        elif name != "rFonts":
            settings[name] = child.get(f"{W}val", "1")
        elif font := child.get(f"{W}asciiTheme") or child.get(f"{W}ascii"):
            settings[name] = font
    return settings


class Styles:
    def __init__(self, root: Any) -> None:
        self._styles = {style.get(f"{W}styleId"): style for style in root.iterfind(f"{W}style")}
        self._defaults = settings_of(root.find(f"{W}docDefaults/{W}rPrDefault/{W}rPr"))
        defaults = (s for s in self._styles.values() if is_on(s.get(f"{W}default")))
        self._normal = next((s.get(f"{W}styleId") for s in defaults if s.get(f"{W}type") == "paragraph"), "")
        self.inherited = cache(self._inherited)
        self.is_heading = cache(self._is_heading)

    def of_paragraph(self, paragraph: Any) -> Settings:
        own = settings_of(paragraph.find(f"{W}pPr"))
        style = own.setdefault("pStyle", self._normal)
        return self.inherited(style, f"{W}pPr") | own

    def of_run(self, properties: Any, paragraph_style: str) -> Settings:
        own = settings_of(properties)
        outer, inner = (
            self.inherited(style, f"{W}rPr") for style in (paragraph_style, own.get("rStyle", ""))
        )
        # Where both the paragraph's style and the run's switch one of these on, Word shows it off.
        cancelled = {name: "0" for name in _TOGGLES if is_on(inner.get(name)) and is_on(outer.get(name))}
        return self._defaults | outer | inner | cancelled | own

    def _is_heading(self, style: str) -> bool:
        """Style ids are translated with Word. Their names are not."""
        if level := self.inherited(style, f"{W}pPr").get("outlineLvl"):
            return level != "9"
        name = settings_of(self._styles.get(style)).get("name", "")
        return bool(re.fullmatch(r"title|heading \d", name, re.IGNORECASE))

    def _inherited(self, style: str, path: str) -> Settings:
        settings: Settings = {}
        for each in self.chain(style):
            settings = settings_of(each.find(path)) | settings
        return settings

    def chain(self, style: str) -> Iterator[Any]:
        """Yield a style, and then each style that it is based on."""
        seen = set()
        while style in self._styles and style not in seen:
            seen.add(style)
            yield self._styles[style]
            style = settings_of(self._styles[style]).get("basedOn", "")


class Numbering:
    """Counts the numbered paragraphs, which must be given in the document's order."""

    def __init__(self, root: Any) -> None:
        abstracts = {each.get(f"{W}abstractNumId"): each for each in root.iterfind(f"{W}abstractNum")}
        by_style = {settings_of(each).get("styleLink"): key for key, each in abstracts.items()}
        self._lists: dict[str, tuple[str, dict[int, Settings]]] = {}
        self._restarts: dict[tuple[str, int], int] = {}
        self._counts: defaultdict[str, dict[int, int]] = defaultdict(dict)
        for instance in root.iterfind(f"{W}num"):
            name, key = instance.get(f"{W}numId"), settings_of(instance).get("abstractNumId", "")
            key = by_style.get(settings_of(abstracts.get(key)).get("numStyleLink", ""), key)
            shared = abstracts[key].iterfind(f"{W}lvl") if key in abstracts else ()
            levels = (*shared, *instance.iterfind(f"{W}lvlOverride/{W}lvl"))
            self._lists[name] = key, {int(level.get(f"{W}ilvl", 0)): settings_of(level) for level in levels}
            for override in instance.iterfind(f"{W}lvlOverride"):
                if start := settings_of(override).get("startOverride"):
                    self._restarts[name, int(override.get(f"{W}ilvl", 0))] = int(start)

    def next_label(self, paragraph: Settings) -> str:
        """Return what Word prints before this paragraph, such as "2.1" or "(b)". A bullet gives nothing."""
        key, levels = self._lists.get(name := paragraph.get("numId", ""), ("", {}))
        styled = (depth for depth, level in levels.items() if level.get("pStyle") == paragraph["pStyle"])
        depth = int(paragraph["ilvl"]) if "ilvl" in paragraph else next(styled, 0)
        if depth not in levels:
            return ""
        counts, level = self._counts[key], levels[depth]
        for above in range(depth):
            counts.setdefault(above, int(levels.get(above, {}).get("start", 0)))
        following = counts[depth] + 1 if depth in counts else int(level.get("start", 0))
        counts[depth] = self._restarts.pop((name, depth), following)
        for deeper in [each for each in counts if each > depth]:
            if depth < int(levels.get(deeper, {}).get("lvlRestart", deeper)):
                del counts[deeper]
        if level.get("numFmt") == "bullet":
            return ""

        def written(found: re.Match[str]) -> str:
            each = int(found[1]) - 1
            style = "" if is_on(level.get("isLgl")) else levels.get(each, {}).get("numFmt", "")
            return "" if style in ("none", "bullet") else number_in_style(counts.get(each, 1), style)

        return re.sub(r"%(\d)", written, level.get("lvlText", ""))


def number_in_style(number: int, style: str) -> str:
    return list_number(number, _NUMBER_STYLES.get(style, "1"))
