"""Taking a backup as the command does, with a second look at the very snapshot that it reads."""

import os
from pathlib import Path

from harness.fingerprints import Fingerprints, fingerprints
from memory_project.cli.database import OWNER_URL
from recalld_core.db.roles import owner_connection
from transfer.backups.dump import snapshot, write_backup


def back_up(path: Path) -> Fingerprints:
    with snapshot() as moment, owner_connection().cursor() as cursor, path.open("wb") as file:
        cursor.execute("SELECT pg_export_snapshot()")
        [(name,)] = cursor.fetchall()
        write_backup(moment, file)
        return fingerprints(os.environ[OWNER_URL], snapshot=name)
