"""Which chunks an answer drew on, and so which chunks a recall passed on by returning that answer."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from audit.models import Derivation, Relay
from recall.models import Citation, Hit, Receipt


class Drawn(NamedTuple):
    source_id: UUID
    version_id: UUID
    chunk_id: UUID


def drawn_on(answers: Collection[UUID]) -> defaultdict[UUID, set[Drawn]]:
    """For each of these versions, what its recalls returned, whether or not their receipts are still kept."""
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
    """What the live ones among these recalls passed on, through any number of answers, as unsaved rows."""
    live = receipts.filter(purpose=Receipt.Purpose.LIVE)
    answers = Hit.objects.filter(receipt__in=live).exclude(basis="")  # only an answer has a basis
    returned = set(answers.values_list("receipt_id", "version_id", "source_id"))
    behind = _behind({version_id for _, version_id, _ in returned})
    return [
        Relay(receipt_id=receipt_id, answer_id=answer_id, **chunk._asdict())
        for receipt_id, version_id, answer_id in returned
        for chunk in behind[version_id]
    ]


def _behind(answers: set[UUID]) -> dict[UUID, set[Drawn]]:
    """For each answer, the chunks that it drew on, those that they drew on in turn, and so on."""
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
