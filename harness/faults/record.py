"""The record of what the service acknowledged.

It is built from requests and responses, never from the database.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

MARKER = re.compile(r"mk\d{9}")
"""A marker is a word that no stemmer changes.

Each user's id is a marker, and each text ends in a unique marker.
"""


@dataclass(kw_only=True)
class Source:
    id: str
    user: str | None
    external_id: str | None
    texts: list[str]
    """The text of each version, oldest first."""
    is_turn: bool = False
    withdrawn: bool = False
    ready: bool = False
    """Whether the service reported the latest version as ready to recall."""


@dataclass(kw_only=True)
class Recall:
    id: str
    user: str
    chunk_ids: list[str]
    signals: dict[str, str] = field(default_factory=dict)
    """The comment of each feedback signal on this recall, by the signal's kind."""


@dataclass(kw_only=True)
class Record:
    sources: list[Source] = field(default_factory=list)
    recalls: list[Recall] = field(default_factory=list)
    """Erased sources and recalls are removed from these two lists."""
    in_doubt: list[set[str]] = field(default_factory=list)
    """The texts of each write that got no answer and was not sent again."""
    erased: set[str] = field(default_factory=set)
    """The markers that have been erased."""
    erasure_ids: list[str] = field(default_factory=list)
    scoring_ids: list[str] = field(default_factory=list)
    checkpoints: list[dict[str, Any]] = field(default_factory=list)
    operations: Counter[str] = field(default_factory=Counter)
    wrong_answers: list[str] = field(default_factory=list)

    @classmethod
    def merged(cls, records: Iterable[Self]) -> Self:
        whole = cls()
        for record in records:
            for name, part in vars(record).items():
                gathered = getattr(whole, name)
                (gathered.extend if isinstance(gathered, list) else gathered.update)(part)
        return whole
