"""Plain text, and the decoding that every text format shares."""

import codecs
import re
from contextlib import suppress

from recall.parsers.document import Document, UnreadableFile
from recalld_core.text import storable

# The encodings that people's programs write. Left free, the library also guesses mainframe code pages.
ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "iso8859-2", "cp1251", "koi8-r", "koi8-u", "cp866", "cp1253"),
    *("cp1254", "iso8859-9", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp932", "euc-jp", "iso-2022-jp", "gb18030", "big5", "cp949"),
)
# One accent says little about a language, so Windows-1252 wins unless another is this many times as likely.
_WESTERN_ODDS = 1.6
# Web pages and e-mail name the first of each pair when they mean the second.
_SUPERSETS = {
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "shift_jis": "cp932",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "euc_kr": "cp949",
}
_OTHER_FORMATS = (b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x89PNG", b"\xff\xd8\xff", b"\x1f\x8b")
_ADVICE = "Save it as UTF-8, or name its encoding."


def parse(content: bytes, encoding: str | None = None) -> Document:
    decoded = decode(content, encoding)
    return Document(storable(decoded.text), warnings=decoded.warnings)


def read_text(content: bytes, encoding: str | None = None) -> str:
    return decode(content, encoding).text


def encoding_named(name: str) -> str:
    """Return the standard name of a text encoding, or raise a ValueError with advice for the caller."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"There is no encoding named {name!r}. Try a name such as cp1251.") from None
    return codecs.lookup(name).name


def decode(content: bytes, encoding: str | None = None, *, declared: str | None = None) -> Document:
    """Return the text without a byte-order mark, its lines ending in LF.

    The caller's `encoding` is obeyed. The one that the file `declared` is used if the bytes fit it.
    """
    if content.startswith(_OTHER_FORMATS):
        raise UnreadableFile("It is not text, but a file of another kind. Give it its own extension.")
    encoding, warnings = (encoding, _doubts(content, encoding)) if encoding else _detect(content, declared)
    try:
        text = content.decode(encoding)
    except UnicodeError:
        raise UnreadableFile(f"It is not text in the encoding {encoding}. {_ADVICE}") from None
    except (LookupError, ValueError):
        raise UnreadableFile(f"There is no encoding named {encoding!r}. Try a name such as cp1251.") from None
    return Document(re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff")), warnings=warnings)


def _doubts(content: bytes, encoding: str) -> tuple[str, ...]:
    """Warn if a file that is said to be in a legacy encoding is valid UTF-8, which is rarely by chance."""
    with suppress(LookupError, ValueError):
        if not content.decode().isascii() and not codecs.lookup(encoding).name.startswith("utf"):
            return (f"It was read as {encoding}, but looks like UTF-8. If so, name the encoding utf-8.",)
    return ()


def _detect(content: bytes, declared: str | None) -> tuple[str, tuple[str, ...]]:
    # UTF-16 and ISO-2022-JP can be valid UTF-8 too. Their NULs and escapes give them away.
    if b"\0" not in content and b"\x1b$" not in content:
        for known in filter(None, ("utf-8", declared)):
            with suppress(LookupError, ValueError):
                name = codecs.lookup(known).name
                if not name.startswith(("utf-16", "utf-32")):
                    content.decode(name := _SUPERSETS.get(name, name))
                    return name, ()
    import chardet  # most files are UTF-8, and need not wait for its models

    guesses = chardet.detect_all(
        content,
        ignore_threshold=True,
        max_bytes=len(content),
        include_encodings=ENCODINGS,
        compat_names=False,
    )
    best = max(
        guesses, key=lambda it: it["confidence"] * (_WESTERN_ODDS if it["encoding"] == "cp1252" else 1)
    )
    first = guesses[0]["encoding"] or "utf-8"
    if first.startswith("utf"):
        return first, ()
    if (name := best["encoding"] or first) == "cp1252":
        return name, ()
    name = _SUPERSETS.get(name, name)
    advice = "save the file as UTF-8, or name its encoding."
    return name, (f"Its encoding was guessed to be {name}. If the text looks wrong, {advice}",)
