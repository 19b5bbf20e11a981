"""Read the receipts of recalls, with the results and the signals of each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet

from feedback.models import Signal
from recall.models import Case, EndUser, Hit, Receipt, Session
from recall.ranking.scoring import Section
from recall.retrieval.answers import Result
from recall.retrieval.results import answers_of, hits_of
from recall.retrieval.staleness import replaced_chunks
from recalld_core.errors import NotFound
from recalld_core.listing import Listing, between, matching
from tenants.roles import Actor, Permission


@dataclass(frozen=True, kw_only=True)
class GivenHit:
    hit: Hit
    result: Result | None
    replaced: bool
    """This is true if the hit's text is no longer in the source's current version."""

    @property
    def erased(self) -> bool:
        return self.result is None


@dataclass(frozen=True, kw_only=True)
class RecallRecord:
    receipt: Receipt
    context: str | None
    """This is the context that the recall returned, without any text that has been erased since."""
    hits: list[GivenHit]
    signals: list[Signal]

    @property
    def results(self) -> list[GivenHit]:
        return self._of(None)

    @property
    def quotes(self) -> list[GivenHit]:
        return self._of(Section.QUOTE)

    @property
    def profile(self) -> list[GivenHit]:
        return self._of(Section.PROFILE)

    @property
    def summary(self) -> list[GivenHit]:
        return self._of(Section.SUMMARY)

    def _of(self, section: Section | None) -> list[GivenHit]:
        return [each for each in self.hits if each.hit.parts.get("section") == section]


def receipts_in_full() -> QuerySet[Receipt]:
    return Receipt.objects.select_related("user", "case", "session").defer("query_vector")


def get_receipt(*, actor: Actor, recall_id: UUID) -> RecallRecord:
    actor.require(Permission.HISTORY)
    receipt = receipts_in_full().filter(id=recall_id).first()
    if receipt is None:
        raise NotFound("There is no such recall.")
    return records_of([receipt])[0]


def list_receipts(
    *,
    actor: Actor,
    user_id: str | None = None,
    case_id: str | None = None,
    session_id: str | None = None,
    purpose: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Listing[RecallRecord]:
    """List the receipts of recalls, newest first."""
    actor.require(Permission.HISTORY)
    receipts = matching(between(receipts_in_full(), "at", since=since, until=until), purpose=purpose)
    named = (("user", EndUser, user_id), ("case", Case, case_id), ("session", Session, session_id))
    for column, owner, external_id in named:
        if external_id:
            # The ids are looked up first, because with a join Postgres does not read the owner's index in
            # order of time.
            ids = list(owner.objects.filter(external_id=external_id).values_list("id", flat=True))
            receipts = receipts.filter(**{f"{column}__in": ids})
    return Listing(tables=[receipts], key=("at", "id"), load=records_of, descending=True)


def records_of(receipts: Sequence[Receipt]) -> list[RecallRecord]:
    hits = hits_of(receipts)
    replaced = replaced_chunks([hit.chunk_id for given in hits.values() for hit in given])
    signals = defaultdict(list)
    for signal in Signal.objects.filter(receipt__in=receipts).order_by("at", "id"):
        signals[signal.receipt_id].append(signal)
    told = []
    for receipt, answer in zip(receipts, answers_of(receipts, hits), strict=True):
        results = {result.chunk_id: result for result in answer.given}
        given = [
            GivenHit(hit=hit, result=results.get(hit.chunk_id), replaced=hit.chunk_id in replaced)
            for hit in hits[receipt.id]
        ]
        told.append(
            RecallRecord(receipt=receipt, context=answer.context, hits=given, signals=signals[receipt.id])
        )
    return told
