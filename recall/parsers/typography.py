"""Writing in plain text what a page shows by its type: raised figures, symbol fonts and list numbers."""

import re
from collections.abc import Iterable
from enum import Enum
from itertools import groupby
from string import ascii_letters, ascii_lowercase
from typing import NamedTuple

_RAISED = dict(zip("0123456789+-\u2212\u2013=()n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ⁿ", strict=True))
_LOWERED = dict(zip("0123456789+-\u2212=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎", strict=True))
# These read the same on the line: ordinal endings, marks, and a note's number in brackets.
_UNAMBIGUOUS = re.compile(r"st|nd|rd|th|er|re|ème|TM|[\W_ºª]+|\[.*\]", re.IGNORECASE)

# Adobe's Symbol encoding, from the space and from 0xA0.
_SYMBOL = (
    dict(
        enumerate(
            " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼",  # noqa: RUF001
            0x20,
        )
    )
    | dict(
        enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑", 0xA0)  # noqa: RUF001
    )
    | {0xF1: "〉", 0xF2: "∫"}
)
# The pictures that carry a meaning. The others are used as bullets.
_DINGBATS = {
    "wingdings": dict(
        zip(b"(*JLoq\xa8\xdf\xe0\xe7\xe8\xf0\xfb\xfc\xfd\xfe", "☎✉☺☹☐☐☐←→←→⇨✗✓☒☑", strict=True)
    ),
    "wingdings 2": dict(zip(b"OPQRST\xa3", "✗✓☒☑☒☒☐", strict=True)),
    "wingdings 3": {},
    "webdings": dict(zip(b"ar", "✓✗", strict=True)),
}
_PRIVATE = re.compile("[\uf020-\uf0ff]")
_WIDEST_SIGN = 0.73
_ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl")),
    *((10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)


class Shift(Enum):
    NONE = ""
    RAISED = "^"
    LOWERED = "_"


SHIFTS = {
    "superscript": Shift.RAISED,
    "super": Shift.RAISED,
    "subscript": Shift.LOWERED,
    "sub": Shift.LOWERED,
}


class Run(NamedTuple):
    text: str
    shift: Shift = Shift.NONE


def joined(runs: Iterable[Run]) -> str:
    """Join runs. Editors split a raised figure over several, so neighbours are converted together."""
    groups = groupby((run for run in runs if run.text), key=lambda run: run.shift)
    return "".join(shifted("".join(run.text for run in group), shift) for shift, group in groups)


def shifted(text: str, shift: Shift) -> str:
    """Write raised or lowered text as 10⁶ and H₂O, or as x^(a+b) where Unicode has no such characters."""
    if shift is Shift.NONE or not (core := text.strip()):
        return text
    characters = _RAISED if shift is Shift.RAISED else _LOWERED
    if all(character in characters for character in core):
        return text.replace(core, "".join(characters[character] for character in core))
    if _UNAMBIGUOUS.fullmatch(core):
        return text
    return text.replace(core, shift.value + (core if len(core) == 1 else f"({core})"))


def in_font(text: str, font: str) -> str:
    """Return the characters that a font draws for this text. In Symbol, the letter m is drawn as µ."""
    font = font.strip("'\" ").lower()
    if font in ("symbol", "symbolmt"):
        return "".join(_SYMBOL.get(_code(character), character) for character in text)
    if (pictures := _DINGBATS.get(font)) is not None:
        return "".join(pictures.get(code, "•") if 32 < (code := _code(c)) < 256 else c for c in text)
    return text if text.isascii() else _PRIVATE.sub(lambda found: in_font(found[0], "symbol"), text)


def in_pdf_font(character: str, font: str, width: float) -> str:
    """Return what a PDF's symbol font draws for a character, whose width is given in ems.

    LibreOffice draws both Symbol and Wingdings with OpenSymbol, and records the letter that was typed.
    Wingdings' pictures are wider than the signs that Symbol has in the same places.
    """
    code = _code(character)
    if font == "opensymbol":
        is_picture = code in _DINGBATS["wingdings"] or chr(code) in ascii_lowercase
        font = "wingdings" if 0xFB <= code <= 0xFE or (is_picture and width > _WIDEST_SIGN) else "symbol"
    if font == "symbol" and code == ord(character) and character not in ascii_letters:
        return character  # the file already names the sign, such as µ
    return in_font(character, font)


def _code(character: str) -> int:
    """Word stores a symbol font's characters in the private use area, from U+F000."""
    return ord(character) - 0xF000 if _PRIVATE.match(character) else ord(character)


def list_number(number: int, style: str) -> str:
    """Write a list's number in the style that HTML calls "a", "A", "i" or "I", or else in figures."""
    if style not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return f"{number:02}" if style == "01" else str(number)
    if style in "aA":
        text = ascii_lowercase[(number - 1) % 26] * ((number - 1) // 26 + 1)
    else:
        text = ""
        for value, letters in _ROMAN:
            count, number = divmod(number, value)
            text += letters * count
    return text.upper() if style.isupper() else text
