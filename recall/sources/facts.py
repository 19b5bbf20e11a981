"""Keep facts in step with the turns in which they were noticed, and find the repeats of a fact."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from uuid import UUID

from recall.indexing.facts import content_from, first_texts, said_by_user
from recall.models import Source
from recall.models.scopes import names_in
from recall.models.sources import FACT, latest_versions
from recall.noticing.clauses import clauses_of
from recall.noticing.repeats import wording
from recall.sources import derived
from recall.sources.drafts import OMITTED, Draft
from recall.sources.locks import lock_visible, lock_with_content
from recall.sources.queries import granted
from recall.sources.revise import LockedSource, Revision
from tenants.roles import Actor

UNSAID = "(no longer stated)"
"""This replaces the text of a fact that a turn no longer states, when the turn gains other readers."""


@dataclass
class Following:
    revisions: list[Revision] = field(default_factory=list)
    """The new versions of facts. Those of a fact that is out of use only record its new scope."""
    ending: list[Source] = field(default_factory=list)
    """The facts in use that their turns no longer state."""


def lock_facts_of(sources: Sequence[Source]) -> list[LockedSource]:
    """Lock and return the facts that were noticed in these sources, which the caller has locked."""
    turn_ids = [source.id for source in sources if source.kind == Source.Kind.TURN]
    noticed = Source.objects.filter(noticed_in__in=turn_ids, provenance__isnull=True)
    fact_ids = list(noticed.values_list("id", flat=True))
    return list(lock_with_content(fact_ids).values()) if fact_ids else []


def follow(revisions: Sequence[Revision]) -> Following:
    """Work out what the new versions of stored turns do to their facts and to the texts derived from them."""
    revised = [each for each in revisions if each.content and each.number > 1]
    turns = {each.source.id: each.content for each in revised if each.content}
    following, facts = Following(), lock_facts_of([each.source for each in revised])
    noticed = first_texts(turns) if facts else {}
    for locked in facts:
        fact, earlier = locked.source, locked.content
        assert earlier is not None
        assert fact.noticed_in_id is not None
        turn, statement = turns[fact.noticed_in_id], noticed[fact.noticed_in_id][fact.id]
        stated = turn.address.user_id is not None and statement in clauses_of(said_by_user(turn))
        text, returns = earlier.text, stated and fact.suspended
        is_widened = not names_in(earlier.address.audience) <= names_in(turn.address.audience)
        if not stated and (is_widened or earlier.address.owners != turn.address.owners):
            text = UNSAID
        elif stated and text == UNSAID:
            text = statement
        if returns:
            fact.state, fact.suspended = Source.State.ACTIVE, False
        elif not stated and fact.state not in Source.OUT_OF_USE:
            fact.state, fact.suspended = Source.State.WITHDRAWN, True
            following.ending.append(fact)
        content, moved = content_from(turn, text=text), earlier.address != turn.address
        if text not in (statement, UNSAID):  # A correction keeps its own date.
            content = replace(content, occurred_at=earlier.occurred_at)
        if returns or moved or (stated and not content.same_as(earlier)):
            fact.latest, fact.collection = fact.latest + 1, content.collection
            following.revisions.append(
                Revision(source=fact, number=fact.latest, content=content, moved=moved, draft=Draft())
            )
    if made := derived.lock_derived_from([each.source for each in revised]):
        following.ending += derived.lose([each.source for each in made])
        following.revisions += derived.restricted_with([each for each in revised if each.moved], made)
    if corrected := [
        each.source for each in revised if each.source.provenance and each.draft.text is not OMITTED
    ]:
        following.ending += [line for line in derived.reject(corrected) if line not in following.ending]
    return following


def lock_with_repeats(*, actor: Actor, source_id: UUID) -> tuple[LockedSource, list[LockedSource]]:
    """Lock a source. If it is a fact, also lock the user's other facts in use that say the same."""
    locked = lock_visible(actor=actor, source_id=source_id)
    if locked.source.kind != Source.Kind.FACT or not locked.content:
        return locked, []
    others = granted(latest_versions(), actor).filter(
        role=FACT, source__kind=Source.Kind.FACT, scope__user__external_id=locked.content.address.user_id
    )
    others = others.exclude(source=source_id).exclude(source__state__in=Source.OUT_OF_USE)
    same = wording(locked.content.text)
    repeats = [key for key, text in others.values_list("source_id", "text") if wording(text) == same]
    return locked, list(lock_with_content(repeats).values())
