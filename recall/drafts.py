"""What a caller asks to store (a draft), and what a version then says (its content)."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from enum import Enum
from functools import cached_property
from typing import Any, ClassVar, Final

from recall import audiences
from recalld_core import digests
from recalld_core.errors import Invalid
from recalld_core.text import storable

DEFAULT_COLLECTION = "default"


class Omitted(Enum):
    """A field that was left out keeps its value. Null is a value."""

    OMITTED = "omitted"


OMITTED: Final = Omitted.OMITTED


@dataclass(frozen=True, kw_only=True)
class Address:
    """A scope, by the caller's own ids."""

    user_id: str | None = None
    case_id: str | None = None
    audience: str | None = None

    @property
    def parties(self) -> tuple[str | None, str | None]:
        return self.user_id, self.case_id

    @property
    def is_shared(self) -> bool:
        return self.user_id is None and self.case_id is None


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
class Content:
    address: Address = Address()
    collection: str = DEFAULT_COLLECTION
    external_id: str | None = None
    text: str = ""
    outline: Sequence[Sequence[Any]] = ()
    sha256: str = ""
    title: str = ""
    origin: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    occurred_at: datetime
    expires_at: datetime | None = None
    turn: dict[str, Any] | None = None
    role: str = ""
    speaker: str = ""
    indexed: bool = True

    COLUMNS: ClassVar[tuple[str, ...]]
    """The fields that a version stores under the same names."""

    @property
    def unread(self) -> bool:
        """A file that has not been parsed, or could not be. No other document is without text."""
        return self.turn is None and not self.text

    def with_text_of(self, other: "Content") -> "Content":
        return replace(self, text=other.text, outline=other.outline, sha256=other.sha256)

    def columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.COLUMNS}

    def digest_fields(self) -> dict[str, Any]:
        return {**self.columns(), **vars(self.address), "text": digests.sha256(self.text)}

    def text_digests(self) -> set[str]:
        """A file saved again has other bytes and the same text: either digest identifies it."""
        return {self.sha256} if self.unread else {self.sha256, digests.sha256(self.text)}

    def same_as(self, other: "Content") -> bool:
        # Not ==, which takes 1 and true in metadata for the same value.
        return digests.digest(self.digest_fields()) == digests.digest(other.digest_fields())


Content.COLUMNS = tuple(f.name for f in fields(Content) if f.name != "address")


@dataclass(frozen=True, kw_only=True)
class Draft:
    collection: str | Omitted = OMITTED
    external_id: str | Omitted | None = OMITTED
    user_id: str | Omitted | None = OMITTED
    case_id: str | Omitted | None = OMITTED
    audience: str | Omitted | None = OMITTED
    shared: bool = False
    """Says that publishing to the whole tenant is meant."""
    widen: bool = False
    """Says that the source is meant to reach people whom its audience has kept out."""
    inherited: frozenset[str] = frozenset()
    """The audiences of the text that an answer drew on. They are added to its own."""

    text: str | Omitted = OMITTED
    sha256: str | Omitted = OMITTED
    """Of the file that the text came from. Otherwise it is taken of the text as given."""
    outline: Sequence[Sequence[Any]] | Omitted = OMITTED
    """The file's pages and headings, as `recall.parsers.Section`s."""
    file: File | None = None
    """To be parsed by a job. Until then the text is empty."""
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

    def over(self, earlier: Content | None, *, now: datetime) -> Content:
        """What the source would say once this draft is laid over what it says now."""
        base = earlier or Content(occurred_at=now)
        changes = self._given(*Content.COLUMNS)
        if self.file and self.file.sha256 == base.sha256:
            del changes["text"]
        elif self.text is not OMITTED:
            changes.setdefault("sha256", digests.sha256(self.text))
            changes["text"] = storable(self.text)
            if changes["text"] != base.text and base.turn is None:
                changes.setdefault("occurred_at", now)
                changes.setdefault("outline", ())
            if changes["text"] != base.text and base.expires_at and base.expires_at <= now:
                changes.setdefault("expires_at", None)  # the date that has passed was the old text's
        return replace(base, address=self.address_over(base.address), **changes)

    def address_over(self, earlier: Address) -> Address:
        parties = self._given("user_id", "case_id")
        if self.shared and any(parties.values()):
            raise Invalid.of_field("shared", "A shared source has no user_id and no case_id.")
        base = Address(audience=earlier.audience) if self.shared else earlier
        address = replace(base, **parties, **self._given("audience"))
        if parties and address.is_shared and not self.shared:
            raise Invalid.of_field(
                next(iter(parties)),
                'Null here would share this text with every user. Give an id, or say "shared": true.',
                code="would_be_shared",
            )
        names = audiences.names_in(address.audience)
        if not self.inherited <= names:
            address = replace(address, audience=audiences.joined(names | self.inherited))
        return address

    def means_to_widen(self, address: Address) -> bool:
        """`shared` confirms that every user may see the source, so it also covers having no audience."""
        return self.widen or (self.shared and self.audience is None and address.audience is None)

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not OMITTED}
