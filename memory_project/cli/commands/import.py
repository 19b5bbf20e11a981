"""Read an export, old conversations, or the memories of another program.

It reads CSV, JSON lines, and the files of ChatGPT, Claude, mem0 and FFAI. A tenant that does not exist yet is
created, and its key is printed. Importing a file again adds nothing.
"""

# ruff: noqa: N999 - a command is named by its module, which is only ever loaded by that name

import sys
from collections import Counter
from collections.abc import Iterable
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
from transfer.chats.assistants import Selection
from transfer.chats.files import is_own_export, read_drafts
from transfer.chats.read import DateOrder
from transfer.chats.record import preview, record
from transfer.exports.file import ExportFile
from transfer.exports.read import import_export

OUTCOMES = ("added", "changed", "unchanged", "pending", "failed")


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--tenant", "name", metavar="NAME", envvar="RECALLD_TENANT", help="A new name creates it.")
@click.option("--user", "user_id", metavar="ID", help="For turns that name no user.")
@click.option("--case", "case_id", metavar="ID", help="For turns that name no case.")
@click.option("--collection", metavar="NAME", help="For turns that name no collection.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read a date like 01/02/2026.")
@click.option("--account", metavar="ID", help="The member to read from the export of a Claude team.")
@click.option("--include-do-not-remember", is_flag=True, help="Read the chats that ChatGPT marks so too.")
@click.option("--dry-run", is_flag=True, help="Check the file and count, but store nothing.")
@encoding_option
@json_option
def command(
    file: Path,
    name: str | None,
    date_order: DateOrder | None,
    account: str | None,
    include_do_not_remember: bool,
    dry_run: bool,
    encoding: str | None,
    as_json: bool,
    **placing: str | None,
) -> None:
    given = validated(Placing, **placing)
    if name is None and Tenant.objects.exists():
        name = find_tenant(None).name
    try:
        if is_own_export(file):
            if given or dry_run or account is not None:
                with ExportFile(file):  # If it is no export at all, that is the fault to report.
                    raise click.UsageError(
                        "An export is imported whole: "
                        "leave out --user, --case, --collection, --account and --dry-run."
                    )
            _import_export(file, name=name, as_json=as_json)
        else:
            drafts = read_drafts(
                file,
                placing=given,
                date_order=date_order,
                encoding=encoding,
                selection=Selection(account=account, do_not_remember=include_do_not_remember),
                tell=lambda note: click.echo(printable(f"{file}: {note}"), err=True),
            )
            (_dry_run if dry_run else _import_drafts)(drafts, name=name, as_json=as_json)
    except (Problem, UnreadableFile) as fault:
        raise click.ClickException(printable(f"{file}: {fault}")) from None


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


def _import_drafts(drafts: dict[int, Draft], *, name: str | None, as_json: bool) -> None:
    if _exists(name):
        tenant, api_key = find_tenant(name), None
    else:
        tenant, api_key = create_tenant_with_key(str(name))
    counts = _counted(record(actor=Actor.system(tenant), drafts=drafts), total=len(drafts), doing="Storing")
    summary = _summary(counts)
    _report(tenant, api_key=api_key, summary=f"{summary}.", details=counts, as_json=as_json)
    if counts["pending"]:
        click.echo("The embedder failed. What is pending is stored, and a worker will index it.", err=True)
    if counts["pending"] or counts["failed"]:
        sys.exit(1)


def _dry_run(drafts: dict[int, Draft], *, name: str | None, as_json: bool) -> None:
    tenant = find_tenant(name) if _exists(name) else None
    batches = preview(actor=Actor.system(tenant), drafts=drafts) if tenant else [Counter(added=len(drafts))]
    counts = _counted(batches, total=len(drafts), doing="Comparing")
    if as_json:
        echo_json({"tenant_id": tenant and tenant.id, "api_key": None, **counts})
    else:
        click.echo(f"Dry run, so nothing was stored: {_summary(counts)}.")


def _exists(name: str | None) -> bool:
    return name is None or Tenant.objects.filter(name=name).exists()


def _counted(batches: Iterable[Counter[str]], *, total: int, doing: str) -> dict[str, int]:
    """Add up the batches' outcomes, with a progress bar if there is a terminal."""
    outcomes, console = Counter[str](), Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(doing, total=total)
        for batch in batches:
            outcomes += batch
            progress.advance(task, batch.total())
    return {each: outcomes[each] for each in OUTCOMES}


def _summary(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count) or "0 added"


def _report(
    tenant: Tenant, *, api_key: str | None, summary: str, details: dict[str, Any], as_json: bool
) -> None:
    if as_json:
        echo_json({"tenant_id": tenant.id, "api_key": api_key, **details})
        return
    click.echo(printable(summary))
    if api_key:
        click.echo(f"Created the tenant {tenant.name}. Its key is shown only this once:\n{api_key}")
