"""Index and publish pending versions, one slice at a time.

A slice reads its versions, cuts and embeds them outside any transaction, and then publishes them in one
transaction. Any process may repeat a slice. It sees under the sources' locks what another process has stored,
and does not store that twice.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

import numpy as np

from recall.embedders import Embedder, EmbedderError, PassageText, TextRejected, Vectors, get_embedder
from recall.indexing import facts
from recall.indexing.chunks import PendingVersion, Piece, next_pending
from recall.indexing.embedding import embed_round
from recall.indexing.publish import Stale, publish
from recall.indexing.serving import lock_sources, record_failures
from recall.models import Vector, Version
from recalld_core.db.isolation import in_tenant
from tenants.models import Tenant

_PassageKey = tuple[UUID, str]
"""A passage is identified by its source's id and its digest."""
_Outcomes = Mapping[_PassageKey, Vectors | EmbedderError]


@dataclass(frozen=True, kw_only=True)
class Progress:
    pending: int
    """This many of the versions are still pending."""
    advanced: bool = True
    obstacle: EmbedderError | None = None
    """The outage or wrong setting that kept part of the slice from being embedded, if there was one."""


def finish(*, tenant_id: UUID, version_ids: Collection[UUID], seconds: float = Embedder.BULK_SECONDS) -> None:
    """Index and publish slices until no version is pending.

    Raise the first embedder error, for a job to retry.
    """
    while (progress := index_slice(tenant_id=tenant_id, version_ids=version_ids, seconds=seconds)).pending:
        if progress.obstacle:
            raise progress.obstacle


def index_slice(*, tenant_id: UUID, version_ids: Collection[UUID], seconds: float) -> Progress:
    """Index and publish the next slice of the versions, waiting up to `seconds` for a hosted embedder."""
    tenant = Tenant.objects.get(id=tenant_id)
    try:
        embedder = get_embedder(tenant.embedder)
    except EmbedderError as error:
        with in_tenant(tenant_id):
            _explain(version_ids, status=Version.Status.PENDING, cause=str(error))
            return Progress(pending=_count_pending(version_ids), advanced=False, obstacle=error)
    with in_tenant(tenant_id, snapshot=True, may_join=True):
        batch = next_pending(version_ids, max_chars=embedder.round_chars)
        if not batch:
            return Progress(pending=0)
        embedded, elsewhere = _stored_vectors([pending.version for pending in batch], tenant.embedder)

    advanced = _index(batch, embedded, elsewhere, tenant=tenant, embedder=embedder, seconds=seconds)
    whole = [each.version for each in batch if each.whole]
    noticed, new_facts = index_facts(whole, tenant=tenant, embedder=embedder, seconds=seconds)
    # A turn is published together with its facts, so it waits if they could not be embedded.
    for each in batch:
        if each.version.id in noticed.delayed:
            each.whole, each.error = False, noticed.delayed[each.version.id]
    try:
        with in_tenant(tenant_id):
            stored = facts.store(noticed, locking=[each.version.source_id for each in batch], tenant=tenant)
            publish([*batch, *(each for each in new_facts if each.version.id in stored)], tenant=tenant)
            pending_count = _count_pending(version_ids)
    except Stale:
        return Progress(pending=len(version_ids))
    errors = [each.error for each in batch if each.error and not isinstance(each.error, TextRejected)]
    advanced = advanced or len(errors) < len(batch)
    return Progress(pending=pending_count, advanced=advanced, obstacle=errors[0] if errors else None)


def index_facts(
    turns: Sequence[Version], *, tenant: Tenant, embedder: Embedder, seconds: float
) -> tuple[facts.Noticed, list[PendingVersion]]:
    """Notice the facts in the turns, and cut and embed them. Return them ready to store and to publish."""
    noticed = facts.notice(turns, tenant=tenant, embedder=embedder, seconds=seconds)
    by_turn = {
        turn_id: [PendingVersion(version=fact, masked=True, earlier_texts=(), pieces=()) for fact in stated]
        for turn_id, stated in noticed.facts.items()
    }
    waiting = [each for stated in by_turn.values() for each in stated]
    known = {
        (each.version.source_id, Piece(0, len(text), PassageText(text)).digest): noticed.vectors[text]
        for each in waiting
        if (text := each.version.text) in noticed.vectors
    }
    index_unstored(waiting, known, tenant=tenant, embedder=embedder, seconds=seconds)
    for turn_id, stated in by_turn.items():
        noticed.facts[turn_id] = [each.version for each in stated if each.whole]
        for each in stated:
            if each.error and not isinstance(each.error, TextRejected):
                noticed.delayed[turn_id], noticed.facts[turn_id] = each.error, []
    return noticed, [each for stated in by_turn.values() for each in stated]


