"""Page through one or more tables by key, so that a page costs the same wherever it is in the list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Generic, Self, TypeVar

from django.core import signing
from django.db.models import Q, QuerySet

from recalld_core.digests import as_json
from recalld_core.errors import Invalid

PAGE_SIZE = 100

_Item = TypeVar("_Item")
_Rows = TypeVar("_Rows", bound=QuerySet[Any, Any])
_Key = list[Any]
"""A row's key as JSON values. In that form, times and ids sort as they do in Postgres."""


@dataclass(frozen=True)
class Page(Generic[_Item]):
    items: list[_Item]
    next: str | None
    previous: str | None


@dataclass(frozen=True, kw_only=True)
class Listing(Generic[_Item]):
    """An ordered list that is read a page at a time. The API and the screens both use it."""

    tables: Sequence[QuerySet[Any, Any]]
    key: tuple[str, ...]
    """The attributes to order by, which together must be unique. An index should start with the first.

    In a listing of one table with no `loose` rows, a leading `-` reverses that attribute's order.
    """
    load: Callable[[list[Any]], list[_Item]] = list
    """Turns a page's rows into its items. It should use a fixed number of statements."""
    loose: Sequence[Any] = ()
    """Extra rows that are stored in no table, and are merged into the order."""
    descending: bool = False

    def reversed(self) -> Self:
        return replace(self, descending=not self.descending)

    def page(self, *, cursor: str | None = None, limit: int = PAGE_SIZE) -> Page[_Item]:
        """Return the page that the cursor points to, or the first page. Call it inside `in_tenant`."""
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
        """Return the first `count` rows of all the tables that come after the key `edge`."""
        falling = {name.removeprefix("-"): name.startswith("-") != descending for name in self.key}
        order = [f"-{name}" if falls else name for name, falls in falling.items()]
        condition = _past(list(zip(order, edge, strict=True))) if edge else Q()
        rows = [row for table in self.tables for row in table.filter(condition).order_by(*order)[:count]]
        if len(self.tables) == 1 and not self.loose:
            return rows
        for row in self.loose:
            if edge is None or (self._key_of(row) < edge if descending else self._key_of(row) > edge):
                rows.append(row)
        return sorted(rows, key=self._key_of, reverse=descending)[:count]

    def _key_of(self, row: object) -> _Key:
        return [as_json(getattr(row, name.removeprefix("-"))) for name in self.key]

    def _read(self, cursor: str) -> tuple[bool, _Key]:
        try:
            backwards, edge = _signer(self.key).unsign_object(cursor)
        except signing.BadSignature:
            raise Invalid.of_field("cursor", "Use the `next` or `previous` of a page, as it is.") from None
        return backwards, edge


def cursor_for(key: Sequence[str], edge: Sequence[object], *, backwards: bool = False) -> str:
    """Return a signed cursor for the page that comes after, or before, the row whose key is `edge`."""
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


def _past(edge: list[tuple[str, Any]]) -> Q:
    """Select the rows after `edge`, as `a >= x AND (a > x OR ...)` so an index on `a` starts there."""
    (order, value), *rest = edge
    beyond = f"{order[1:]}__lt" if order.startswith("-") else f"{order}__gt"
    if not rest:
        return Q((beyond, value))
    return Q((f"{beyond}e", value)) & (Q((beyond, value)) | _past(rest))
