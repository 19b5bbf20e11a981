"""Read and write the file of a backup: a manifest, the removals, and each table in Postgres's COPY format."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, Any, Self
from zipfile import ZIP_DEFLATED, is_zipfile

from recalld_core.db.schema import Migration
from recalld_core.errors import Invalid
from transfer.archive import ArchiveReader, ArchiveWriter
from transfer.backups.removals import Removal

FORMAT = "recalld-backup"
VERSION = 1
REMOVALS = "removals.jsonl"
TABLE_MEMBER = "tables/{}.tsv"
BLOCK_BYTES = 2**20


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str
    columns: list[str]
    rows: int


@dataclass(frozen=True, kw_only=True)
class BackupManifest:
    taken_at: datetime
    migrations: set[Migration]
    tables: list[Table]
    """The list is empty in a file that holds only the removals."""


class BackupWriter(ArchiveWriter):
    def __init__(self, file: IO[bytes]) -> None:
        # This is the quickest level of compression, because the running service shares the cores.
        super().__init__(file, "w", ZIP_DEFLATED, compresslevel=1)

    def table(self, name: str) -> IO[bytes]:
        return self.add(TABLE_MEMBER.format(name))

    def finish(self, manifest: BackupManifest, removals: list[Removal]) -> None:
        self.writestr(REMOVALS, "".join(f"{removal.as_json()}\n" for removal in removals))
        self.add_manifest(
            {
                "format": FORMAT,
                "format_version": VERSION,
                "taken_at": manifest.taken_at.isoformat(),
                "migrations": sorted(manifest.migrations),
                "tables": [asdict(table) for table in manifest.tables],
            }
        )


class Backup(ArchiveReader):
    format, version = FORMAT, VERSION

    def __enter__(self) -> Self:
        if not is_zipfile(self.path):  # This also covers a file that does not exist or cannot be opened.
            raise self.damaged("It is cut short, or is not a backup at all.")
        return super().__enter__()

    def removals(self) -> list[Removal]:
        with self.open(REMOVALS) as lines:
            return [Removal.of_json(line) for line in lines]

    def blocks(self, table: str) -> Iterator[bytes]:
        """Yield a table's data in blocks. Damage may be noticed only when the last block is read."""
        with self.open(TABLE_MEMBER.format(table)) as member:
            while block := member.read(BLOCK_BYTES):
                yield block

    def load_manifest(self, fields: dict[str, Any]) -> None:
        self.manifest = BackupManifest(
            taken_at=datetime.fromisoformat(fields["taken_at"]),
            migrations={(str(app), str(name)) for app, name in fields["migrations"]},
            tables=[Table(**table) for table in fields["tables"]],
        )

    def damaged(self, cause: str) -> Invalid:
        return Invalid(f"{self.path} is damaged, so nothing was changed: {cause}", code="damaged_backup")

    def wrong_format(self) -> Invalid:
        return Invalid(f"{self.path} is not a backup of recalld. An export is read by `recalld import`.")

    def wrong_version(self, version: object) -> Invalid:
        return Invalid(f"{self.path} is from a newer release of recalld. Restore it with that one.")


def read_removals(path: Path) -> list[Removal]:
    with Backup(path) as backup:
        return backup.removals()
