"""Writes the export that later releases must open: `pytest tests/transfer/keep_export.py`.

Run it for a new format version. Once a version is released, its file is never written again.
"""

from pathlib import Path

from tenants.tenants import create_tenant
from tests.fixtures import Api
from tests.memory_project.cli.running import recalld
from tests.transfer import memories
from transfer.exports.file import VERSION


def test_keep_an_export(database):
    path = Path(__file__).parent / "exports" / f"version-{VERSION}.zip"
    memories.build(Api(create_tenant(name="example")))

    recalld("export", path, "--tenant", "example")

    assert path.stat().st_size < 200_000
