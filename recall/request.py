"""The parameters of a recall."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import datetime
from enum import StrEnum
from typing import Any


class Reach(StrEnum):
    """The values of a request's `scope`, which says whose memory is searched."""

    DEFAULT = "default"
    CASE = "case"
    OWN = "own"
    TENANT = "tenant"


@dataclass(frozen=True, kw_only=True)
class RecallRequest:
    query: str
    user_id: str | None = None
    case_id: str | None = None
    session_id: str | None = None
    exchange_id: str | None = None
    learn: bool = True

    top_k: int | None = None
    skip_recent: int = 0
    in_prompt: tuple[str, ...] = ()
    scope: Reach = Reach.DEFAULT
    audiences: tuple[str, ...] = ()
    collections: tuple[str, ...] = ()
    kind: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    filters: Mapping[str, Any] | None = None
    threshold: float | None = None
    max_tokens: int | None = None
    as_of: datetime | None = None
    include_archived: bool = False
    explain: bool = False
    time_zone: str | None = None
    quoted_turns: tuple[str, ...] = ()
    """The ids of the case's turns that a screen made the query from. Erasing one erases the receipt."""

    @property
    def sees_past_or_archive(self) -> bool:
        """Return whether the recall may see passages that are not live. No index or cache holds those."""
        return bool(self.as_of or self.include_archived)

    @property
    def spellings(self) -> list[str]:
        """Return the texts by which a stored turn is recognised as the query itself."""
        return [self.query, self.query.strip()]

    def options(self) -> dict[str, Any]:
        """Return the options that differ from their defaults and have no column of their own in a receipt."""
        columns = ("query", "user_id", "case_id", "session_id", "exchange_id", "learn")
        not_kept = ("in_prompt",)  # A copy of these texts would outlive the erasure of their turns.
        return {
            option.name: value
            for option in fields(self)
            if option.name not in columns + not_kept
            and (value := getattr(self, option.name)) != option.default
        }
