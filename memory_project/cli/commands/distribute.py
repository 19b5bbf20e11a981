"""Shard the database by tenant over the workers of a Citus cluster.

Stop the service first. It happens in one transaction, so a failure changes nothing.
"""

import click

from memory_project.cli.database import Database
from recalld_core.db import sharding
from recalld_core.db.roles import owner_connection
from recalld_core.db.schema import migration_lock


@click.command("distribute")
@click.option(
    "--shards",
    default=32,
    type=click.IntRange(1, 1024),
    help="Of each table. No more workers than this can share the load.",
)
@click.pass_obj
def command(database: Database, shards: int) -> None:
    with migration_lock():
        if not (workers := sharding.workers()):
            raise click.ClickException(
                "This database is not the coordinator of a Citus cluster with workers. On each node run "
                "CREATE EXTENSION citus, and on the coordinator SELECT citus_add_node('HOST', PORT)."
            )
        if present := sharding.shard_count(owner_connection()):
            click.echo(f"The database is distributed already, in {present} shards.")
            return
        database.require_service_stopped()
        sharding.distribute(shards=shards)
    click.echo(f"Distributed the tenants in {shards} shards over {', '.join(workers)}.")
