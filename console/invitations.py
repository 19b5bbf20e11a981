"""Invite members with one-time links. The owner passes a link on, because recalld sends no mail."""

import secrets
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from console.models import Invitation
from recalld_core.digests import sha256
from recalld_core.errors import Conflict, NotFound
from tenants.members import add_member
from tenants.models import Member, Membership, Role, Tenant
from tenants.roles import Actor, Permission

VALID_FOR = timedelta(days=7)
GONE = "This invitation was used or withdrawn, or has expired. Ask an owner for a new one."


def invite(*, actor: Actor, name: str, role: str) -> str:
    """Create an invitation, and return the secret for its link. Only the secret's digest is stored."""
    actor.require(Permission.MANAGE)
    assert actor.id is not None
    secret, now = secrets.token_urlsafe(32), timezone.now()
    actor.tenant.invitations.filter(expires_at__lte=now).delete()
    Invitation.objects.create(
        tenant=actor.tenant,
        name=name,
        role=role,
        digest=sha256(secret),
        invited_by=actor.id,
        expires_at=now + VALID_FOR,
    )
    return secret


def withdraw_invitation(*, actor: Actor, invitation_id: UUID) -> None:
    actor.require(Permission.MANAGE)
    actor.tenant.invitations.filter(id=invitation_id).delete()


def open_invitations(tenant: Tenant) -> QuerySet[Invitation]:
    owners = _owners(tenant).values("member_id")
    return tenant.invitations.filter(expires_at__gt=timezone.now(), invited_by__in=owners).order_by("-id")


def find_invitation(secret: str) -> Invitation:
    """Return the open invitation with this secret.

    An invitation lapses when its author stops being an owner.
    """
    found = Invitation.objects.select_related("tenant").filter(digest=sha256(secret)).first()
    if found is None or not open_invitations(found.tenant).filter(id=found.id).exists():
        raise NotFound(GONE)
    return found


@transaction.atomic
def accept(invitation: Invitation, *, member: Member) -> None:
    """Use up an invitation and add the member.

    A new member is saved only if the invitation was still open.
    """
    if invitation.tenant.memberships.filter(member__id=member.id).exists():
        raise Conflict(f"You are a member of {invitation.tenant} already. The link is still unused.")
    inviter = _owners(invitation.tenant).filter(member__id=invitation.invited_by).first()
    used, _ = Invitation.objects.filter(id=invitation.id).delete()
    if inviter is None or not used:
        raise NotFound(GONE)
    member.save()
    add_member(actor=Actor.of_member(inviter), username=member.username, role=invitation.role)


def _owners(tenant: Tenant) -> QuerySet[Membership]:
    return tenant.memberships.filter(role=Role.OWNER, member__is_active=True)
