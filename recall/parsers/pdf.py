"""PDF files: each page's text in reading order. Scanned pages are read if the `ocr` extra is installed."""

import re
from collections.abc import Container, Iterator
from contextlib import closing
from functools import cache
from typing import Any

import pypdfium2
from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY

from recall.parsers import HAS_OCR, UNREAD_SCAN, image
from recall.parsers.document import Block, Document, EmptyFile, Omissions, UnreadableFile
from recall.parsers.pdf_layout import SPLIT, lines_of
from recall.parsers.pdf_page import Page

_DAMAGED = "It is cut short or damaged, or it is not a PDF."
_MARGIN = 0.09
_STAMP_CHARS = 200
"""A scan may carry this much typed text, such as a page number or a fax's header."""
_SPLIT_WORD = re.compile(rf"(?<![^\s{SPLIT}])([^\s{SPLIT}]*){SPLIT}[ \n]?(?=([^\s{SPLIT}]*))")
_COMPOUND = re.compile(
    r"(?:self|well|non|half|full|long|short|high|low|third|cross|twenty|thirty|forty|fifty|sixty|seventy|eighty"
    r"|ninety|one|two|three|four|five|six|ten|e)-.{3,}|.{3,}-(?:based|free|term|known|related|specific|owned|party|friendly)"
    r"|part-time|follow-up|check-in|co-op"
)
_ENGLISH = ("the", "and", "with", "this")
_ENDINGS = ("ing", "ings", "ness", "able", "ism", "ion", "ions", "ate", "less", "ally")
_UNMAPPED = re.compile("[\x01\x03-\x08\x0e-\x1f\ufffd]")


def parse(content: bytes, encoding: str | None = None) -> Document:
    # PDFium would repair a truncated file, and give what is left as if it were the whole.
    if content.rfind(b"%%EOF") <= content.rfind(b"endobj"):
        raise UnreadableFile(_DAMAGED)
    warnings: list[str] = []
    unread: list[int] = []
    try:
        with closing(pypdfium2.PdfDocument(content)) as pdf:
            pages = list(_pages(pdf, warnings, unread))
    except pypdfium2.PdfiumError as error:
        if error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY):
            raise UnreadableFile("It is encrypted. Save a copy with no password.") from None
        raise UnreadableFile(_DAMAGED) from None
    if not unread and warnings and not any(pages):
        raise EmptyFile(" ".join(("It holds no text.", *warnings)))
    if not any(len(text) > (30 if number in unread else 0) for number, text in enumerate(pages, 1)):
        raise UnreadableFile(
            "Its pages hold no text, from page 1 on, so it is probably scanned. Run OCR on it first."
        )
    words = {word for text in pages for word in re.findall(r"[\w-]+", _SPLIT_WORD.sub("_", text).lower())}
    mended = (
        _SPLIT_WORD.sub(lambda found: found[1] + _hyphen(found[1], found[2], words), text) for text in pages
    )
    return Document.of_blocks((Block(text, page=n) for n, text in enumerate(mended, 1)), warnings=warnings)


def _pages(pdf: Any, warnings: list[str], unread: list[int]) -> Iterator[str]:
    pdf.init_forms()
    left_out, in_margins = Omissions(), set[tuple[str, int]]()
    for number, given in enumerate(pdf, 1):
        with closing(given):
            page = Page(given, pdf.formenv, left_out)
            text = page.sideways_text or _text(page, number, in_margins)
            if (page.pictured > 0.4 and len(text) < _STAMP_CHARS) or (
                not text and (page.pictured or page.shapes > 20)
            ):
                if (
                    HAS_OCR
                    and image.has_time()
                    and (
                        seen := image.recognize(
                            given.render(scale=image.LONGEST_SIDE / max(given.get_size())).to_pil()
                        )
                    )
                ):
                    text = seen
                    warnings.append(f"The text of page {number} was read by OCR, and may hold mistakes.")
                else:
                    unread.append(number)
                    warnings.append(f"{UNREAD_SCAN} {number} was not read.")
            if len(_UNMAPPED.findall(text)) * 20 > len(text):
                warnings.append(
                    f"A font on page {number} does not say which letters it draws, so text is missing."
                )
            yield _UNMAPPED.sub("\ufffd", text).strip()
    warnings += left_out.warnings()
    if pdf.count_attachments():
        warnings.append("The files attached to this PDF were not read.")


def _text(page: Page, number: int, in_margins: set[tuple[str, int]]) -> str:
    """Leave out a header or footer that an earlier page had in the same place, but for its page number."""
    lines, kept = lines_of(page.words, page.rules), []
    margin = _MARGIN * (page.box.top - page.box.bottom)
    outer = [line.bottom > page.box.top - margin or line.top < page.box.bottom + margin for line in lines]
    for line, is_outer in zip(lines, outer, strict=True):
        if is_outer and not all(outer):
            key = re.sub(rf"(?i)(^|page ){number}(?=$| of | ?/)", r"\1#", line.text), round(line.top)
            if key in in_margins:
                continue
            in_margins.add(key)
        kept.append(f"\n{line.text}\n" if line.is_table else line.text)
    return "\n".join(kept).strip()


def _hyphen(before: str, after: str, words: set[str]) -> str:
    """Return the hyphen at a line's end if it belongs to the word, and nothing if it only split the word."""
    left, right = before.lstrip("([\"'“"), after.rstrip(")]\"'”.,;:!?")
    whole = f"{left}-{right}".lower()
    if whole in words or (left + right).lower() in words:
        return "-" * (whole in words)
    is_code = re.search(r"[\d@/-]", left + right) or right[:1].isupper() or left[1:] != left[1:].lower()
    are_words = all(len(half) > 3 and half.lower() in words for half in (left, right))
    if is_code or _COMPOUND.fullmatch(whole):
        return "-"
    if not words.isdisjoint(_ENGLISH) and right not in _ENDINGS:
        known = _dictionary()
        are_words = (left + right).lower() not in known and all(
            len(half) > 2 and half.lower() in known for half in (left, right)
        )
    return "-" if are_words else ""


@cache
def _dictionary() -> Container[str]:
    from spellchecker import SpellChecker  # Most files split no word, and need not wait for it.

    return set(SpellChecker(language="en").word_frequency.keys())
