"""Store the notes that staff add to a case."""

from dataclasses import replace

from recall.models.scopes import STAFF
from recall.sources.turns import draft_of_turn
from recall.sources.write import write
from recalld_core.idempotency import Idempotency
from tenants.roles import Actor

ROLE = "note"


def add_note(*, actor: Actor, case_id: str, text: str, idempotency: Idempotency | None = None) -> None:
    """Store a note as a turn for the `staff` audience, so that it never reaches a customer's chat."""
    note = replace(draft_of_turn({"role": ROLE, "content": text}), case_id=case_id, audience=STAFF)
    write(actor=actor, drafts=[note], idempotency=idempotency)
