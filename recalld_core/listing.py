"""Paging by key through one or more tables at once. A page costs the same wherever it is in the list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Generic, Self, TypeVar

from django.core import signing
from django.db.models import Q, QuerySet

from recalld_core.api.pagination import PAGE_SIZE
from recalld_core.digests import as_json
from recalld_core.errors import Invalid

_Item = TypeVar("_Item")
_Rows = TypeVar("_Rows", bound=QuerySet[Any, Any])
_Key = list[Any]
"""As JSON, in which times and ids sort as they do in Postgres."""


@dataclass(frozen=True)
class Page(Generic[_Item]):
    items: list[_Item]
    next: str | None
    previous: str | None


@dataclass(frozen=True, kw_only=True)
class Listing(Generic[_Item]):
    tables: Sequence[QuerySet[Any, Any]]
    key: tuple[str, ...]
    """Attributes of every row, which together are unique. An index should lead with the first."""
    load: Callable[[list[Any]], list[_Item]] = list
    """From a page's rows to its items, in a fixed number of statements."""
    loose: Sequence[Any] = ()
    """Rows that are in no table."""
    descending: bool = False

    def reversed(self) -> Self:
        return replace(self, descending=not self.descending)

    def page(self, *, cursor: str | None = None, limit: int = PAGE_SIZE) -> Page[_Item]:
        """Call it inside `in_tenant`."""
        backwards, edge = self._read(cursor) if cursor else (False, None)
        rows = self._beyond(edge, descending=self.descending != backwards, count=limit + 1)
        more, rows = len(rows) > limit, rows[:limit]
        if not rows:
            return Page([], next=None, previous=None)
        if backwards:
            rows.reverse()
        has_next, has_previous = (True, more) if backwards else (more, edge is not None)
        return Page(
            self.load(rows),
            next=cursor_for(self.key, self._key_of(rows[-1])) if has_next else None,
            previous=cursor_for(self.key, self._key_of(rows[0]), backwards=True) if has_previous else None,
        )

    def _beyond(self, edge: _Key | None, *, descending: bool, count: int) -> list[Any]:
        order = [f"-{name}" if descending else name for name in self.key]
        condition = _past(dict(zip(self.key, edge, strict=True)), descending=descending) if edge else Q()
        rows = [row for table in self.tables for row in table.filter(condition).order_by(*order)[:count]]
        for row in self.loose:
            if edge is None or (self._key_of(row) < edge if descending else self._key_of(row) > edge):
                rows.append(row)
        return sorted(rows, key=self._key_of, reverse=descending)[:count]

    def _key_of(self, row: object) -> _Key:
        return [as_json(getattr(row, name)) for name in self.key]

    def _read(self, cursor: str) -> tuple[bool, _Key]:
        try:
            backwards, edge = _signer(self.key).unsign_object(cursor)
        except signing.BadSignature:
            raise Invalid.of_field("cursor", "Use the `next` or `previous` of a page, as it is.") from None
        return backwards, edge


def cursor_for(key: Sequence[str], edge: Sequence[object], *, backwards: bool = False) -> str:
    return _signer(key).sign_object([backwards, as_json(edge)])


def matching(rows: _Rows, **conditions: object) -> _Rows:
    """Filter by the conditions that are not None."""
    return rows.filter(**{name: value for name, value in conditions.items() if value is not None})


def between(rows: _Rows, column: str, *, since: datetime | None, until: datetime | None) -> _Rows:
    if since and until and until < since:
        raise Invalid.of_field("until", "It is before `since`.")
    return matching(rows, **{f"{column}__gte": since, f"{column}__lt": until})


def _signer(key: Sequence[str]) -> signing.Signer:
    return signing.Signer(salt=f"cursor {' '.join(key)}", sep=".")


def _past(edge: dict[str, Any], *, descending: bool) -> Q:
    """Written as `a >= x AND (a > x OR ...)`, which lets an index on `a` start at the edge."""
    (name, value), *rest = edge.items()
    beyond = f"{name}__{'lt' if descending else 'gt'}"
    if not rest:
        return Q((beyond, value))
    return Q((f"{beyond}e", value)) & (Q((beyond, value)) | _past(dict(rest), descending=descending))
