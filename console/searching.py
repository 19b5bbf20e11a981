"""List the audiences that a member's search covers."""

from recall.models import Scope
from recalld_core.db.isolation import in_tenant
from tenants.roles import Actor


def every_audience(actor: Actor) -> tuple[str, ...]:
    with in_tenant(actor.tenant.id):
        return tuple(Scope.objects.exclude(audience="").values_list("audience", flat=True).distinct())
