"""Find the damaged indexes of large scopes, and build them again.

The service can keep running. A scope is searched exactly, and so more slowly, until its new index is built.
"""

import time

import click

from recall.indexing.ann import indexes, maintenance

WAIT_SECONDS = 1


@click.command("reindex")
@click.option("--all", "everything", is_flag=True, help="Rebuild the sound indexes too.")
def command(everything: bool) -> None:
    def rebuild() -> None:
        names = {name for name, fault in indexes.examine().items() if fault or everything}
        indexes.discard(names)
        indexes.bring_in_line()
        click.echo(f"Rebuilt {', '.join(sorted(names))}." if names else "No index needed rebuilding.")

    if not maintenance.unless_another_is(rebuild, lock=maintenance.INDEX_LOCK):
        click.echo("Waiting for a worker to finish its own work on the indexes...", err=True)
        # A statement that waited for the lock would hold a snapshot, and the worker's build waits for those.
        while not maintenance.unless_another_is(rebuild, lock=maintenance.INDEX_LOCK):
            time.sleep(WAIT_SECONDS)
