"""Check the installation, and say how to fix what is wrong.

It exits with status 1 if it finds an error. It never migrates.
"""

import importlib
import os
from collections.abc import Iterator
from dataclasses import asdict

import click
import psycopg
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError

from memory_project.cli import bootstrap
from memory_project.cli.database import OWNER_URL, SERVICE_URL
from memory_project.cli.doctor import Finding, error
from memory_project.cli.output import echo_json, printable
from memory_project.environment import data_dir

COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command("doctor")
@click.option("--strict", is_flag=True, help="Exit with status 1 on a warning too.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(strict: bool, as_json: bool) -> None:
    findings = list(_findings())
    if as_json:
        echo_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            level = click.style(f"{finding.level:8}", fg=COLOURS[finding.level])
            click.echo(f"{level}{finding.check:13}{printable(finding.detail)}")
            if finding.fix:
                click.echo(f"{'':21}Fix: {printable(finding.fix)}")
    if any(finding.level == "error" or (strict and finding.level == "warning") for finding in findings):
        raise SystemExit(1)


def _findings() -> Iterator[Finding]:
    """Yield every check's findings.

    The database is opened here, since a failure to open it is a finding too.
    """
    outside = os.environ.get(SERVICE_URL) or os.environ.get(OWNER_URL)
    if not outside and not (data_dir() / "postgres").exists():
        fix = f"Set RECALLD_DATA_DIR or {SERVICE_URL} as the service has it, or run `recalld serve`."
        yield error("database", f"There is none in {data_dir()}.", fix=fix)
        return
    try:
        with bootstrap.django_on_database(with_owner=True) as database:
            yield from importlib.import_module("memory_project.cli.doctor.everything").findings(database)
    except ImproperlyConfigured as mistake:
        yield error("settings", str(mistake), fix="Correct it in the environment, or in .env.")
    except (click.ClickException, OSError, DatabaseError, psycopg.Error) as failure:
        fix = (
            f"Check that Postgres is running, and what is in {SERVICE_URL} and {OWNER_URL}."
            if outside
            else f"Check the free space and the permissions of {data_dir()}, and read postgres.log there."
        )
        yield error("database", str(failure), fix=fix)
