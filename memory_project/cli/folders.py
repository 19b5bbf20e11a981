"""The files that paths on a command line stand for, and the id that each gets."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

HIDDEN = (".", "~$")  # Office keeps a ~$ file beside each one that is open


@dataclass(frozen=True)
class File:
    path: Path
    external_id: str
    named: bool
    """Given by itself, not found in a folder."""


@dataclass
class Listing:
    files: list[File] = field(default_factory=list)
    unlisted: list[OSError] = field(default_factory=list)


def list_files(paths: Sequence[Path]) -> Listing:
    """A file in a folder is known by its path from there; one given by itself, by its name."""
    listing = Listing()
    for path in paths:
        if not path.is_file():  # a path that is missing may have been a folder, and is reported as one
            found = _walk(path, listing.unlisted)
            listing.files += [File(each, _id(each.relative_to(path)), named=False) for each in found]
        else:
            listing.files.append(File(path, _id(Path(path.name)), named=True))
    return listing


def _walk(root: Path, errors: list[OSError]) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root, onerror=errors.append):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith(HIDDEN))


def _id(relative: Path) -> str:
    # macOS spells an accented name with other code points than Linux and Windows do.
    return unicodedata.normalize("NFC", relative.as_posix())
