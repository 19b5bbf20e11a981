"""The types of event, and the ledger entries from which they are made."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from integrations.models import Delivery, Webhook
from recall.models import Source
from recalld_core.ledger import Action
from recalld_core.models import LedgerEntry

ENTRIES_AT_ONCE = 500


class Event(StrEnum):
    SOURCE_READY = "source.ready"
    SOURCE_FAILED = "source.failed"
    SOURCE_WITHDRAWN = "source.withdrawn"
    FACT_CHANGED = "fact.changed"
    ERASURE_DONE = "erasure.done"
    RUN_ACTIVATED = "run.activated"
    GAP_OPENED = "gap.opened"
    REVIEW_DUE = "review.due"


_OF_A_SOURCE: dict[str, Event] = {
    Action.VERSION_PUBLISHED: Event.SOURCE_READY,
    Action.VERSION_FAILED: Event.SOURCE_FAILED,
    Action.SOURCE_WITHDRAWN: Event.SOURCE_WITHDRAWN,
    Action.SOURCE_BLOCKED: Event.SOURCE_WITHDRAWN,
}
_OTHERS: dict[str, tuple[Event, str]] = {
    Action.ERASURE_DONE: (Event.ERASURE_DONE, "erasure"),
    Action.RUN_ACTIVATED: (Event.RUN_ACTIVATED, "run"),
    Action.GAP_OPENED: (Event.GAP_OPENED, "gap"),
    Action.REVIEW_OPENED: (Event.REVIEW_DUE, "review"),
}
"""Each action gives its event, and the detail of its entry that holds the id."""


def collect(webhook: Webhook) -> bool:
    """Turn the next ledger entries into deliveries, and return whether more entries may be waiting.

    Entries are numbered in the order of their commits, so the cursor can never pass one that is yet to come.
    """
    entries = list(
        LedgerEntry.objects.filter(sequence__gt=webhook.cursor).order_by("sequence")[:ENTRIES_AT_ONCE]
    )
    if not entries:
        return False
    sources = Source.objects.filter(id__in={e.details["source"] for e in entries if e.action in _OF_A_SOURCE})
    kinds = {str(source_id): kind for source_id, kind in sources.values_list("id", "kind")}
    deliveries = []
    for entry in entries:
        event, data = _event_of(entry, kinds)
        if event and (not webhook.events or event in webhook.events):
            deliveries.append(
                Delivery(
                    webhook=webhook,
                    event_id=entry.id,
                    sequence=entry.sequence,
                    type=event.value,
                    at=entry.at,
                    data=data,
                )
            )
    Delivery.objects.bulk_create(deliveries)
    webhook.cursor = entries[-1].sequence
    webhook.save(update_fields=["cursor"])
    return len(entries) == ENTRIES_AT_ONCE


def _event_of(entry: LedgerEntry, kinds: Mapping[str, str]) -> tuple[Event | None, dict[str, Any]]:
    details = entry.details
    if event := _OF_A_SOURCE.get(entry.action):
        kind = kinds.get(details["source"])
        if kind == Source.Kind.FACT and event is not Event.SOURCE_FAILED:
            return Event.FACT_CHANGED, {
                "fact_id": details["source"],
                "removed": event is Event.SOURCE_WITHDRAWN,
            }
        return event, {"source_id": details["source"], "version_id": details["version"], "kind": kind}
    if entry.action not in _OTHERS or (entry.action == Action.REVIEW_OPENED and not details["chunks"]):
        return None, {}
    event, name = _OTHERS[entry.action]
    return event, {f"{name}_id": details[name]}
