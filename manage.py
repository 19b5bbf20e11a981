#!/usr/bin/env python
"""Django's management commands, on the same database that `recalld` uses."""

import os
import sys
from contextlib import nullcontext

import click
from django.core.management import execute_from_command_line

from memory_project.cli.database import open_database

WITHOUT_DATABASE = {"help", "--help", "version", "--version", "check", "startapp"}


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "memory_project.settings")
    command = sys.argv[1] if len(sys.argv) > 1 else "help"
    try:
        with nullcontext() if command in WITHOUT_DATABASE else open_database():
            execute_from_command_line(sys.argv)
    except click.ClickException as error:
        sys.exit(error.format_message())


if __name__ == "__main__":
    main()
