"""What a tool is, and the connection that it runs for. No argument can widen the connection's reach."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import QuerySet

from recall.models import Scope
from recall.models.scopes import ScopeKey
from recall.request import Reach
from recall.sources.visibility import visible_scopes
from recalld_core.api.fields import StrictSerializer
from recalld_core.errors import Invalid
from tenants.roles import Actor, Permission


@dataclass(frozen=True, kw_only=True)
class Connection:
    actor: Actor
    user_id: str | None = None
    case_id: str | None = None
    audiences: tuple[str, ...] = ()
    shared: bool = False
    """Confirms that a connection with no user and no case is meant to change what every user recalls."""

    @property
    def narrowed_actor(self) -> Actor:
        """Return the actor with only the connection's audiences, however many its key has."""
        return replace(self.actor, audiences=frozenset(self.audiences))

    def scopes(self) -> QuerySet[Scope]:
        """Return the scopes that this connection's recalls see."""
        return visible_scopes(
            reach=Reach.DEFAULT, user_id=self.user_id, case_id=self.case_id, audiences=self.audiences
        )

    def require_user(self) -> str:
        if self.user_id is None:
            raise Invalid("This needs a user, and the connection's address has no user_id.")
        return self.user_id

    def owns(self, address: ScopeKey) -> bool:
        if self.user_id:
            return address.user_id == self.user_id
        if self.case_id:
            return address.case_id == self.case_id
        return address.is_shared and (self.shared or address.audience is not None)


@dataclass(frozen=True)
class Outcome:
    text: str
    """The text that the model reads.

    It must be complete in itself, since many hosts show the model nothing else.
    """
    data: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    description: str
    arguments: type[StrictSerializer]
    needs: Permission
    run: Callable[..., Outcome]
    only_reads: bool = False
    removes: bool = False

    def call(self, connection: Connection, given: Mapping[str, Any]) -> Outcome:
        connection.actor.require(self.needs)
        if fixed := given.keys() & {"user_id", "case_id"}:
            raise Invalid.of_field(min(fixed), "The connection fixes the user and the case. Leave this out.")
        arguments = self.arguments(data=dict(given))
        arguments.is_valid(raise_exception=True)
        return self.run(connection, **arguments.validated_data)
