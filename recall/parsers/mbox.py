"""A mailbox: each message is a section, with its subject as the heading."""

import re

from recall.parsers.document import Document
from recall.parsers.eml import read_messages, with_line_feeds

_SEPARATOR = re.compile(rb"^From .*\n(?=[\w-]+:)", re.MULTILINE)
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)


def parse(content: bytes, encoding: str | None = None) -> Document:
    messages = _SEPARATOR.split(with_line_feeds(content).removeprefix(b"\xef\xbb\xbf"))
    return read_messages([_ESCAPED_FROM.sub(rb"\1", each) for each in messages if each.strip()], encoding)
