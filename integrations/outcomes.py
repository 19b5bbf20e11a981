"""Count how deliveries and fetches end, for `/metrics`."""

from enum import StrEnum

from django.db import connection

from integrations.models import OutcomeCount


class DeliveryOutcome(StrEnum):
    DELIVERED = "delivered"
    RETRIED = "retried"
    FAILED = "failed"


class FetchOutcome(StrEnum):
    FETCHED = "fetched"
    NOT_MODIFIED = "not_modified"
    GONE = "gone"
    FAILED = "failed"


ACTIVITIES: dict[type[StrEnum], str] = {DeliveryOutcome: "deliveries", FetchOutcome: "fetches"}

_ADD_ONE = """
    INSERT INTO integrations_outcomecount AS counter (activity, outcome, count) VALUES (%s, %s, 1)
    ON CONFLICT (activity, outcome) DO UPDATE SET count = counter.count + 1
"""


def count(outcome: DeliveryOutcome | FetchOutcome) -> None:
    """Add one to a counter. Call this outside any transaction, since all tenants share the row."""
    with connection.cursor() as cursor:
        cursor.execute(_ADD_ONE, [ACTIVITIES[type(outcome)], outcome.value])


def totals(outcomes: type[StrEnum]) -> dict[str, int]:
    stored = OutcomeCount.objects.filter(activity=ACTIVITIES[outcomes]).values_list("outcome", "count")
    return {outcome.value: 0 for outcome in outcomes} | dict(stored)
