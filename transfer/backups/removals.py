"""List the removals that a restore must not undo: erasures, deletions, legal holds and revoked access.

A removal holds only recalld's own ids and keyed hashes, and never any text or a caller's id.
"""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self
from uuid import UUID

from recalld_core.db.roles import owner_connection
from recalld_core.ledger import Action

TENANT_DELETED = "tenant.deleted"
"""No ledger has an entry with this action, because a ledger is deleted with its tenant."""
SYSTEM_KEY_REVOKED = "system_key.revoked"
"""A system key belongs to no tenant, so its removal has the key's id in place of a tenant's."""

# These are SQL rather than models, because after a failed upgrade they read a newer release's schema.
ENTRIES = "SELECT tenant_id, action, at, details::text FROM tenants_ledgerentry WHERE action = ANY(%s)"
ERASURES = """
    SELECT erasure.tenant_id, erased_at, erasure.id::text, subject, subject_hash, erasure.actor, requested_at,
        done.details ->> 'of'
    FROM audit_erasure erasure
    LEFT JOIN tenants_ledgerentry done ON done.tenant_id = erasure.tenant_id AND done.sequence = erasure.entry
    WHERE status = 'done'
"""
ERASURE_KEYS = "SELECT tenant_id, secret FROM audit_erasurekey"
DELETED_TENANTS = "SELECT id, deleted_at FROM tenants_deletedtenant"
REVOKED_SYSTEM_KEYS = "SELECT id, revoked_at FROM tenants_systemkey WHERE revoked_at IS NOT NULL"

FROM_THE_LEDGER = (
    Action.TENANT_CLEARED,
    Action.SOURCE_ERASED,
    Action.USERS_MERGED,  # A merge decides whom a later erasure or hold covers.
    Action.HOLD_PLACED,
    Action.HOLD_RELEASED,
    Action.KEY_REVOKED,
    Action.MEMBER_ADDED,  # This action also records that a role was lowered.
    Action.MEMBER_REMOVED,
    Action.WEBHOOK_CHANGED,
    Action.WEBHOOK_DELETED,
)


@dataclass(frozen=True, kw_only=True)
class Removal:
    tenant_id: UUID
    action: str
    at: datetime
    details: dict[str, Any]

    def as_json(self) -> str:
        return json.dumps([str(self.tenant_id), self.action, self.at.isoformat(), self.details])

    @classmethod
    def of_json(cls, line: bytes) -> Self:
        tenant_id, action, at, details = json.loads(line)
        return cls(tenant_id=UUID(tenant_id), action=action, at=datetime.fromisoformat(at), details=details)


def list_removals() -> list[Removal]:
    """Return the removals of every tenant since the installation began."""
    keys = defaultdict(list)
    for tenant_id, secret in _rows(ERASURE_KEYS):
        keys[tenant_id].append(secret)
    erasures = [
        Removal(
            tenant_id=tenant_id,
            action=Action.ERASURE_DONE,
            at=at,
            details={
                "erasure": erasure_id,
                "subject": subject,
                "subject_hash": subject_hash,
                "of": of,
                "keys": keys[tenant_id],
                "actor": actor,
                "requested_at": requested_at.isoformat(),
            },
        )
        for tenant_id, at, erasure_id, subject, subject_hash, actor, requested_at, of in _rows(ERASURES)
    ]
    entries = [
        Removal(tenant_id=tenant_id, action=action, at=at, details=json.loads(details))
        for tenant_id, action, at, details in _rows(ENTRIES, [action.value for action in FROM_THE_LEDGER])
    ]
    deletions = [
        Removal(tenant_id=tenant_id, action=TENANT_DELETED, at=at, details={})
        for tenant_id, at in _rows(DELETED_TENANTS)
    ]
    has_system_keys = "tenants_systemkey" in owner_connection().introspection.table_names()
    revocations = [
        Removal(tenant_id=key_id, action=SYSTEM_KEY_REVOKED, at=at, details={})
        for key_id, at in (_rows(REVOKED_SYSTEM_KEYS) if has_system_keys else ())
    ]
    return [*erasures, *entries, *deletions, *revocations]


def _rows(query: str, *values: Any) -> list[tuple[Any, ...]]:
    with owner_connection().cursor() as cursor:
        cursor.execute(query, values)
        return list(cursor.fetchall())
