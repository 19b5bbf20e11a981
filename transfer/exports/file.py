"""Read and write the file of an export, which holds a manifest and one Parquet file for each table."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import datetime
from io import BufferedReader
from tempfile import TemporaryFile
from typing import IO, Any, cast

from recalld_core.errors import Invalid, TooLarge
from transfer.archive import MAX_MANIFEST_BYTES, ArchiveReader, ArchiveWriter

FORMAT = "recalld-export"
VERSION = 1
# The tables are compressed already, so even an export that was zipped again hardly shrinks.
MAX_EXPANSION = 20


class DamagedExport(Invalid):
    code = "damaged_export"

    def __init__(self, cause: str) -> None:
        super().__init__(f"The export is damaged, so nothing was imported: {cause}")


@dataclass(frozen=True, kw_only=True)
class ExportManifest:
    format: str = FORMAT
    format_version: int = VERSION
    id: str
    exported_at: str
    covers: str
    """An export covers a whole `tenant`, one `user` or one `case`."""
    tenant: str
    embedder: str
    policy: dict[str, Any]
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """This maps each table's name to its `rows` and its `sha256`."""


def write_export(
    file: IO[bytes], manifest: ExportManifest, tables: Mapping[str, Callable[[IO[bytes]], int]]
) -> None:
    """Write an export, and fill in `manifest.tables`. Each function writes a table and counts its rows."""
    at = datetime.fromisoformat(manifest.exported_at)
    with ArchiveWriter(file, "w") as archive:
        for name, write_table in tables.items():
            with TemporaryFile() as table:
                rows = write_table(table)
                table.seek(0)
                manifest.tables[name] = {"rows": rows, "sha256": _sha256(table)}
                table.seek(0)
                with archive.add(f"{name}.parquet", at=at) as member:
                    shutil.copyfileobj(table, member)
        archive.add_manifest(asdict(manifest), at=at)


class ExportFile(ArchiveReader):
    format, version = FORMAT, VERSION

    def check_digests(self) -> None:
        """Check every table against its digest, so that damage is found before a long import begins."""
        for name, table in self.manifest.tables.items():
            with self.open(f"{name}.parquet") as member:
                if _sha256(member) != table["sha256"]:
                    raise DamagedExport(f"{name}.parquet is not as it was written.")

    @contextmanager
    def table(self, name: str) -> Iterator[IO[bytes]]:
        """Yield a temporary copy of a table, because Parquet needs to seek and a file in a zip cannot."""
        with TemporaryFile() as copy:
            with self.open(f"{name}.parquet") as member:
                shutil.copyfileobj(member, copy)
            yield copy

    def load_manifest(self, fields: dict[str, Any]) -> None:
        manifest = self.manifest = ExportManifest(**fields)
        if not all(isinstance(text, str) for text in (manifest.id, manifest.tenant, manifest.embedder)):
            raise TypeError("The id, the tenant and the embedder must be strings.")
        if any(table.keys() != {"rows", "sha256"} for table in manifest.tables.values()):
            raise ValueError("Each table must have its rows and its digest.")

    def damaged(self, cause: str) -> Invalid:
        return DamagedExport(cause)

    def wrong_format(self) -> Invalid:
        return Invalid("It is not an export of recalld: it has no manifest.json of that format.")

    def wrong_version(self, version: object) -> Invalid:
        return Invalid(
            f"The export has format version {version!r}, and this release reads version {VERSION}. "
            "Nothing was imported.",
            code="unknown_version",
        )

    def _read_manifest(self) -> None:
        """Refuse a zip bomb before any file in the zip is read."""
        size = sum(member.file_size for member in self._zip.infolist())
        if size > (limit := MAX_EXPANSION * self.path.stat().st_size + MAX_MANIFEST_BYTES):
            raise TooLarge(f"It expands to {size:,} bytes. An export of its size holds at most {limit:,}.")
        super()._read_manifest()


def _sha256(file: IO[bytes]) -> str:
    return hashlib.file_digest(cast("BufferedReader", file), "sha256").hexdigest()
