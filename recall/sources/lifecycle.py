"""Withdraw and restore sources. Their history is kept, unlike in an erasure."""

from collections.abc import Collection, Sequence
from functools import partial
from uuid import UUID

from django.utils import timezone

from recall.indexing import serving
from recall.indexing.serving import unarchive
from recall.models import Source
from recall.sources import derived
from recall.sources.accept import WriteRecord, accept
from recall.sources.facts import lock_facts_of, lock_with_repeats
from recall.sources.locks import lock_visible
from recall.sources.repair import repairs_for
from recall.sources.revise import LockedSource
from recall.sources.write import Written, index_and_publish, report
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict, Forbidden
from recalld_core.idempotency import Idempotency, once
from tenants.roles import Actor, Permission


def restore(*, actor: Actor, source_id: UUID, idempotency: Idempotency | None = None) -> Written:
    """Bring a source back into use.

    A withdrawn source gets a new version, so that the gap stays on record.
    """
    actor.require(Permission.WRITE)
    with in_tenant(actor.tenant.id):
        record = once(actor, idempotency, partial(_accept_restored, source_id, actor=actor))
    index_and_publish(record, actor=actor)
    return report(record, actor=actor)[0]


def withdraw(*, actor: Actor, source_id: UUID) -> None:
    """Stop recalling a source.

    If a member does this, the source is blocked, and resending its text has no effect.
    """
    actor.require(Permission.WRITE)
    with in_tenant(actor.tenant.id):
        locked, repeats = lock_with_repeats(actor=actor, source_id=source_id)
        take_out_of_use([locked, *repeats], actor=actor, block=actor.is_member)


def take_out_of_use(
    locked_sources: Sequence[LockedSource], *, actor: Actor, block: bool, sparing: Collection[UUID] = ()
) -> list[Source]:
    """Withdraw or block the locked sources, and return the sources whose state changed.

    The facts of a turn, but for those in `sparing`, are withdrawn with it and return if it is restored.
    What a language model derived from the turn is withdrawn too, and is made again without it.
    """
    state = Source.State.BLOCKED if block else Source.State.WITHDRAWN
    changing = [
        each
        for each in locked_sources
        if each.source.suspended or each.source.state not in (state, Source.State.BLOCKED)
    ]
    sources = [locked.source for locked in changing]
    apart = {source.id for source in sources}.union(sparing)
    facts = [each.source for each in lock_facts_of(sources) if each.source.id not in apart]
    following = [fact for fact in facts if fact.state not in Source.OUT_OF_USE]
    for fact in following:
        fact.suspended = True
    made = [each.source for each in derived.lock_derived_from(sources) if each.source not in sources]
    following += derived.lose(made)
    if rejected := [source for source in sources if source.provenance]:
        following += [line for line in derived.reject(rejected) if line not in following]
    for locked in changing:
        locked.source.suspended = False
        if block and locked.content:
            digests = {*locked.source.blocked_digests, *locked.text_digests()}
            locked.source.blocked_digests = sorted(digests)
    serving.take_out(sources, state=state, actor=actor)
    serving.take_out(following, state=Source.State.WITHDRAWN, actor=actor)
    derived.make_again(following, actor=actor)
    return sources


def _accept_restored(source_id: UUID, *, actor: Actor) -> WriteRecord:
    turn = serving.select_locked(
        Source.objects.filter(id=source_id).values_list("noticed_in", flat=True)
    ).first()
    locked = lock_visible(actor=actor, source_id=source_id)
    if locked.source.provenance and locked.source.state in Source.OUT_OF_USE:
        raise Conflict(
            "A language model wrote this text, so it cannot be restored. If it is true, add it as a fact.",
            code="derived",
        )
    is_blocked = locked.source.state == Source.State.BLOCKED
    if turn and (locked.source.suspended or (turn.state in Source.OUT_OF_USE and not is_blocked)):
        raise Conflict(
            f"This fact left with its turn, {turn.id}. Restore or correct that turn, or add the fact anew.",
            code="follows_turn",
        )
    if is_blocked:
        if not actor.may(Permission.REVIEW):
            raise Forbidden("A member blocked this source, so an app key cannot restore it.")
        locked.source.state, locked.source.blocked_digests = Source.State.WITHDRAWN, []
    now = timezone.now()
    revision = locked.revise(repairs_for(locked), actor=actor, now=now)
    record = accept([revision], actor=actor, now=now, wait=True)
    unarchive([locked.source], actor=actor)
    record["items"][0]["state"] = locked.source.state  # The source may just have left the archive.
    return record
