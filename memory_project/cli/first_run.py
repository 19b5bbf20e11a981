"""Create a new installation's first tenant, owner and key, and write the message that announces them."""

from dataclasses import dataclass

import click

from console import demo
from console.demo.building import USERNAMES, ensure_demo
from recalld_core.db.checks import check_database_roles
from tenants.keys import first_key
from tenants.members import add_member
from tenants.models import Member, Role, Tenant
from tenants.roles import Actor
from tenants.tenants import create_tenant

TENANT = "default"
USERNAME = "admin"


@dataclass(frozen=True)
class Credentials:
    password: str | None
    api_key: str


def create_tenant_with_key(name: str) -> tuple[Tenant, str]:
    tenant = create_tenant(name=name)
    return tenant, first_key(Actor.system(tenant))


def prepare(*, url: str, with_demo: bool) -> tuple[str, str]:
    """Set up whatever is missing, and return the announcements of the demo and of the first credentials."""
    check_database_roles()
    of_demo = demo_welcome(set_up_demo(), url=url) if with_demo else ""
    credentials = set_up_if_new()
    return of_demo, welcome(credentials, url=url) if credentials else ""


def set_up_if_new() -> Credentials | None:
    real_tenants = Tenant.objects.exclude(name__startswith=demo.TENANT)
    if real_tenants.exists() or Member.objects.exclude(username__in=USERNAMES.values()).exists():
        return None
    tenant, api_key = create_tenant_with_key(TENANT)
    _, password = add_member(
        actor=Actor.system(tenant), username=USERNAME, role=Role.OWNER, instance_admin=True
    )
    return Credentials(password=password, api_key=api_key)


def welcome(credentials: Credentials, *, url: str) -> str:
    headers = f"-H 'Authorization: Bearer {credentials.api_key}' -H 'Content-Type: application/json'"
    return f"""
Keep the password and the key: they are shown only this once.

  Tenant    {TENANT}
  Sign in   {url}/admin/
  Username  {USERNAME}
  Password  {credentials.password}
  API key   {credentials.api_key}

Store a note, then find it in other words:

  curl {url}/v1/sources {headers} -d '{{"text": "Refunds are paid within 14 days of a return."}}'
  curl {url}/v1/recall {headers} -d '{{"query": "When do I get my money back?"}}'
"""


def set_up_demo() -> dict[str, str]:
    click.echo("Preparing the demo. The first time, that takes about half a minute.", err=True)
    return ensure_demo()


def demo_welcome(passwords: dict[str, str], *, url: str) -> str:
    accounts = "\n".join(f"  {username:14} {password}" for username, password in passwords.items())
    return f"""
The tenant {demo.TENANT} is a demo: its company, its people and its history are made up.
Sign in at {url}/admin/ as one of these. Each start with --demo gives them new passwords.

{accounts}
"""
