"""Building SQL from parts, with every value bound."""

from typing import Any

from django.db import connection

from tenants.isolation import current_tenant


class Bindings:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {"tenant": current_tenant()}

    def __call__(self, value: Any) -> str:
        """The placeholder that stands for `value`."""
        name = f"p{len(self.values)}"
        self.values[name] = value
        return f"%({name})s"

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        with connection.cursor() as cursor:
            cursor.execute(sql, self.values)
            return list(cursor.fetchall())
