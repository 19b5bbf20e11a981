"""What the service acknowledged. It is made from the requests and their answers, never from the database."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

MARKER = re.compile(r"mk\d{9}")
"""One word that no stemmer changes. Each user's id is one, and each text ends in one of its own."""


@dataclass(kw_only=True)
class Source:
    id: str
    user: str | None
    external_id: str | None
    texts: list[str]
    """One for each version, oldest first."""
    withdrawn: bool = False
    ready: bool = False
    """Whether the latest version was said to be recallable."""


@dataclass(kw_only=True)
class Recall:
    id: str
    user: str
    chunk_ids: list[str]
    signals: dict[str, str] = field(default_factory=dict)
    """Their comments, by kind."""


@dataclass(kw_only=True)
class Record:
    sources: list[Source] = field(default_factory=list)
    recalls: list[Recall] = field(default_factory=list)
    """Neither list holds what was erased."""
    in_doubt: list[set[str]] = field(default_factory=list)
    """The texts of each write that got no answer and was not sent again."""
    erased: set[str] = field(default_factory=set)
    """Markers."""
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
