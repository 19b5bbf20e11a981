from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tenants import ledger
from tenants.errors import Invalid
from tenants.isolation import in_tenant
from tenants.models import Tenant
from tenants.roles import Actor, Permission


def change_policy(*, actor: Actor, changes: Mapping[str, Any]) -> Tenant:
    """Settings that are not named keep their values."""
    actor.require(Permission.MANAGE)
    with in_tenant(actor.tenant.id):
        tenant = Tenant.objects.select_for_update(no_key=True).get(id=actor.tenant.id)
        before = asdict(tenant.policy)
        changed = {name: value for name, value in changes.items() if value != before[name]}
        if not changed:
            return tenant
        tenant.policy_changes |= changed
        if tenant.policy.chunk_overlap * 2 > tenant.policy.chunk_tokens:
            raise Invalid.of_field("chunk_overlap", "It can be at most half of chunk_tokens.")
        tenant.save(update_fields=["policy_changes"])
        ledger.record(ledger.Action.SETTINGS_CHANGED, actor=actor, changes=changed)
    return tenant
