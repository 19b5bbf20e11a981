"""What PDFium knows about one page: its visible words, its rules, its pictures and its filled-in fields."""

import ctypes
import re
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import Any

from pypdfium2 import PdfMatrix, raw

from recall.parsers.document import Omission, Omissions
from recall.parsers.pdf_layout import SPLIT, Box, Word
from recall.parsers.typography import in_font, in_pdf_font

_WORD = re.compile(rf"[^\s{SPLIT}]+{SPLIT}?|{SPLIT}")
_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_SYMBOL_FONT = re.compile(r"(?:\w{6}\+)?((?:open)?symbol|wingdings|webdings)[ -]?([23]?)(?:mt|regular)?")
_THIN = 2.5
_MAX_SEGMENTS = 2000


class Page:
    def __init__(self, page: Any, form: Any, left_out: Omissions) -> None:
        self.left_out = left_out
        self.box = Box(*page.get_bbox())
        self.rules: list[Box] = []
        self.pictured = 0.0
        """The share of the page that pictures cover."""
        self.shapes = 0
        self._backgrounds: list[Box] = []
        self._hidden: set[int] = set()
        self._symbol_fonts: dict[int, str] = {}
        """The font of each text object that is set in a symbol font, by the object's address."""
        self._look_at(page)
        if self.pictured > 0.4:  # a scanner's own OCR lies unseen over the picture
            self._hidden.clear()
        self._text = page.get_textpage()
        self._rectangle = raw.FS_RECTF()
        self._last_extent = self._last_line = (0.0, 0.0)
        self._strikes = [rule for rule in self.rules if rule.top - rule.bottom < _THIN]
        fields = list(self._annotations(page, form))
        self.words = self._without_struck(list(self._words()))
        for field, name in fields:
            self._insert(field, name)
        self.sideways_text = self._sideways_text()

    def _look_at(self, page: Any) -> None:
        matrices = [PdfMatrix()]
        area = (self.box.right - self.box.left) * (self.box.top - self.box.bottom) or 1
        colour = [ctypes.c_uint() for _ in range(4)]
        for item in page.get_objects():
            outer = matrices[item.level]
            if item.type == raw.FPDF_PAGEOBJ_FORM:
                matrices[item.level + 1 :] = [item.get_matrix().multiply(outer)]
                continue
            is_white = raw.FPDFPageObj_GetFillColor(item, *colour) and all(
                part.value > 250 for part in colour[:3]
            )
            if item.type == raw.FPDF_PAGEOBJ_TEXT:
                if font := _symbol_font(item):
                    self._symbol_fonts[ctypes.addressof(item.raw.contents)] = font
                mode = raw.FPDFTextObj_GetTextRenderMode(item)
                if mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE or (
                    is_white
                    and mode == raw.FPDF_TEXTRENDERMODE_FILL
                    and not self._is_on_colour(Box(*outer.on_rect(*item.get_bounds())))
                ):
                    self._hidden.add(ctypes.addressof(item.raw.contents))
                continue
            box = Box(*outer.on_rect(*item.get_bounds()))
            if item.type == raw.FPDF_PAGEOBJ_IMAGE:
                self.pictured += (box.right - box.left) * (box.top - box.bottom) / area
            elif item.type == raw.FPDF_PAGEOBJ_PATH:
                self.shapes += 1
                self.rules += _rules(item, item.get_matrix().multiply(outer))
            if item.type != raw.FPDF_PAGEOBJ_PATH or not is_white:
                self._backgrounds.append(box)

    def _is_on_colour(self, text: Box) -> bool:
        return any(
            b.left < text.right and text.left < b.right and b.bottom < text.top and text.bottom < b.top
            for b in reversed(self._backgrounds)
        )

    def _at(self, index: int, text: str) -> Word:
        raw.FPDFText_GetLooseCharBox(self._text.raw, index, box := self._rectangle)
        # The box's height varies with the letter, so the baseline and the font's size are used.
        if (extent := (box.bottom, box.top)) != self._last_extent:
            x, y, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_MATRIX()
            raw.FPDFText_GetCharOrigin(self._text.raw, index, x, y)
            raw.FPDFText_GetMatrix(self._text.raw, index, matrix)
            size = abs(raw.FPDFText_GetFontSize(self._text.raw, index) * matrix.d)
            is_true_size = 0.3 * size < box.top - box.bottom < 3 * size
            self._last_extent = extent
            self._last_line = (y.value - 0.25 * size, y.value + 0.85 * size) if is_true_size else extent
        return Word(text, box.left, self._last_line[0], box.right, self._last_line[1])

    def _words(self) -> Iterator[Word]:
        """Asking for each character's place is slow, so most words are measured by their two ends."""
        text, count = self._text.get_text_range(errors="replace"), self._text.count_chars()
        if len(text) != count:
            text = "".join(
                chr(min(raw.FPDFText_GetUnicode(self._text.raw, n), 0x10FFFF)) for n in range(count)
            )
        for found in _WORD.finditer(text.replace("\x02", SPLIT)):
            start, end, word = found.start(), found.end(), found[0]
            first, last = self._at(start, word), self._at(end - 1, "")
            if (
                self._hidden
                and (item := raw.FPDFText_GetTextObject(self._text.raw, start))
                and ctypes.addressof(item.contents) in self._hidden
            ):
                self.left_out[Omission.HIDDEN] += 1
                continue
            if (
                first.right < self.box.left
                or first.left > self.box.right
                or first.top < self.box.bottom
                or first.bottom > self.box.top
            ):
                self.left_out[Omission.HIDDEN] += 1
                continue
            if self._symbol_fonts:
                word = "".join(self._drawn(start + n, letter) for n, letter in enumerate(word))
            if not word.isascii():
                word = in_font(word.encode("utf-16", "surrogatepass").decode("utf-16", "replace"), "")
            if len(word) != end - start or (first.top == last.top and (word.isalpha() or len(word) < 3)):
                yield Word(
                    f" {word}",
                    min(first.left, last.left),
                    first.bottom,
                    max(first.right, last.right),
                    first.top,
                )
                continue
            letters = [self._at(start + n, letter) for n, letter in enumerate(word)]
            letters[0].text = f" {letters[0].text}"
            piece = letters[0]
            for letter in letters[1:]:
                if (
                    abs(letter.middle - piece.middle) > 0.1 * piece.height
                    and abs(letter.height - piece.height) > 0.08 * piece.height
                    and letter.is_level_with(piece)
                ):
                    yield piece
                    piece = letter
                else:
                    piece.text, piece.right = piece.text + letter.text, max(piece.right, letter.right)
            yield piece

    def _drawn(self, index: int, character: str) -> str:
        item = raw.FPDFText_GetTextObject(self._text.raw, index)
        if not item or not (font := self._symbol_fonts.get(ctypes.addressof(item.contents))):
            return character
        raw.FPDFFont_GetGlyphWidth(
            raw.FPDFTextObj_GetFont(item), ord(character), 1, width := ctypes.c_float()
        )
        return in_pdf_font(character, font, width.value)

    def _without_struck(self, words: list[Word]) -> list[Word]:
        """A rule strikes words out if it runs through their middle, and starts and ends where they do."""
        by_height = (
            {
                height: list(group)
                for height, group in groupby(
                    sorted(words, key=lambda w: w.middle), key=lambda w: int(w.middle)
                )
            }
            if self._strikes
            else {}
        )
        struck: set[int] = set()
        for rule in self._strikes:
            near = (
                word
                for height in range(int(rule.top) - 4, int(rule.top) + 6)
                for word in by_height.get(height, ())
            )
            crossed = [
                w
                for w in near
                if abs(w.middle - (rule.top + rule.bottom) / 2) < 0.2 * w.height
                and min(w.right, rule.right) - max(w.left, rule.left) > 0.7 * (w.right - w.left)
            ]
            if crossed and sum(w.right - w.left + w.height / 2 for w in crossed) > 0.9 * (
                rule.right - rule.left
            ):
                struck.update(map(id, crossed))
        self.left_out[Omission.STRUCK] += len(struck)
        return [word for word in words if id(word) not in struck]

    def _annotations(self, page: Any, form: Any) -> Iterator[tuple[Word, str]]:
        """Yield what is filled in or typed on the page, each with its field's name."""
        for number in range(raw.FPDFPage_GetAnnotCount(page)):
            note = raw.FPDFPage_GetAnnot(page, number)
            kind = None if raw.FPDFAnnot_GetFlags(note) & _UNSEEN else raw.FPDFAnnot_GetSubtype(note)
            raw.FPDFAnnot_GetRect(note, box := raw.FS_RECTF())
            text = name = ""
            if kind == raw.FPDF_ANNOT_WIDGET and form:
                name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, note) or _string(
                    raw.FPDFAnnot_GetFormFieldName, form, note
                )
                text = _value(form, note)
            elif kind == raw.FPDF_ANNOT_FREETEXT:
                text = _string(raw.FPDFAnnot_GetStringValue, note, b"Contents")
            elif kind == raw.FPDF_ANNOT_STRIKEOUT:
                for n in range(raw.FPDFAnnot_CountAttachmentPoints(note)):
                    raw.FPDFAnnot_GetAttachmentPoints(note, n, quad := raw.FS_QUADPOINTSF())
                    self._strikes.append(Box(quad.x1, middle := (quad.y1 + quad.y3) / 2, quad.x2, middle))
            elif kind == raw.FPDF_ANNOT_TEXT:
                self.left_out[Omission.COMMENT] += 1
            raw.FPDFPage_CloseAnnot(note)
            if text.strip():
                yield (
                    Word(
                        f" {' '.join(text.split())}",
                        box.left,
                        min(box.bottom, box.top),
                        box.right,
                        max(box.bottom, box.top),
                    ),
                    name,
                )

    def _insert(self, field: Word, name: str) -> None:
        """Put a field beside its label: the nearest word on its line, or otherwise the line above it."""
        level = [
            (max(w.left - field.right, field.left - w.right), n)
            for n, w in enumerate(self.words)
            if w.is_level_with(field) and (w.left < field.left or field.text.strip() in "☒☐")
        ]
        above = [
            (round(w.bottom), -n)
            for n, w in enumerate(self.words)
            if 0 < w.middle - field.top < 30 and w.left < field.right and field.left < w.right
        ]
        if level:
            place = min(level)[1]
            label = self.words[place]
            field.bottom, field.top = label.bottom, label.top
            self.words.insert(place + (label.left < field.left), field)
        elif above:
            self.words.insert(1 - min(above)[1], field)
        else:
            field.text = f" {name}:{field.text}" if name else field.text
            self.words.append(field)

    def _sideways_text(self) -> str:
        """Text that is drawn sideways has no level lines, so it keeps PDFium's own."""
        count = self._text.count_chars()
        angles = [raw.FPDFText_GetCharAngle(self._text.raw, n) for n in range(0, count, count // 20 + 1)]
        return (
            self._text.get_text_range(errors="replace").replace("\r", "").replace("\x02", SPLIT)
            if sum(1 < angle < 5.3 for angle in angles) * 2 > len(angles)
            else ""
        )


def _symbol_font(text: Any) -> str:
    """Return the name of a text object's font, such as "wingdings 2", if it is a symbol font."""
    name = ctypes.create_string_buffer(64)
    raw.FPDFFont_GetBaseFontName(raw.FPDFTextObj_GetFont(text), name, len(name))
    found = _SYMBOL_FONT.fullmatch(name.value.decode("latin-1").lower())
    return f"{found[1]} {found[2]}".strip() if found else ""


def _rules(path: Any, matrix: Any) -> Iterator[Box]:
    """Yield a path's level and upright lines, whether they are stroked or are thin filled rectangles."""
    x, y, fill, stroked = ctypes.c_float(), ctypes.c_float(), ctypes.c_int(), ctypes.c_int()
    raw.FPDFPath_GetDrawMode(path, fill, stroked)
    outlines: list[list[tuple[float, float]]] = []
    for number in range(min(raw.FPDFPath_CountSegments(path), _MAX_SEGMENTS)):
        segment = raw.FPDFPath_GetPathSegment(path, number)
        if (kind := raw.FPDFPathSegment_GetType(segment)) == raw.FPDF_SEGMENT_BEZIERTO:
            return
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        if kind == raw.FPDF_SEGMENT_MOVETO or not outlines:
            outlines.append([])
        outlines[-1].append(matrix.on_point(x.value, y.value))
    for outline in outlines:
        for points in pairwise(outline) if stroked.value else [outline]:
            xs, ys = zip(*points, strict=True)
            if min(size := (max(xs) - min(xs), max(ys) - min(ys))) < _THIN < max(size):
                yield Box(min(xs), min(ys), max(xs), max(ys))


def _value(form: Any, widget: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        return "☒" if raw.FPDFAnnot_IsChecked(form, widget) else "☐"
    if raw.FPDFAnnot_GetFormFieldFlags(form, widget) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        return ""
    chosen = (
        n
        for n in range(raw.FPDFAnnot_GetOptionCount(form, widget))
        if raw.FPDFAnnot_IsOptionSelected(form, widget, n)
    )
    labels = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, n) for n in chosen)
    return labels or _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)


def _string(function: Callable[..., int], *arguments: Any) -> str:
    """PDFium is asked once for a string's size, and again for the string."""
    buffer = ctypes.create_string_buffer(size := function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(ctypes.c_ushort)), size)
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")
