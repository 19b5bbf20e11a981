"""Set up Django and the schema for a command, and turn the command's errors into plain messages."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager

import click
import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import OperationalError, ProgrammingError, connections
from django.db.migrations.executor import MigrationExecutor

from memory_project.cli.database import Database, open_database
from recall.embedders import EmbedderError
from recalld_core.errors import Problem


def set_up_django() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "memory_project.settings"
    django.setup()


@contextmanager
def django_on_database(*, with_owner: bool) -> Iterator[Database]:
    with open_database(with_owner=with_owner) as database:
        set_up_django()
        try:
            yield database
        finally:
            connections.close_all()


def migrate(database: Database, *, verbosity: int = 0) -> None:
    database.require_owner()
    call_command("migrate", interactive=False, verbosity=verbosity)
    # These name models, so they cannot be imported before Django is set up.
    importlib.import_module("recall.indexing.ann.indexes").discard_those_at_risk()
    importlib.import_module("memory_project.schedules").install()


def require_schema(database: Database) -> None:
    """Make sure that the schema is current.

    The embedded database is migrated, and any other raises an error.
    """
    alias = "owner" if "owner" in connections else "default"
    try:
        executor = MigrationExecutor(connections[alias])
        if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
            importlib.import_module("recalld_core.db.checks").check_data_can_be_served(connections[alias])
            return
    except ProgrammingError:  # The service's role has not been granted anything yet.
        pass
    finally:
        connections[alias].close()
    if not (database.embedded and alias == "owner"):
        raise click.ClickException("The database's schema is missing or out of date. Run `recalld migrate`.")
    migrate(database)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Report any error that the user can correct as one line instead of a traceback."""
    try:
        yield
    except Problem as problem:
        raise click.ClickException(str(problem)) from problem
    except (EmbedderError, ImproperlyConfigured, OSError) as error:
        if isinstance(error, BrokenPipeError):  # click exits quietly on a broken pipe.
            raise
        raise click.ClickException(str(error)) from error
    except UnicodeEncodeError as error:  # An argument held bytes that are not valid text.
        raise click.ClickException(f"{error.object[:80]!a} is not valid text.") from error
    except OperationalError as error:
        raise click.ClickException(f"The database failed: {str(error).splitlines()[0]}") from error
