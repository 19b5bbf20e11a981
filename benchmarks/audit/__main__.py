"""python -m benchmarks.audit FOLDER build, and then `pages` or `verify` on the same folder."""

import importlib
import json
import os
import subprocess
import time
from pathlib import Path

import click

from harness.service import RECALLD, environment_for
from memory_project.cli import bootstrap

TENANTS = {"small": (1_000, 10_000), "large": (10_000, 100_000), "long": (50_000, 0)}
"""Sources and receipts. A source is two entries of the ledger."""

tenants_argument = click.argument("names", nargs=-1, type=click.Choice(list(TENANTS)))


@click.group()
@click.argument("folder", type=click.Path(path_type=Path))
@click.pass_context
def main(context: click.Context, folder: Path) -> None:
    os.environ.update(environment_for(folder.resolve()))
    bootstrap.migrate(context.with_resource(bootstrap.django_on_database(with_owner=True)))


@main.command()
@tenants_argument
def build(names: tuple[str, ...]) -> None:
    """Fill the tenants. After an interruption it carries on."""
    tenants = importlib.import_module("benchmarks.audit.tenants")  # it names models, so not before now
    for name in names or TENANTS:
        tenants.fill(name, sources=TENANTS[name][0], receipts=TENANTS[name][1])


@main.command()
@click.option("--rounds", default=9)
def pages(rounds: int) -> None:
    """Time pages of 100 in the small tenant and the large one, by turns."""
    importlib.import_module("benchmarks.audit.pages").compare("small", "large", rounds=rounds)


@main.command()
@tenants_argument
def verify(names: tuple[str, ...]) -> None:
    """Time `recalld verify`, from the start of its process to the end."""
    for name in names or ("long", "large"):
        started = time.perf_counter()
        # The environment has named this process's database since it was opened.
        with subprocess.Popen(
            [*RECALLD, "verify", "--tenant", name, "--json"], stdout=subprocess.PIPE
        ) as run:
            assert run.stdout
            found = json.load(run.stdout)
            _, _, usage = os.wait4(run.pid, 0)
        click.echo(
            f"{name}: ok={found['ok']}, {found['entries']:,} entries, {found['receipts']:,} receipts, "
            f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MB at most"
        )


if __name__ == "__main__":
    main()
