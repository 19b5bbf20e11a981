"""Create, list, limit, clear and delete tenants."""

import click

from memory_project.cli.first_run import create_tenant_with_key
from memory_project.cli.options import find_tenant, json_option
from memory_project.cli.output import echo_json, echo_rows
from recall.sources.accept import stored_bytes
from recalld_core.db.isolation import in_tenant
from tenants.models import Tenant
from tenants.tenants import clear_tenant, delete_tenant, limit_storage

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")

command = click.Group("tenant")


@command.command()
@click.argument("name")
@json_option
def create(name: str, as_json: bool) -> None:
    """Create a tenant, with a key that has the owner role."""
    tenant, api_key = create_tenant_with_key(name)
    if as_json:
        echo_json({"tenant_id": tenant.id, "api_key": api_key})
    else:
        click.echo(f"Created the tenant {name}. Its key is shown only this once:\n{api_key}")


@command.command("list")
@json_option
def list_tenants(as_json: bool) -> None:
    """List the tenants."""
    rows = Tenant.objects.order_by("name").values("name", "id", "embedder", "created_at")
    echo_rows(list(rows), as_json=as_json)


@command.command()
@click.argument("name")
@click.option("--limit-mb", type=click.IntRange(0, 2**40), help="Give it a limit of its own; 0 is no limit.")
@click.option("--default", "reset", is_flag=True, help="Go back to RECALLD_MAX_TENANT_BYTES.")
@json_option
def storage(name: str, limit_mb: int | None, reset: bool, as_json: bool) -> None:
    """Show what a tenant stores, and change how much it may."""
    if reset and limit_mb is not None:
        raise click.UsageError("Give either --limit-mb or --default.")
    tenant = find_tenant(name)
    if reset or limit_mb is not None:
        limit_storage(tenant, to=None if limit_mb is None else limit_mb * 2**20)
    with in_tenant(tenant.id):
        row = {"stored_bytes": stored_bytes(), "limit_bytes": tenant.storage_limit or None}
    if as_json:
        echo_json(row)
    else:
        echo_rows([row], as_json=False)


@command.command()
@click.argument("name")
@yes_option
def clear(name: str, yes: bool) -> None:
    """Delete all that a tenant remembers. Its keys, members, settings and ledger stay."""
    tenant = find_tenant(name)
    if yes or click.confirm(f"Delete all that {name} remembers, for good?", abort=True):
        clear_tenant(tenant)
        click.echo(f"Cleared {name}.")


@command.command()
@click.argument("name")
@yes_option
def delete(name: str, yes: bool) -> None:
    """Delete a tenant with its memory, keys and ledger."""
    tenant = find_tenant(name)
    if yes or click.confirm(f"Delete {name} with its memory, keys and ledger, for good?", abort=True):
        delete_tenant(tenant)
        click.echo(f"Deleted {name}.")
