import json
import os
import subprocess
import sys
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import connections
from django.test import override_settings
from django.utils import timezone
from django_q.models import Schedule

from memory_project import schedules
from memory_project.cli.doctor import risks, schema, work
from tenants.models import Tenant
from tests.memory_project.cli.running import recalld


def as_owner(statement):
    with connections["owner"].cursor() as cursor:
        cursor.execute(statement)


@contextmanager
def broken(statement, *, mended_by):
    as_owner(statement)
    try:
        yield
    finally:
        as_owner(mended_by)


def faults(findings):
    found = [finding for finding in findings if finding.level != "ok"]
    assert all(finding.fix for finding in found)
    return found


@pytest.fixture(autouse=True)
def installed(database):
    schedules.install()


@pytest.fixture
def one_embedder(monkeypatch):
    """Other tests leave tenants whose embedders have gone."""
    monkeypatch.setattr(Tenant, "objects", Tenant.objects.none())


def test_doctor_passes_a_sound_installation_and_fails_one_with_no_worker(one_embedder):
    Schedule.objects.update(next_run=timezone.now())
    passed = {line.split()[1] for line in recalld("doctor").stdout.splitlines() if line.startswith("ok")}
    assert passed >= {
        "database",
        "postgres",
        "migrations",
        "roles",
        "policies",
        "embedder",
        "schedules",
        "worker",
    }

    Schedule.objects.update(next_run=timezone.now() - timedelta(minutes=10))
    assert "Fix: Start `recalld serve` or `recalld worker`" in recalld("doctor", status=1).stdout
    Schedule.objects.all().delete()
    assert len(faults(work.schedules())) == len(schedules.ROUTINES)


def test_doctor_makes_no_database_where_there_is_none(tmp_path, monkeypatch):
    monkeypatch.setenv("RECALLD_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("DATABASE_URL", "")
    monkeypatch.setenv("RECALLD_OWNER_DATABASE_URL", "")
    assert "Fix: Set RECALLD_DATA_DIR" in recalld("doctor", status=1).stdout
    assert not list(tmp_path.iterdir())

    monkeypatch.setenv("DATABASE_URL", f"postgresql://someone:secret@/recalld?host={tmp_path}")
    output = recalld("doctor", status=1).stdout
    assert "Fix: Check that Postgres is running" in output
    assert "secret" not in output


@pytest.mark.parametrize("name", ["RECALLD_WEB_THREADS", "RECALLD_VECTOR_INDEX"])
def test_doctor_names_a_setting_that_cannot_be_read(name):
    command = [sys.executable, "-c", "from memory_project.cli import main; main()", "doctor", "--json"]
    done = subprocess.run(command, env={**os.environ, name: "many"}, capture_output=True, check=False)

    [finding] = json.loads(done.stdout)
    assert (done.returncode, finding["check"], finding["detail"].split()[0]) == (1, "settings", name)


def test_the_fixes_that_doctor_prints_mend_a_loosened_policy():
    as_owner("ALTER POLICY one_tenant ON recall_version USING (true)")

    for finding in (found := faults(schema.policies())):
        as_owner(finding.fix.removeprefix("Run: "))

    assert len(found) == 2
    assert not faults(schema.policies())


def test_doctor_finds_a_table_whose_policy_is_switched_off():
    switch = "ALTER TABLE recall_version {} ROW LEVEL SECURITY"
    with broken(switch.format("DISABLE"), mended_by=switch.format("ENABLE")):
        [finding] = faults([schema.roles()])

    assert "recall_version" in finding.detail


def test_doctor_finds_data_from_a_newer_release():
    with broken(
        "INSERT INTO django_migrations (app, name, applied) VALUES ('recall', '9999_later', now())",
        mended_by="DELETE FROM django_migrations WHERE name = '9999_later'",
    ):
        assert "newer release" in faults([schema.migrations()])[0].detail


def test_doctor_names_an_embedder_that_cannot_work(one_embedder, tmp_path):
    with override_settings(EMBEDDER=f"local/{tmp_path}"):
        [finding] = faults(work.embedders())

    assert str(tmp_path) in finding.detail


@pytest.mark.parametrize(
    ("url", "proxies", "count"),
    [
        ("https://memory.example.com", ["127.0.0.1"], 0),
        ("https://memory.example.com", [], 1),
        ("https://memory.example.com", ["*"], 1),
        ("http://memory.example.com", [], 2),
    ],
)
def test_doctor_warns_of_a_proxy_that_is_half_set_up(url, proxies, count):
    with override_settings(PUBLIC_URL=url, TRUSTED_PROXIES=proxies):
        assert len([fault for fault in faults(risks.findings()) if "RECALLD_" in fault.fix]) == count
