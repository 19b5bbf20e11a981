"""Storing what a slice of indexing prepared, and publishing the versions that it made whole."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from uuid import UUID

from django.db.models import Exists, OuterRef

from recall import keywords
from recall.actions import serving
from recall.actions.cutting import Piece
from recall.actions.locking import lock_sources
from recall.digests import chunks_digest
from recall.embedders import Vectors
from recall.models import Chunk, Passage, Posting, Vector, Version
from tenants import ledger
from tenants.bulk import insert_rows
from tenants.models import Tenant

_Passages = dict[tuple[UUID, UUID, str], Passage]
"""By source, scope and digest."""


class Stale(Exception):
    """The tenant changed its embedder or its language while the slice ran."""


@dataclass(frozen=True, kw_only=True)
class Prepared:
    version: Version
    pieces: Sequence[Piece]
    vectors: Mapping[str, Vectors]
    """The new ones, by passage digest."""
    whole: bool

    def key(self, digest: str) -> tuple[UUID, UUID, str]:
        return self.version.source_id, self.version.scope_id, digest


def store_prepared(prepared: Sequence[Prepared], *, tenant: Tenant) -> None:
    prepared = _still_wanted(prepared)
    source_ids = [each.version.source_id for each in prepared]
    stored = Passage.objects.filter(source_id__in=source_ids).defer("text")
    passages = {(passage.source_id, passage.scope_id, passage.digest): passage for passage in stored}
    had_passages = {source_id for source_id, _, _ in passages}

    uncut = [each for each in prepared if each.version.chunk_count is None]
    _add_passages(uncut, passages, language=tenant.policy.language)
    _add_chunks(uncut, passages)
    _add_vectors(prepared, passages, embedder_id=tenant.embedder)

    whole = [each.version for each in prepared if each.whole]
    serving.serve([version.id for version in whole], of_sources={v.source_id for v in whole} & had_passages)
    _publish(whole, tenant=tenant)


def _still_wanted(prepared: Sequence[Prepared]) -> list[Prepared]:
    """Lock the sources, and drop what was meanwhile cut, published, overtaken, withdrawn or erased."""
    lock_sources([each.version.source_id for each in prepared])
    pending = Version.objects.filter(
        id__in=[each.version.id for each in prepared], status=Version.Status.PENDING
    )
    unchanged = set(pending.values_list("id", "chunk_count"))
    return [each for each in prepared if (each.version.id, each.version.chunk_count) in unchanged]


def _add_passages(uncut: Sequence[Prepared], passages: _Passages, *, language: str) -> None:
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
    Passage.objects.bulk_create(new)
    insert_rows(
        Posting,
        ("scope_id", "term", "passage_id", "count", "length", "live"),
        (
            (passage.scope_id, term, passage.id, count, passage.length, passage.live)
            for passage, terms in new.items()
            for term, count in terms.items()
        ),
    )


def _add_chunks(uncut: Sequence[Prepared], passages: _Passages) -> None:
    Chunk.objects.bulk_create(
        Chunk(
            version=each.version, passage=passages[each.key(piece.digest)], start=piece.start, end=piece.end
        )
        for each in uncut
        for piece in each.pieces
    )
    by_count = defaultdict(list)
    for each in uncut:
        by_count[len(each.pieces)].append(each.version.id)
    for count, version_ids in by_count.items():
        Version.objects.filter(id__in=version_ids).update(chunk_count=count)


def _add_vectors(prepared: Sequence[Prepared], passages: _Passages, *, embedder_id: str) -> None:
    embedded = chain.from_iterable(
        ((passages[each.key(digest)], windows) for digest, windows in each.vectors.items())
        for each in prepared
    )
    Vector.objects.bulk_create(
        (
            Vector(
                passage=passage,
                embedder=embedder_id,
                window=window,
                scope_id=passage.scope_id,
                live=passage.live,
                embedding=embedding,
            )
            for passage, windows in embedded
            for window, embedding in enumerate(windows)
        ),
        ignore_conflicts=True,
    )


def _publish(versions: Sequence[Version], *, tenant: Tenant) -> None:
    these = Version.objects.filter(id__in=[version.id for version in versions])
    others = Version.objects.filter(source_id__in=[v.source_id for v in versions if v.number > 1])
    replaced = list(others.filter(Version.CURRENT).values_list("id", flat=True))
    # A lower number never replaces a higher, so what was overtaken stops waiting.
    overtaken = Exists(these.filter(source=OuterRef("source"), number__gt=OuterRef("number")))
    others.filter(overtaken, status=Version.Status.PENDING).update(status=Version.Status.READY)
    chunks = defaultdict(list)
    for chunk in Chunk.objects.filter(version__in=versions):
        chunks[chunk.version_id].append(chunk)
    digests = [chunks_digest(version, chunks[version.id]) for version in versions]

    with ledger.new_page() as page:
        # Whoever changes either of these takes the ledger's lock to record it, so this reading is final.
        now = Tenant.objects.get(id=tenant.id)
        if (now.embedder, now.policy.language) != (tenant.embedder, tenant.policy.language):
            raise Stale
        serving.end_validity(replaced, at=page.at)
        these.update(status=Version.Status.READY, valid_from=page.at)
        for version, digest in zip(versions, digests, strict=True):
            page.append(
                ledger.Action.VERSION_PUBLISHED,
                actor=version.actor,
                source=version.source_id,
                version=version.id,
                chunks=digest,
            )
