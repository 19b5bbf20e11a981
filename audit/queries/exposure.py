"""Who was given a source: directly, or through an answer that was based on it."""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet, Value

from audit.listing import Listing
from audit.models import Relay
from audit.queries.receipts import receipts_in_full
from recall.models import Chunk, Citation, Hit, Receipt, Version
from recall.queries.sources import get_source
from recall.results import Basis
from tenants.errors import NotFound
from tenants.roles import Actor, Permission


class Via(StrEnum):
    ANSWER = "answer"
    DIRECT = "direct"


@dataclass(frozen=True, kw_only=True)
class Exposure:
    receipt: Receipt
    version: int
    via: Via
    chunk_ids: list[UUID]
    answer_ids: list[UUID]
    """The answers that passed it on, as sources."""


class _Row(NamedTuple):
    receipt_id: UUID
    version_id: UUID
    via: str


def exposure(
    *, actor: Actor, source_id: UUID, version: int | None = None, chunk_id: UUID | None = None
) -> Listing[Exposure]:
    """The live recalls, oldest first. A chunk stands for its text, in every version that kept it."""
    actor.require(Permission.HISTORY)
    get_source(actor=actor, source_id=source_id)
    wanted = _wanted(source_id, number=version, chunk_id=chunk_id)
    direct, relayed = Hit.objects.filter(**wanted), Relay.objects.filter(**wanted)
    unsealed = relays_of(Receipt.objects.filter(sealed_in=None), **wanted)

    def load(rows: list[_Row]) -> list[Exposure]:
        receipts = receipts_in_full().in_bulk({row.receipt_id for row in rows})
        numbers = dict(Version.objects.filter(source_id=source_id).values_list("id", "number"))
        chunks, answers = defaultdict(set), defaultdict(set)
        for hit in direct.filter(receipt__in=receipts).defer("parts"):
            chunks[_Row(hit.receipt_id, hit.version_id, Via.DIRECT)].add(hit.chunk_id)
        for relay in (*relayed.filter(receipt__in=receipts), *unsealed):
            chunks[_relay_row(relay)].add(relay.chunk_id)
            answers[_relay_row(relay)].add(relay.answer_id)
        return [
            Exposure(
                receipt=receipts[row.receipt_id],
                version=numbers[row.version_id],
                via=Via(row.via),
                chunk_ids=sorted(chunks[row]),
                answer_ids=sorted(answers[row]),
            )
            # A download outlasts its snapshot: a receipt may have been sealed or erased meanwhile.
            for row in dict.fromkeys(rows)
            if row.receipt_id in receipts and row.version_id in numbers
        ]

    live = direct.filter(receipt__purpose=Receipt.Purpose.LIVE)
    return Listing(
        tables=[_rows(live, Via.DIRECT), _rows(relayed, Via.ANSWER)],
        loose=list(set(map(_relay_row, unsealed))),
        key=_Row._fields,
        load=load,
    )


def relays_of(receipts: QuerySet[Receipt], **of_chunks: Any) -> list[Relay]:
    """What the live ones among these recalls passed on, as rows that are not saved yet."""
    live = receipts.filter(purpose=Receipt.Purpose.LIVE)
    linked = Hit.objects.filter(receipt__in=live, basis__in=[Basis.CURRENT, Basis.STALE])
    returned = set(linked.values_list("receipt_id", "version_id", "source_id"))
    citations = Citation.objects.filter(version_id__in={version_id for _, version_id, _ in returned})
    answers_by_recall = defaultdict(list)
    for version_id, receipt_id in citations.values_list("version_id", "receipt_id"):
        answers_by_recall[receipt_id].append(version_id)
    drawn_on = defaultdict(set)
    hits = Hit.objects.filter(receipt_id__in=answers_by_recall, **of_chunks)
    for receipt_id, *chunk in hits.values_list("receipt_id", "source_id", "version_id", "chunk_id"):
        for version_id in answers_by_recall[receipt_id]:
            drawn_on[version_id].add(tuple(chunk))
    return [
        Relay(
            receipt_id=receipt_id, answer_id=answer_id, source_id=source, version_id=version, chunk_id=chunk
        )
        for receipt_id, answer_version, answer_id in returned
        for source, version, chunk in drawn_on[answer_version]
    ]


def _wanted(source_id: UUID, *, number: int | None, chunk_id: UUID | None) -> dict[str, Any]:
    """Conditions that fit hits and relays alike."""
    wanted: dict[str, Any] = {"source_id": source_id}
    if number is not None:
        version = Version.objects.filter(source_id=source_id, number=number).only("id").first()
        if version is None:
            raise NotFound.of_field("version", f"This source has no version {number}.")
        wanted = {"version_id": version.id}
    if chunk_id is not None:
        chunk = Chunk.objects.filter(id=chunk_id, passage__source_id=source_id).first()
        if chunk is None:
            raise NotFound.of_field("chunk_id", "This source has no such chunk.")
        alike = Chunk.objects.filter(passage_id=chunk.passage_id)
        wanted["chunk_id__in"] = list(alike.values_list("id", flat=True))
    return wanted


def _rows(table: QuerySet[Hit] | QuerySet[Relay], via: Via) -> QuerySet[Any, Any]:
    return table.annotate(via=Value(via.value)).values_list(*_Row._fields, named=True).distinct()


def _relay_row(relay: Relay) -> _Row:
    return _Row(relay.receipt_id, relay.version_id, Via.ANSWER.value)
