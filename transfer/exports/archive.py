"""The zip file of an export: a manifest, and a Parquet file for each table."""

import hashlib
import json
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import datetime
from io import BufferedReader
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, cast

from recalld_core.errors import Invalid, TooLarge

FORMAT = "recalld-export"
VERSION = 1
MANIFEST = "manifest.json"
MANIFEST_BYTES = 2**20
# The tables are compressed already, so even an export that was zipped again hardly shrinks.
MOST_EXPANSION = 20


class Damaged(Invalid):
    code = "damaged_export"

    def __init__(self, cause: str) -> None:
        super().__init__(f"The export is damaged, so nothing was imported: {cause}")


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: str = FORMAT
    format_version: int = VERSION
    id: str
    exported_at: str
    covers: str
    """`tenant`, `user` or `case`."""
    tenant: str
    embedder: str
    policy: dict[str, Any]
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each one's `rows` and `sha256`."""


class Writer:
    def __init__(self, archive: zipfile.ZipFile, manifest: Manifest) -> None:
        self._archive, self._manifest = archive, manifest

    def add(self, name: str, write: Callable[[IO[bytes]], int]) -> None:
        with TemporaryFile() as table:
            rows = write(table)
            table.seek(0)
            self._manifest.tables[name] = {"rows": rows, "sha256": _sha256(table)}
            table.seek(0)
            with self._archive.open(self._member(f"{name}.parquet"), "w", force_zip64=True) as member:
                shutil.copyfileobj(table, member)

    def finish(self) -> None:
        self._archive.writestr(self._member(MANIFEST), json.dumps(asdict(self._manifest), indent=2))

    def _member(self, name: str) -> zipfile.ZipInfo:
        return zipfile.ZipInfo(name, datetime.fromisoformat(self._manifest.exported_at).timetuple()[:6])


class Archive:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.manifest = self._read_manifest()

    def check(self) -> None:
        """Every table against its digest, before hours go into the first."""
        for name, table in self.manifest.tables.items():
            with self._open(f"{name}.parquet") as member:
                if _sha256(member) != table["sha256"]:
                    raise Damaged(f"{name}.parquet is not as it was written.")

    @contextmanager
    def table(self, name: str) -> Iterator[IO[bytes]]:
        """A copy, since Parquet is read from its end and a zip's member only from its start."""
        with TemporaryFile() as copy:
            with self._open(f"{name}.parquet") as member:
                shutil.copyfileobj(member, copy)
            yield copy

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        if name not in self._archive.namelist():
            raise Damaged(f"{name} is missing.")
        try:
            with self._archive.open(name) as member:
                yield member
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise Damaged(f"{name} cannot be read ({error}).") from None

    def _read_manifest(self) -> Manifest:
        if MANIFEST not in self._archive.namelist():
            raise Invalid(f"It is not an export of recalld: it has no {MANIFEST}.")
        with self._open(MANIFEST) as member:
            content = member.read(MANIFEST_BYTES)
        try:
            given = json.loads(content)
            if given["format"] != FORMAT:
                raise Invalid("It is not an export of recalld.")
            if (version := given["format_version"]) != VERSION:
                raise Invalid(
                    f"The export has format version {version!r}, and this release reads version {VERSION}. "
                    "Nothing was imported.",
                    code="unknown_version",
                )
            manifest = Manifest(**given)
            texts = (manifest.id, manifest.tenant, manifest.embedder)
            if all(isinstance(text, str) for text in texts) and all(
                table.keys() == {"rows", "sha256"} for table in manifest.tables.values()
            ):
                return manifest
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            pass
        raise Damaged(f"{MANIFEST} is not valid.")


@contextmanager
def writing(file: IO[bytes], manifest: Manifest) -> Iterator[Writer]:
    with zipfile.ZipFile(file, "w") as archive:
        writer = Writer(archive, manifest)
        yield writer
        writer.finish()


@contextmanager
def reading(path: Path) -> Iterator[Archive]:
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise Damaged("It is cut short, or is not a zip file.") from None
    with archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > (limit := MOST_EXPANSION * path.stat().st_size + MANIFEST_BYTES):
            raise TooLarge(f"It expands to {size:,} bytes. An export of its size holds at most {limit:,}.")
        yield Archive(archive)


def _sha256(file: IO[bytes]) -> str:
    return hashlib.file_digest(cast("BufferedReader", file), "sha256").hexdigest()
