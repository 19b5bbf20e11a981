"""Create, change, list and delete webhooks, and list and replay their deliveries."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from integrations.models import Delivery, Outbox, SigningSecret, Webhook
from integrations.webhooks.signing import new_secret
from recalld_core import ledger, outbound
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict, NotFound
from recalld_core.idempotency import Idempotency, once
from recalld_core.ledger import Action
from recalld_core.listing import Listing, matching
from tenants.roles import Actor, Permission

MOST_WEBHOOKS = 20
DELIVERED_KEPT_FOR = timedelta(days=30)


@dataclass(frozen=True)
class Saved:
    webhook: Webhook
    secret: str | None
    """The secret, if this very request made it. A repeated request gets None."""


def create_webhook(
    *, actor: Actor, url: str, events: Sequence[str] = (), idempotency: Idempotency | None = None
) -> Saved:
    """Add a webhook, which is sent the events that happen from now on."""
    actor.require(Permission.MANAGE)
    webhook, made = Webhook(tenant_id=actor.tenant.id, url=outbound.check(url), events=sorted({*events})), []

    def create() -> str:
        # The entry comes first, because its lock makes the count exact and its number is the cursor.
        entry = ledger.record(Action.WEBHOOK_CREATED, actor=actor, webhook=webhook.id, events=webhook.events)
        if Webhook.objects.count() >= MOST_WEBHOOKS:
            raise Conflict(f"A tenant can have {MOST_WEBHOOKS} webhooks.", code="too_many_webhooks")
        webhook.cursor = entry.sequence
        webhook.save(force_insert=True)
        made.append(_give_secret(webhook))
        _wake(webhook)
        return str(webhook.id)

    with in_tenant(actor.tenant.id):
        stored = get_webhook(actor=actor, webhook_id=UUID(once(actor, idempotency, create)))
    return Saved(stored, made[0] if made else None)


def change_webhook(
    *,
    actor: Actor,
    webhook_id: UUID,
    url: str | None = None,
    events: Sequence[str] | None = None,
    paused: bool | None = None,
) -> Saved:
    """Change a webhook, and try its waiting delivery at once. An imported one gets a secret as it resumes."""
    actor.require(Permission.MANAGE)
    given: dict[str, Any] = {
        "url": None if url is None else outbound.check(url),
        "events": None if events is None else sorted({*events}),
        "paused": paused,
    }
    with in_tenant(actor.tenant.id):
        webhook = _locked(actor, webhook_id)
        changes = {
            name: value for name, value in given.items() if value not in (None, getattr(webhook, name))
        }
        for name, value in changes.items():
            setattr(webhook, name, value)
        webhook.save()
        secret = None if webhook.paused or webhook.secrets.exists() else _give_secret(webhook)
        if changes:
            _retry_now(webhook.deliveries.filter(status=Delivery.Status.PENDING, attempts__gt=0), webhook)
            ledger.record(Action.WEBHOOK_CHANGED, actor=actor, webhook=webhook.id, fields=sorted(changes))
    return Saved(webhook, secret)


def replace_secret(*, actor: Actor, webhook_id: UUID, idempotency: Idempotency | None = None) -> Saved:
    made: list[str] = []

    def replace() -> None:
        made.append(_give_secret(_locked(actor, webhook_id)))
        ledger.record(Action.WEBHOOK_CHANGED, actor=actor, webhook=webhook_id, fields=["secret"])

    with in_tenant(actor.tenant.id):
        once(actor, idempotency, replace)
        return Saved(get_webhook(actor=actor, webhook_id=webhook_id), made[0] if made else None)


def delete_webhook(*, actor: Actor, webhook_id: UUID) -> None:
    with in_tenant(actor.tenant.id):
        _locked(actor, webhook_id)
        ledger.record(Action.WEBHOOK_DELETED, actor=actor, webhook=webhook_id)
        Webhook.objects.filter(id=webhook_id).delete()
        Outbox.objects.filter(webhook_id=webhook_id, tenant=actor.tenant).delete()


def replay(
    *, actor: Actor, webhook_id: UUID, delivery_id: UUID, idempotency: Idempotency | None = None
) -> Delivery:
    """Send an event again, ahead of any later event that is waiting, with a new day of retries."""

    def find() -> QuerySet[Delivery]:
        found = get_webhook(actor=actor, webhook_id=webhook_id).deliveries.filter(id=delivery_id)
        if not found.exists():
            raise NotFound("This webhook has no such delivery.")
        return found

    def queue() -> None:
        webhook = _locked(actor, webhook_id)
        ledger.record(Action.WEBHOOK_REPLAYED, actor=actor, webhook=webhook_id, delivery=delivery_id)
        _retry_now(find(), webhook)

    with in_tenant(actor.tenant.id):
        once(actor, idempotency, queue)
        return find().get()


def list_webhooks(*, actor: Actor) -> Listing[Webhook]:
    actor.require(Permission.MANAGE)
    return Listing(tables=[Webhook.objects.all()], key=("id",), load=_with_errors, descending=True)


def get_webhook(*, actor: Actor, webhook_id: UUID) -> Webhook:
    actor.require(Permission.MANAGE)
    webhook = Webhook.objects.filter(id=webhook_id).first()
    if webhook is None:
        raise NotFound("There is no such webhook.")
    return _with_errors([webhook])[0]


def list_deliveries(*, actor: Actor, webhook_id: UUID, status: str | None = None) -> Listing[Delivery]:
    """List a webhook's deliveries, newest first."""
    deliveries = matching(get_webhook(actor=actor, webhook_id=webhook_id).deliveries.all(), status=status)
    return Listing(tables=[deliveries], key=("sequence",), descending=True)


def forget_old_deliveries() -> None:
    long_ago = timezone.now() - DELIVERED_KEPT_FOR
    Delivery.objects.filter(status=Delivery.Status.DELIVERED, last_attempt_at__lt=long_ago).delete()


def pause_imported_webhooks() -> None:
    Webhook.objects.update(paused=True)


def _locked(actor: Actor, webhook_id: UUID) -> Webhook:
    Webhook.objects.select_for_update(no_key=True).filter(id=webhook_id).first()
    return get_webhook(actor=actor, webhook_id=webhook_id)


def _give_secret(webhook: Webhook) -> str:
    webhook.secrets.all().delete()
    return SigningSecret.objects.create(webhook=webhook, secret=new_secret()).secret


def _retry_now(deliveries: QuerySet[Delivery], webhook: Webhook) -> None:
    deliveries.update(status=Delivery.Status.PENDING, attempts=0, first_attempt_at=None, next_attempt_at=None)
    _wake(webhook)


def _wake(webhook: Webhook) -> None:
    Outbox.objects.update_or_create(
        webhook_id=webhook.id, tenant_id=webhook.tenant_id, defaults={"due_at": timezone.now()}
    )


def _with_errors(webhooks: list[Webhook]) -> list[Webhook]:
    failing = Delivery.objects.filter(webhook__in=webhooks, status=Delivery.Status.PENDING, attempts__gt=0)
    errors = dict(failing.values_list("webhook_id", "error"))
    for webhook in webhooks:
        webhook.error = errors.get(webhook.id, "")
    return webhooks
