"""Store the notes that staff add to a case, and find the cases that have some."""

from dataclasses import replace

from django.db.models import QuerySet

from audit.erasure.footprint import cases_only_about, staff_notes
from recall.models import Case, EndUser, Scope
from recall.models.scopes import STAFF
from recall.models.sources import NOTE
from recall.sources.turns import draft_of_turn
from recall.sources.write import write
from recalld_core.idempotency import Idempotency
from tenants.roles import Actor


def add_note(*, actor: Actor, case_id: str, text: str, idempotency: Idempotency | None = None) -> None:
    """Store a note as a turn for the `staff` audience, so that it never reaches a customer's chat."""
    note = replace(draft_of_turn({"role": NOTE, "content": text}), case_id=case_id, audience=STAFF)
    write(actor=actor, drafts=[note], idempotency=idempotency)


def noted_cases_of(user_id: str) -> QuerySet[Case]:
    """Return the user's cases whose notes the user's erasure leaves, since others took part in them."""
    users = frozenset(EndUser.objects.filter(external_id=user_id).values_list("id", flat=True))
    shared = Scope.objects.filter(user_id__in=users).exclude(case_id__in=cases_only_about(users))
    notes = staff_notes().filter(scope__case__in=shared.values("case_id"))
    return Case.objects.filter(id__in=notes.values("scope__case_id")).order_by("external_id")
