"""Work out which chunks an answer drew on, and so which ones a recall passed on by returning that answer."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from audit.models import Derivation, Relay
from recall.models import Citation, Hit, Receipt

RECEIPTS_AT_ONCE = 500


class Drawn(NamedTuple):
    source_id: UUID
    version_id: UUID
    chunk_id: UUID


def drawn_on(answers: Collection[UUID]) -> defaultdict[UUID, set[Drawn]]:
    """Map each answer's version to the chunks that its recalls returned, even if their receipts are gone."""
    drawn: defaultdict[UUID, set[Drawn]] = defaultdict(set)
    answers_by_recall = defaultdict(list)
    citations = Citation.objects.filter(version_id__in=answers)
    for version_id, receipt_id in citations.values_list("version_id", "receipt_id"):
        answers_by_recall[receipt_id].append(version_id)
    hits = Hit.objects.filter(receipt_id__in=answers_by_recall)
    for receipt_id, *chunk in hits.values_list("receipt_id", *Drawn._fields):
        for version_id in answers_by_recall[receipt_id]:
            drawn[version_id].add(Drawn(*chunk))
    kept = Derivation.objects.filter(answer_version_id__in=answers)
    for version_id, *chunk in kept.values_list("answer_version_id", *Drawn._fields):
        drawn[version_id].add(Drawn(*chunk))
    return drawn


def relays_of(receipts: QuerySet[Receipt]) -> list[Relay]:
    """Return unsaved rows for the chunks that the live recalls passed on, through any number of answers."""
    live = receipts.filter(purpose=Receipt.Purpose.LIVE)
    answers = Hit.objects.filter(receipt__in=live).exclude(basis="")  # Only a hit on an answer has a basis.
    returned = set(answers.values_list("receipt_id", "version_id", "source_id"))
    behind = _behind({version_id for _, version_id, _ in returned})
    return [
        Relay(receipt_id=receipt_id, answer_id=answer_id, **chunk._asdict())
        for receipt_id, version_id, answer_id in returned
        for chunk in behind[version_id]
    ]


def keep_derivations(*, receipt_ids: Collection[UUID], version_ids: Collection[UUID] = ()) -> None:
    """Record what exposure would lose when these receipts and versions are deleted. Call it before deleting.

    The chunks that an answer drew on are recorded if the answer stays, or if a recall or an answer that stays
    was given it. Nothing is kept of a deleted answer that nobody else saw.
    """
    others_hits = Hit.objects.exclude(receipt_id__in=receipt_ids)
    given = others_hits.filter(version_id__in=version_ids).values_list("version_id", flat=True)
    citing = Citation.objects.filter(receipt_id__in=receipt_ids).exclude(version_id__in=version_ids)
    drawn_on_earlier = Derivation.objects.filter(version_id__in=version_ids).exclude(
        answer_version_id__in=version_ids
    )
    going, read = set(version_ids), set[UUID]()
    answers = {
        *given,
        *citing.values_list("version_id", flat=True),
        *drawn_on_earlier.values_list("version_id", flat=True),
    }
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
    """Add the relays that sealed receipts lack because only the first answer in a chain was followed."""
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


def _behind(answers: set[UUID]) -> dict[UUID, set[Drawn]]:
    """Map each answer to the chunks that it drew on, directly or through other answers."""
    steps: dict[UUID, set[Drawn]] = {}
    unread = answers
    while unread:
        found = drawn_on(unread)
        steps |= {version_id: found[version_id] for version_id in unread}
        unread = {chunk.version_id for chunks in found.values() for chunk in chunks} - steps.keys()

    def follow(answer: UUID) -> set[Drawn]:
        chunks: set[Drawn] = set()
        waiting = [answer]
        while waiting:
            new = steps[waiting.pop()] - chunks
            chunks |= new
            waiting += [chunk.version_id for chunk in new]
        return chunks

    return {answer: follow(answer) for answer in answers}
