"""Check against the ledger who opened each coherence review, its verdicts, and who signed it off."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import UUID

from audit.models import Review, ReviewItem
from audit.reviews.queries import items_in_full
from audit.verification.faults import Check, all_named, named, recomputed
from recall.models import Chunk
from recalld_core.ledger import Action
from recalld_core.models import LedgerEntry

_VERDICTS = (Action.REVIEW_JUDGED, Action.REVIEW_UNDONE)


@dataclass
class _Record:
    """A record collects the ledger entries of one review."""

    opening: LedgerEntry
    verdicts: dict[UUID, LedgerEntry] = field(default_factory=dict)
    """This maps each item's chunk to the latest entry that judged the item or undid its verdict."""
    signing: LedgerEntry | None = None


class ReviewCheck(Check):
    noun = "review"

    def __init__(self) -> None:
        super().__init__()
        self.records: dict[UUID, _Record] = {}

    def read(self, entries: Sequence[LedgerEntry]) -> None:
        for entry in entries:
            if entry.action == Action.TENANT_CLEARED:
                self.records.clear()
            elif entry.action == Action.REVIEW_OPENED:
                self.records[named(entry, "review")] = _Record(entry)
            elif entry.action in _VERDICTS and (record := self.records.get(named(entry, "review"))):
                record.verdicts[named(entry, "chunk")] = entry
            elif entry.action == Action.REVIEW_SIGNED_OFF and (
                record := self.records.get(named(entry, "review"))
            ):
                record.signing = entry

    def finish(self, *, next_entry: int) -> None:
        reviews = Review.objects.in_bulk(self.records)
        for review_id, record in self.records.items():
            if review := reviews.get(review_id):
                self._compare_review(review, record)
                self._compare_items(review, record)
            else:
                self.missing[review_id] = record.opening.sequence
        super().finish(next_entry=next_entry)

    def has_unrecorded_rows(self) -> bool:
        return Review.objects.exclude(id__in=self.records).exists()

    def _compare_review(self, review: Review, record: _Record) -> None:
        opening, signing = record.opening, record.signing
        if review.opened_by != opening.actor:
            self.report(opening.sequence, f"Review {review.id} was opened by someone else.")
        signature = (signing.actor, signing.at) if signing else ("", None)
        if (review.signed_off_by, review.signed_off_at) != signature:
            reason = f"Review {review.id} has a signer or a time of signing that no entry gave it."
            self.report((signing or opening).sequence, reason)

    def _compare_items(self, review: Review, record: _Record) -> None:
        """Check a review's items.

        An item is deleted only with its chunk, which the version check accounts for.
        """
        items = list(items_in_full().filter(review=review))
        sampled = all_named(record.opening, "chunks")
        stored = set(Chunk.objects.filter(id__in=sampled).values_list("id", flat=True))
        expected = {(position, chunk_id) for position, chunk_id in enumerate(sampled) if chunk_id in stored}
        if {(item.position, item.chunk_id) for item in items} != expected:
            self.report(record.opening.sequence, f"The items of review {review.id} are not those sampled.")
        for item in items:
            entry = record.verdicts.get(item.chunk_id)
            if (item.verdict, item.judged_by) != _verdict_of(entry):
                reason = (
                    f"Item {item.id} of review {review.id} has a verdict or a judge that no entry gave it."
                )
                self.report((entry or record.opening).sequence, reason)
            if record.signing and not _is_as_signed(item, record.signing):
                reason = f"Item {item.id} of review {review.id} is not as it was signed off."
                self.report(record.signing.sequence, reason)


def _verdict_of(entry: LedgerEntry | None) -> tuple[str | None, str]:
    if entry and entry.action == Action.REVIEW_JUDGED:
        return entry.details.get("verdict"), entry.actor
    return "", ""


def _is_as_signed(item: ReviewItem, signing: LedgerEntry) -> bool:
    """Return whether the item matches its digest in the sign-off.

    Sign-offs by release 1.0.0 have no digests.
    """
    digests = signing.details.get("items")
    return digests is None or (
        isinstance(digests, dict) and digests.get(str(item.id)) == recomputed(item.digest)
    )
