"""Rewrite the OpenAPI file and the Python client's types from the code.

Nothing is written while a released route or field is broken. To break one on purpose, edit its line in
clients/released.txt, where a review will see it.
"""

import os
from importlib import import_module

import click
import django

from clients.contract import compatibility


@click.command(help=__doc__)
@click.option("--release", is_flag=True, help="Also add what is new to the record of the released interface.")
def main(release: bool) -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "memory_project.settings")
    django.setup()
    # This import comes late, because DRF reads the settings when it is imported.
    files = import_module("clients.contract.files")
    description = files.described()
    promises = compatibility.promises_of(description)
    if faults := compatibility.breaks(compatibility.from_text(files.RELEASED.read_text()), promises):
        raise click.ClickException(
            "\n".join(["This would break programs that use the released API:", *faults])
        )
    contents = files.derived(description)
    if release:
        contents[files.RELEASED] = compatibility.as_text(promises)
    for path, text in contents.items():
        path.write_text(text)
        click.echo(f"Wrote {os.path.relpath(path)}")


if __name__ == "__main__":
    main()
