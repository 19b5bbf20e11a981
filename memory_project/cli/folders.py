"""List the files under the paths on a command line, and give each file its id."""

import hashlib
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings

HIDDEN = (".", "~$")  # Office keeps a ~$ file beside each open document.


@dataclass(frozen=True)
class File:
    path: Path
    folder: Path
    """The absolute path of the folder that the file's id is relative to."""
    external_id: str
    named: bool
    """Whether the file was named on the command line rather than found in a folder."""


@dataclass
class FoundFiles:
    files: list[File] = field(default_factory=list)
    unlisted: list[OSError] = field(default_factory=list)
    refused_links: list[File] = field(default_factory=list)
    """The links that lead out of their folder, or to a hidden file."""


def list_files(paths: Sequence[Path], *, follow_links: bool = False) -> FoundFiles:
    """List the files under these paths.

    A file's id is its path within the folder, or its name if given directly.
    """
    listing = FoundFiles()
    for path in paths:
        named = path.is_file()  # A missing path may have been a folder, so it is reported as one.
        root = path.parent if named else path
        folder = Path(os.path.abspath(root))  # noqa: PTH100 - a link such as `current` stays one folder
        for each in [path] if named else _walk(root, listing.unlisted):
            file = File(each, folder, _id(each.relative_to(root)), named=named)
            (listing.files if follow_links or _is_safe(file, root) else listing.refused_links).append(file)
    return listing


def sha256_of(path: Path) -> str:
    """Return the digest of a file, or an empty string if it is too large to store or cannot be read."""
    try:
        if not path.is_file() or path.stat().st_size > settings.LIMITS.file_bytes:
            return ""
        with path.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except OSError:
        return ""


def _is_safe(file: File, root: Path) -> bool:
    """Return whether a file may be read, given that it could be a symbolic link.

    A link may lead to a visible file in its own folder. A link named on the command line may also lead
    outside the folder, but not to a hidden file, since a wildcard may have named it.
    """
    if not os.path.islink(file.path):  # noqa: PTH114 - pathlib's raises for a file that may not be read
        return True
    target, folder = Path(os.path.realpath(file.path)), Path(os.path.realpath(root))
    way = target.relative_to(os.path.commonpath([target, folder]))
    return (file.named or target.is_relative_to(folder)) and not any(
        part.startswith(HIDDEN) for part in way.parts
    )


def _walk(root: Path, errors: list[OSError]) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root, onerror=errors.append):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith(HIDDEN))


def _id(relative: Path) -> str:
    # macOS spells an accented name with other code points than Linux and Windows do.
    return unicodedata.normalize("NFC", relative.as_posix())
