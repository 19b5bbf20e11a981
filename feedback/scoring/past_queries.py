"""Read the vectors of past queries and of passages in bulk, and repeat past searches.

A query that has no vector from the tenant's current embedder is embedded again, once.
"""

import time
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from uuid import UUID

import numpy as np
from django.db.models import BinaryField, Func

from feedback.models import QueryVector
from recall.embedders import EmbedderError, TextRejected, Vectors, get_embedder
from recall.indexing.embedding import embed_query
from recall.models import Receipt, Vector
from recall.request import Reach, RecallRequest
from recall.retrieval.search import Search, prepare_search
from recalld_core.db.isolation import in_tenant
from tenants.models import Tenant

HEADER_BYTES = 4


class NotEmbedded(Exception):
    """Some queries have no vectors, and nothing may be embedded inside a transaction.

    The caller should leave the transaction, call `embed_again`, and retry.
    """

    def __init__(self, recall_ids: Collection[UUID], embedder_id: str) -> None:
        self.recall_ids, self.embedder_id = recall_ids, embedder_id


class Packed(Func):
    """This selects a half-precision vector in binary form, which is far quicker to read than text."""

    function = "halfvec_send"
    output_field = BinaryField()


def unpacked(packed: bytes) -> Vectors:
    return np.frombuffer(packed, dtype=">f2", offset=HEADER_BYTES).astype(np.float32)


def query_vectors(recall_ids: Collection[UUID], embedder_id: str) -> dict[UUID, Vectors]:
    """Return each recall's query vector.

    Erased recalls, and queries that the embedder rejects, are left out.
    """
    found, others = {}, set()
    receipts = Receipt.objects.filter(id__in=recall_ids)
    for recall_id, made_by, packed in receipts.values_list("id", "embedder", Packed("query_vector")):
        if packed and made_by == embedder_id:
            found[recall_id] = unpacked(packed)
        else:
            others.add(recall_id)
    remade = QueryVector.objects.filter(receipt_id__in=list(others), embedder=embedder_id)
    for recall_id, packed in remade.values_list("receipt_id", Packed("embedding")):
        others.remove(recall_id)
        if packed:
            found[recall_id] = unpacked(packed)
    if others:
        raise NotEmbedded(others, embedder_id)
    return found


def passage_windows(passage_ids: Collection[UUID], embedder_id: str) -> dict[UUID, Vectors]:
    vectors = Vector.objects.filter(passage_id__in=passage_ids, embedder=embedder_id).order_by("window")
    found = defaultdict(list)
    for passage_id, packed in vectors.values_list("passage_id", Packed("embedding")):
        found[passage_id].append(unpacked(packed))
    return {passage_id: np.stack(rows) for passage_id, rows in found.items()}


def embed_again(missing: NotEmbedded, *, tenant_id: UUID, seconds: float) -> EmbedderError | None:
    """Embed as many missing queries as the time allows. Return the error that stopped the work, if any."""
    deadline = time.monotonic() + seconds
    with in_tenant(tenant_id):
        queries = dict(Receipt.objects.filter(id__in=missing.recall_ids).values_list("id", "query"))
    made: dict[str, Vectors | None] = {}
    failure = None
    for query in dict.fromkeys(queries.values()):
        try:
            made[query] = embed_query(query, tenant_id=tenant_id, embedder=get_embedder(missing.embedder_id))
        except TextRejected:
            made[query] = None
        except EmbedderError as error:
            failure = error
        if failure or time.monotonic() > deadline:
            break
    with in_tenant(tenant_id):
        done = Receipt.objects.filter(id__in=[key for key, query in queries.items() if query in made])
        unerased = done.order_by("id").select_for_update(no_key=True).values_list("id", flat=True)
        QueryVector.objects.bulk_create(
            (
                QueryVector(receipt_id=key, embedder=missing.embedder_id, embedding=made[queries[key]])
                for key in unerased
            ),
            ignore_conflicts=True,
        )
    return failure


def searches_of(
    recall_ids: Collection[UUID], *, tenant: Tenant, now: datetime, include_archived: bool = False
) -> dict[UUID, Search]:
    """Prepare each recall's search again, over memory as it is now and with the run in force."""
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
    owners = {"user_id": receipt.user, "case_id": receipt.case, "session_id": receipt.session}
    options |= {name: owner.external_id for name, owner in owners.items() if owner}
    return RecallRequest(query=receipt.query, **options)
