"""Replace Django's `migrate` command with one that suits the two database roles."""

from typing import Any

from django.core.management.commands import migrate

from recalld_core.db.planning import fix_tenants_share
from recalld_core.db.roles import OWNER_ALIAS, grant_to_service, owner_connection
from recalld_core.db.schema import applied_migrations, migration_lock, refuse_if_newer


class Command(migrate.Command):
    """Runs the migrations as the owner, one process at a time, and then grants the service its rights."""

    def handle(self, *args: Any, **options: Any) -> None:
        with migration_lock():
            refuse_if_newer(applied_migrations(owner_connection()))
            super().handle(*args, **{**options, "database": OWNER_ALIAS})
            if not (options["plan"] or options["check_unapplied"]):
                grant_to_service()
                fix_tenants_share()
