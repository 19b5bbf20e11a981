"""Whom or what an erasure or a hold is about."""

from dataclasses import dataclass
from typing import Self
from uuid import UUID

from audit.models import Erasure
from recall.models import Case, EndUser
from recall.sources.queries import get_source
from recalld_core.errors import Invalid
from tenants.roles import Actor

Kind = Erasure.Subject


@dataclass(frozen=True)
class Subject:
    kind: Kind
    id: str
    """The caller's own id of a user or a case, or ours of a source."""

    @classmethod
    def of(
        cls, *, user_id: str | None = None, case_id: str | None = None, source_id: UUID | None = None
    ) -> Self:
        given = {Kind.USER: user_id, Kind.CASE: case_id, Kind.SOURCE: source_id}
        subjects = [cls(kind, str(value)) for kind, value in given.items() if value is not None]
        if len(subjects) != 1:
            raise Invalid("Name exactly one of user_id, case_id and source_id.", code="one_subject")
        if not subjects[0].id.strip():
            raise Invalid.of_field(f"{subjects[0].kind}_id", "An id may not be blank.")
        return subjects[0]

    def find(self, *, actor: Actor) -> UUID | None:
        """Our id of it. A user or a case may be unknown; a source that is unknown is an error."""
        if self.kind is Kind.SOURCE:
            return get_source(actor=actor, source_id=UUID(self.id)).source_id
        parties = EndUser.objects.all() if self.kind is Kind.USER else Case.objects.all()
        return parties.filter(external_id=self.id).values_list("id", flat=True).first()
