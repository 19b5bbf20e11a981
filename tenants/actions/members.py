import secrets

from django.core.exceptions import ValidationError

from tenants import ledger
from tenants.errors import Invalid, NotFound
from tenants.isolation import in_tenant
from tenants.models import MEMBER_ROLES, Member, Membership
from tenants.roles import Actor, Permission


def add_member(
    *, actor: Actor, username: str, role: str, instance_admin: bool = False
) -> tuple[Member, str | None]:
    """Give someone a role in the tenant, or change theirs. A new account comes with its password."""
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
        Membership.objects.update_or_create(tenant=actor.tenant, member=member, defaults={"role": role})
        ledger.record(ledger.Action.MEMBER_ADDED, actor=actor, member=member.id, role=role)
    return member, password


def remove_member(*, actor: Actor, username: str) -> None:
    actor.require(Permission.MANAGE)
    with in_tenant(actor.tenant.id):
        membership = Membership.objects.filter(tenant=actor.tenant, member__username=username).first()
        if membership is None:
            raise NotFound(f"{actor.tenant} has no member named {username}.")
        membership.delete()
        ledger.record(ledger.Action.MEMBER_REMOVED, actor=actor, member=membership.member_id)


def reset_password(*, username: str) -> str:
    member = Member.objects.filter(username=username).first()
    if member is None:
        raise NotFound(f"There is no member named {username}.")
    password = _set_new_password(member)
    member.save(update_fields=["password"])
    return password


def _set_new_password(member: Member) -> str:
    password = secrets.token_urlsafe(15)
    member.set_password(password)
    return password
