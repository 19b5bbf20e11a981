"""What this package needs to know about an actor. The full class, `tenants.roles.Actor`, is a layer above."""

from typing import Any, Protocol


class ActorLike(Protocol):
    @property
    def label(self) -> str:
        """Return the name under which jobs and ledger entries record the actor."""

    @property
    def tenant(self) -> Any:
        """Return the `Tenant` row that the actor works for."""
