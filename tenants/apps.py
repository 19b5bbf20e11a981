"""Find every app's background jobs when Django starts."""

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class TenantsConfig(AppConfig):
    name = "tenants"

    def ready(self) -> None:
        """Import each app's `tasks` module, where the app registers its kinds of job and its tenant hooks."""
        autodiscover_modules("tasks")
