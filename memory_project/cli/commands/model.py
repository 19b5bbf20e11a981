"""Fetch an embedder's files ahead of time."""

import click

from memory_project.environment import env
from recall.embedders import DEFAULT_EMBEDDER, EmbedderError
from recall.embedders.prefetch import prefetch


@click.group("model")
def command() -> None:
    pass


@command.command()
@click.argument("embedder", required=False)
def fetch(embedder: str | None) -> None:
    """Download what EMBEDDER needs (by default RECALLD_EMBEDDER), and print where it is kept.

    For a machine with no network, set HF_HOME or TIKTOKEN_CACHE_DIR, and copy that folder there.
    """
    try:
        path = prefetch(embedder or env.str("RECALLD_EMBEDDER", "") or DEFAULT_EMBEDDER)
    except EmbedderError as error:
        raise click.ClickException(str(error)) from None
    click.echo(path or "This embedder needs no files.")
