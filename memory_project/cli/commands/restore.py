"""Fill the database from a backup, and erase again what was erased since.

Stop the service first. It happens in one transaction, so a failure changes nothing.
"""

from pathlib import Path

import click

from memory_project.cli import bootstrap
from memory_project.cli.database import Database
from memory_project.cli.output import printable
from tenants.models import Tenant
from transfer.backups.file import Backup, read_removals
from transfer.backups.restore import Restored, is_in_use, restore

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("restore")
@click.argument("file", type=EXISTING_FILE)
@click.option("--replace", is_flag=True, help="Overwrite a database that is in use.")
@click.option("--yes", "-y", is_flag=True, help="With --replace, do not ask first.")
@click.option(
    "--erasures",
    "later_files",
    metavar="FILE",
    type=EXISTING_FILE,
    multiple=True,
    help="A later backup, or one made with --erasures-only. Its erasures are applied again.",
)
@click.option("--no-own-erasures", is_flag=True, help="Ignore the erasures of the database that is replaced.")
@click.pass_obj
def command(
    database: Database,
    file: Path,
    replace: bool,
    yes: bool,
    later_files: tuple[Path, ...],
    no_own_erasures: bool,
) -> None:
    removals = [removal for later in later_files for removal in read_removals(later)]
    with Backup(file) as backup:
        taken = f"{backup.manifest.taken_at:%Y-%m-%d %H:%M:%S} UTC"
        database.require_service_stopped()
        if is_in_use() and replace and not yes:
            click.confirm(f"Replace every tenant here with the backup of {taken}, for good?", abort=True)
        restored = restore(backup, replace=replace, removals=removals, with_own_removals=not no_own_erasures)
    bootstrap.migrate(database)  # This also restores the service's permissions and the schedules.
    click.echo(f"Restored {restored.rows:,} rows, as of {taken}.")
    _report(restored, knew_of_later=bool(later_files) or restored.over_its_own_tenants)


def _report(restored: Restored, *, knew_of_later: bool) -> None:
    done = restored.repeated
    if knew_of_later:
        counts = {name.replace("_", " "): n for name, n in vars(done).items() if isinstance(n, int)}
        click.echo(f"Applied again: {', '.join(f'{name} {count:,}' for name, count in counts.items())}.")
    else:
        click.echo("Warning: whatever was erased after the backup is back. See --erasures.", err=True)
    for erasure in done.overtaken:
        click.echo(f"Warning: the backup lacks {erasure}, which is older. Erase its subject again.", err=True)
    if embedders := sorted(set(Tenant.objects.values_list("embedder", flat=True))):
        click.echo(printable(f"Its tenants need these embedders: {', '.join(embedders)}"))
    if done.held:
        held = "; ".join(done.held)
        raise click.ClickException(
            f"It is restored, but its legal holds kept these from being erased: {held}."
        )
