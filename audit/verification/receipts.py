"""Check the receipts of recalls and of erasures against the digests in the ledger."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from audit.models import Erasure
from audit.receipts import receipts_in_full
from audit.verification.faults import Check, all_named, named, recomputed
from recall.digests import HIT_FIELDS, receipt_digest
from recall.models import Hit, Receipt
from recalld_core.ledger import Action
from recalld_core.models import LedgerEntry


class ReceiptCheck(Check):
    noun = "receipt"

    def __init__(self) -> None:
        super().__init__()
        self.sealed = 0
        self.differing: dict[UUID, tuple[int, str]] = {}
        """These receipts differ from the digest that an entry gave them. A later merge may explain it."""

    def read(self, entries: Sequence[LedgerEntry]) -> None:
        for entry in entries:
            if entry.action in (Action.RECEIPTS_SEALED, Action.RECEIPTS_MERGED):
                self._vouch(entry)
            elif entry.action in (Action.RECEIPTS_ERASED, Action.RECEIPTS_EXPIRED):
                receipt_ids = all_named(entry, "receipts")
                for receipt_id in receipt_ids:
                    self.missing.pop(receipt_id, None)
                if Receipt.objects.filter(id__in=receipt_ids).exists():
                    self.report(entry.sequence, "A receipt that it deleted is stored.")
            elif entry.action == Action.TENANT_CLEARED:
                self.missing.clear()

    def finish(self, *, next_entry: int) -> None:
        for receipt_id, (sequence, _) in self.differing.items():
            self._report_change(receipt_id, sequence)
        super().finish(next_entry=next_entry)

    def has_unrecorded_rows(self) -> bool:
        return Receipt.objects.filter(sealed_in__isnull=False).count() > self.sealed

    def _vouch(self, entry: LedgerEntry) -> None:
        digests = dict(zip(all_named(entry, "receipts"), entry.details["receipts"].values(), strict=True))
        receipts = receipts_in_full().in_bulk(digests)
        # Hits are read as plain rows, which cost a third as much as model instances.
        hits: defaultdict[object, list[Any]] = defaultdict(list)
        for hit in Hit.objects.filter(receipt_id__in=receipts).values_list(
            "receipt_id", *HIT_FIELDS, named=True
        ):
            hits[hit.receipt_id].append(hit)
        for receipt_id, digest in digests.items():
            if (receipt := receipts.get(receipt_id)) is None:
                self.missing.setdefault(receipt_id, entry.sequence)
                continue
            if entry.action == Action.RECEIPTS_SEALED:
                self.sealed += 1
                if receipt.sealed_in != entry.sequence:
                    self._report_change(receipt_id, entry.sequence)
            elif earlier := self.differing.pop(receipt_id, None):
                sequence, expected = earlier
                if entry.details["before"].get(str(receipt_id)) != expected:
                    self._report_change(receipt_id, sequence)
            if recomputed(receipt_digest, receipt, hits[receipt_id]) != digest:
                self.differing[receipt_id] = (entry.sequence, digest)

    def _report_change(self, receipt_id: UUID, sequence: int) -> None:
        self.report(sequence, f"The receipt of recall {receipt_id} is not as it was made.")


class ErasureCheck(Check):
    noun = "erasure receipt"

    def __init__(self) -> None:
        super().__init__()
        self.done = 0

    def read(self, entries: Sequence[LedgerEntry]) -> None:
        stored = Erasure.objects.in_bulk(
            [named(e, "erasure") for e in entries if e.action == Action.ERASURE_DONE]
        )
        for entry in entries:
            if entry.action == Action.TENANT_CLEARED:
                self.missing.clear()
            elif entry.action == Action.ERASURE_DONE:
                self._compare(entry, stored.get(named(entry, "erasure")))

    def has_unrecorded_rows(self) -> bool:
        return Erasure.objects.filter(status=Erasure.Status.DONE).count() > self.done

    def _compare(self, entry: LedgerEntry, erasure: Erasure | None) -> None:
        if erasure is None:
            self.missing[named(entry, "erasure")] = entry.sequence
            return
        self.done += 1
        if recomputed(erasure.digest) != entry.details.get("digest"):
            self.report(entry.sequence, f"The receipt of erasure {erasure.id} is not as it was made.")
