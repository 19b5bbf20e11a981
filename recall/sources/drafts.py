"""A draft, which is what a caller asks to store, and how it changes a source's content."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum
from functools import cached_property
from typing import Any, Final

from recall.models import Source, scopes
from recall.models.scopes import ScopeKey
from recall.models.sources import CONTENT_COLUMNS, Content, KindRules
from recall.parsers import Document
from recalld_core import digests
from recalld_core.errors import Invalid
from recalld_core.text import storable


class Omitted(Enum):
    """Marks a field that the caller left out, so that it keeps its value. None is an ordinary value."""

    OMITTED = "omitted"


OMITTED: Final = Omitted.OMITTED


@dataclass(frozen=True, kw_only=True, repr=False)
class File:
    name: str
    content: bytes

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def __repr__(self) -> str:
        return f"File({self.name!r}, sha256={self.sha256})"


@dataclass(frozen=True, kw_only=True)
class Draft:
    collection: str | Omitted = OMITTED
    external_id: str | Omitted | None = OMITTED
    user_id: str | Omitted | None = OMITTED
    case_id: str | Omitted | None = OMITTED
    audience: str | Omitted | None = OMITTED
    shared: bool = False
    """The caller confirms that the source is meant to be shared with the whole tenant."""
    widen: bool = False
    """The caller confirms that the source is meant to reach people whom its audience has kept out."""
    inherited: frozenset[str] = frozenset()
    """The audiences of the text that an answer drew on. They are added to the answer's own audience."""

    text: str | Omitted = OMITTED
    sha256: str | Omitted = OMITTED
    """The digest of the file that the text came from. If it is left out, the digest of the text is used."""
    outline: Sequence[Sequence[Any]] | Omitted = OMITTED
    """The file's pages and headings, as `recall.parsers.Section`s."""
    parser: str | Omitted = OMITTED
    encoding: str | Omitted = OMITTED
    warnings: Sequence[str] | Omitted = OMITTED
    file: File | None = None
    """A file that a job will parse. Until then the text is empty."""
    title: str | Omitted = OMITTED
    origin: str | Omitted = OMITTED
    metadata: dict[str, Any] | Omitted = OMITTED
    occurred_at: datetime | Omitted = OMITTED
    expires_at: datetime | Omitted | None = OMITTED
    pinned: bool | Omitted = OMITTED
    expected_version: int | None = None

    turn: dict[str, Any] | Omitted = OMITTED
    role: str | Omitted = OMITTED
    speaker: str | Omitted = OMITTED
    indexed: bool | Omitted = OMITTED
    session_id: str | None = None

    kind: Source.Kind = field(default=Source.Kind.DOCUMENT, repr=False)
    """The kind of source to write. A draft that holds a message is always a turn."""
    category: str | Omitted = field(default=OMITTED, repr=False)

    def __post_init__(self) -> None:
        if self.turn is not OMITTED:
            object.__setattr__(self, "kind", Source.Kind.TURN)

    def over(self, earlier: Content | None, *, rules: KindRules, now: datetime) -> Content:
        """Return the content that results from applying this draft to the source's earlier content."""
        base = earlier or Content(occurred_at=now)
        changes = self._given(*CONTENT_COLUMNS)
        if self.file and self.file.sha256 == base.sha256:
            del changes["text"]
            changes |= base.reading()
        elif self.text is not OMITTED:
            changes.setdefault("sha256", digests.sha256(self.text))
            changes["text"] = storable(self.text)
            changes = {"parser": "", "encoding": "", "warnings": [], **changes}
            # A file that is read again may give another text, but it is no new edition.
            is_new = changes["text"] != base.text and changes["sha256"] != base.sha256
            if changes["text"] != base.text and rules.editable:
                changes.setdefault("outline", ())
            if is_new and not rules.conversational:  # A turn stays where it was said.
                changes.setdefault("occurred_at", now)
            if is_new and base.expires_at and base.expires_at <= now:
                # The expiry date that has passed belonged to the old text.
                changes.setdefault("expires_at", None)
        return replace(base, address=self.address_over(base.address), **changes)

    def with_document(self, document: Document) -> "Draft":
        return replace(self, text=document.text, outline=document.outline, warnings=list(document.warnings))

    def address_over(self, earlier: ScopeKey) -> ScopeKey:
        owners = self._given("user_id", "case_id")
        if self.shared and any(owners.values()):
            raise Invalid.of_field("shared", "A shared source has no user_id and no case_id.")
        base = ScopeKey(audience=earlier.audience) if self.shared else earlier
        address = replace(base, **owners, **self._given("audience"))
        if owners and address.is_shared and not self.shared:
            raise Invalid.of_field(
                next(iter(owners)),
                'Null here would share this text with every user. Give an id, or say "shared": true.',
                code="would_be_shared",
            )
        names = scopes.names_in(address.audience)
        if not self.inherited <= names:
            address = replace(address, audience=scopes.joined(names | self.inherited))
        return address

    def means_to_widen(self, address: ScopeKey) -> bool:
        """Return whether the caller confirmed a wider audience.

        `shared` with a null audience counts as confirming.
        """
        return self.widen or (self.shared and self.audience is None and address.audience is None)

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not OMITTED}
