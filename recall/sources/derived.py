"""Make the texts that a language model wrote follow the turns that they were made from.

The `distil` app writes these texts. It learns through `hooks` when there is more to read.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from recall.models import Input, Replacement, Source, Version, scopes
from recall.models.sources import SUMMARY, latest_versions
from recall.sources.drafts import Draft
from recall.sources.locks import lock_with_content
from recall.sources.revise import LockedSource, Revision
from recall.sources.visibility import listed_scopes
from recalld_core import ledger
from tenants.roles import Actor, Permission


class Hooks:
    """These functions run in the transaction that makes each change.

    The first two run under the ledger's lock, so the rows that they lock cannot cause a deadlock.
    """

    turns_written: Callable[[Sequence[Version], Actor], None]
    """Is given the new versions of turns."""
    texts_lost: Callable[[Collection[UUID], Actor], None]
    """Is given the derived texts that go because one of their turns has changed or is being erased."""
    texts_rejected: Callable[[Collection[Source]], None]
    """Is given the derived texts that somebody has removed or corrected."""


hooks = Hooks()


def derived_from(turn_ids: Collection[UUID]) -> set[UUID]:
    return set(Input.objects.filter(turn__in=turn_ids).values_list("derived_id", flat=True))


def lock_derived_from(sources: Collection[Source]) -> list[LockedSource]:
    """Lock and return the texts that were derived from these sources, which the caller has locked."""
    found = derived_from([source.id for source in sources if source.kind == Source.Kind.TURN])
    return list(lock_with_content(found).values()) if found else []


def reject(texts: Collection[Source]) -> list[Source]:
    """Record that the locked texts are rejected. Return the summary lines that go with them, as `lose` does.

    A line may retell a rejected fact in any words, so every line that cites the fact's turn goes.
    """
    hooks.texts_rejected(texts)
    turns = {text.provenance["cites"][-1] for text in texts if text.kind == Source.Kind.FACT}
    lines = Source.objects.filter(id__in=derived_from(list(map(UUID, turns))), kind=Source.Kind.SUMMARY)
    citing = [line.id for line in lines if line not in texts and turns & set(line.provenance["cites"])]
    return lose([each.source for each in lock_with_content(citing).values()]) if citing else []


def lose(derived: Collection[Source]) -> list[Source]:
    """Mark the locked texts that are in use as withdrawn, and return them for the caller to take out."""
    lost = [source for source in derived if source.state not in Source.OUT_OF_USE]
    for source in lost:
        source.state, source.suspended = Source.State.WITHDRAWN, True
    return lost


def make_again(lost: Collection[Source], *, actor: Actor) -> None:
    """Ask for the derived texts among these to be made again. Take every other lock first."""
    if text_ids := [source.id for source in lost if source.provenance]:
        with ledger.new_page():
            hooks.texts_lost(text_ids, actor)


def restricted_with(moves: Sequence[Revision], derived: Sequence[LockedSource]) -> list[Revision]:
    """Return versions that hide the derived texts from whoever can no longer see one of their turns.

    A text whose turn has passed to another owner is left to staff.
    """
    addresses = {each.source.id: each.content.address for each in moves if each.content}
    links = list(Input.objects.filter(turn__in=addresses).values_list("derived_id", "turn_id"))
    revisions = []
    for locked in derived:
        source, earlier = locked.source, locked.content
        assert earlier is not None
        names = had = scopes.names_in(earlier.address.audience)
        for address in (addresses[turn_id] for derived_id, turn_id in links if derived_id == source.id):
            names |= scopes.names_in(address.audience)
            if address.owners != earlier.address.owners:
                names |= {scopes.STAFF}
        if names != had:
            source.latest += 1
            content = replace(earlier, address=replace(earlier.address, audience=scopes.joined(names)))
            revisions.append(
                Revision(source=source, number=source.latest, content=content, moved=True, draft=Draft())
            )
    return revisions


def in_force(versions: QuerySet[Version]) -> QuerySet[Version]:
    """Keep the latest versions of facts or lines that are in use, and that no valid text has replaced."""
    valid = Version.objects.filter(Version.CURRENT, source=OuterRef("newer"))
    replaced = Replacement.objects.filter(
        Exists(valid.exclude(expires_at__lte=timezone.now())), older=OuterRef("source_id")
    )
    in_use = versions.exclude(source__state__in=Source.OUT_OF_USE).exclude(expires_at__lte=timezone.now())
    return in_use.filter(~Exists(replaced))


def summary_lines(
    *, actor: Actor, user_id: str | None = None, case_id: str | None = None
) -> QuerySet[Version]:
    """Return the lines of a user's or a case's summary that the actor may see, oldest first."""
    actor.require(Permission.READ)
    visible = listed_scopes(actor, user_id=user_id, case_id=case_id)
    return in_force(latest_versions().filter(scope__in=visible, role=SUMMARY, source__kind=SUMMARY)).order_by(
        "occurred_at", "source_id"
    )
