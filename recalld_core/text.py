"""Clean text that Postgres cannot store, by dropping NUL and turning a lone surrogate into U+FFFD."""

import re

LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def storable(text: str) -> str:
    return LONE_SURROGATE.sub("\ufffd", text.replace("\0", ""))
