"""Give people roles in a tenant, and take those roles away."""

import secrets

from django.core.exceptions import ValidationError

from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Invalid, NotFound
from tenants.keys import keys_made_by, refuse_lockout, revoke_key
from tenants.models import MEMBER_ROLES, Member, Membership, Role, Tenant
from tenants.roles import Actor, Permission


def add_member(
    *, actor: Actor, username: str, role: str, instance_admin: bool = False
) -> tuple[Member, str | None]:
    """Give someone a role in the tenant, or change their role.

    Return the member, together with a password if the account is new.
    """
    actor.require(Permission.MANAGE)
    if role not in MEMBER_ROLES:
        raise Invalid.of_field("role", f"A member's role is one of {', '.join(MEMBER_ROLES)}.")
    member = Member.objects.filter(username=username).first() or Member(username=username)
    password = None if member.password else _set_new_password(member)
    if instance_admin:
        member.is_staff = member.is_superuser = True
    try:
        member.clean_fields()
    except ValidationError as error:
        raise Invalid.of_fields(error.message_dict) from None
    with in_tenant(actor.tenant.id):
        member.save()
        before = actor.tenant.memberships.select_for_update().filter(member=member).first()
        was_owner = before is not None and before.role == Role.OWNER
        Membership.objects.update_or_create(tenant=actor.tenant, member=member, defaults={"role": role})
        if was_owner and role != Role.OWNER:
            end_ownership(actor=actor, member=member)
        elif not was_owner:  # Invitations and keys left from an earlier time as owner must not come back.
            _withdraw_invitations(actor.tenant, member)
        ledger.record(ledger.Action.MEMBER_ADDED, actor=actor, member=member.id, role=role)
        refuse_lockout(actor)
    return member, password


def remove_member(*, actor: Actor, username: str) -> None:
    """Remove a member from the tenant, withdraw their invitations and revoke the owner keys that they made.

    The caller should then show the text from `notice_of_keys()`, which says which of the API keys that the
    member made are revoked and which still work.
    """
    actor.require(Permission.MANAGE)
    with in_tenant(actor.tenant.id):
        membership = Membership.objects.filter(tenant=actor.tenant, member__username=username).first()
        if membership is None:
            raise NotFound(f"{actor.tenant} has no member named {username}.")
        membership.delete()
        end_ownership(actor=actor, member=membership.member)
        ledger.record(ledger.Action.MEMBER_REMOVED, actor=actor, member=membership.member_id)
        refuse_lockout(actor)


def end_ownership(*, actor: Actor, member: Member) -> None:
    """Withdraw the member's invitations and revoke the owner keys that they made, since they saw the secrets.

    Their other keys are left working, because the tenant's programs depend on those.
    """
    actor.require(Permission.MANAGE)
    with in_tenant(actor.tenant.id):
        _withdraw_invitations(actor.tenant, member)
        made = keys_made_by(member, tenant=actor.tenant)
        for key in list(made.filter(role=Role.OWNER, revoked_at=None).select_for_update()):
            revoke_key(actor=actor, key=key)


def notice_of_keys(*, tenant: Tenant, username: str) -> str:
    """Return a sentence about the keys that a former owner made, or an empty string if there are none."""
    member = Member.objects.get(username=username)
    if member.is_active and tenant.memberships.filter(member=member, role=Role.OWNER).exists():
        return ""
    made, sentences = list(keys_made_by(member, tenant=tenant)), []
    if revoked := [str(key) for key in made if key.revoked_at and key.role == Role.OWNER]:
        sentences.append(
            f"The owner keys that {username} made in {tenant} are revoked: {', '.join(revoked)}."
        )
    if working := [str(key) for key in made if not key.revoked_at]:
        sentences.append(
            f"These keys that {username} made in {tenant} still work, so replace any that they kept: "
            f"{', '.join(working)}."
        )
    return " ".join(sentences)


def _withdraw_invitations(tenant: Tenant, member: Member) -> None:
    tenant.invitations.filter(invited_by=member.id).delete()


def get_member(username: str) -> Member:
    member = Member.objects.filter(username=username).first()
    if member is None:
        raise NotFound(f"There is no member named {username}.")
    return member


def reset_password(*, username: str) -> str:
    member = get_member(username)
    password = _set_new_password(member)
    member.save(update_fields=["password"])
    return password


def _set_new_password(member: Member) -> str:
    password = secrets.token_urlsafe(15)
    member.set_password(password)
    return password
