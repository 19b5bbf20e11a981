"""Read an export, old conversations in CSV or JSON lines, or FFAI's Parquet file.

A tenant that does not exist yet is created, and its key is printed. Importing a file again adds nothing.
"""

# ruff: noqa: N999 - a command is named by its module, which is only ever loaded by that name

import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress

from memory_project.cli.first_run import create_tenant_with_key
from memory_project.cli.options import encoding_option, find_tenant, json_option, validated
from memory_project.cli.output import echo_json, printable
from recall.api.turns import Placing
from recall.parsers import UnreadableFile
from recall.sources.drafts import Draft
from recalld_core.errors import Problem
from tenants.keys import first_key
from tenants.models import Tenant
from tenants.roles import Actor
from transfer.chats.ffai import read_ffai
from transfer.chats.read import DateOrder, csv_records, drafts_of, jsonl_records
from transfer.chats.record import record_turns
from transfer.exports.read import import_export

PARQUET = ".parquet"
RECORDS = {
    **dict.fromkeys((".csv", ".tsv"), csv_records),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), jsonl_records),
}


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--tenant", "name", metavar="NAME", envvar="RECALLD_TENANT", help="A new name creates it.")
@click.option("--user", "user_id", metavar="ID", help="For turns that name no user.")
@click.option("--case", "case_id", metavar="ID", help="For turns that name no case.")
@click.option("--collection", metavar="NAME", help="For turns that name no collection.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read a date like 01/02/2026.")
@encoding_option
@json_option
def command(
    file: Path,
    name: str | None,
    date_order: DateOrder | None,
    encoding: str | None,
    as_json: bool,
    **placing: str | None,
) -> None:
    given = validated(Placing, **placing)
    if name is None and Tenant.objects.exists():
        name = find_tenant(None).name
    try:
        if _is_export(file):
            if given:
                raise click.UsageError(
                    "An export is imported whole: leave out --user, --case and --collection."
                )
            _import_export(file, name=name, as_json=as_json)
        else:
            drafts = _drafts(file, placing=given, date_order=date_order, encoding=encoding)
            _import_turns(drafts, name=name, as_json=as_json)
    except (Problem, UnreadableFile) as fault:
        raise click.ClickException(printable(f"{file}: {fault}")) from None


def _is_export(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(4) == b"PK\x03\x04" or file.suffix.lower() == ".zip"


def _drafts(
    file: Path, *, placing: dict[str, str], date_order: DateOrder | None, encoding: str | None
) -> dict[int, Draft]:
    suffix = file.suffix.lower()
    if suffix == PARQUET:
        return read_ffai(file, placing=placing)
    if suffix not in RECORDS:
        raise UnreadableFile(
            f"This kind of file cannot be imported. These can: .zip {PARQUET} {' '.join(RECORDS)}"
        )
    if not (records := RECORDS[suffix](file.read_bytes(), encoding)):
        raise UnreadableFile("It holds no turns.")
    return drafts_of(records, placing=placing, date_order=date_order)


def _import_export(file: Path, *, name: str | None, as_json: bool) -> None:
    imported = import_export(path=file, name=name)
    tenant, rows = imported.tenant, imported.rows
    summary = (
        f"Imported {rows.get('sources', 0):,} sources into {tenant.name}. Its embedder is {tenant.embedder}."
        if rows
        else f"{tenant.name} has this export already, so nothing was added."
    )
    api_key = first_key(Actor.system(tenant)) if imported.created else None
    _report(tenant, api_key=api_key, summary=summary, details={"rows": rows}, as_json=as_json)


def _import_turns(drafts: dict[int, Draft], *, name: str | None, as_json: bool) -> None:
    if name is None or Tenant.objects.filter(name=name).exists():
        tenant, api_key = find_tenant(name), None
    else:
        tenant, api_key = create_tenant_with_key(name)
    outcomes, console = Counter[str](), Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Storing", total=len(drafts))
        for batch in record_turns(actor=Actor.system(tenant), drafts=drafts):
            outcomes += batch
            progress.advance(task, batch.total())
    counts = {each: outcomes[each] for each in ("added", "changed", "unchanged", "pending", "failed")}
    summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count) or "No turns"
    _report(tenant, api_key=api_key, summary=f"{summary}.", details=counts, as_json=as_json)
    if counts["pending"]:
        click.echo("The embedder failed. The pending turns are stored; a worker will index them.", err=True)
    if counts["pending"] or counts["failed"]:
        sys.exit(1)


def _report(
    tenant: Tenant, *, api_key: str | None, summary: str, details: dict[str, Any], as_json: bool
) -> None:
    if as_json:
        echo_json({"tenant_id": tenant.id, "api_key": api_key, **details})
        return
    click.echo(printable(summary))
    if api_key:
        click.echo(f"Created the tenant {tenant.name}. Its key is shown only this once:\n{api_key}")
