"""Work out how each recall went for each of its hits, from its signals and from the recall before it."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import OuterRef, Q, QuerySet, Subquery

from feedback.models import Signal
from feedback.rules.credit import FailedTry, Heard, Returned, Share, decisive, shares_of, went_well
from feedback.scoring.echoes import Found, real_answers
from feedback.scoring.past_queries import passage_windows, query_vectors
from recall.models import Chunk, Hit, Receipt
from recall.retrieval.answers import EmptyReason
from tenants.models import Tenant

FOUND_NOTHING = (EmptyReason.NO_MEMORY, EmptyReason.BELOW_FLOOR, EmptyReason.BELOW_THRESHOLD)


class Recall(NamedTuple):
    id: UUID
    at: datetime
    purpose: str
    actor: str
    user_id: UUID | None
    case_id: UUID | None
    session_id: UUID | None
    empty_reason: str
    degraded: bool

    @property
    def live(self) -> bool:
        return self.purpose == Receipt.Purpose.LIVE

    @property
    def teacher_id(self) -> UUID | None:
        """Return the id whose weekly allowance this recall spends.

        A recall that names nobody has no allowance, because its key is a server that speaks for many people.
        """
        if not self.live:
            return UUID(self.actor.partition(":")[2])
        return self.user_id or self.case_id or self.session_id


@dataclass(frozen=True, kw_only=True)
class Outcome:
    recall: Recall
    shares: list[Share]
    failed_id: UUID | None
    is_gap: bool
    only_echoes: bool
    """This is true if the recall returned only the question itself, or earlier replies to it."""
    basis: int
    """This checksum changes whenever the signals that decided the outcome change."""


def outcomes_of(
    receipts: QuerySet[Receipt], *, tenant: Tenant, credited: Collection[UUID]
) -> Iterable[Outcome]:
    """Yield each recall's outcome.

    A member's own recall counts only if it has a thumb or is in `credited`.
    """
    recalls = [Recall(*row) for row in receipts.order_by("at", "id").values_list(*Recall._fields)]
    signals = _signals([recall.id for recall in recalls])
    succeeded = [r.id for r in recalls if r.live and r.session_id and went_well(signals[r.id])]
    failures = _failures_before(succeeded)
    hits = _hits([*(recall.id for recall in recalls), *failures.values()])
    tries = _failed_tries(failures, hits, tenant.embedder)
    echoing = _with_only_echoes([r.id for r in recalls if r.live and not r.degraded], tenant)
    for recall in recalls:
        heard = [signal for signal in signals[recall.id] if recall.live or signal.kind in Signal.THUMBS]
        if not (recall.live or heard or recall.id in credited):
            continue
        failed_id = failures.get(recall.id)
        shares = shares_of(hits[recall.id], heard, failed=tries.get(recall.id))
        unanswered = recall.empty_reason in FOUND_NOTHING and not recall.degraded
        thanked = any(signal.kind == Signal.Kind.HELPFUL for signal in heard)
        only_echoes = recall.id in echoing and not thanked
        marks = {share.mark for share in shares}
        yield Outcome(
            recall=recall,
            shares=shares,
            failed_id=failed_id,
            is_gap=recall.live and (unanswered or only_echoes or marks == {-1}),
            only_echoes=only_echoes,
            basis=zlib.crc32(repr((decisive(heard), failed_id)).encode()),
        )


def adjacent_recall(*, before: bool) -> Subquery:
    """Select the same user's previous or next recall in the outer receipt's session, in another exchange."""
    side, order = ("lt", ("-at", "-id")) if before else ("gt", ("at", "id"))
    others = Receipt.objects.filter(
        Q(**{f"at__{side}": OuterRef("at")}) | Q(**{f"id__{side}": OuterRef("id")}),
        Q(user=OuterRef("user")) | Q(user=None),
        Q(exchange_id="") | ~Q(exchange_id=OuterRef("exchange_id")),
        **{f"at__{side}e": OuterRef("at")},
        session=OuterRef("session"),
        learn=True,
        purpose=Receipt.Purpose.LIVE,
    )
    return Subquery(others.order_by(*order).values("id")[:1])


def _with_only_echoes(recall_ids: Collection[UUID], tenant: Tenant) -> set[UUID]:
    found = defaultdict(list)
    hits = Hit.objects.filter(Hit.RESULTS, receipt_id__in=recall_ids)
    for recall_id, chunk_id, similarity, parts in hits.values_list(
        "receipt_id", "chunk_id", "similarity", "parts"
    ):
        found[recall_id].append(Found.of(chunk_id, similarity, parts))
    return {recall_id for recall_id, answers in real_answers(found, tenant=tenant).items() if not answers}


def _signals(recall_ids: Collection[UUID]) -> dict[UUID, list[Heard]]:
    found = defaultdict(list)
    rows = Signal.objects.filter(receipt_id__in=recall_ids).order_by("at", "id")
    for recall_id, *signal in rows.values_list("receipt_id", *Heard._fields):
        found[recall_id].append(Heard(*signal))
    return found


def _hits(recall_ids: Collection[UUID]) -> dict[UUID, list[Returned]]:
    """Return each recall's hits in order of rank, without those that have been erased."""
    hits = Hit.objects.filter(Hit.RESULTS, receipt_id__in=recall_ids).order_by("rank")
    rows = list(hits.values_list("receipt_id", "chunk_id", "score"))
    passages = dict(Chunk.objects.filter(id__in={row[1] for row in rows}).values_list("id", "passage_id"))
    found = defaultdict(list)
    for recall_id, chunk_id, score in rows:
        if passage_id := passages.get(chunk_id):
            found[recall_id].append(Returned(chunk_id, passage_id, score))
    return found


def _failures_before(recall_ids: Collection[UUID]) -> dict[UUID, UUID]:
    """Map each recall that rephrases a failed recall to that failed recall."""
    rows = Receipt.objects.filter(id__in=recall_ids).values_list("id", adjacent_recall(before=True))
    earlier = {recall_id: before for recall_id, before in rows if before}
    signals = _signals(list(earlier.values()))
    return {
        recall_id: before
        for recall_id, before in earlier.items()
        if any(signal.kind == Signal.Kind.REPHRASE for signal in signals[before])
        and not any(signal.kind in ("helpful", "follow_up") for signal in decisive(signals[before]))
    }


def _failed_tries(
    failures: Mapping[UUID, UUID], hits: Mapping[UUID, Sequence[Returned]], embedder_id: str
) -> dict[UUID, FailedTry]:
    queries = query_vectors(list(failures.values()), embedder_id)
    windows = passage_windows({hit.passage_id for key in failures for hit in hits[key]}, embedder_id)
    return {
        recall_id: FailedTry(
            shown={hit.passage_id for hit in hits[failed_id]},
            cosines={
                hit.passage_id: float((windows[hit.passage_id] @ queries[failed_id]).max())
                for hit in hits[recall_id]
                if hit.passage_id in windows and failed_id in queries
            },
        )
        for recall_id, failed_id in failures.items()
    }
