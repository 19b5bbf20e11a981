"""Asking a past recall again, with no receipt."""

from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from feedback.actions.vectors import query_vectors
from recall.models import Receipt
from recall.request import Reach, RecallRequest
from recall.retrieval.search import Search, prepare_search
from tenants.models import Tenant


def searches_of(
    recall_ids: Collection[UUID], *, tenant: Tenant, now: datetime, include_archived: bool = False
) -> dict[UUID, Search]:
    """Each is of memory as it is now, with the run in force."""
    vectors = query_vectors(recall_ids, tenant.embedder)
    receipts = Receipt.objects.filter(id__in=vectors).select_related("user", "case", "session")
    return {
        receipt.id: prepare_search(
            _request_of(receipt, include_archived=include_archived),
            tenant=tenant,
            now=now,
            vector=vectors[receipt.id],
        )
        for receipt in receipts.defer("query_vector")
    }


def _request_of(receipt: Receipt, *, include_archived: bool) -> RecallRequest:
    options = {**receipt.request, "include_archived": include_archived}
    options["scope"] = Reach(options.get("scope", Reach.DEFAULT))
    for name in options.keys() & {"since", "until"}:
        options[name] = datetime.fromisoformat(options[name])
    parties = {"user_id": receipt.user, "case_id": receipt.case, "session_id": receipt.session}
    options |= {name: party.external_id for name, party in parties.items() if party}
    return RecallRequest(query=receipt.query, **options)
