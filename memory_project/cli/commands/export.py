"""Write a tenant's whole memory to a zip of Parquet tables.

With --user or --case it holds only that one's data, for an access request.
"""

from pathlib import Path

import click

from memory_project.cli.options import json_option, tenant_option, validated
from memory_project.cli.output import echo_json, printable, written_whole
from tenants.roles import Actor
from transfer.api import ExportQuerySerializer
from transfer.exports.write import export


@click.command("export")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--user", "user_id", metavar="ID", help="Only this user's data.")
@click.option("--case", "case_id", metavar="ID", help="Only this case's data.")
@tenant_option
@json_option
def command(actor: Actor, file: Path, user_id: str | None, case_id: str | None, as_json: bool) -> None:
    subject = validated(ExportQuerySerializer, user_id=user_id, case_id=case_id)
    with written_whole(file) as output:
        manifest = export(actor=actor, file=output, **subject)
    rows = {name: table["rows"] for name, table in manifest.tables.items()}
    if as_json:
        echo_json({"file": str(file), "rows": rows})
    else:
        click.echo(
            printable(f"Wrote {rows['sources']:,} sources and {rows['receipts']:,} receipts to {file}.")
        )
