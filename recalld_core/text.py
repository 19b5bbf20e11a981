"""The one rule for text that Postgres cannot store: NUL is dropped, a lone surrogate becomes U+FFFD."""

import re

LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def storable(text: str) -> str:
    return LONE_SURROGATE.sub("\ufffd", text.replace("\0", ""))
