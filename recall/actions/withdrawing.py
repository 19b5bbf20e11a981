"""Taking sources out of use. Their history stays: erasure is another matter."""

from collections.abc import Sequence
from uuid import UUID

from recall.actions import serving
from recall.actions.locking import lock_visible
from recall.actions.revising import Standing
from recall.models import Source
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.db.sql import insert_all
from tenants.roles import Actor, Permission


def withdraw(*, actor: Actor, source_id: UUID) -> None:
    """What a member withdraws is blocked: sending the same text again does not bring it back."""
    actor.require(Permission.WRITE)
    with in_tenant(actor.tenant.id):
        take_out_of_use([lock_visible(actor=actor, source_id=source_id)], actor=actor, block=actor.is_member)


def take_out_of_use(standings: Sequence[Standing], *, actor: Actor, block: bool) -> list[Source]:
    """Gives the sources that this changed."""
    state = Source.State.BLOCKED if block else Source.State.WITHDRAWN
    changing = [each for each in standings if each.source.state not in (state, Source.State.BLOCKED)]
    if not changing:
        return []
    sources = [standing.source for standing in changing]
    for standing in changing:
        standing.source.state = state
        if block and standing.content:
            digests = {*standing.source.blocked_digests, *standing.text_digests()}
            standing.source.blocked_digests = sorted(digests)
    insert_all(sources, or_update=("state", "blocked_digests"))
    current = serving.stop_serving([source.id for source in sources])
    action = ledger.Action.SOURCE_BLOCKED if block else ledger.Action.SOURCE_WITHDRAWN
    with ledger.new_page() as page:
        serving.end_validity(current.values(), at=page.at)
        for source in sources:
            page.append(action, actor=actor.label, source=source.id, version=current.get(source.id))
    return sources
