"""Deliver the events of every tenant's webhooks: at least once, in order, and one at a time for each.

Deliveries are not jobs, because an endpoint that hangs would hold one of the few job processes. Instead each
request gets a thread that does nothing else, and one thread does all the work in the database. A lease on a
webhook's `Outbox` row keeps the dispatchers of two workers from sending to it at once.
"""

import logging
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import uuid4

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Case, F, QuerySet, When
from django.utils import timezone

from integrations.models import Delivery, Outbox, Webhook
from integrations.outcomes import DeliveryOutcome, count
from integrations.webhooks import events
from integrations.webhooks.signing import signed
from recalld_core import outbound
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import TENANT_REMOVED
from recalld_core.jobs import LEASE, RENEW_SECONDS

REPLY_SECONDS = 15
MOST_IN_FLIGHT = 500
CLAIMED_AT_ONCE = 20
POLL_SECONDS = 0.2
IDLE_PAUSE = timedelta(seconds=2)
"""A webhook with nothing to send looks at its tenant's ledger this often."""
MOST_PENDING = 1_000
"""Beyond this many waiting deliveries, further events wait in the ledger."""
FIRST_PAUSE, LONGEST_PAUSE, GROWTH = timedelta(seconds=0.1), timedelta(hours=1), 1.5
RETRIED_FOR = timedelta(days=1)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Failure:
    cause: str
    retry_after: timedelta | None = None


class Dispatcher:
    def __init__(self, outboxes: QuerySet[Outbox] | None = None) -> None:
        self._outboxes = Outbox.objects.all() if outboxes is None else outboxes
        self._id, self._renewed = uuid4(), time.monotonic()
        self._senders = ThreadPoolExecutor(MOST_IN_FLIGHT, "webhook")
        self._in_flight: dict[Future[_Failure | None], tuple[Outbox, Delivery]] = {}

    def step(self) -> bool:
        """Start the requests that are due and record those that have ended. Return False if it was idle."""
        self._renew_leases()
        claimed = self._claim()
        for outbox in claimed:
            try:
                self._start(outbox)
            except (InterfaceError, OperationalError):
                raise
            except TENANT_REMOVED:
                self._release(outbox, due_at=timezone.now() + IDLE_PAUSE)
            except Exception:  # The lease runs out by itself, and the other webhooks go on.
                logger.exception("Webhook %s could not be served.", outbox.webhook_id)
        busy = bool(claimed or self._in_flight)
        self._record_ended(seconds=0 if claimed else POLL_SECONDS)
        return busy

    def _claim(self) -> list[Outbox]:
        now, room = timezone.now(), min(CLAIMED_AT_ONCE, MOST_IN_FLIGHT - len(self._in_flight))
        due = self._outboxes.filter(due_at__lte=now, leased_until__lte=now).exclude(id__in=self._sending())
        with transaction.atomic():
            claimed = list(due.select_for_update(skip_locked=True).order_by("due_at")[:room])
            leased = Outbox.objects.filter(id__in=[outbox.id for outbox in claimed])
            leased.update(holder=self._id, leased_until=now + LEASE)
        return claimed

    def _start(self, outbox: Outbox) -> None:
        """Send the webhook's oldest waiting delivery if its time has come, or else plan the next look."""
        now = timezone.now()
        with in_tenant(outbox.tenant_id):
            stored = Webhook.objects.filter(id=outbox.webhook_id)
            webhook = stored.select_for_update(no_key=True, skip_locked=True).first()
            if webhook is None and not stored.exists():  # The tenant was cleared.
                Outbox.objects.filter(id=outbox.id).delete()
                return
            if webhook is None or webhook.paused:
                self._release(outbox, due_at=None if webhook else now + IDLE_PAUSE)
                return
            pending = webhook.deliveries.filter(status=Delivery.Status.PENDING).order_by("sequence")
            more = pending.count() < MOST_PENDING and events.collect(webhook)
            delivery = pending.first()
            due_at = (delivery.next_attempt_at or now) if delivery else now + IDLE_PAUSE
            if delivery is None or due_at > now:
                self._release(outbox, due_at=now if more else min(due_at, now + IDLE_PAUSE))
                return
            body, headers = signed(delivery, secret=webhook.secrets.get().secret)
        self._in_flight[self._senders.submit(_post, webhook.url, body, headers)] = outbox, delivery

    def _record_ended(self, *, seconds: float) -> None:
        for request in wait(self._in_flight, seconds, FIRST_COMPLETED).done:
            outbox, delivery = self._in_flight.pop(request)
            with suppress(*TENANT_REMOVED):
                with in_tenant(outbox.tenant_id):
                    outcome = _record(delivery, request.result())
                count(outcome)
            self._release(outbox, due_at=delivery.next_attempt_at or timezone.now())

    def _release(self, outbox: Outbox, *, due_at: datetime | None) -> None:
        """End the lease. If the webhook was woken meanwhile, it stays due, and is never left idle."""
        planned = Case(When(due_at=outbox.due_at, then=due_at), default=F("due_at"))
        Outbox.objects.filter(id=outbox.id, holder=self._id).update(
            holder=None, leased_until=timezone.now(), due_at=planned
        )

    def _renew_leases(self) -> None:
        if time.monotonic() - self._renewed > RENEW_SECONDS:
            held = Outbox.objects.filter(id__in=self._sending(), holder=self._id)
            held.update(leased_until=timezone.now() + LEASE)
            self._renewed = time.monotonic()

    def _sending(self) -> list[int]:
        return [outbox.id for outbox, _ in self._in_flight.values()]

    def finish(self) -> None:
        """Wait for the requests in flight and record them, so that a clean stop repeats no delivery."""
        while self._in_flight:
            self._renew_leases()
            self._record_ended(seconds=POLL_SECONDS)


def _post(url: str, body: bytes, headers: dict[str, str]) -> _Failure | None:
    try:
        reply = outbound.post(url, content=body, headers=headers, seconds=REPLY_SECONDS, max_bytes=0)
    except outbound.OutboundError as error:
        return _Failure(str(error))
    return None if reply.ok else _Failure(f"It answered with the status {reply.status}.", reply.retry_after)


def _record(delivery: Delivery, failure: _Failure | None) -> DeliveryOutcome:
    """Store the result of an attempt, unless another dispatcher has settled the delivery meanwhile."""
    now = timezone.now()
    first, delivery.next_attempt_at = delivery.first_attempt_at or now, None
    if failure is None:
        status, outcome = Delivery.Status.DELIVERED, DeliveryOutcome.DELIVERED
    elif now - first >= RETRIED_FOR:
        status, outcome = Delivery.Status.FAILED, DeliveryOutcome.FAILED
    else:
        status, outcome = Delivery.Status.PENDING, DeliveryOutcome.RETRIED
        pause = max(FIRST_PAUSE * GROWTH ** min(delivery.attempts, 30), failure.retry_after or FIRST_PAUSE)
        delivery.next_attempt_at = now + min(pause, LONGEST_PAUSE)
    Delivery.objects.filter(id=delivery.id, status=Delivery.Status.PENDING).update(
        status=status,
        attempts=delivery.attempts + 1,
        error=failure.cause if failure else "",
        first_attempt_at=first,
        last_attempt_at=now,
        next_attempt_at=delivery.next_attempt_at,
    )
    return outcome
