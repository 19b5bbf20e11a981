"""Create, list and revoke API keys and system keys."""

import click

from memory_project.cli.options import json_option, system_option, tenant_option
from memory_project.cli.output import echo_json, echo_rows, printable
from tenants.keys import SHOWN_CHARS, create_key, revoke_key
from tenants.models import KEY_ROLES, ApiKey, Role, SystemKey
from tenants.roles import Actor
from tenants.system import create_system_key, revoke_system_key

COLUMNS = (
    "prefix",
    "name",
    "role",
    "audiences",
    "tenant_scope",
    "erasure",
    "created_at",
    "created_by",
    "last_used_at",
    "revoked_at",
    "id",
)
SYSTEM_COLUMNS = ("prefix", "name", "created_at", "last_used_at", "revoked_at", "id")

command = click.Group("key")


@command.command()
@click.argument("name", required=False)
@click.option("--role", type=click.Choice([role.value for role in KEY_ROLES]), help="The default is app.")
@click.option("--audience", "audiences", multiple=True, help="Grant an audience. May be repeated.")
@click.option("--tenant-scope", is_flag=True, help="Let an app key see every user and case at once.")
@click.option("--erasure", is_flag=True, help="Let an app key erase.")
@system_option
@tenant_option
@json_option
def create(
    actor: Actor | None,
    name: str | None,
    role: str | None,
    audiences: tuple[str, ...],
    system: bool,
    as_json: bool,
    **grants: bool,
) -> None:
    """Create a key. NAME says what it is for, and a system key needs none."""
    key: ApiKey | SystemKey
    if actor is None:
        if role or audiences or any(grants.values()):
            raise click.UsageError("A system key has no role and no grants.")
        key, secret = create_system_key(name=name or "system key")
        made = "a system key"
    elif name is None:
        raise click.UsageError("Give the key a NAME that says what it is for.")
    else:
        key, secret = create_key(actor=actor, name=name, role=role or Role.APP, audiences=audiences, **grants)
        made = f"a key with the {key.role} role"
    if as_json:
        echo_json({"id": key.id, "api_key": secret})
    else:
        click.echo(f"Created {made}. It is shown only this once:\n{secret}")


@command.command("list")
@system_option
@tenant_option
@json_option
def list_keys(actor: Actor | None, system: bool, as_json: bool) -> None:
    """List the keys, revoked ones too."""
    rows = actor.tenant.keys.values(*COLUMNS) if actor else SystemKey.objects.values(*SYSTEM_COLUMNS)
    echo_rows(list(rows.order_by("created_at")), as_json=as_json)


@command.command()
@click.argument("key")
@system_option
@tenant_option
def revoke(actor: Actor | None, system: bool, key: str) -> None:
    """Revoke a key. KEY is its name, id or prefix, or the secret itself."""
    keys: list[ApiKey | SystemKey] = [*(actor.tenant.keys.all() if actor else SystemKey.objects.all())]
    matches = [
        candidate
        for candidate in keys
        if not candidate.revoked_at
        and (key in (candidate.name, str(candidate.id)) or key[:SHOWN_CHARS] == candidate.prefix)
    ]
    if len(matches) != 1:
        count = f"{len(matches)} keys in use match" if matches else "No key in use matches"
        raise click.ClickException(f"{count}. Take its id from `recalld key list{' --system' * system}`.")
    if actor and isinstance(matches[0], ApiKey):
        revoke_key(actor=actor, key=matches[0])
    else:
        revoke_system_key(matches[0].id)
    click.echo(printable(f"Revoked {matches[0]}."))
