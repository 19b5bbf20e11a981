"""Keeping the record of what was passed on through answers complete."""

from collections.abc import Collection
from uuid import UUID

from django.db.models import Exists, OuterRef

from audit.models import Derivation, Relay
from audit.queries.relays import drawn_on, relays_of
from recall.models import Citation, Hit, Receipt

RECEIPTS_AT_ONCE = 500


def keep_derivations(*, receipt_ids: Collection[UUID], version_ids: Collection[UUID] = ()) -> None:
    """Before these receipts and versions are deleted, record what exposure would otherwise lose with them.

    That is what an answer drew on, if the answer stays or if a recall that stays was given it. Nothing is
    kept of an answer that goes and that nobody else saw.
    """
    others_hits = Hit.objects.exclude(receipt_id__in=receipt_ids)
    given = others_hits.filter(version_id__in=version_ids).values_list("version_id", flat=True)
    citing = Citation.objects.filter(receipt_id__in=receipt_ids).exclude(version_id__in=version_ids)
    going, read = set(version_ids), set[UUID]()
    answers = {*given, *citing.values_list("version_id", flat=True)}
    while answers:
        drawn = drawn_on(answers)
        Derivation.objects.filter(answer_version_id__in=answers).delete()
        rows = [
            Derivation(answer_version_id=answer, **chunk._asdict())
            for answer, chunks in drawn.items()
            for chunk in chunks
        ]
        Derivation.objects.bulk_create(rows, batch_size=2_000)
        read |= answers
        answers = ({row.version_id for row in rows} & going) - read
    Derivation.objects.filter(answer_version_id__in=going - read).delete()


def complete_relays() -> None:
    """Follow each sealed receipt through all its answers, where its relays stop at the first."""
    relayed = Receipt.objects.filter(Exists(Relay.objects.filter(receipt=OuterRef("id"))))
    receipt_ids = list(relayed.values_list("id", flat=True))
    for start in range(0, len(receipt_ids), RECEIPTS_AT_ONCE):
        some = receipt_ids[start : start + RECEIPTS_AT_ONCE]
        known = set(
            Relay.objects.filter(receipt_id__in=some).values_list("receipt_id", "answer_id", "chunk_id")
        )
        relays = relays_of(Receipt.objects.filter(id__in=some))
        new = [each for each in relays if (each.receipt_id, each.answer_id, each.chunk_id) not in known]
        Relay.objects.bulk_create(new, batch_size=2_000)
