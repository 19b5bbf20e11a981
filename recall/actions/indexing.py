"""Turning pending versions into served ones, a slice at a time.

A slice reads, then cuts and embeds outside any transaction, then stores in one. Any process may repeat
it: whatever another has stored meanwhile is seen under the sources' locks, and not stored twice.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from uuid import UUID

import numpy as np

from recall.actions.cutting import Piece, next_pending
from recall.actions.publishing import Prepared, Stale, store_prepared
from recall.embedders import Embedder, PassageText, Vectors, get_embedder
from recall.models import Vector, Version
from tenants.isolation import in_tenant
from tenants.models import Tenant

SLICE_CHARS = 60_000
"""About two seconds of the local model, which is how long a small queued write may wait behind a bulk one."""

_PassageKey = tuple[UUID, str]
"""A source, and a passage's digest."""


def finish(*, tenant_id: UUID, version_ids: Collection[UUID]) -> None:
    while index_slice(tenant_id=tenant_id, version_ids=version_ids):
        pass


def index_slice(*, tenant_id: UUID, version_ids: Collection[UUID]) -> int:
    """Gives how many of the versions are still pending."""
    with in_tenant(tenant_id, snapshot=True):
        batch = next_pending(version_ids, most_chars=SLICE_CHARS)
        if not batch:
            return 0
        tenant = Tenant.objects.get(id=tenant_id)
        embedded, elsewhere = _stored_vectors([pending.version for pending in batch], tenant.embedder)

    embedder = get_embedder(tenant.embedder)
    cuts = [(p.version, p.cut(tokenizer=embedder.tokenizer, policy=tenant.policy)) for p in batch]
    lacking = {
        (version.source_id, piece.digest): piece
        for version, pieces in cuts
        for piece in pieces
        if (version.source_id, piece.digest) not in embedded
    }
    vectors = {key: elsewhere[key] for key in lacking.keys() & elsewhere.keys()}
    vectors |= _embed_some({key: piece for key, piece in lacking.items() if key not in vectors}, embedder)
    unfinished = {source_id for source_id, _ in lacking.keys() - vectors.keys()}
    prepared = [
        Prepared(
            version=version,
            pieces=pieces,
            vectors={
                p.digest: vectors[key] for p in pieces if (key := (version.source_id, p.digest)) in vectors
            },
            whole=version.source_id not in unfinished,
        )
        for version, pieces in cuts
    ]
    try:
        with in_tenant(tenant_id):
            store_prepared(prepared, tenant=tenant)
            return Version.objects.filter(id__in=version_ids, status=Version.Status.PENDING).count()
    except Stale:
        return len(version_ids)


def mark_failed(*, tenant_id: UUID, version_ids: Collection[UUID], cause: str) -> None:
    with in_tenant(tenant_id):
        pending = Version.objects.filter(id__in=version_ids, status=Version.Status.PENDING)
        pending.update(status=Version.Status.FAILED, error=cause)


def _stored_vectors(
    versions: Sequence[Version], embedder_id: str
) -> tuple[set[_PassageKey], dict[_PassageKey, Vectors]]:
    """The passages that are embedded in their version's scope; and vectors to copy from a scope it left."""
    scopes = {v.source_id: v.scope_id for v in versions if v.number > 1 or v.chunk_count is not None}
    stored = Vector.objects.filter(passage__source_id__in=scopes, embedder=embedder_id)
    embedded, left_behind = set(), {}
    columns = ("passage__source_id", "passage__digest", "passage_id", "scope_id")
    for source_id, digest, passage_id, scope_id in stored.filter(window=0).values_list(*columns):
        if scope_id == scopes[source_id]:
            embedded.add((source_id, digest))
        else:
            left_behind[source_id, digest] = passage_id
    to_copy = {passage_id: key for key, passage_id in left_behind.items() if key not in embedded}
    windows = defaultdict(list)
    for vector in stored.filter(passage_id__in=to_copy).order_by("window"):
        windows[to_copy[vector.passage_id]].append(vector.embedding)
    return embedded, {key: np.array(rows, dtype=np.float32) for key, rows in windows.items()}


def _embed_some(pieces: Mapping[_PassageKey, Piece], embedder: Embedder) -> dict[_PassageKey, Vectors]:
    """As many as make a slice. The same text in two sources is embedded once."""
    texts: dict[PassageText, None] = {}
    room = 2 * SLICE_CHARS  # chunks overlap, and a batch's last version overshoots
    for piece in pieces.values():
        if room <= 0:
            break
        texts[piece.passage] = None
        room -= len(piece.passage.text)
    vectors = dict(zip(texts, embedder.embed_passages(list(texts)), strict=True)) if texts else {}
    return {key: vectors[piece.passage] for key, piece in pieces.items() if piece.passage in vectors}
