from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import F
from django.http import HttpResponse

from console.forms import Form, choice, line, our_id, words
from console.screen import Context, Screen, command
from recalld_core.errors import NotFound
from tenants.keys import create_key, revoke_key
from tenants.models import KEY_ROLES, Role
from tenants.roles import Permission


class KeyForm(Form):
    name = line("Name", help_text="What will use it, such as “support chat”.")
    role = choice(
        "Role", KEY_ROLES, initial=Role.APP, help_text="An app writes and recalls. A reader only recalls."
    )
    audiences = line(
        "Audiences", required=False, help_text="Restricted sources that it may see, with commas."
    )
    tenant_scope = forms.BooleanField(label="May see every user and case at once", required=False)
    erasure = forms.BooleanField(label="May erase", required=False)


class RevokeForm(Form):
    key = our_id()


class Keys(Screen):
    template = "console/settings/keys.html"
    section = "policy"
    needs = Permission.MANAGE

    def read(self) -> Context:
        return {"keys": self.actor.tenant.keys.order_by(F("revoked_at").desc(nulls_first=True), "-id")}

    @command(KeyForm, Permission.MANAGE)
    def create(self, name: str, role: str, audiences: str | None, **grants: bool) -> HttpResponse:
        def make() -> None:
            _, secret = create_key(
                actor=self.actor, name=name, role=role, audiences=words(audiences), **grants
            )
            messages.info(self.request, secret, extra_tags="secret key")

        self.once(make)
        return self.done()

    @command(RevokeForm, Permission.MANAGE)
    def revoke(self, key: UUID) -> HttpResponse:
        found = self.actor.tenant.keys.filter(id=key).first()
        if found is None:
            raise NotFound("There is no such key.")
        revoke_key(actor=self.actor, key=found)
        return self.done("The key is revoked.")
