from typing import Any

from django.core.management.commands import migrate

from tenants.database_roles import OWNER_ALIAS, grant_to_service, owner_connection

MIGRATION_LOCK = 0x7265_6361_6C6C  # "recall"


class Command(migrate.Command):
    """Django's `migrate`, as the owner and one process at a time, followed by the service's grants."""

    def handle(self, *args: Any, **options: Any) -> None:
        with owner_connection().cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
            try:
                super().handle(*args, **{**options, "database": OWNER_ALIAS})
                if not (options["plan"] or options["check_unapplied"]):
                    grant_to_service()
            finally:
                cursor.execute("SELECT pg_advisory_unlock(%s)", [MIGRATION_LOCK])
