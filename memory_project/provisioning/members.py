"""These routes invite members, list them, change their roles and remove them."""

from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from typing import Any
from uuid import UUID

from django.urls import reverse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from console import invitations
from console.models import Invitation
from recalld_core.api.fields import Identifier, StrictSerializer, Time
from recalld_core.api.pagination import PageQuery
from recalld_core.errors import Conflict, NotFound
from recalld_core.listing import Listing
from tenants.api import TenantView
from tenants.members import add_member, remove_member
from tenants.models import MEMBER_ROLES, Membership, Tenant
from tenants.roles import Permission

ROLES = [role.value for role in MEMBER_ROLES]


@dataclass(frozen=True)
class Seat:
    """A member or an open invitation, as these routes show them."""

    id: UUID
    name: str
    role: str
    status: str
    expires_at: datetime | None = None

    @classmethod
    def of(cls, row: Membership | Invitation) -> "Seat":
        if isinstance(row, Invitation):
            return cls(row.id, row.name, row.role, "invited", row.expires_at)
        return cls(
            row.member_id, row.member.username, row.role, "active" if row.member.is_active else "inactive"
        )


class MemberChangeSerializer(StrictSerializer):
    role = serializers.ChoiceField(ROLES, required=False)


class NewMemberSerializer(StrictSerializer):
    role = serializers.ChoiceField(ROLES)
    name = Identifier(help_text="Whom the invitation is for. They choose their own username.")


class MemberSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField(help_text="An invitation has an id of its own, which ends when it is used.")
    name = serializers.CharField(help_text="A member's username, or whom an invitation is for.")
    role = serializers.ChoiceField(ROLES)
    status = serializers.ChoiceField(["active", "inactive", "invited"])
    expires_at = Time(allow_null=True, help_text="Only an invitation expires.")


class InvitedMemberSerializer(MemberSerializer):
    link = serializers.CharField(
        allow_null=True, help_text="Pass this on. It is shown once, so a repeated request gets null."
    )


class MembersView(TenantView):
    needs = {"GET": Permission.MANAGE, "POST": Permission.MANAGE}

    @extend_schema("list_members", parameters=[PageQuery], responses=MemberSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List the members and the open invitations, oldest first."""
        self.query(PageQuery)
        tenant = self.actor.tenant
        tables = [tenant.memberships.select_related("member"), invitations.open_invitations(tenant)]
        seats = Listing(tables=tables, key=("id",), load=lambda rows: [Seat.of(row) for row in rows])
        return self.page(seats, MemberSerializer)

    @extend_schema("invite_member", request=NewMemberSerializer, responses={201: InvitedMemberSerializer})
    def post(self, request: Request) -> Response:
        """Make a link that one person can use, within seven days, to become a member."""
        fields = self.body(NewMemberSerializer)
        invitation_id, secret = self.once_with_secret(lambda: invitations.invite(actor=self.actor, **fields))
        link = secret and request.build_absolute_uri(reverse("console:join", args=[secret]))
        shown = MemberSerializer(Seat.of(_find(self.actor.tenant, invitation_id))).data
        return Response({**shown, "link": link}, status=HTTPStatus.CREATED)


class MemberView(TenantView):
    needs = {"PATCH": Permission.MANAGE, "DELETE": Permission.MANAGE}

    @extend_schema("change_member", request=MemberChangeSerializer, responses=MemberSerializer)
    def patch(self, request: Request, id: UUID) -> Response:
        """Change a member's role. If they were an owner, the owner keys that they made are revoked."""
        fields, found = self.body(MemberChangeSerializer), _find(self.actor.tenant, id)
        role = fields.get("role", found.role)
        if isinstance(found, Invitation):
            raise Conflict("An invitation cannot be changed. Withdraw it, and make another.")
        if found.role != role:
            add_member(actor=self.actor, username=found.member.username, role=role)
        return Response(MemberSerializer(Seat.of(_find(self.actor.tenant, id))).data)

    @extend_schema("remove_member", responses={204: None})
    def delete(self, request: Request, id: UUID) -> Response:
        """Withdraw an invitation, or remove a member and revoke the owner keys that they made."""
        found = _find(self.actor.tenant, id)
        if isinstance(found, Invitation):
            invitations.withdraw_invitation(actor=self.actor, invitation_id=id)
        else:
            remove_member(actor=self.actor, username=found.member.username)
        return Response(status=HTTPStatus.NO_CONTENT)


def _find(tenant: Tenant, seat_id: UUID) -> Membership | Invitation:
    membership = tenant.memberships.filter(member__id=seat_id).first()
    found = membership or invitations.open_invitations(tenant).filter(id=seat_id).first()
    if found is None:
        raise NotFound("There is no such member or open invitation.")
    return found
