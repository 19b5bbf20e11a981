"""E-mail: who wrote to whom, the body, forwarded messages, and each attachment that can be read."""

import re
from collections.abc import Iterator
from email import message_from_bytes, policy
from itertools import pairwise
from typing import Any

from recall import parsers
from recall.parsers.document import Block, Document, Section, UnreadableFile
from recall.parsers.text import decode

_HEADERS = ("Subject", "From", "To", "Cc", "Date")
_PADDED_HEADER = re.compile(rb"(?im)^(Content-Transfer-Encoding: *\S+)[ \t]+")


def parse(content: bytes, encoding: str | None = None) -> Document:
    return read_messages([content], encoding)


def read_messages(contents: list[bytes], encoding: str | None) -> Document:
    warnings: list[str] = []
    blocks: list[Block] = []
    for content in contents:
        content = _PADDED_HEADER.sub(rb"\1", with_line_feeds(content))
        message = message_from_bytes(content.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=policy.default)
        if not any(name in message for name in (*_HEADERS, "Content-Type")):
            raise UnreadableFile("It is not an e-mail: it has no subject, sender or date.")
        blocks += _message(message, encoding, warnings)
    return Document.of_blocks(blocks, warnings=warnings)


def with_line_feeds(content: bytes) -> bytes:
    return content if b"\n" in content else content.replace(b"\r", b"\n")


def _message(message: Any, encoding: str | None, warnings: list[str]) -> Iterator[Block]:
    lines = (f"{name}: {message[name]}" for name in _HEADERS if message[name])
    yield Block("\n".join(lines), heading=str(message["Subject"] or ""))
    yield from _part(message, encoding, warnings)


def _part(part: Any, encoding: str | None, warnings: list[str]) -> Iterator[Block]:
    kind, name = part.get_content_type(), part.get_filename()
    if kind == "multipart/alternative" and part.is_multipart():
        # The last is the richest, and the one that a mail program shows. Only it can show crossed-out text.
        choices = sorted(part.get_payload(), key=lambda each: each.get_content_type() != "text/calendar")
        read = (list(_part(each, encoding, warnings)) for each in reversed(choices))
        yield from next((blocks for blocks in read if any(block.text.strip() for block in blocks)), ())
    elif part.is_multipart():
        for each in part.get_payload():
            yield from (_message if kind.startswith("message/") else _part)(each, encoding, warnings)
    else:
        try:
            document = _content(part, encoding)
        except MemoryError:
            raise
        except Exception as error:  # one bad attachment must not cost the message
            cause = (
                str(error).partition(" These can:")[0]
                if isinstance(error, UnreadableFile)
                else "It is damaged."
            )
            warnings.append(f"The part {name or kind} was not read. {cause}")
            return
        warnings += (f"In {name}: {warning}" if name else warning for warning in document.warnings)
        if name:
            yield Block(f"Attachment: {name}", heading=name)
        for section, following in pairwise((Section(0), *document.outline, Section(len(document.text)))):
            heading = f"{name} / {section.heading}" if name and section.heading and section.start else None
            yield Block(document.text[section.start : following.start].strip(), heading=heading)


def _content(part: Any, encoding: str | None) -> Document:
    if (
        str(part["Content-Transfer-Encoding"]).lower() == "quoted-printable"
        and (body := part.get_payload()).isascii()
    ):
        part.set_payload(re.sub(r"=[ \t]+(?=\r?\n)", "=", body))  # mail servers may pad a line
    content, kind, name = part.get_payload(decode=True) or b"", part.get_content_type(), part.get_filename()
    if name or kind not in ("text/plain", "text/html"):
        if part.get_content_maintype() == "text" and part.get_content_charset():
            content, encoding = (
                decode(content, encoding, declared=part.get_content_charset()).text.encode(),
                "utf-8",
            )
        return parsers.parse(content, name=name or f"part.{part.get_content_subtype()}", encoding=encoding)
    decoded = decode(content, encoding, declared=part.get_content_charset())
    if kind == "text/html":
        from recall.parsers.html import read_message

        page = read_message(decoded.text)
        return Document(page.text, warnings=decoded.warnings + page.warnings)
    if str(part.get_param("format")).lower() == "flowed":
        joint = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        return Document(decoded.text.replace(" \n", joint), warnings=decoded.warnings)
    return decoded
