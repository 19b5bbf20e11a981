"""Find the rows of users, cases, sessions and scopes, and create each on its first use."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self, TypeVar
from uuid import UUID

from django.db.models import Q

from recall.models import NOBODY, Case, EndUser, Scope, Session
from recall.models.scopes import ScopeKey
from recall.models.sources import KINDS
from recalld_core.db.models import TenantModel
from recalld_core.digests import digest

_Row = TypeVar("_Row", bound=TenantModel)
_Key = tuple[Any, ...]


def find_or_create(model: type[_Row], columns: tuple[str, ...], keys: Iterable[_Key]) -> dict[_Key, _Row]:
    """Return the row for each of the unique `keys`, and create the rows that are missing."""
    wanted = set(keys)
    if not wanted:
        return {}

    def find() -> dict[_Key, _Row]:
        rows = model.objects.all()
        for column, values in zip(columns, zip(*wanted, strict=True), strict=True):
            either = Q((f"{column}__in", set(values) - {None}))
            rows = rows.filter(either | Q((column, None)) if None in values else either)
        return {key: row for row in rows if (key := tuple(getattr(row, c) for c in columns)) in wanted}

    found = find()
    # All writers insert in the same order, so that they cannot deadlock.
    while missing := sorted(wanted - found.keys(), key=repr):
        new = [model(**dict(zip(columns, key, strict=True))) for key in missing]
        model.objects.bulk_create(new, ignore_conflicts=True)
        found = find()
    return found


def _with_rows(
    model: type[_Row], external_ids: Iterable[str | None], known: dict[str | None, _Row]
) -> dict[str | None, _Row]:
    found = find_or_create(
        model, ("external_id",), [(key,) for key in external_ids if key and key not in known]
    )
    return known | {key: row for (key,), row in found.items()}


@dataclass(frozen=True)
class Owners:
    """The rows of the users and cases that one request names."""

    users: dict[str | None, EndUser]
    cases: dict[str | None, Case]

    @classmethod
    def of(cls, addresses: Iterable[ScopeKey], *, known: "Owners | None" = None) -> Self:
        named = list(addresses)
        return cls(
            _with_rows(EndUser, [address.user_id for address in named], known.users if known else {}),
            _with_rows(Case, [address.case_id for address in named], known.cases if known else {}),
        )

    def home(self, address: ScopeKey) -> UUID:
        user, case = self._ids(address)
        return case or user or NOBODY

    def namespace(self, address: ScopeKey, *, kind: str, session_id: str | None) -> str:
        """Return the namespace of an external id.

        Each session, and each user of a case, has ids of its own.
        """
        user, case = self._ids(address)
        if not KINDS[kind].conversational and not (user and case):
            return ""
        return digest({"user": user, "session": session_id})[:32]

    def scopes(self, addresses: Iterable[ScopeKey]) -> dict[ScopeKey, Scope]:
        keys = {address: (*self._ids(address), address.audience or "") for address in set(addresses)}
        rows = find_or_create(Scope, ("user_id", "case_id", "audience"), keys.values())
        for address, key in keys.items():
            rows[key].user, rows[key].case = self.users.get(address.user_id), self.cases.get(address.case_id)
        return {address: rows[key] for address, key in keys.items()}

    def sessions(self, named: Iterable[tuple[str, ScopeKey]]) -> dict[tuple[str, ScopeKey], Session]:
        keys = {}
        for session_id, address in set(named):
            user, case = self._ids(address)
            keys[session_id, address] = (session_id, None if case else user, case)
        rows = find_or_create(Session, ("external_id", "user_id", "case_id"), keys.values())
        return {name: rows[key] for name, key in keys.items()}

    def _ids(self, address: ScopeKey) -> tuple[UUID | None, UUID | None]:
        return (
            self.users[address.user_id].id if address.user_id else None,
            self.cases[address.case_id].id if address.case_id else None,
        )
