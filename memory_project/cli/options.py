"""Define and validate the options that several commands share."""

from typing import Any

import click
from click.core import ParameterSource
from rest_framework.exceptions import ValidationError
from rest_framework.serializers import Serializer

from recall.parsers.text import encoding_named
from recalld_core.api.problems import validation_problem
from tenants.models import Tenant
from tenants.roles import Actor

NAMES_SHOWN = 10


def find_tenant(name: str | None) -> Tenant:
    """Return the tenant with this name. If no name is given, return the installation's only tenant."""
    tenants = Tenant.objects.order_by("name")
    found = list((tenants if name is None else tenants.filter(name=name))[:2])
    if len(found) == 1:
        return found[0]
    names = list(tenants.values_list("name", flat=True)[: NAMES_SHOWN + 1])
    if not names:
        raise click.ClickException("There is no tenant yet. Run `recalld tenant create NAME`.")
    choices = ", ".join(names[:NAMES_SHOWN]) + (", ..." if len(names) > NAMES_SHOWN else "")
    fault = "Name a tenant with --tenant." if name is None else f"There is no tenant named {name!r}."
    raise click.ClickException(f"{fault} The tenants are: {choices}")


def _system_actor(context: click.Context, _option: click.Parameter, name: str | None) -> Actor | None:
    if context.params.get("system"):
        if context.get_parameter_source("actor") is ParameterSource.COMMANDLINE:
            raise click.UsageError("A system key belongs to no tenant. Leave out --tenant.")
        return None
    return Actor.system(find_tenant(name))


tenant_option = click.option(
    "--tenant",
    "actor",
    metavar="NAME",
    envvar="RECALLD_TENANT",
    callback=_system_actor,
    help="Needed when there is more than one.",
)
"""This option passes the command an `actor`, whose `tenant` is the chosen tenant."""

system_option = click.option(
    "--system", is_flag=True, is_eager=True, help="A system key, which manages tenants and reads no memory."
)
"""With this option, `tenant_option` passes None as the `actor`."""

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def validated(shape: type[Serializer[Any]], **given: object) -> dict[str, Any]:
    """Validate a command's arguments with the API's serializer. A value of None counts as left out."""
    serializer = shape(data={name: value for name, value in given.items() if value is not None})
    try:
        serializer.is_valid(raise_exception=True)
    except ValidationError as error:
        raise validation_problem(error) from None
    return dict(serializer.validated_data)


def _known_encoding(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    try:
        return None if name is None else encoding_named(name)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    callback=_known_encoding,
    help="The encoding of text files, such as cp1251. By default it is detected.",
)
