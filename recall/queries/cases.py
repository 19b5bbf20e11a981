from uuid import UUID

from django.db.models import QuerySet

from recall.models import Case
from recall.queries.visibility import listed_scopes
from recalld_core.errors import NotFound
from tenants.roles import Actor, Permission


def get_case(*, actor: Actor, case_id: UUID) -> Case:
    actor.require(Permission.READ)
    case = Case.objects.filter(id=case_id).first()
    if case is None:
        raise NotFound("There is no such case.")
    return case


def list_cases(
    *, actor: Actor, case_id: str | None = None, status: str | None = None, user_id: str | None = None
) -> QuerySet[Case]:
    actor.require(Permission.READ)
    cases = Case.objects.order_by("id")
    if case_id:
        cases = cases.filter(external_id=case_id)
    if status:
        cases = cases.filter(status=status)
    if user_id:
        cases = cases.filter(id__in=listed_scopes(actor, user_id=user_id).values("case_id"))
    return cases
