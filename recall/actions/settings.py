"""Changing a tenant's policy, with the work that a change brings."""

from collections.abc import Mapping
from typing import Any

from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from tenants.models import Tenant
from tenants.roles import Actor
from tenants.tenants import change_policy


def change_settings(*, actor: Actor, changes: Mapping[str, Any]) -> Tenant:
    """A new language takes a job. Until that is done, older text matches a query's keywords less well."""
    with in_tenant(actor.tenant.id):
        before = Tenant.objects.select_for_update(no_key=True).get(id=actor.tenant.id).policy
        tenant = change_policy(actor=actor, changes=changes)
        if tenant.policy.language != before.language:
            jobs.enqueue(actor=actor, kind="keywords")
    return tenant
