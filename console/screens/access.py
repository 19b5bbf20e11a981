"""These screens manage who has access to a tenant: its members and its API keys."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import F
from django.http import HttpResponse
from django.urls import reverse

from console import invitations
from console.forms import Form, choice, line, our_id, words
from console.screen import Context, Screen, command
from recalld_core.errors import Conflict, NotFound
from tenants.keys import create_key, get_key, revoke_key
from tenants.members import add_member, notice_of_keys, remove_member
from tenants.models import KEY_ROLES, MEMBER_ROLES, Membership, Role
from tenants.roles import Permission


class InviteForm(Form):
    name = line("Who is it for?", help_text="Only to tell invitations apart. They choose their own username.")
    role = choice("Role", MEMBER_ROLES, initial=Role.OPERATOR)


class InvitationForm(Form):
    invitation = our_id()


class MemberForm(Form):
    member = our_id()


class RoleForm(MemberForm):
    role = choice("Role", MEMBER_ROLES)


class Members(Screen):
    template = "console/settings/members.html"
    section = "policy"
    needs = Permission.MANAGE

    def read(self) -> Context:
        return {
            "members": self.actor.tenant.memberships.select_related("member").order_by("member__username"),
            "invitations": invitations.open_invitations(self.actor.tenant),
            "roles": MEMBER_ROLES,
        }

    @command(InviteForm, Permission.MANAGE)
    def invite(self, name: str, role: str) -> HttpResponse:
        def make() -> None:
            _, secret = invitations.invite(actor=self.actor, name=name, role=role)
            link = self.request.build_absolute_uri(reverse("console:join", args=[secret]))
            messages.info(self.request, link, extra_tags="secret link")

        self.once(make)
        return self.done()

    @command(InvitationForm, Permission.MANAGE)
    def withdraw(self, invitation: UUID) -> HttpResponse:
        invitations.withdraw_invitation(actor=self.actor, invitation_id=invitation)
        return self.done("The invitation is withdrawn.")

    @command(RoleForm, Permission.MANAGE)
    def change_role(self, member: UUID, role: str) -> HttpResponse:
        colleague = self._colleague(member)
        if colleague.role != role:
            add_member(actor=self.actor, username=colleague.member.username, role=role)
        return self._changed(colleague.member.username, f"is now an {role}")

    @command(MemberForm, Permission.MANAGE)
    def remove(self, member: UUID) -> HttpResponse:
        username = self._colleague(member).member.username
        remove_member(actor=self.actor, username=username)
        return self._changed(username, "is no longer a member")

    def _changed(self, username: str, change: str) -> HttpResponse:
        notice = notice_of_keys(tenant=self.actor.tenant, username=username)
        return self.done(f"{username} {change}. {notice}".strip())

    def _colleague(self, member_id: UUID) -> Membership:
        if member_id == self.actor.id:
            raise Conflict("Ask another owner to change your own role, so that the tenant always has one.")
        membership = self.actor.tenant.memberships.filter(member__id=member_id).first()
        if membership is None:
            raise NotFound("They are not a member any more.")
        return membership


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
        revoke_key(actor=self.actor, key=get_key(actor=self.actor, key_id=key))
        return self.done("The key is revoked.")
