"""Manage the people who sign in."""

import click
from django.db.models import F

from console.signin import second_factor
from memory_project.cli.options import json_option, tenant_option
from memory_project.cli.output import echo_json, echo_rows, printable
from tenants.members import add_member, get_member, notice_of_keys, remove_member, reset_password
from tenants.models import MEMBER_ROLES, Role
from tenants.roles import Actor

command = click.Group("member")


@command.command()
@click.argument("username")
@click.option("--role", type=click.Choice([role.value for role in MEMBER_ROLES]), default=Role.OPERATOR.value)
@click.option("--instance-admin", is_flag=True, help="Also let them manage every tenant, at /admin/system/.")
@tenant_option
@json_option
def create(actor: Actor, username: str, role: str, instance_admin: bool, as_json: bool) -> None:
    """Give someone a role in the tenant, or change theirs."""
    member, password = add_member(actor=actor, username=username, role=role, instance_admin=instance_admin)
    _warn_of_keys(actor, username)
    if as_json:
        echo_json({"id": member.id, "username": member.username, "password": password})
        return
    click.echo(f"{username} is now an {role} of {actor.tenant}.")
    if password:
        click.echo(f"Their password is shown only this once:\n{password}")


@command.command("list")
@tenant_option
@json_option
def list_members(actor: Actor, as_json: bool) -> None:
    """List the tenant's members."""
    rows = actor.tenant.memberships.annotate(
        username=F("member__username"),
        instance_admin=F("member__is_superuser"),
        last_login=F("member__last_login"),
    ).values("username", "role", "instance_admin", "last_login")
    echo_rows(list(rows.order_by("username")), as_json=as_json)


@command.command()
@click.argument("username")
@tenant_option
def revoke(actor: Actor, username: str) -> None:
    """Take away someone's role in the tenant, with their invitations and the owner keys that they made."""
    remove_member(actor=actor, username=username)
    click.echo(f"{username} is no longer a member of {actor.tenant}.")
    _warn_of_keys(actor, username)


def _warn_of_keys(actor: Actor, username: str) -> None:
    if notice := notice_of_keys(tenant=actor.tenant, username=username):
        click.echo(printable(notice), err=True)


@command.command("reset-password")
@click.argument("username")
def reset(username: str) -> None:
    """Give someone a new password, which also signs them out."""
    click.echo(f"The new password is shown only this once:\n{reset_password(username=username)}")


@command.command("reset-second-factor")
@click.argument("username")
def reset_second_factor(username: str) -> None:
    """Turn off the second factor of someone who has lost their phone and their recovery codes."""
    second_factor.turn_off(get_member(username))
    click.echo(f"{username} now has no second factor, and can set up a new one.")
