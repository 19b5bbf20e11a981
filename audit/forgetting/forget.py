"""Carry out, list and undo forgettings. A forgetting blocks sources, and deletes nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from audit.forgetting import matching
from audit.forgetting.conversations import Person, Said, read_conversations
from audit.forgetting.matching import Reason, Taken, Topic
from audit.models import Forgetting, ForgottenSource
from recall.models import EndUser, Source, Version
from recall.models.sources import latest_versions
from recall.sources.lifecycle import restore, take_out_of_use
from recall.sources.locks import lock_with_content
from recall.sources.queries import granted, shown
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Invalid, NotFound
from recalld_core.idempotency import Idempotency, once
from recalld_core.listing import Listing
from tenants.roles import Actor, Permission


@dataclass(frozen=True)
class Item:
    version: Version
    reason: str


@dataclass(frozen=True)
class Outcome:
    forgetting: Forgetting | None
    """This is None in a preview, and when nothing was found."""
    sources: list[Item]


def forget(
    *,
    actor: Actor,
    user_id: str,
    source_id: UUID | None = None,
    about: str | None = None,
    dry_run: bool = False,
    idempotency: Idempotency | None = None,
) -> Outcome:
    """Withdraw one of a user's statements, or those on a topic, with all that follows from them."""
    actor.require(Permission.WRITE)
    actor.require_user(user_id)
    if (source_id is None) == (about is None):
        raise Invalid("Give exactly one of source_id and about.", code="one_subject")
    topic = Topic.embedded(about, tenant=actor.tenant) if about else None

    def find() -> tuple[Person, Taken]:
        user = EndUser.objects.filter(external_id=user_id).first()
        person = Person(user.id if user else None)
        history = read_conversations(person, actor=actor) if user else []
        found = matching.about(topic, history, tenant=actor.tenant) if topic else _named(source_id, history)
        return person, matching.with_consequences(found, history, topic=topic)

    def carry_out() -> str | None:
        forgetting = withdraw(*find(), origin=Forgetting.Origin.API, actor=actor)
        return str(forgetting.id) if forgetting else None

    with in_tenant(actor.tenant.id):
        if dry_run:
            # Sources that are blocked already are listed too, so that a caller can go on to erase them.
            items = [Item(said.version, reason) for said, reason in _in_order(find()[1])]
            readable = shown(Version.objects.filter(id__in=[item.version.id for item in items]), actor)
            version_ids = set(readable.values_list("id", flat=True))
            return Outcome(None, [item for item in items if item.version.id in version_ids])
        done = once(actor, idempotency, carry_out)
        outcomes = _outcomes(list(Forgetting.objects.filter(id=done)), actor=actor) if done else []
        return outcomes[0] if outcomes else Outcome(None, [])


def withdraw(
    person: Person,
    taken: Taken,
    *,
    origin: Forgetting.Origin,
    actor: Actor,
    request_id: UUID | None = None,
    continuing: Forgetting | None = None,
) -> Forgetting | None:
    """Block the sources and record that. Return None if none was left to block. Call it in `in_tenant`."""
    locked = lock_with_content([said.id for said in taken])
    items = [
        ForgottenSource(
            source=each.source,
            reason=reason,
            version=None if each.source.state in Source.OUT_OF_USE else each.source.latest,
        )
        for said, reason in _in_order(taken)
        if (each := locked.get(said.id)) and each.source.state != Source.State.BLOCKED
        # A source that has moved since it was read may no longer be this person's.
        if each.content and each.content.address == said.version.scope.address
    ]
    blocking = {item.source_id for item in items}
    for item in list(items):
        if item.reason == Reason.FACT and item.source.noticed_in_id not in blocking:
            if item.version:  # This fact outlasted its turn, so it now goes by itself.
                item.reason = Reason.STATEMENT
            else:
                items.remove(item)
    if not items:
        return None
    forgetting = continuing or Forgetting.objects.create(
        user_id=person.user_id,
        case_id=person.case_id,
        origin=origin,
        request_id=request_id,
        actor=actor.label,
        at=timezone.now(),
    )
    for item in items:
        item.forgetting = forgetting
    ForgottenSource.objects.bulk_create(items)
    # A noticed fact follows its turn. The sources are blocked so that resending them has no effect.
    leading = [locked[item.source_id] for item in items if item.reason != Reason.FACT]
    staying = {fact.id for said in taken for fact in said.facts if fact not in taken}
    take_out_of_use(leading, actor=actor, block=True, sparing=staying)
    source_ids = [item.source_id for item in items]
    ledger.record(ledger.Action.FORGETTING_DONE, actor=actor, forgetting=forgetting.id, sources=source_ids)
    return forgetting


