"""Move a tenant to another embedder, while its writes and recalls go on."""

import time

import click
from rich.console import Console
from rich.progress import Progress

from memory_project.cli.options import tenant_option
from recall.embedders import get_embedder
from recall.indexing.reembed import (
    cancel_reembedding,
    checked_embedder,
    estimate_reembedding,
    reembedding_under_way,
    start_reembedding,
)
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.models import Job
from tenants.roles import Actor

POLL_SECONDS = 0.3


@click.command("reembed")
@click.argument("embedder", required=False)
@click.option("--yes", "-y", is_flag=True, help="Start without asking.")
@click.option("--dry-run", is_flag=True, help="Only print the estimate.")
@click.option("--allow-missing", is_flag=True, help="Switch even if the embedder refuses a few passages.")
@click.option("--cancel", is_flag=True, help="Call off the move that is under way.")
@tenant_option
def command(
    actor: Actor, embedder: str | None, yes: bool, dry_run: bool, allow_missing: bool, cancel: bool
) -> None:
    if embedder and cancel:
        raise click.UsageError("--cancel takes no embedder.")
    job = reembedding_under_way(actor.tenant)
    if embedder:
        _print_estimate(actor, checked_embedder(actor=actor, embedder=embedder))
        if dry_run:
            return
        if not yes:
            click.confirm("Start?", abort=True, err=True)
        job = start_reembedding(actor=actor, embedder=embedder, allow_missing=allow_missing)
    elif job is None or dry_run:
        raise click.ClickException("Name the embedder to move to." if dry_run else "No move is under way.")
    if cancel:
        cancel_reembedding(actor=actor, job_id=job.id)
        click.echo(f"Cancelled. {actor.tenant} stays on {actor.tenant.embedder}.")
        return
    _follow(job)
    if job.status == Job.Status.FAILED:
        raise click.ClickException(f"The move failed: {job.error}")
    click.echo(f"{actor.tenant} now uses {job.params['embedder']}.")
    if skipped := job.counts["rejected"]:
        click.echo(f"Passages that it refused, and that only keywords can now find: {skipped}", err=True)


def _print_estimate(actor: Actor, embedder_id: str) -> None:
    tenant, embedder = actor.tenant, get_embedder(embedder_id)
    with in_tenant(tenant.id):
        estimate = estimate_reembedding(embedder, tenant=tenant)
    place = "on this machine" if embedder_id.startswith("local/") else "sent to the provider"
    click.echo(f"{tenant.embedder} -> {embedder_id}")
    click.echo(f"{estimate.passages:,} passages, about {estimate.tokens:,} tokens, {place}.")
    if tenant.policy.threshold is not None:
        click.echo(f"Check the tenant's threshold ({tenant.policy.threshold}): each model has its own scale.")


def _follow(job: Job) -> None:
    """Show the job's progress, and run its slices too, so that it finishes even with no worker."""
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Embedding", total=1)
        told = ""
        try:
            while job.finished_at is None:
                if not jobs.run_next(tenant=job.tenant):
                    time.sleep(POLL_SECONDS)
                job.refresh_from_db()
                bar.update(task, completed=job.progress)
                if job.finished_at is None and job.error not in ("", told):
                    bar.console.print(f"Waiting. {(told := job.error)}", markup=False)
        except KeyboardInterrupt:
            raise click.ClickException(
                "The move goes on in the worker. `recalld reembed --cancel` ends it."
            ) from None
