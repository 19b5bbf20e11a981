"""Index again the sources whose text the embedder refused, and any that wait with no job."""

import click

from memory_project.cli.options import tenant_option
from recall.indexing.backlog import retry_failed
from recall.indexing.parse import resume_pending
from tenants.roles import Actor


@click.command("retry")
@tenant_option
def command(actor: Actor) -> None:
    click.echo(f"Sources queued for the worker: {resume_pending(actor=actor) + retry_failed(actor=actor)}")
