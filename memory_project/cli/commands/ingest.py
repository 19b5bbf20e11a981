"""Store files and folders: text, Markdown, HTML, PDF, Word, PowerPoint, Excel, CSV, JSON and e-mail.

A file's id is its path from the folder that was given, so running this again stores only what has changed.
It goes on past a bad file, names it, and then exits with status 1.
"""

import sys
from pathlib import Path

import click
from django.conf import settings
from rich.console import Console
from rich.progress import track

from memory_project.cli.folders import FoundFiles, list_files, sha256_of
from memory_project.cli.ingestion import Ingestion, is_supported
from memory_project.cli.options import encoding_option, json_option, tenant_option, validated
from memory_project.cli.output import echo_json, printable
from recall.api.source_formats import SourceChangeSerializer
from recall.models.sources import DEFAULT_COLLECTION
from recall.parsers import SUFFIXES
from recall.parsers.child import Reader
from recall.sources.sync import sync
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
    "skipped",
    "failed",
)
LINK = "This link leads out of its folder or to a hidden file, so it was not read. --follow-links reads it."


@click.command("ingest")
@click.argument("paths", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@click.option("--collection", default=DEFAULT_COLLECTION, metavar="NAME", help="The collection to store in.")
@click.option(
    "--prune", is_flag=True, help="Withdraw the collection's documents that are not among the files."
)
@click.option("--force", is_flag=True, help="Prune even if that leaves under half of the collection.")
@click.option("--replace", is_flag=True, help="Let a file replace another folder's document of the same id.")
@click.option(
    "--follow-links", is_flag=True, help="Read links that lead out of the folder or to hidden files."
)
@click.option("--pin", is_flag=True, help="Never archive these for want of use.")
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@encoding_option
@tenant_option
@json_option
def command(
    actor: Actor,
    paths: tuple[Path, ...],
    collection: str,
    prune: bool,
    force: bool,
    replace: bool,
    follow_links: bool,
    pin: bool,
    dry_run: bool,
    encoding: str | None,
    as_json: bool,
) -> None:
    validated(SourceChangeSerializer, collection=collection)
    listing = list_files(paths, follow_links=follow_links)
    found = [*listing.files, *listing.refused_links]
    if not any(file.named or is_supported(file) for file in found) and not listing.unlisted:
        raise click.ClickException(f"Found no file that can be read. These can: {' '.join(SUFFIXES)}")

    # A file that exists keeps its source, even if the file cannot be read.
    # If two files have the same id, the first is used.
    manifest = {
        file.external_id: sha256_of(file.path) if is_supported(file) else ""
        for file in reversed(listing.files)
    }
    if prune and not force and not listing.unlisted:
        # This raises before anything is stored: later, a wrong folder's files would count as kept.
        sync(actor=actor, collection=collection, manifest=manifest, prune=True, dry_run=True)
    with Reader(settings.LIMITS) as reader:
        ingestion = Ingestion(
            actor=actor,
            collection=collection,
            manifest=manifest,
            pin=pin,
            replace=replace,
            dry_run=dry_run,
            encoding=encoding,
            reader=reader,
        )
        _store(listing, ingestion)
    if prune:
        ingestion.outcomes["withdrawn"] = _prune(listing, ingestion)

    counts = {outcome: ingestion.outcomes[outcome] for outcome in OUTCOMES}
    if as_json:
        echo_json({**counts, "warnings": ingestion.warnings})
    else:
        summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count)
        click.echo(f"{summary}. This was a dry run: nothing was changed." if dry_run else f"{summary}.")
    if ingestion.embedder_error:
        raise click.ClickException(
            f"{ingestion.embedder_error} The pending files are stored; a worker will index them."
        )
    if counts["failed"]:
        sys.exit(1)


def _store(listing: FoundFiles, ingestion: Ingestion) -> None:
    for error in listing.unlisted:
        ingestion.fail(Path(error.filename), f"{error.strerror}.")
    for link in listing.refused_links:
        ingestion.note("failed" if link.named else "skipped", link.path, LINK)
    console = Console(stderr=True)
    files = track(listing.files, "Storing", console=console, transient=True, disable=not console.is_terminal)
    for file in files:
        if file.named or is_supported(file):
            ingestion.add(file)
        else:  # This is not a failure. Otherwise a folder with a logo in it would fail every night.
            ingestion.note("unsupported", file.path, "This kind of file cannot be read, so it was skipped.")
    ingestion.flush()


def _prune(listing: FoundFiles, ingestion: Ingestion) -> int:
    if listing.unlisted:
        click.echo("Nothing was pruned, since not every path could be listed.", err=True)
        return 0
    if ingestion.clashed:
        click.echo("Nothing was pruned, since the collection holds another folder's documents.", err=True)
        return 0
    dry_run = ingestion.dry_run
    withdrawn = sync(
        actor=ingestion.actor,
        collection=ingestion.collection,
        manifest={**dict.fromkeys(ingestion.ids_to_keep(), ""), **ingestion.manifest},
        prune=True,
        force=True,  # The size of the prune was checked before the files were stored.
        dry_run=dry_run,
    ).withdrawn
    for external_id in withdrawn:
        click.echo(printable(f"{'Would withdraw' if dry_run else 'Withdrew'} {external_id}"), err=True)
    return len(withdrawn)
