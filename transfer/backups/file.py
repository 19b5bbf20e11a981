"""The zip file of a backup: a manifest, the removals, and each table as Postgres's COPY writes it."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import IO

from recalld_core.db.schema import Migration
from recalld_core.errors import Invalid
from transfer.backups.removals import Removal

FORMAT = "recalld-backup"
VERSION = 1
MANIFEST = "manifest.json"
REMOVALS = "removals.jsonl"
BLOCK_BYTES = 2**20


class Damaged(Invalid):
    code = "damaged_backup"

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} is damaged, so nothing was changed: {cause}")


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str
    columns: list[str]
    rows: int


@dataclass(frozen=True, kw_only=True)
class Manifest:
    taken_at: datetime
    migrations: set[Migration]
    tables: list[Table]
    """Empty in a file that holds only the removals."""


class BackupWriter:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def table(self, name: str) -> IO[bytes]:
        return self._archive.open(_member(name), "w", force_zip64=True)

    def finish(self, manifest: Manifest, removals: list[Removal]) -> None:
        self._archive.writestr(REMOVALS, "".join(f"{removal.as_json()}\n" for removal in removals))
        described = {
            "format": FORMAT,
            "format_version": VERSION,
            "taken_at": manifest.taken_at.isoformat(),
            "migrations": sorted(manifest.migrations),
            "tables": [asdict(table) for table in manifest.tables],
        }
        self._archive.writestr(MANIFEST, json.dumps(described))


class Backup:
    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self._archive, self.path = archive, path
        self.manifest = self._read_manifest()

    def removals(self) -> list[Removal]:
        with self._open(REMOVALS) as lines:
            return [Removal.of_json(line) for line in lines]

    def blocks(self, table: str) -> Iterator[bytes]:
        """The checksum is tested with the last of them."""
        with self._open(_member(table)) as member:
            while block := member.read(BLOCK_BYTES):
                yield block

    def _read_manifest(self) -> Manifest:
        foreign = Invalid(f"{self.path} is not a backup of recalld. An export is read by `recalld import`.")
        if MANIFEST not in self._archive.namelist():
            raise foreign
        with self._open(MANIFEST) as member:
            given = json.loads(member.read(BLOCK_BYTES))
            if not isinstance(given, dict) or given.get("format") != FORMAT:
                raise foreign
            if given["format_version"] != VERSION:
                raise Invalid(f"{self.path} is from a newer release of recalld. Restore it with that one.")
            return Manifest(
                taken_at=datetime.fromisoformat(given["taken_at"]),
                migrations={(str(app), str(name)) for app, name in given["migrations"]},
                tables=[Table(**table) for table in given["tables"]],
            )

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        try:
            with self._archive.open(name) as member:
                yield member
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, KeyError, TypeError, ValueError):
            raise Damaged(self.path, f"{name} is missing, or is not as it was written.") from None


@contextmanager
def writing(file: IO[bytes]) -> Iterator[BackupWriter]:
    # The quickest level, since the service shares the cores.
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        yield BackupWriter(archive)


@contextmanager
def reading(path: Path) -> Iterator[Backup]:
    if not zipfile.is_zipfile(path):
        raise Damaged(path, "it is cut short, or is not a backup at all.")
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise Damaged(path, "its list of contents cannot be read.") from None
    with archive:
        yield Backup(archive, path)


def read_removals(path: Path) -> list[Removal]:
    with reading(path) as backup:
        return backup.removals()


def _member(table: str) -> str:
    return f"tables/{table}.tsv"
