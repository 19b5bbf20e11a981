"""Check that each archive period begins and ends at a ledger entry that names its passage."""

from collections.abc import Sequence

from django.db.models import Count

from audit.verification.faults import SourceCheck, all_named
from recall.models import ArchivePeriod
from recalld_core.ledger import Action
from recalld_core.models import LedgerEntry

_EDGES: dict[str, str] = {Action.PASSAGES_ARCHIVED: "since", Action.PASSAGES_RESTORED: "until"}


class ArchiveCheck(SourceCheck):
    noun = "archive period"

    def __init__(self) -> None:
        super().__init__()
        self.seen = dict.fromkeys(_EDGES.values(), 0)

    def read(self, entries: Sequence[LedgerEntry]) -> None:
        passage_ids = {each for e in entries if e.action in _EDGES for each in all_named(e, "passages")}
        periods = list(ArchivePeriod.objects.filter(passage_id__in=passage_ids))
        stored = {(edge, p.passage_id, getattr(p, edge)) for p in periods for edge in self.seen}
        for entry in entries:
            if edge := _EDGES.get(entry.action):
                for passage_id in all_named(entry, "passages"):
                    if (edge, passage_id, entry.at) in stored:
                        self.seen[edge] += 1
                    else:
                        self.note_missing(passage_id, entry)
            else:
                self.note_removal(entry, detail="passages")

    def has_unrecorded_rows(self) -> bool:
        return any(ArchivePeriod.objects.aggregate(n=Count(edge))["n"] > n for edge, n in self.seen.items())
