"""Building SQL from parts, with every value bound."""

import re
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.db.models.expressions import RawSQL

from tenants import prepared
from tenants.isolation import current_tenant

_PLACEHOLDER = re.compile(r"%\((\w+)\)s")


class Bindings:
    """Keep values out of the text: each distinct text is prepared and planned anew."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {"tenant": current_tenant()}

    def __call__(self, value: Any) -> str:
        """The placeholder that stands for `value`."""
        name = f"p{len(self.values)}"
        self.values[name] = value
        return f"%({name})s"

    def ids(self, ids: Iterable[UUID]) -> str:
        """The same for an array of ids, in a fifth of the time that psycopg takes over a list."""
        return f"{self('{' + ','.join([each.hex for each in ids]) + '}')}::uuid[]"

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return prepared.fetch(sql, self.values)

    def subquery(self, sql: str) -> RawSQL:
        """For use in a queryset."""
        values = [self.values[name] for name in _PLACEHOLDER.findall(sql)]
        return RawSQL(_PLACEHOLDER.sub("%s", sql), values)


def row_of(name: str, row_id: str) -> str:
    """A FROM item, `name`, that looks one row up by its key. A join might scan on stale statistics."""
    return f"""LATERAL (
        SELECT * FROM recall_{name} WHERE tenant_id = %(tenant)s AND id = {row_id} OFFSET 0
    ) {name}"""
