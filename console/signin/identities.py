"""Set how a tenant's members sign in, and tie the people of its provider to members.

A tenant's owner chooses its provider, so a provider can claim to be anyone. An account is therefore found
only by a link that an invitation or the member made, and never by an e-mail address.
"""

import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from django.db import transaction

from console import invitations
from console.models import Identity, IdentityProvider, Invitation
from console.signin import oidc
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict, Forbidden, Invalid
from tenants.models import Member, Tenant
from tenants.roles import Actor, Permission

MAX_USERNAME_CHARS = 140


def set_provider(*, actor: Actor, issuer: str, client_id: str, client_secret: str | None) -> None:
    """Name the tenant's provider. A new issuer ends every link to the former one, and its sessions."""
    actor.require(Permission.MANAGE)
    try:
        issuer = oidc.discover(issuer)["issuer"]
    except oidc.ProviderError as error:
        raise Invalid.of_field("issuer", str(error)) from None
    with in_tenant(actor.tenant.id):
        providers = IdentityProvider.objects.filter(tenant=actor.tenant)
        same = providers.filter(issuer=issuer, client_id=client_id).first()
        if not (secret := client_secret or (same.client_secret if same else None)):
            raise Invalid.of_field("client_secret", "Give the secret that the provider made for this client.")
        providers.exclude(issuer=issuer).delete()
        details = {"issuer": issuer, "client_id": client_id, "client_secret": secret}
        IdentityProvider.objects.update_or_create(tenant=actor.tenant, defaults=details)
        ledger.record(ledger.Action.SIGN_IN_CHANGED, actor=actor, provider=True)


def remove_provider(*, actor: Actor) -> None:
    actor.require(Permission.MANAGE)
    if not Member.objects.get(id=str(actor.id)).has_usable_password():
        raise Conflict("You have no password, so this would lock you out. Ask an owner who has one.")
    with in_tenant(actor.tenant.id):
        if IdentityProvider.objects.filter(tenant=actor.tenant).delete()[0]:
            ledger.record(ledger.Action.SIGN_IN_CHANGED, actor=actor, provider=False)


def require_second_factor(*, actor: Actor, required: bool) -> None:
    actor.require(Permission.MANAGE)
    with in_tenant(actor.tenant.id):
        changing = Tenant.objects.filter(id=actor.tenant.id).exclude(requires_second_factor=required)
        if changing.update(requires_second_factor=required):
            ledger.record(ledger.Action.SIGN_IN_CHANGED, actor=actor, second_factor=required)


def recognise(provider: IdentityProvider, claims: Mapping[str, Any]) -> Identity:
    """Return the identity of a member in good standing."""
    members = provider.identities.filter(member__is_active=True, member__memberships__tenant=provider.tenant)
    if identity := members.filter(subject=claims["sub"]).first():
        return identity
    raise Forbidden(
        f"Your provider knows you, but that account is linked to no member of {provider.tenant}. Ask an "
        "owner for an invitation. If you have a password here, sign in with it and link the account."
    )


@transaction.atomic
def join(provider: IdentityProvider, claims: Mapping[str, Any], invitation: Invitation) -> Identity:
    """Accept an invitation. A person who is new to the tenant gets an account with no password."""
    if identity := provider.identities.filter(subject=claims["sub"]).first():
        invitations.accept(invitation, member=identity.member)
        return recognise(provider, claims)
    member = Member(username=_free_username(claims.get("email") or claims.get("preferred_username")))
    member.set_unusable_password()
    invitations.accept(invitation, member=member)
    return link(provider, claims, member)


def link(provider: IdentityProvider, claims: Mapping[str, Any], member: Member) -> Identity:
    """Let a member sign in through the provider, in place of any account there that they linked before."""
    with in_tenant(provider.tenant_id):
        membership = provider.tenant.memberships.filter(member=member).first()
        if membership is None:
            raise Forbidden(f"You are not a member of {provider.tenant}.")
        if provider.identities.filter(subject=claims["sub"]).exclude(member=member).exists():
            raise Conflict("That account at the provider is linked to another member.")
        provider.identities.filter(member=member).delete()
        identity = provider.identities.create(member=member, subject=claims["sub"])
        ledger.record(ledger.Action.MEMBER_LINKED, actor=Actor.of_member(membership), member=member.id)
    return identity


def _free_username(wanted: object) -> str:
    name = (
        re.sub(r"[^\w.@+-]", "", Member.normalize_username(str(wanted or "")))[:MAX_USERNAME_CHARS]
        or "member"
    )
    choices = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(each for each in choices if not Member.objects.filter(username__iexact=each).exists())
