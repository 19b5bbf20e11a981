import json
from threading import Event

import pytest
from django.core.management import call_command
from django.core.management.commands.migrate import Command as DjangosMigrate

from tenants.models import Member, Tenant
from tests.fixtures import Api, at_once, run_jobs
from tests.memory_project.cli.running import recalld
from tests.service import eventually
from tests.transfer.backups.databases import KEPT, VERSION, elsewhere, restored, sql
from transfer.backups.file import Backup

each_release = pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)


def test_a_database_of_this_release_is_kept():
    assert VERSION in [path.stem for path in KEPT], "Run `pytest tests/transfer/backups/keep_release.py`."


@each_release
def test_a_kept_database_has_rows_in_every_table(path):
    with Backup(path) as backup:
        assert backup.manifest.tables
        assert [table.name for table in backup.manifest.tables if not table.rows] == []


@each_release
def test_a_kept_database_migrates_finishes_its_work_recalls_and_verifies(path, tmp_path):
    facts = json.loads(path.with_suffix(".json").read_text())
    (checkpoint := tmp_path / "checkpoint.json").write_text(json.dumps(facts["checkpoint"]))

    with elsewhere(copy_of=restored(path)):
        api = Api(Tenant.objects.get(name="example"))
        api.headers["Authorization"] = facts["authorization"]
        run_jobs(api.tenant)

        for recall in facts["recalls"]:
            assert recall["finds"] in api.texts(**recall["request"])[0]
        assert api.add("Written after the upgrade.")["status"] == "ready"
        assert Member.objects.get(username="admin").check_password(facts["password"])
        recalld("verify", "--tenant", "example", "--checkpoint", checkpoint)


def test_no_command_touches_data_from_a_newer_release(tmp_path):
    with elsewhere(copy_of=restored(KEPT[-1])):
        sql("INSERT INTO django_migrations (app, name, applied) VALUES ('recall', '0999_later', now())")

        for command in (["serve", "--port", 0], ["worker"], ["tenant", "list"], ["backup", tmp_path / "new"]):
            refusal = recalld(*command, status=1).stderr
            assert "from a newer release of recalld: it has the migration recall.0999_later" in refusal


def test_a_second_migration_waits_until_the_first_has_ended(database, monkeypatch):
    waiting = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    begun, steps = Event(), []

    def migrate(*_, **__):
        steps.append("begins")
        if not begun.is_set():
            begun.set()
            eventually(lambda: sql(waiting), seconds=10)
        steps.append("ends")

    monkeypatch.setattr(DjangosMigrate, "handle", migrate)

    at_once(2, lambda _: call_command("migrate"))

    assert steps == ["begins", "ends", "begins", "ends"]
