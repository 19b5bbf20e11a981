"""Large memories: `python -m benchmarks.large --data DIR FOLDER COMMAND`, as docs/benchmarks.md has it.

FOLDER is a data folder. The embedded sentences are kept beside it, for other folders to use.
"""

import importlib
import os
from pathlib import Path
from types import ModuleType

import click

from benchmarks.large.corpus import Bench
from harness.service import environment_for
from memory_project.cli import bootstrap

queries_option = click.option("--queries", default=200, type=click.IntRange(2, 1000))


def part(name: str) -> ModuleType:
    """They name models, so they cannot be imported before Django is set up."""
    return importlib.import_module(f"benchmarks.large.{name}")


@click.group(help=__doc__, context_settings={"show_default": True})
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path), help="The data sets.")
@click.argument("folder", type=click.Path(path_type=Path, resolve_path=True))
@click.pass_context
def main(context: click.Context, data: Path, folder: Path) -> None:
    os.environ.update(environment_for(folder))
    bootstrap.migrate(context.with_resource(bootstrap.django_on_database(with_owner=True)))
    context.obj = Bench(data=data, folder=folder)


@main.command()
@click.option("--chunks", default=0, help="Of the tenant `large`.")
@click.option("--tenants", default=0, help="Others, of 20 chunks each.")
@click.pass_obj
def load(place: Bench, chunks: int, tenants: int) -> None:
    """Fill a new folder. It always gets the tenant `small`, of 1,000 chunks."""
    part("building").fill(place, chunks=chunks, tenants=tenants)


@main.command()
@click.pass_obj
def index(place: Bench) -> None:
    """Do the worker's upkeep, and give its times and the sizes on disk."""
    part("building").keep_up()


@main.command()
@queries_option
@click.pass_obj
def agreement(place: Bench, queries: int) -> None:
    """Hold the large tenant's answers against exact search's."""
    part("agreement").measure(place, queries=queries)


@main.command()
@queries_option
@click.pass_obj
def latency(place: Bench, queries: int) -> None:
    """Time the large tenant over HTTP, with and without a filter."""
    part("latency").of_large(place, queries=queries)


@main.command()
@queries_option
@click.argument("checkout", type=click.Path(exists=True, path_type=Path, resolve_path=True))
@click.argument("other", type=click.Path(exists=True, path_type=Path, resolve_path=True))
@click.pass_obj
def against(place: Bench, queries: int, checkout: Path, other: Path) -> None:
    """Time the large tenant here, and in the OTHER folder as CHECKOUT serves it, by turns."""
    part("latency").against(place, before=checkout, folder=other, queries=queries)


@main.command()
@queries_option
@click.argument("others", nargs=-1, type=click.Path(exists=True, path_type=Path, resolve_path=True))
@click.pass_obj
def neighbours(place: Bench, queries: int, others: tuple[Path, ...]) -> None:
    """Time the small tenant here and in the OTHERS folders, by turns."""
    part("latency").of_small(place, others=others, queries=queries)


@main.command()
@queries_option
@click.pass_obj
def churn(place: Bench, queries: int) -> None:
    """In a new folder, through the API: index real sentences, replace half of them, and vacuum."""
    part("churn").measure(place, queries=queries)


if __name__ == "__main__":
    main()
