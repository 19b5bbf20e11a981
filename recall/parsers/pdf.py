"""PDF files that hold text. There is no OCR."""

from contextlib import closing

import pypdfium2
from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY

from recall.parsers.document import Block, Document, UnreadableFile

_DAMAGED = "It is cut short or damaged, or it is not a PDF."
# PDFium marks where a word was hyphenated at the end of a line.
_MARKS = str.maketrans({"\r": None, "\x02": None, "\ufffe": None})


def parse(content: bytes) -> Document:
    # PDFium would repair a truncated file, and give what is left as if it were the whole.
    if content.rfind(b"%%EOF") <= content.rfind(b"endobj"):
        raise UnreadableFile(_DAMAGED)
    try:
        with closing(pypdfium2.PdfDocument(content)) as pdf:
            document = Document.of_blocks(Block(_text(page), page=n) for n, page in enumerate(pdf, 1))
    except pypdfium2.PdfiumError as error:
        if error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY):
            raise UnreadableFile("It is encrypted. Save a copy with no password.") from None
        raise UnreadableFile(_DAMAGED) from None
    if not document.text:
        raise UnreadableFile("Its pages hold no text, so it is probably scanned. Run OCR on it first.")
    return document


def _text(page: pypdfium2.PdfPage) -> str:
    with closing(page):
        text: str = page.get_textpage().get_text_range(errors="replace")
    return text.translate(_MARKS).strip()
