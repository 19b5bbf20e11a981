from datetime import datetime

from recalld_core.ledger import Action
from recalld_core.listing import Listing, between, matching
from recalld_core.models import LedgerEntry
from tenants.roles import Actor, Permission

_SENTENCES = dict(Action.choices)


def entries(
    *, actor: Actor, action: str | None = None, since: datetime | None = None, until: datetime | None = None
) -> Listing[LedgerEntry]:
    """In the chain's order."""
    actor.require(Permission.LEDGER)
    found = matching(between(LedgerEntry.objects.all(), "at", since=since, until=until), action=action)
    # The two orders are one in a sound ledger, and each has its index.
    return Listing(tables=[found], key=("at", "sequence") if since or until else ("sequence",))


def sentence(entry: LedgerEntry) -> str:
    """What its actor did, to follow the actor's name."""
    return _SENTENCES.get(entry.action, f"did something unknown: {entry.action}")
