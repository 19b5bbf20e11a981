"""Find what every app registers when Django starts."""

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class TenantsConfig(AppConfig):
    name = "tenants"

    def ready(self) -> None:
        """Import the modules in which apps register their jobs, export tables and parts of an erasure."""
        for module in ("tasks", "exports", "erasure"):
            autodiscover_modules(module)
