from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse

from console import invitations
from console.forms import Form, choice, line, our_id
from console.screen import Context, Screen, command
from recalld_core.errors import Conflict, NotFound
from tenants.members import add_member, notice_of_keys, remove_member
from tenants.models import MEMBER_ROLES, Membership, Role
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
            secret = invitations.invite(actor=self.actor, name=name, role=role)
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
