"""The zip archive that a Word or Excel file is."""

import io
import zipfile

from recall.parsers.document import OversizedFile, UnreadableFile

EXPANDED_BYTES = 200 * 1024 * 1024
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


def check_archive(content: bytes) -> None:
    """From its directory alone. An archive that understates its sizes meets the cap on memory instead."""
    if content.startswith(_COMPOUND_FILE):
        raise UnreadableFile(
            "It is encrypted, or in the format of Office 2003. Save it again, with no password."
        )
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile:
        raise UnreadableFile("It is cut short or damaged, or it is not what its extension says.") from None
    if size > EXPANDED_BYTES:
        raise OversizedFile(f"It expands to {size:,} bytes, and the limit is {EXPANDED_BYTES:,}.")
