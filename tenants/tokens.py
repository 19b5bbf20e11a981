"""Issue and check user tokens, with which a browser reaches one user's memory for a short time.

A token is signed and never stored. It ends when it expires, or when the key that issued it is revoked.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.core import signing
from django.utils import timezone

from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.db.models import new_id
from recalld_core.errors import Forbidden, Unauthorized
from recalld_core.idempotency import Idempotency, once
from tenants.models import ApiKey, Role
from tenants.roles import Actor, ActorKind, Permission

PREFIX = "rcu_"
DEFAULT_SECONDS, MAX_SECONDS = 900, 3600


@dataclass(frozen=True, kw_only=True)
class Token:
    token: str
    user_id: str
    expires_at: datetime


def issue_token(
    *, actor: Actor, user_id: str, expires_in: int = DEFAULT_SECONDS, idempotency: Idempotency | None = None
) -> Token:
    actor.require(Permission.WRITE)
    if actor.kind is not ActorKind.KEY or actor.id is None:
        raise Forbidden("Only an API key can issue a user token.")

    def issue() -> tuple[str, int]:
        token_id = new_id()
        expires_at = timezone.now().replace(microsecond=0) + timedelta(seconds=expires_in)
        ledger.record(ledger.Action.TOKEN_ISSUED, actor=actor, token=token_id, expires_at=expires_at)
        return token_id.hex, int(expires_at.timestamp())

    with in_tenant(actor.tenant.id):
        token_id, expiry = once(actor, idempotency, issue)
        key = actor.tenant.keys.get(id=actor.id)
    return Token(
        token=f"{PREFIX}{key.id.hex}.{_signer(key).sign_object([token_id, user_id, expiry])}",
        user_id=user_id,
        expires_at=datetime.fromtimestamp(expiry, UTC),
    )


def use_token(token: str) -> Actor:
    key_id, _, signed = token.removeprefix(PREFIX).partition(".")
    try:
        key = ApiKey.objects.select_related("tenant").get(id=UUID(key_id), revoked_at=None)
        token_id, user_id, expiry = _signer(key).unsign_object(signed)
    except (ValueError, ApiKey.DoesNotExist, signing.BadSignature):
        raise Unauthorized(
            "This user token is wrong, or the key that issued it is revoked.", code="authentication_failed"
        ) from None
    if timezone.now().timestamp() >= expiry:
        raise Unauthorized(
            "This user token has expired. Ask your server for a new one.", code="token_expired"
        )
    return Actor(
        tenant=key.tenant,
        kind=ActorKind.TOKEN,
        id=UUID(token_id),
        role=Role.USER,
        audiences=frozenset(),
        user_id=user_id,
    )


def _signer(key: ApiKey) -> signing.Signer:
    """Sign with two secrets, so that neither the database nor the settings alone can make a token."""
    return signing.Signer(
        key=f"{settings.SECRET_KEY} {key.digest}", salt="user token", sep=".", fallback_keys=[]
    )
