"""Find the recalls that were given a source, directly or through answers and texts that were based on it."""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q, QuerySet, Value

from audit.derivations import relays_of
from audit.models import Relay
from audit.receipts import receipts_in_full
from recall.models import Chunk, Hit, Input, Receipt, Version
from recall.sources.queries import get_source
from recalld_core.errors import NotFound
from recalld_core.ledger import Action
from recalld_core.listing import Listing
from recalld_core.models import LedgerEntry
from tenants.roles import Actor, Permission


class Via(StrEnum):
    ANSWER = "answer"
    DERIVED = "derived"
    DIRECT = "direct"


@dataclass(frozen=True, kw_only=True)
class Exposure:
    receipt: Receipt
    version: int
    via: Via
    chunk_ids: list[UUID]
    answer_ids: list[UUID]
    """These are the source ids of the answers, or of the derived texts, that passed the text on."""


class _Row(NamedTuple):
    receipt_id: UUID
    version_id: UUID
    via: str


def exposure(
    *, actor: Actor, source_id: UUID, version: int | None = None, chunk_id: UUID | None = None
) -> Listing[Exposure]:
    """List the live recalls that were given a source, oldest first.

    Naming a version or a chunk selects its words, in whichever versions they appear.
    """
    actor.require(Permission.HISTORY)
    get_source(actor=actor, source_id=source_id)
    alike = _chunks_like(source_id, number=version, chunk_id=chunk_id)
    wanted = Q(source_id=source_id)
    if alike is not None:
        wanted = Q(version_id__in=set(alike.values()), chunk_id__in=list(alike))
    direct, relayed = Hit.objects.filter(wanted), Relay.objects.filter(wanted)
    not_yet_stored = relays_of(Receipt.objects.filter(sealed_in=None))
    unsealed = [
        relay
        for relay in not_yet_stored
        if relay.source_id == source_id and (alike is None or relay.chunk_id in alike)
    ]
    derived = _through_derived_texts(source_id, alike=alike, unsealed=not_yet_stored)

    def load(rows: list[_Row]) -> list[Exposure]:
        receipts = receipts_in_full().in_bulk({row.receipt_id for row in rows})
        numbers = _version_numbers(source_id, {row.version_id for row in rows})
        chunks, answers = defaultdict(set), defaultdict(set)
        for hit in direct.filter(receipt__in=receipts).defer("parts"):
            chunks[_Row(hit.receipt_id, hit.version_id, Via.DIRECT)].add(hit.chunk_id)
        for relay in (*relayed.filter(receipt__in=receipts), *unsealed):
            chunks[_relay_row(relay)].add(relay.chunk_id)
            answers[_relay_row(relay)].add(relay.answer_id)
        for row in derived.keys() & rows:
            answers[row] = derived[row]
        return [
            Exposure(
                receipt=receipts[row.receipt_id],
                version=numbers[row.version_id],
                via=Via(row.via),
                chunk_ids=sorted(chunks[row]),
                answer_ids=sorted(answers[row]),
            )
            # A download outlasts its snapshot, so a receipt may have been sealed or erased since.
            for row in dict.fromkeys(rows)
            if row.receipt_id in receipts and row.version_id in numbers
        ]

    live = direct.filter(receipt__purpose=Receipt.Purpose.LIVE)
    return Listing(
        tables=[_rows(live, Via.DIRECT), _rows(relayed, Via.ANSWER)],
        loose=[*set(map(_relay_row, unsealed)), *derived],
        key=_Row._fields,
        load=load,
    )


def _through_derived_texts(
    source_id: UUID, *, alike: dict[UUID, UUID] | None, unsealed: list[Relay]
) -> dict[_Row, set[UUID]]:
    """Map each recall that was given texts which a language model made from this turn to those texts."""
    inputs = Input.objects.filter(turn_id=source_id)
    if alike is not None:
        inputs = inputs.filter(version_id__in=set(alike.values()))
    read = dict(inputs.values_list("derived_id", "version_id"))
    hits = Hit.objects.filter(source_id__in=read, receipt__purpose=Receipt.Purpose.LIVE)
    found = defaultdict(set)
    for receipt_id, text_id in (
        *hits.values_list("receipt_id", "source_id"),
        *Relay.objects.filter(source_id__in=read).values_list("receipt_id", "source_id"),
        *((relay.receipt_id, relay.source_id) for relay in unsealed if relay.source_id in read),
    ):
        found[_Row(receipt_id, read[text_id], Via.DERIVED.value)].add(text_id)
    return found


def _chunks_like(source_id: UUID, *, number: int | None, chunk_id: UUID | None) -> dict[UUID, UUID] | None:
    """Map the source's chunks that have the requested words to their versions. None means all chunks.

    If both a version and a chunk are given, only chunks of that version are returned.
    """
    if number is None and chunk_id is None:
        return None
    chunks = alike = Chunk.objects.filter(passage__source_id=source_id)
    if number is not None:
        version = Version.objects.filter(source_id=source_id, number=number).only("id").first()
        if version is None:
            raise NotFound.of_field("version", f"This source has no version {number}.")
        alike = Chunk.objects.filter(version=version)
        if chunk_id is None:
            # Passages are matched by digest, because a source that moves gets new passages for the same
            # words.
            alike = chunks.filter(passage__digest__in=list(alike.values_list("passage__digest", flat=True)))
    if chunk_id is not None:
        text = chunks.filter(id=chunk_id).values_list("passage__text", flat=True).first()
        if text is None:
            raise NotFound.of_field("chunk_id", "This source has no such chunk.")
        alike = alike.filter(passage__text__contains=text)
    return dict(alike.values_list("id", "version_id"))


def _version_numbers(source_id: UUID, version_ids: set[UUID]) -> dict[UUID, int]:
    """Map version ids to numbers. The ledger supplies the number of a version that has been erased."""
    numbers = dict(Version.objects.filter(source_id=source_id).values_list("id", "number"))
    if erased := [str(version_id) for version_id in version_ids - numbers.keys()]:
        entries = LedgerEntry.objects.filter(action=Action.VERSION_ACCEPTED, details__version__in=erased)
        numbers |= {UUID(entry.details["version"]): entry.details["number"] for entry in entries}
    return numbers


def _rows(table: QuerySet[Hit] | QuerySet[Relay], via: Via) -> QuerySet[Any, Any]:
    return table.annotate(via=Value(via.value)).values_list(*_Row._fields, named=True).distinct()


def _relay_row(relay: Relay) -> _Row:
    return _Row(relay.receipt_id, relay.version_id, Via.ANSWER.value)
