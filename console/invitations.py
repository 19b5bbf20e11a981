"""Invite members with one-time links. The owner passes a link on, because recalld sends no mail."""

import secrets
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from console.models import Invitation
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.digests import sha256
from recalld_core.errors import Conflict, NotFound
from tenants.members import add_member
from tenants.models import ApiKey, Member, Membership, Role, Tenant
from tenants.roles import Actor, Permission

VALID_FOR = timedelta(days=7)
GONE = "This invitation was used or withdrawn, or has expired. Ask an owner for a new one."


def invite(*, actor: Actor, name: str, role: str) -> tuple[Invitation, str]:
    """Create an invitation, and return it with its link's secret. Only the secret's digest is stored."""
    actor.require(Permission.MANAGE)
    assert actor.id is not None
    secret, now = secrets.token_urlsafe(32), timezone.now()
    with in_tenant(actor.tenant.id):
        actor.tenant.invitations.filter(expires_at__lte=now).delete()
        invitation = Invitation.objects.create(
            tenant=actor.tenant,
            name=name,
            role=role,
            digest=sha256(secret),
            invited_by=actor.id,
            expires_at=now + VALID_FOR,
        )
        ledger.record(ledger.Action.INVITATION_MADE, actor=actor, invitation=invitation.id, role=role)
    return invitation, secret


def withdraw_invitation(*, actor: Actor, invitation_id: UUID) -> None:
    actor.require(Permission.MANAGE)
    with in_tenant(actor.tenant.id):
        withdrawn, _ = actor.tenant.invitations.filter(id=invitation_id).delete()
        if withdrawn:
            ledger.record(ledger.Action.INVITATION_WITHDRAWN, actor=actor, invitation=invitation_id)


def open_invitations(tenant: Tenant) -> QuerySet[Invitation]:
    by_owners = Q(invited_by__in=_owners(tenant).values("member_id"))
    by_keys = Q(invited_by__in=_owner_keys(tenant).values("id"))
    return tenant.invitations.filter(by_owners | by_keys, expires_at__gt=timezone.now()).order_by("-id")


def find_invitation(secret: str) -> Invitation:
    return by_digest(sha256(secret))


def by_digest(digest: str) -> Invitation:
    """Return the open invitation whose secret has this digest.

    An invitation lapses when its author stops being an owner, or when the key that made it is revoked.
    """
    found = Invitation.objects.select_related("tenant").filter(digest=digest).first()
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
    inviter = _inviter(invitation)
    used, _ = Invitation.objects.filter(id=invitation.id).delete()
    if inviter is None or not used:
        raise NotFound(GONE)
    member.save()
    add_member(actor=inviter, username=member.username, role=invitation.role)


def _inviter(invitation: Invitation) -> Actor | None:
    if membership := _owners(invitation.tenant).filter(member__id=invitation.invited_by).first():
        return Actor.of_member(membership)
    key = _owner_keys(invitation.tenant).filter(id=invitation.invited_by).first()
    return Actor.of_key(key) if key else None


def _owner_keys(tenant: Tenant) -> QuerySet[ApiKey]:
    return tenant.keys.filter(role=Role.OWNER, revoked_at=None)


def _owners(tenant: Tenant) -> QuerySet[Membership]:
    return tenant.memberships.filter(role=Role.OWNER, member__is_active=True)
