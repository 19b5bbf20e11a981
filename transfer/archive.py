"""Read and write the container that exports and backups share: a zip file with a JSON manifest."""

import json
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any, ClassVar, Self

from recalld_core.errors import Invalid

MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 2**20
# zipfile raises RuntimeError for a file in the zip that is encrypted, or is compressed by an unknown method.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_CONTENT_ERRORS = (ValueError, TypeError, KeyError, AttributeError)


class ArchiveWriter(zipfile.ZipFile):
    def add(self, name: str, *, at: datetime | None = None) -> IO[bytes]:
        """Open a new file of any size in the zip for writing. If `at` gives a date, it is not compressed."""
        return self.open(zipfile.ZipInfo(name, at.timetuple()[:6]) if at else name, "w", force_zip64=True)

    def add_manifest(self, manifest: Mapping[str, Any], *, at: datetime | None = None) -> None:
        with self.add(MANIFEST, at=at) as member:
            member.write(json.dumps(manifest, indent=2).encode())


class ArchiveReader(ABC):
    """This base class opens an archive, and turns any damage into a refusal that a subclass words."""

    format: ClassVar[str]
    version: ClassVar[int]

    def __init__(self, path: Path) -> None:
        self.path = path

    def __enter__(self) -> Self:
        try:
            self._zip = zipfile.ZipFile(self.path)
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise self.damaged("It is cut short, or is not a zip file.") from None
        try:
            self._read_manifest()
        except BaseException:
            self._zip.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._zip.close()

    @abstractmethod
    def load_manifest(self, fields: dict[str, Any]) -> None:
        """Check and keep the fields of a manifest that has the right format and version."""

    @abstractmethod
    def damaged(self, cause: str) -> Invalid: ...

    @abstractmethod
    def wrong_format(self) -> Invalid: ...

    @abstractmethod
    def wrong_version(self, version: object) -> Invalid: ...

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """Open a file in the zip.

        Its CRC is checked as its last byte is read. Content that is not valid is reported as damage.
        """
        if name not in self._zip.namelist():
            raise self.damaged(f"{name} is missing.")
        try:
            with self._zip.open(name) as member:
                yield member
        except ZIP_ERRORS as error:
            raise self.damaged(f"{name} is not as it was written ({error}).") from None
        except _CONTENT_ERRORS:
            raise self.damaged(f"{name} is not valid, so it is not as it was written.") from None

    def _read_manifest(self) -> None:
        if MANIFEST not in self._zip.namelist():
            raise self.wrong_format()
        with self.open(MANIFEST) as member:
            fields = json.loads(member.read(MAX_MANIFEST_BYTES))
            if not isinstance(fields, dict) or fields.get("format") != self.format:
                raise self.wrong_format()
            if fields["format_version"] != self.version:
                raise self.wrong_version(fields["format_version"])
            self.load_manifest(fields)
