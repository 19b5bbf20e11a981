"""Store the chunks, postings and vectors of a slice, and make the versions that are complete searchable."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from operator import attrgetter
from uuid import UUID

import numpy as np
from django.db.models import Exists, OuterRef, QuerySet
from numpy.typing import NDArray

from recall import keywords
from recall.digests import chunks_digest
from recall.embedders import TextRejected, Vectors
from recall.indexing import serving
from recall.indexing.chunks import PendingVersion
from recall.indexing.serving import lock_sources
from recall.models import Chunk, Passage, Posting, Vector, Version
from recalld_core import ledger
from recalld_core.db.sql import insert_all, insert_rows
from tenants.models import Tenant

_Passages = dict[tuple[UUID, UUID, str], Passage]
"""Passages are keyed by source, scope and digest."""


class Stale(Exception):
    """While the slice ran, the tenant changed its embedders or its language, or a user was merged."""


def publish(prepared: Sequence[PendingVersion], *, tenant: Tenant) -> None:
    prepared = _still_wanted(prepared)
    _record_errors(prepared)
    rejected = [each.version for each in prepared if isinstance(each.error, TextRejected)]
    prepared = [each for each in prepared if each.is_worth_storing]
    passages = _stored_passages([each.version for each in prepared])
    had_passages = {source_id for source_id, _, _ in passages}

    uncut = [each for each in prepared if each.version.chunk_count is None]
    _add_passages(uncut, passages, language=tenant.policy.language)
    chunks = _add_chunks(uncut, passages)
    _record_chunk_counts([each for each in uncut if not each.whole])
    _add_vectors(prepared, passages, tenant=tenant)

    whole = [each.version for each in prepared if each.whole]
    serving.serve([version.id for version in whole], of_sources={v.source_id for v in whole} & had_passages)
    _make_current(whole, new_chunks=chunks, tenant=tenant)
    serving.record_failures(rejected)


def add_postings(passages: Mapping[Passage, Counter[str]]) -> None:
    insert_rows(
        Posting,
        ("scope_id", "term", "passage_id", "count", "length", "live"),
        (row for passage, terms in passages.items() for row in _postings(passage, terms)),
    )


def add_vectors(embedded: Iterable[tuple[Passage, Vectors]], *, embedder_id: str) -> None:
    """Insert the passages' vectors, skipping any that another process has stored meanwhile."""
    insert_rows(
        Vector,
        ("passage_id", "embedder", "window", "scope_id", "live", "embedding"),
        (
            (passage.id, embedder_id, window, passage.scope_id, passage.live, vector_literal(vector))
            for passage, windows in embedded
            for window, vector in enumerate(windows)
        ),
        ignore_conflicts=True,
    )


def vector_literal(vector: Vectors) -> str:
    """Format a vector for Postgres. A table of all 65,536 half floats is much faster than formatting each."""
    return f"[{','.join(_half_floats()[vector.astype(np.float16).view(np.uint16)].tolist())}]"


def _still_wanted(prepared: Sequence[PendingVersion]) -> list[PendingVersion]:
    """Lock the sources, and leave out versions that were meanwhile cut, published, withdrawn or changed."""
    lock_sources([each.version.source_id for each in prepared])
    pending = Version.objects.filter(
        id__in=[each.version.id for each in prepared], status=Version.Status.PENDING
    )
    compared = ("id", "chunk_count", "speaker", "scope_id")
    unchanged = set(pending.values_list(*compared))
    return [each for each in prepared if attrgetter(*compared)(each.version) in unchanged]


def _stored_passages(versions: Sequence[Version]) -> _Passages:
    stored = Passage.objects.filter(source_id__in=[version.source_id for version in versions]).defer("text")
    return {(passage.source_id, passage.scope_id, passage.digest): passage for passage in stored}


def _add_passages(uncut: Sequence[PendingVersion], passages: _Passages, *, language: str) -> None:
    new: dict[Passage, Counter[str]] = {}
    for each in uncut:
        for piece in each.pieces:
            if each.key(piece.digest) not in passages:
                terms = keywords.terms(piece.passage.spoken, language=language)
                passage = passages[each.key(piece.digest)] = Passage(
                    source_id=each.version.source_id,
                    scope_id=each.version.scope_id,
                    digest=piece.digest,
                    text=piece.passage.text,
                    speaker=piece.passage.speaker,
                    length=terms.total(),
                    live=each.whole,
                )
                new[passage] = terms
    insert_all(new)
    add_postings(new)