def index_unstored(
    waiting: Sequence[PendingVersion], known: _Outcomes, *, tenant: Tenant, embedder: Embedder, seconds: float
) -> None:
    """Cut and embed short versions that are not stored yet, until each is whole or has an error."""
    while waiting:
        _index(waiting, (), known, tenant=tenant, embedder=embedder, seconds=seconds)
        waiting = [each for each in waiting if not each.whole and not each.error]


def mark_failed(*, tenant_id: UUID, version_ids: Collection[UUID], cause: str) -> None:
    with in_tenant(tenant_id):
        _explain(version_ids, status=Version.Status.FAILED, cause=cause)


def _index(
    batch: Sequence[PendingVersion],
    embedded: Collection[_PassageKey],
    elsewhere: _Outcomes,
    *,
    tenant: Tenant,
    embedder: Embedder,
    seconds: float,
) -> bool:
    """Cut the versions and embed the passages that have no vector. Return whether any passage gained one."""
    for pending in batch:
        pending.cut(tokenizer=embedder.tokenizer, policy=tenant.policy)
    lacking = {
        key: pending.to_embed(piece)
        for pending in batch
        for piece in pending.pieces
        if (key := (pending.version.source_id, piece.digest)) not in embedded
    }
    to_embed = {key: passage for key, passage in lacking.items() if key not in elsewhere}
    outcomes = {**elsewhere, **_embed(to_embed, tenant=tenant, embedder_id=tenant.embedder, seconds=seconds)}
    done = {key: passage for key, passage in lacking.items() if isinstance(outcomes.get(key), np.ndarray)}
    upcoming = _embed_ahead(done, tenant=tenant, seconds=seconds)
    for pending in batch:
        _prepare(pending, lacking=lacking, outcomes=outcomes, upcoming=upcoming)
    return bool(done)


def _explain(version_ids: Collection[UUID], *, status: Version.Status, cause: str) -> None:
    pending = Version.objects.filter(id__in=version_ids, status=Version.Status.PENDING)
    changing = pending.exclude(status=status, error=cause)
    lock_sources(list(changing.values_list("source_id", flat=True)))
    failing = list(changing.only("source_id", "actor")) if status == Version.Status.FAILED else []
    changing.update(status=status, error=cause)
    record_failures(failing)


def _count_pending(version_ids: Collection[UUID]) -> int:
    return Version.objects.filter(id__in=version_ids, status=Version.Status.PENDING).count()


def _embed(
    passages: Mapping[_PassageKey, PassageText], *, tenant: Tenant, embedder_id: str, seconds: float
) -> _Outcomes:
    embedder = get_embedder(embedder_id)
    found = embed_round(passages.values(), tenant_id=tenant.id, embedder=embedder, seconds=seconds)
    return {key: found[passage] for key, passage in passages.items() if passage in found}


def _embed_ahead(passages: Mapping[_PassageKey, PassageText], *, tenant: Tenant, seconds: float) -> _Outcomes:
    """Also embed the passages with the embedder that the tenant is moving to.

    Otherwise a steady writer would keep the move from ever finishing. A failure here does not delay the
    write, because the re-embedding job fills in what is missing.
    """
    if tenant.next_embedder:
        with suppress(EmbedderError):
            return _embed(passages, tenant=tenant, embedder_id=tenant.next_embedder, seconds=seconds / 2)
    return {}


def _prepare(
    pending: PendingVersion, *, lacking: Collection[_PassageKey], outcomes: _Outcomes, upcoming: _Outcomes
) -> None:
    """Give one version its share of the slice's vectors and errors."""
    keys = [key for piece in pending.pieces if (key := (pending.version.source_id, piece.digest)) in lacking]
    pending.vectors, pending.next_vectors = (
        {key[1]: rows for key in keys if isinstance(rows := found.get(key), np.ndarray)}
        for found in (outcomes, upcoming)
    )
    pending.whole = all(digest in pending.vectors for _, digest in keys)
    pending.error = _first_error(pending.version, pending.pieces, outcomes)


def _first_error(version: Version, pieces: Sequence[Piece], outcomes: _Outcomes) -> EmbedderError | None:
    """Return the error to report for a version.

    A rejected text is final, so it takes precedence over an outage.
    """
    obstacle = None
    for piece in pieces:
        outcome = outcomes.get((version.source_id, piece.digest))
        if isinstance(outcome, TextRejected):
            return TextRejected(f"Characters {piece.start} to {piece.end}: {outcome}")
        if isinstance(outcome, EmbedderError):
            obstacle = obstacle or outcome
    return obstacle


def _stored_vectors(
    versions: Sequence[Version], embedder_id: str
) -> tuple[set[_PassageKey], dict[_PassageKey, Vectors]]:
    """Return the passages that have vectors already, and vectors to reuse from a source's former scope."""
    scopes = {v.source_id: v.scope_id for v in versions if v.number > 1 or v.chunk_count is not None}
    if not scopes:
        return set(), {}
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
