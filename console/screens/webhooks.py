"""These screens add webhooks, and show and replay their deliveries."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse

from console.forms import Form, choice, line, our_id
from console.paging import page_of
from console.screen import Context, Screen, command
from integrations.models import Delivery
from integrations.webhooks import manage
from integrations.webhooks.events import Event
from tenants.roles import Permission


class WebhookForm(Form):
    url = line("Address")
    events = forms.MultipleChoiceField(
        choices=[(event.value, event.value) for event in Event],
        widget=forms.SelectMultiple({"size": len(Event)}),
        required=False,
        help_text="Choose none to be sent all of them.",
    )


class DeliveryFilters(Form):
    status = choice("Status", Delivery.Status.values, blank="Any")


class DeliveryForm(Form):
    delivery = our_id()


class _WebhookSettings(Screen):
    section = "policy"
    needs = Permission.MANAGE

    def saved(self, saved: manage.Saved, message: str = "") -> HttpResponse:
        if saved.secret:
            messages.info(self.request, saved.secret, extra_tags="secret signing")
        return self.done(message, to=self.url("webhook", saved.webhook.id))


class Webhooks(_WebhookSettings):
    template = "console/settings/webhooks.html"

    def read(self) -> Context:
        return {"page": page_of(manage.list_webhooks(actor=self.actor), self.request)}

    @command(WebhookForm, Permission.MANAGE)
    def create(self, url: str, events: list[str]) -> HttpResponse:
        return self.saved(
            manage.create_webhook(actor=self.actor, url=url, events=events, idempotency=self.idempotency)
        )


class WebhookScreen(_WebhookSettings):
    template = "console/settings/webhook.html"

    def read(self) -> Context:
        filters, webhook_id = self.asked(DeliveryFilters), self.kwargs["id"]
        deliveries = manage.list_deliveries(actor=self.actor, webhook_id=webhook_id, **filters.given)
        return {
            "webhook": manage.get_webhook(actor=self.actor, webhook_id=webhook_id),
            "filters": filters,
            "page": None if filters.errors else page_of(deliveries, self.request),
        }

    @command(DeliveryForm, Permission.MANAGE)
    def replay(self, delivery: UUID) -> HttpResponse:
        manage.replay(
            actor=self.actor, webhook_id=self.kwargs["id"], delivery_id=delivery, idempotency=self.idempotency
        )
        return self.done("The event will be sent again.")

    @command(Form, Permission.MANAGE)
    def pause(self) -> HttpResponse:
        saved = manage.change_webhook(actor=self.actor, webhook_id=self.kwargs["id"], paused=True)
        return self.saved(saved, "The webhook is paused. Its events will wait.")

    @command(Form, Permission.MANAGE)
    def resume(self) -> HttpResponse:
        saved = manage.change_webhook(actor=self.actor, webhook_id=self.kwargs["id"], paused=False)
        return self.saved(saved, "The webhook is resumed.")

    @command(Form, Permission.MANAGE)
    def replace_secret(self) -> HttpResponse:
        return self.saved(
            manage.replace_secret(
                actor=self.actor, webhook_id=self.kwargs["id"], idempotency=self.idempotency
            )
        )

    @command(Form, Permission.MANAGE)
    def remove(self) -> HttpResponse:
        manage.delete_webhook(actor=self.actor, webhook_id=self.kwargs["id"])
        return self.done("The webhook is deleted.", to=self.url("webhooks"))
