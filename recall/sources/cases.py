"""Read and change the details of cases. A case is created whenever its id is first used."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from recall.models import Case
from recall.sources.drafts import OMITTED, Omitted
from recall.sources.scopes import find_or_create
from recall.sources.visibility import listed_scopes
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.digests import digest
from recalld_core.errors import NotFound
from recalld_core.idempotency import Idempotency, once
from tenants.roles import Actor, Permission

DETAILS = ("title", "status", "metadata")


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


@dataclass(frozen=True, kw_only=True)
class CaseDraft:
    case_id: str
    title: str | Omitted = OMITTED
    status: str | Omitted = OMITTED
    metadata: dict[str, Any] | Omitted = OMITTED


@dataclass(frozen=True)
class SavedCase:
    case: Case
    created: bool


def save_cases(
    *, actor: Actor, drafts: Sequence[CaseDraft], idempotency: Idempotency | None = None
) -> list[SavedCase]:
    actor.require(Permission.WRITE)
    with in_tenant(actor.tenant.id):
        saved = once(actor, idempotency, lambda: _save(drafts, actor=actor))
        cases = Case.objects.in_bulk([case_id for case_id, _ in saved])
    if any(UUID(case_id) not in cases for case_id, _ in saved):
        raise NotFound("This write was stored, and has since been erased.", code="erased")
    return [SavedCase(cases[UUID(case_id)], created) for case_id, created in saved]


def amend_case(*, actor: Actor, case_id: UUID, **details: Any) -> Case:
    with in_tenant(actor.tenant.id):
        draft = CaseDraft(case_id=get_case(actor=actor, case_id=case_id).external_id, **details)
        return save_cases(actor=actor, drafts=[draft])[0].case


def _save(drafts: Sequence[CaseDraft], *, actor: Actor) -> list[tuple[str, bool]]:
    named = Case.objects.filter(external_id__in=[draft.case_id for draft in drafts])
    known = set(named.values_list("external_id", flat=True))
    find_or_create(
        Case, ("external_id",), [(draft.case_id,) for draft in drafts if draft.case_id not in known]
    )
    cases = {case.external_id: case for case in named.order_by("id").select_for_update(no_key=True)}
    before = {case_id: _fingerprint(case) for case_id, case in cases.items() if case_id in known}
    for draft in drafts:
        for name in DETAILS:
            if (value := getattr(draft, name)) is not OMITTED:
                setattr(cases[draft.case_id], name, value)
    changed = [case for case_id, case in cases.items() if _fingerprint(case) != before.get(case_id)]
    Case.objects.bulk_create(
        changed, update_conflicts=True, unique_fields=["tenant_id", "id"], update_fields=DETAILS
    )
    with ledger.new_page() as page:
        for case in changed:
            page.append(ledger.Action.CASE_SAVED, actor=actor.label, case=case.id)
    return [(str(cases[draft.case_id].id), draft.case_id not in known) for draft in drafts]


def _fingerprint(case: Case) -> str:
    return digest({name: getattr(case, name) for name in DETAILS})
