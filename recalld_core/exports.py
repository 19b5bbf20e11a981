"""The registry of the tenant tables that an export holds.

Each app lists its own tables in its `exports` module. A test fails for any tenant table that is neither
registered nor left out, and docs/export.md describes each exported table.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Q, QuerySet

from recalld_core.db.models import TenantTable


@dataclass(frozen=True, kw_only=True)
class SubjectRows:
    """These are the rows of one user or one case, from which each table selects the rows that it exports."""

    is_user: bool
    """A user's export is handed to that user, so it must leave out whatever only staff may see."""
    users: QuerySet[Any]
    cases: QuerySet[Any]
    scopes: QuerySet[Any]
    sources: QuerySet[Any]
    versions: QuerySet[Any]
    passages: QuerySet[Any]
    receipts: QuerySet[Any]


@dataclass(frozen=True)
class ExportTable:
    position: int
    """An import loads tables in this order, so a table must come after every table that it refers to."""
    name: str
    model: type[TenantTable]
    of_subject: Callable[[SubjectRows], Q] | None = None
    """This selects the rows of one user or case. Without it, only a whole tenant's export has the table."""
    column_names: Mapping[str, str] = field(default_factory=dict)
    """This maps a database column to its name in an export, where the two differ."""


_tables: dict[str, ExportTable] = {}
_left_out: dict[type[TenantTable], str] = {}


def register(*tables: ExportTable) -> None:
    for table in tables:
        if _tables.setdefault(table.name, table) is not table:
            raise ValueError(f"Two export tables are named {table.name}.")


def leave_out(*models: type[TenantTable], reason: str) -> None:
    """Record that exports omit these tables on purpose."""
    _left_out.update(dict.fromkeys(models, reason))


def exported_tables() -> dict[str, ExportTable]:
    """Return the exported tables by name, in the order in which an import loads them."""
    return {table.name: table for table in sorted(_tables.values(), key=lambda table: table.position)}


def left_out_tables() -> dict[type[TenantTable], str]:
    """Return the tables that exports omit, each with the reason."""
    return dict(_left_out)
