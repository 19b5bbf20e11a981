"""An answer may repeat whatever its recalls returned, so it inherits the restrictions of that text."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from uuid import UUID

from django.db.models import QuerySet

from recall.models import Hit, Receipt, Scope, Version, scopes
from recall.models.scopes import ScopeKey
from recall.models.sources import USER, latest_versions
from recall.sources import turns
from recall.sources.drafts import OMITTED, Draft
from recalld_core.errors import Invalid
from tenants.roles import Actor


@dataclass(frozen=True, kw_only=True)
class CitedRecall:
    asker: ScopeKey
    given: frozenset[ScopeKey]
    """The scopes of the text that the recall returned."""

    def audiences(self) -> set[str]:
        return {name for address in self.given for name in scopes.names_in(address.audience)}

    def reached_beyond(self, answer: ScopeKey) -> bool:
        """Return whether the recall returned private text of someone other than the answer's owner."""
        owners = [answer, self.asker] if _overlap(answer, self.asker) else [answer]
        return any(
            not address.is_shared and not any(_overlap(address, owner) for owner in owners)
            for address in self.given
        )


def cited_by(draft: Draft) -> set[UUID]:
    return set() if draft.turn is OMITTED else turns.cited_recalls(draft.turn)


def read_recalls(recall_ids: Collection[UUID]) -> dict[UUID, CitedRecall]:
    """Return what each of these recalls returned and to whom. Unknown ids are left out."""
    if not recall_ids:
        return {}
    hits = Hit.objects.filter(receipt_id__in=recall_ids).values_list("receipt_id", "version_id", "source_id")
    given_then = _addresses(Version.objects.filter(id__in={hit[1] for hit in hits}), by="id")
    stored_now = _addresses(latest_versions().filter(source_id__in={hit[2] for hit in hits}), by="source_id")
    returned = defaultdict[UUID, set[ScopeKey | None]](set)
    for receipt_id, version_id, source_id in hits:
        returned[receipt_id].add(given_then.get(version_id))
        if source_id in stored_now:  # The source may have been restricted since the recall.
            returned[receipt_id].add(ScopeKey(audience=stored_now[source_id].audience))
    recalls = {}
    for receipt_id, user_id, case_id, request in Receipt.objects.filter(id__in=recall_ids).values_list(
        "id", "user__external_id", "case__external_id", "request"
    ):
        given = {address for address in returned[receipt_id] if address}
        # Text that has been erased may have had any audience that the recall asked for.
        if None in returned[receipt_id]:
            given |= {ScopeKey(audience=name) for name in request.get("audiences", ())}
        recalls[receipt_id] = CitedRecall(
            asker=ScopeKey(user_id=user_id, case_id=case_id), given=frozenset(given)
        )
    return recalls


def inherited_audiences(recalls: Collection[CitedRecall], *, answer: ScopeKey) -> frozenset[str]:
    """Return the audiences that an answer inherits.

    If it drew on other people's private text, it is for staff.
    """
    names = {name for recall in recalls for name in recall.audiences()}
    if any(recall.reached_beyond(answer) for recall in recalls):
        names.add(scopes.STAFF)
    return frozenset(names)


def with_inheritance(
    draft: Draft, *, address: ScopeKey, known: dict[UUID, CitedRecall], actor: Actor
) -> Draft:
    """Check the recalls that a turn cites, and note on its draft the audiences that it inherits."""
    cited = cited_by(draft)
    if unknown := cited - known.keys():
        raise Invalid.of_field("recall_ids", f"There is no recall {min(unknown)}.")
    if not cited or draft.role == USER:
        return draft
    recalls = [known[recall_id] for recall_id in cited]
    if draft.widen:
        actor.require_audiences({name for recall in recalls for name in recall.audiences()}, field="widen")
        return draft
    return replace(draft, inherited=inherited_audiences(recalls, answer=address))


def _addresses(versions: QuerySet[Version], *, by: str) -> dict[UUID, ScopeKey]:
    scope_ids = dict(versions.values_list(by, "scope_id"))
    scopes = Scope.objects.select_related("user", "case").in_bulk(set(scope_ids.values()))
    return {key: scopes[scope_id].address for key, scope_id in scope_ids.items() if scope_id in scopes}


def _overlap(one: ScopeKey, other: ScopeKey) -> bool:
    same_user = one.user_id is not None and one.user_id == other.user_id
    return same_user or (one.case_id is not None and one.case_id == other.case_id)
