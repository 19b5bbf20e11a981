"""Serve MCP over standard input and output, for a host that cannot send a header.

Each request goes to the service at RECALLD_URL, with the key in RECALLD_API_KEY.
"""

import asyncio
import re
from urllib.parse import parse_qsl

import click

from memory_project.environment import env
from memory_project.mcp.stdio import serve


@click.command("mcp")
@click.option("--url", envvar="RECALLD_URL", default="http://127.0.0.1:8000", help="The service's address.")
@click.option("--user", "user_id", metavar="ID", help="Whose memory the tools use.")
@click.option("--case", "case_id", metavar="ID", help="The case whose memory the tools use.")
@click.option("--audience", "audiences", metavar="NAME", multiple=True, help="An audience to recall from.")
@click.option("--shared", is_flag=True, help="With no user and no case, remember for every user.")
def command(
    url: str, user_id: str | None, case_id: str | None, audiences: tuple[str, ...], shared: bool
) -> None:
    if not (key := env.str("RECALLD_API_KEY", "").strip()):
        raise click.UsageError("Set RECALLD_API_KEY to a key of your tenant.")
    if not (key.isascii() and key.isprintable()):
        raise click.UsageError("RECALLD_API_KEY has a character that no key has. Copy the key again.")
    if not url.startswith(("http://", "https://")):
        raise click.UsageError("The service's address must start with http:// or https://.")
    given = {
        "user_id": user_id,
        "case_id": case_id,
        "audiences": ",".join(audiences) if audiences else None,
        "shared": "true" if shared else None,
    }
    address = {name: value for name, value in given.items() if value is not None}
    # The address may be the whole one that an HTTP host is given.
    url, _, query = url.partition("#")[0].partition("?")
    for name, value in parse_qsl(query, keep_blank_values=True):
        if address.setdefault(name, value) != value:
            raise click.UsageError(f"{name} is given twice, as {address[name]!r} and as {value!r}. Give one.")
    url = re.sub(r"(?<!/)/mcp/?$", "", url)
    asyncio.run(serve(url=url, key=key, address=address))