def _add_chunks(uncut: Sequence[PendingVersion], passages: _Passages) -> list[Chunk]:
    chunks = [
        Chunk(
            version_id=each.version.id,
            passage_id=passages[each.key(piece.digest)].id,
            start=piece.start,
            end=piece.end,
            page=piece.page,
            heading=piece.heading,
        )
        for each in uncut
        for piece in each.pieces
    ]
    insert_all(chunks)
    return chunks


def _record_chunk_counts(unfinished: Sequence[PendingVersion]) -> None:
    for count, versions in _by_count({each.version.id: len(each.pieces) for each in unfinished}):
        versions.update(chunk_count=count)


def _by_count(counts: Mapping[UUID, int]) -> list[tuple[int, QuerySet[Version]]]:
    ids = defaultdict(list)
    for version_id, count in counts.items():
        ids[count].append(version_id)
    return [(count, Version.objects.filter(id__in=version_ids)) for count, version_ids in ids.items()]


def _add_vectors(prepared: Sequence[PendingVersion], passages: _Passages, *, tenant: Tenant) -> None:
    add_vectors(
        ((passages[each.key(digest)], rows) for each in prepared for digest, rows in each.vectors.items()),
        embedder_id=tenant.embedder,
    )
    add_vectors(
        (
            (passages[each.key(digest)], rows)
            for each in prepared
            for digest, rows in each.next_vectors.items()
        ),
        embedder_id=tenant.next_embedder,
    )


def _record_errors(prepared: Sequence[PendingVersion]) -> None:
    """Store each version's error. A rejected text fails the version, while an outage leaves it pending."""
    changes = defaultdict(list)
    for each in prepared:
        if each.error and str(each.error) != each.version.error:
            status = Version.Status.FAILED if isinstance(each.error, TextRejected) else Version.Status.PENDING
            changes[status, str(each.error)].append(each.version.id)
    for (status, cause), version_ids in changes.items():
        Version.objects.filter(id__in=version_ids).update(status=status, error=cause)


def _indexed_by(tenant: Tenant) -> tuple[str, str, str]:
    return tenant.embedder, tenant.next_embedder, tenant.policy.language


def _supersede(versions: Sequence[Version]) -> list[UUID]:
    """Cancel older pending versions of the same sources, and return the current versions to replace."""
    if not (later := [version for version in versions if version.number > 1]):
        return []
    these = Version.objects.filter(id__in=[version.id for version in later])
    others = Version.objects.filter(source_id__in=[version.source_id for version in later])
    # An older version never replaces a newer one, so an older version that is pending need not be indexed.
    overtaken = Exists(these.filter(source=OuterRef("source"), number__gt=OuterRef("number")))
    others.filter(overtaken, status=Version.Status.PENDING).update(status=Version.Status.READY, error="")
    return list(others.filter(Version.CURRENT).values_list("id", flat=True))


def _make_current(versions: Sequence[Version], *, new_chunks: Sequence[Chunk], tenant: Tenant) -> None:
    replaced = _supersede(versions)
    cut_earlier = [version for version in versions if version.chunk_count]
    chunks = defaultdict(list)
    for chunk in (*new_chunks, *(Chunk.objects.filter(version__in=cut_earlier) if cut_earlier else ())):
        chunks[chunk.version_id].append(chunk)
    digests = [chunks_digest(version, chunks[version.id]) for version in versions]
    by_count = _by_count({version.id: len(chunks[version.id]) for version in versions})

    with ledger.new_page() as page:
        # A change of embedder or language takes the ledger's lock, so neither can change after this check.
        now = Tenant.objects.get(id=tenant.id)
        if _indexed_by(now) != _indexed_by(tenant):
            raise Stale
        serving.end_validity(replaced, at=page.at)
        for count, these in by_count:
            these.update(status=Version.Status.READY, error="", valid_from=page.at, chunk_count=count)
        for version, digest in zip(versions, digests, strict=True):
            page.append(
                ledger.Action.VERSION_PUBLISHED,
                actor=version.actor,
                source=version.source_id,
                version=version.id,
                chunks=digest,
            )


def _postings(passage: Passage, terms: Counter[str]) -> list[tuple[Hashable, ...]]:
    # The ids are passed as text, because every value is hashed twice and hashing a UUID is slow.
    scope_id, passage_id = passage.scope_id.hex, passage.id.hex
    return [
        (scope_id, term, passage_id, count, passage.length, passage.live) for term, count in terms.items()
    ]


@cache
def _half_floats() -> NDArray[np.object_]:
    every = np.arange(2**16, dtype=np.uint16).view(np.float16).tolist()
    return np.array([f"{number:.5g}" for number in every], dtype=object)
