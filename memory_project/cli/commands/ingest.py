"""Store files and folders of text and Markdown.

A file's id is its path from the folder that was given, so running this again stores only what has changed.
It goes on past a bad file, names it, and then exits with status 1.
"""

import sys
from pathlib import Path

import click
from rich.console import Console
from rich.progress import track

from memory_project.cli.folders import Listing, list_files
from memory_project.cli.ingestion import Ingestion, is_supported
from memory_project.cli.options import json_option, tenant_option, validated
from memory_project.cli.output import echo_json, printable
from recall.actions.sync import sync
from recall.api.source_shapes import SourceChangeSerializer
from recall.drafts import DEFAULT_COLLECTION
from recall.parsers.text import SUFFIXES
from tenants.roles import Actor

OUTCOMES = (
    "added",
    "changed",
    "unchanged",
    "withdrawn",
    "blocked",
    "pending",
    "empty",
    "unsupported",
    "failed",
)


@click.command("ingest")
@click.argument("paths", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@click.option("--collection", default=DEFAULT_COLLECTION, metavar="NAME", help="The collection to store in.")
@click.option(
    "--prune", is_flag=True, help="Withdraw the collection's documents that are not among the files."
)
@click.option("--pin", is_flag=True, help="Never archive these for want of use.")
@tenant_option
@json_option
def command(
    actor: Actor, paths: tuple[Path, ...], collection: str, prune: bool, pin: bool, as_json: bool
) -> None:
    validated(SourceChangeSerializer, collection=collection)
    listing = list_files(paths)
    wanted = [file for file in listing.files if file.named or is_supported(file)]
    if not wanted and not listing.unlisted:
        raise click.ClickException(f"Found no file that can be read. These can: {' '.join(sorted(SUFFIXES))}")

    ingestion = Ingestion(actor=actor, collection=collection, pin=pin)
    ingestion.outcomes["unsupported"] = len(listing.files) - len(wanted)
    for error in listing.unlisted:
        ingestion.fail(Path(error.filename), f"{error.strerror}.")
    console = Console(stderr=True)
    for file in track(wanted, "Storing", console=console, transient=True, disable=not console.is_terminal):
        ingestion.add(file)
    ingestion.flush()
    if prune:
        ingestion.outcomes["withdrawn"] = _prune(listing, actor=actor, collection=collection)

    counts = {outcome: ingestion.outcomes[outcome] for outcome in OUTCOMES}
    if as_json:
        echo_json(counts)
    else:
        click.echo(", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count) + ".")
    if ingestion.embedder_error:
        raise click.ClickException(
            f"{ingestion.embedder_error} The pending files are stored; a worker will index them."
        )
    if counts["failed"]:
        sys.exit(1)


def _prune(listing: Listing, *, actor: Actor, collection: str) -> int:
    if listing.unlisted:
        click.echo("Nothing was pruned, since not every path could be listed.", err=True)
        return 0
    # Every file that is there keeps its source, whether or not it could be read. Only the ids matter here.
    manifest = {file.external_id: "" for file in listing.files}
    withdrawn = sync(actor=actor, collection=collection, manifest=manifest, prune=True).withdrawn
    for external_id in withdrawn:
        click.echo(printable(f"Withdrew {external_id}"), err=True)
    return len(withdrawn)
