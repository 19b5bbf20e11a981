import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import click
import psutil
import pytest

from harness.service import environment_for, postmaster
from memory_project.cli.database import open_database
from memory_project.cli.postgres.embedded import embedded_server
from memory_project.cli.postgres.provisioning import connect
from memory_project.environment import secret_key
from tests.service import eventually, has_ended


def answer(url, query):
    with connect(url) as connection:
        return connection.execute(query).fetchone()


def test_it_starts_private_and_durable_in_an_awkward_folder_with_a_broken_locale(data_dir, monkeypatch):
    monkeypatch.setenv("RECALLD_DATA_DIR", str(data_dir / ("Zoë's data, 100% & more " * 5).strip()))
    monkeypatch.setenv("LC_ALL", "xx_XX.nothing")
    monkeypatch.setenv("PGPORT", "1")
    umask = os.umask(0o077)
    try:
        with open_database():
            url = os.environ["DATABASE_URL"]
            assert answer(url, "SELECT lower('É'), '[3,4]'::halfvec <-> '[0,0]'") == ("é", 5)
            assert answer(url, "SHOW listen_addresses") == ("",)
            assert answer(url, "SHOW fsync") == answer(url, "SHOW synchronous_commit") == ("on",)
            assert answer(url, "SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = user") == (
                False,
            )
    finally:
        os.umask(umask)
    assert os.environ["DATABASE_URL"] == ""


def test_the_server_runs_until_its_last_user_leaves_even_if_that_one_is_killed(data_dir):
    stay = (
        "from memory_project.cli.database import open_database\n"
        "with open_database(): print('joined', flush=True); input()"
    )
    with ExitStack() as stack:
        with open_database() as database:
            server = postmaster(data_dir)
            joiner = subprocess.Popen(
                [sys.executable, "-c", stay],
                env=environment_for(data_dir),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            stack.enter_context(joiner)
            assert joiner.stdout.readline() == b"joined\n"

        assert answer(database.service_url, "SELECT 1") == (1,)
        joiner.kill()
    eventually(lambda: has_ended(server))


def test_racing_first_starts_share_one_server_and_a_reused_pid_does_not_block_the_next(data_dir):
    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: stack.enter_context(embedded_server(data_dir)), range(4)))
        server, pid_file = postmaster(data_dir), data_dir / "postgres" / "postmaster.pid"
        left_by_a_power_cut = pid_file.read_text()
    assert (data_dir / "postgres.log").read_text().count("ready to accept connections") == 1

    user = pid_file.parent.stat().st_uid if os.geteuid() == 0 else None
    with psutil.Popen(["cat"], stdin=subprocess.PIPE, user=user) as bystander:
        pid_file.write_text(left_by_a_power_cut.replace(str(server.pid), str(bystander.pid), 1))
        with open_database() as database:
            assert answer(database.service_url, "SELECT 1") == (1,)
        assert bystander.poll() is None


def test_data_is_never_opened_by_another_major_version(data_dir, monkeypatch):
    programs = data_dir / "bin"
    programs.mkdir()
    for name in ("postgres", "initdb", "pg_ctl"):
        (programs / name).write_text("#!/bin/sh\necho 'postgres (PostgreSQL) 19.1'")
        (programs / name).chmod(0o755)
    (data_dir / "postgres").mkdir()
    (data_dir / "postgres" / "PG_VERSION").write_text("18\n")
    monkeypatch.setenv("RECALLD_POSTGRES_BIN", str(programs))

    with (
        pytest.raises(click.ClickException, match=r"made by Postgres 18, .* holds Postgres 19"),
        open_database(),
    ):
        pass


def test_a_folder_without_postgres_is_named(data_dir, monkeypatch):
    monkeypatch.setenv("RECALLD_POSTGRES_BIN", str(data_dir))

    with pytest.raises(click.ClickException, match="RECALLD_POSTGRES_BIN is"), open_database():
        pass


def test_racing_first_starts_agree_on_a_secret_key_that_others_cannot_read(data_dir, monkeypatch):
    monkeypatch.delenv("RECALLD_SECRET_KEY", raising=False)

    with ThreadPoolExecutor(8) as pool:
        [key] = set(pool.map(lambda _: secret_key(), range(8)))

    assert len(key) >= 50
    assert [(path.name, path.stat().st_mode & 0o777) for path in data_dir.iterdir()] == [
        ("secret_key", 0o600)
    ]
