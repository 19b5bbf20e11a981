"""Create, list and revoke API keys."""

import click

from memory_project.cli.options import json_option, tenant_option
from memory_project.cli.output import echo_json, echo_rows, printable
from tenants.keys import SHOWN_CHARS, create_key, revoke_key
from tenants.models import KEY_ROLES, Role
from tenants.roles import Actor

COLUMNS = (
    "prefix",
    "name",
    "role",
    "audiences",
    "tenant_scope",
    "erasure",
    "last_used_at",
    "revoked_at",
    "id",
)

command = click.Group("key")


@command.command()
@click.argument("name")
@click.option("--role", type=click.Choice([role.value for role in KEY_ROLES]), default=Role.APP.value)
@click.option("--audience", "audiences", multiple=True, help="Grant an audience. May be repeated.")
@click.option("--tenant-scope", is_flag=True, help="Let an app key see every user and case at once.")
@click.option("--erasure", is_flag=True, help="Let an app key erase.")
@tenant_option
@json_option
def create(
    actor: Actor,
    name: str,
    role: str,
    audiences: tuple[str, ...],
    tenant_scope: bool,
    erasure: bool,
    as_json: bool,
) -> None:
    """Create a key. NAME says what it is for."""
    key, secret = create_key(
        actor=actor, name=name, role=role, audiences=audiences, tenant_scope=tenant_scope, erasure=erasure
    )
    if as_json:
        echo_json({"id": key.id, "api_key": secret})
    else:
        click.echo(f"Created a key with the {role} role. It is shown only this once:\n{secret}")


@command.command("list")
@tenant_option
@json_option
def list_keys(actor: Actor, as_json: bool) -> None:
    """List the keys, revoked ones too."""
    echo_rows(list(actor.tenant.keys.order_by("created_at").values(*COLUMNS)), as_json=as_json)


@command.command()
@click.argument("key")
@tenant_option
def revoke(actor: Actor, key: str) -> None:
    """Revoke a key. KEY is its name, id or prefix, or the secret itself."""
    matches = [
        candidate
        for candidate in actor.tenant.keys.filter(revoked_at=None)
        if key in (candidate.name, str(candidate.id)) or key[:SHOWN_CHARS] == candidate.prefix
    ]
    if len(matches) != 1:
        count = f"{len(matches)} keys in use match" if matches else "No key in use matches"
        raise click.ClickException(f"{count}. Take its id from `recalld key list`.")
    revoke_key(actor=actor, key=matches[0])
    click.echo(printable(f"Revoked {matches[0]}."))
