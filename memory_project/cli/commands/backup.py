"""Write the whole database to one file, while the service runs."""

from pathlib import Path

import click

from memory_project.cli.output import printable, written_whole
from recalld_core.errors import Invalid
from transfer.backups.dump import take_backup, take_removals
from transfer.backups.file import read_removals
from transfer.backups.removals import Removal


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Overwrite FILE, once the new one is whole.")
@click.option(
    "--erasures-only", is_flag=True, help="Only the small list of what was erased, for `restore --erasures`."
)
def command(file: Path, replace: bool, erasures_only: bool) -> None:
    if file.exists() and not replace:
        raise click.ClickException(printable(f"{file} exists. To overwrite it, add --replace."))
    with written_whole(file) as output:
        manifest = take_removals(output, keeping=_listed_in(file)) if erasures_only else take_backup(output)
    rows = sum(table.rows for table in manifest.tables)
    what = "the erasures" if erasures_only else f"{rows:,} rows of {len(manifest.tables)} tables"
    click.echo(printable(f"Wrote {what}, as of {manifest.taken_at:%Y-%m-%d %H:%M:%S} UTC, to {file}."))


def _listed_in(file: Path) -> list[Removal]:
    try:
        return read_removals(file)
    except Invalid:  # No list has been written yet.
        return []
