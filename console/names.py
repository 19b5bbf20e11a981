from functools import cached_property

from tenants.models import Member, Tenant
from tenants.roles import ActorKind


class Names:
    """What to call an actor, whom tenant tables know only by a label such as `key:ID`."""

    def __init__(self, tenant: Tenant) -> None:
        self.tenant = tenant

    def of(self, label: str) -> str:
        if label not in self._known:
            kind, _, actor_id = label.partition(":")
            former = Member.objects.filter(id=actor_id).first() if kind == ActorKind.MEMBER else None
            self._known[label] = former.username if former else f"an unknown {kind}"
        return self._known[label]

    @cached_property
    def _known(self) -> dict[str, str]:
        members = self.tenant.memberships.values_list("member_id", "member__username")
        keys = self.tenant.keys.values_list("id", "name")
        return {
            ActorKind.SYSTEM.value: "recalld",
            **{f"{ActorKind.MEMBER}:{member_id}": username for member_id, username in members},
            **{f"{ActorKind.KEY}:{key_id}": f"{name} (key)" for key_id, name in keys},
        }