def consequences_of_erasing(source_id: UUID, *, actor: Actor) -> tuple[Person, Taken] | None:
    """Return the replies to a turn and its echoes, in every audience. Call it before the turn is erased."""
    version = latest_versions().filter(source_id=source_id, source__kind=Source.Kind.TURN).first()
    if version is None:
        return None
    person = Person.of(version.scope)
    history = read_conversations(person, actor=Actor.system(actor.tenant))
    found = {said: Reason.STATEMENT for said in history if said.id == source_id}
    taken = matching.with_consequences(found, history)
    return person, {
        said: reason
        for said, reason in taken.items()
        if source_id not in (said.id, said.version.source.noticed_in_id)
    }


def list_forgettings(*, actor: Actor, user_id: str | None = None) -> Listing[Outcome]:
    """List the forgettings, newest first."""
    forgettings = _visible(actor)
    if user_id:
        forgettings = forgettings.filter(user__external_id=user_id)
    return Listing(
        tables=[forgettings], key=("id",), descending=True, load=lambda rows: _outcomes(rows, actor=actor)
    )


def undo(*, actor: Actor, forgetting_id: UUID) -> Outcome:
    """Restore the sources that a forgetting took out of use, but for those that have changed since.

    Each source is restored in its own transaction, so an undo that was interrupted can be repeated.
    """
    actor.require(Permission.REVIEW)
    with in_tenant(actor.tenant.id):
        forgetting = _visible(actor).filter(id=forgetting_id).first()
        if forgetting is None:
            raise NotFound("There is no such forgetting.")
        items = forgetting.items.filter(source__state=Source.State.BLOCKED).exclude(reason=Reason.FACT)
        rows = list(items.order_by("source_id").values_list("source_id", "version", "source__latest"))
    for source_id, version, latest in rows:
        if version == latest and not forgetting.undone_at:
            restore(actor=actor, source_id=source_id)
    with in_tenant(actor.tenant.id):
        standing = Forgetting.objects.filter(id=forgetting_id, undone_at=None)
        if standing.update(undone_at=timezone.now(), undone_by=actor.label):
            ledger.record(ledger.Action.FORGETTING_UNDONE, actor=actor, forgetting=forgetting_id)
            forgetting.refresh_from_db(fields=["undone_at", "undone_by"])
        return _outcomes([forgetting], actor=actor)[0]


def _named(source_id: UUID | None, history: Sequence[Said]) -> Taken:
    """Return the statement with this id. A noticed fact stands for the turn in which it was said."""
    by_id = {said.id: said for said in history}
    if source_id not in by_id:
        raise NotFound.of_field("source_id", "This user has no such turn or fact.")
    said = by_id[source_id]
    turn_id = said.version.source.noticed_in_id
    return dict.fromkeys([by_id.get(turn_id, said) if turn_id else said, said], Reason.STATEMENT)


def _in_order(taken: Taken) -> list[tuple[Said, Reason]]:
    return sorted(taken.items(), key=lambda item: item[0].order)


def _visible(actor: Actor) -> QuerySet[Forgetting]:
    actor.require(Permission.HISTORY)
    not_empty = Exists(ForgottenSource.objects.filter(forgetting=OuterRef("id")))
    return Forgetting.objects.filter(not_empty).select_related("user", "case")


def _outcomes(forgettings: Collection[Forgetting], *, actor: Actor) -> list[Outcome]:
    items = list(ForgottenSource.objects.filter(forgetting__in=forgettings).order_by("id"))
    versions = granted(latest_versions(), actor).filter(source_id__in=[item.source_id for item in items])
    by_source = {version.source_id: version for version in versions}
    outcomes = {forgetting.id: Outcome(forgetting, []) for forgetting in forgettings}
    for item in items:
        if version := by_source.get(item.source_id):
            outcomes[item.forgetting_id].sources.append(Item(version, item.reason))
    return list(outcomes.values())
