"""Feeds and webhooks for other tests. Their hosts end in `.example`, for which nothing is ever sent."""

import uuid
from urllib.parse import urlencode

from django.utils import timezone

from integrations.models import Outbox, Webhook
from integrations.webhooks.dispatcher import Dispatcher
from integrations.webhooks.events import collect
from recalld_core.db.isolation import in_tenant


def add_feed(owner, **fields):
    return owner.ok("POST", "/v1/feeds", {"url": f"https://help.example/{uuid.uuid4()}", **fields})


def add_delivery(owner, query=""):
    """A new webhook with one waiting delivery."""
    url = f"https://shop.example/hook?{urlencode({'q': query})}"
    webhook = owner.ok("POST", "/v1/webhooks", {"url": url, "events": ["erasure.done"]})["id"]
    owner.ok("POST", "/v1/erasures", {"user_id": "nobody"})
    with in_tenant(owner.tenant.id):
        collect(Webhook.objects.get(id=webhook))
    return {**owner.listed(f"/v1/webhooks/{webhook}/deliveries")[0], "webhook": webhook}


def dispatcher_for(*tenants):
    """A dispatcher of these tenants alone, which does not wait for the next look at their ledgers."""
    outboxes = Outbox.objects.filter(tenant__in=tenants)
    outboxes.exclude(due_at=None).update(due_at=timezone.now())
    return Dispatcher(outboxes)


def deliver(tenant):
    """Do here what a worker would, until none of the tenant's deliveries is due."""
    dispatcher = dispatcher_for(tenant)
    while dispatcher.step():
        pass
