"""Check a tenant's ledger, and all that is stored against it."""

import json
from typing import BinaryIO

import click

from audit.api.ledger import CheckpointSerializer, VerificationSerializer
from audit.ledger import Checkpoint
from audit.verification import verify
from memory_project.cli.options import json_option, tenant_option, validated
from memory_project.cli.output import echo_json
from tenants.roles import Actor


@click.command("verify")
@click.option(
    "--checkpoint", "kept", type=click.File("rb"), help="A kept checkpoint, or the --json of an earlier run."
)
@tenant_option
@json_option
def command(actor: Actor, kept: BinaryIO | None, as_json: bool) -> None:
    found = verify(actor=actor, checkpoint=_read(kept) if kept else None)
    if as_json:
        echo_json(VerificationSerializer(found).data)
    elif found.ok and found.head:
        click.echo(
            f"The ledger is sound. Entries: {found.entries:,}; versions: {found.versions:,}; "
            f"receipts: {found.receipts:,}.\nIts head is {found.head.hash}"
        )
    if not found.ok:
        raise click.ClickException(f"Entry {found.first_bad_entry} is the first bad one. {found.reason}")


def _read(kept: BinaryIO) -> Checkpoint:
    try:
        saved = json.load(kept)
        return Checkpoint(**validated(CheckpointSerializer, **saved.get("head", saved)))
    except (AttributeError, RecursionError, TypeError, ValueError):
        raise click.ClickException(
            "That file is not a checkpoint: give a JSON object with its sequence and hash."
        ) from None
