"""Merge one user into another, such as a visitor into the account with which they signed in.

The rows themselves are moved, with their history, so that nothing tells the two users apart afterwards. The
first user's row and scopes are deleted. A concurrent write or recall that names them is therefore either
moved too, or fails on a foreign key and runs again.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass
from uuid import UUID

from django.db import DatabaseError, connection, transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Cast
from psycopg.errors import DeadlockDetected, LockNotAvailable, UniqueViolation

from audit.erasure.redact import forget_speaker
from audit.ledger import RECEIPTS_PER_ENTRY
from audit.models import Erasure, ErasureKey, Forgetting
from audit.receipts import receipts_in_full
from audit.users.queries import Counts, summarise
from distil.models import Conversation
from recall import models
from recall.digests import receipt_digest, version_digest
from recall.indexing.serving import lock_sources
from recall.models import EndUser, Hit, Hold, Passage, Receipt, Scope, Session, Source, Version
from recall.models.scopes import ScopeKey
from recall.models.sources import latest_versions, versions_in_full
from recall.sources.derived import hooks
from recall.sources.scopes import Owners
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.db.races import take_merge_lock
from recalld_core.erasure import take_erasure_lock
from recalld_core.errors import Conflict, Invalid, Unavailable
from recalld_core.idempotency import Idempotency, once
from recalld_core.ledger import Action
from tenants.roles import Actor, Permission

LOCK_TIMEOUT = "250ms"
"""This is well below Postgres's `deadlock_timeout`, so that in a deadlock it is the merge that gives way."""
MAX_ATTEMPTS = 40

OF_A_USER = (Receipt, Hold, Forgetting)
IN_A_SCOPE = (Version, Passage, models.Vector, models.Posting, models.Lesson)
REBUILT = (models.LargeScopeStats, models.CommonTerm, models.Label)
"""The worker makes these rows again for a scope that is still large."""
QUEUED = (Conversation,)
"""These rows go with the first user's scopes, and the merge queues the turns again."""


def merge_users(
    *, actor: Actor, from_id: str, into_id: str, idempotency: Idempotency | None = None
) -> Counts:
    """Move everything of one user to another, and return the counts of what the first user had.

    An unknown first user has nothing to move, and an unknown second user is created.
    """
    actor.require(Permission.WRITE)
    if from_id == into_id:
        raise Invalid.of_field("into", "Name a user other than `from`.")

    def merge() -> dict[str, int]:
        take_erasure_lock()
        visitor = EndUser.objects.filter(external_id=from_id).first()
        if visitor is None:
            return {}
        _refuse_if_being_erased({"from": from_id, "into": into_id})
        take_merge_lock(shared=False)
        for _ in range(MAX_ATTEMPTS):
            try:
                with transaction.atomic():
                    return asdict(_merge(visitor, into_id, actor=actor))
            except DatabaseError as error:
                if not isinstance(error.__cause__, LockNotAvailable | DeadlockDetected | UniqueViolation):
                    raise
        raise Unavailable("These users are too busy to be merged. Try again shortly.", code="busy")

    with in_tenant(actor.tenant.id):
        return Counts(**once(actor, idempotency, merge))


def _refuse_if_being_erased(named: dict[str, str]) -> None:
    """A merge would save the first user from a queued erasure, or hand them to the second user's."""
    keys = list(ErasureKey.objects.all())
    for field, user_id in named.items():
        hashes = [key.hash(Erasure.Subject.USER, user_id) for key in keys]
        if Erasure.objects.filter(subject_hash__in=hashes, status=Erasure.Status.QUEUED).exists():
            raise Conflict.of_field(field, "This user is waiting to be erased.", code="being_erased")


def _merge(visitor: EndUser, into_id: str, *, actor: Actor) -> Counts:
    owners = Owners.of([ScopeKey(user_id=into_id)])
    account = owners.users[into_id]
    rows = _lock(visitor, account)
    [summary] = summarise([visitor], actor=actor)
    versions_before, receipts_before = rows.version_digests(), rows.receipt_digests()
    owned = list(latest_versions().filter(scope__user=visitor).values_list("source_id", flat=True))

    _rename_in_turns(visitor, account, language=actor.tenant.policy.language)
    _move_scopes(visitor, account)
    _move_sessions(visitor, account)
    _move_external_ids(owned, account)
    for model in OF_A_USER:
        model.objects.filter(user=visitor).update(user=account)
    zone = EndUser.objects.get(id=visitor.id).time_zone
    EndUser.objects.filter(id=account.id, time_zone="").update(time_zone=zone)
    EndUser.objects.filter(id=visitor.id).delete()

    versions, receipts = rows.version_digests(), rows.receipt_digests()
    Receipt.objects.bulk_update(
        [Receipt(id=key, digest=digest) for key, digest in receipts.items()], ["digest"], RECEIPTS_PER_ENTRY
    )
    sealed = sorted(
        Receipt.objects.filter(id__in=receipts).exclude(sealed_in=None).values_list("id", flat=True)
    )
    _set_lock_timeout("DEFAULT")
    # Each entry holds the previous digest too, so that a merge cannot hide earlier tampering.
    with ledger.new_page() as page:
        for (source, version), digest in versions.items():
            if digest != (before := versions_before[source, version]):
                details = {"source": source, "version": version, "before": before, "digest": digest}
                page.append(Action.VERSION_MERGED, actor=actor.label, **details)
        for start in range(0, len(sealed), RECEIPTS_PER_ENTRY):
            some = sealed[start : start + RECEIPTS_PER_ENTRY]
            page.append(
                Action.RECEIPTS_MERGED,
                actor=actor.label,
                before={str(key): receipts_before[key] for key in some},
                receipts={str(key): receipts[key] for key in some},
            )
        page.append(Action.USERS_MERGED, actor=actor.label, **{"from": visitor.id, "into": account.id})
    turns = latest_versions().filter(source_id__in=owned, source__kind=Source.Kind.TURN)
    hooks.turns_written(list(turns.defer("text", "outline", "turn")), actor)
    return summary.counts


@dataclass(frozen=True)
class _Affected:
    """The sources and receipts whose digests a merge may change."""

    sources: list[UUID]
    receipts: list[UUID]

    def version_digests(self) -> dict[tuple[UUID, UUID], str]:
        versions = versions_in_full().filter(source_id__in=self.sources).order_by("source_id", "number")
        return {(each.source_id, each.id): version_digest(each) for each in versions}

    def receipt_digests(self) -> dict[UUID, str]:
        hits = defaultdict(list)
        for hit in Hit.objects.filter(receipt_id__in=self.receipts):
            hits[hit.receipt_id].append(hit)
        receipts = receipts_in_full().filter(id__in=self.receipts)
        return {receipt.id: receipt_digest(receipt, hits[receipt.id]) for receipt in receipts}


def _lock(visitor: EndUser, account: EndUser) -> _Affected:
    """Lock the rows that will change. The locks on the user, scopes and sessions keep new rows out."""
    lock_sources(_affected_sources(visitor, account))
    _set_lock_timeout(f"'{LOCK_TIMEOUT}'")
    for rows in (
        EndUser.objects.filter(id=visitor.id),
        Scope.objects.filter(user=visitor),
        _affected_sessions(visitor, account),
    ):
        list(rows.order_by("id").select_for_update().values_list("id"))
    sources = lock_sources(_affected_sources(visitor, account))
    receipts = Receipt.objects.filter(user=visitor).order_by("id").select_for_update(no_key=True)
    return _Affected(sources, list(receipts.values_list("id", flat=True)))


def _set_lock_timeout(value: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"SET LOCAL lock_timeout = {value}")


def _affected_sessions(visitor: EndUser, account: EndUser) -> QuerySet[Session]:
    names = Session.objects.filter(user=visitor).values("external_id")
    return Session.objects.filter(user__in=[visitor, account], external_id__in=names)


def _affected_sources(visitor: EndUser, account: EndUser) -> set[UUID]:
    written = Version.objects.filter(scope__user=visitor).values_list("source_id", flat=True)
    in_sessions = Source.objects.filter(session__in=_affected_sessions(visitor, account))
    return {*written, *in_sessions.values_list("id", flat=True)}


def _rename_in_turns(visitor: EndUser, account: EndUser, *, language: str) -> None:
    """Take the visitor's id out of their turns. As a speaker, it would look like a second person."""
    name = visitor.external_id
    turns = Version.objects.filter(scope__user=visitor, turn__isnull=False)
    for version in turns.filter(Q(speaker=name) | Q(turn__has_key="user_id")).only("turn", "speaker"):
        turn = {key: it for key, it in version.turn.items() if key not in ("speaker", "name") or it != name}
        if str(turn.get("user_id")) == name:
            turn["user_id"] = account.external_id
        turns.filter(id=version.id).update(
            turn=turn, speaker="" if version.speaker == name else version.speaker
        )
    for passage in Passage.objects.filter(scope__user=visitor, speaker=name):
        forget_speaker(passage, language=language)


def _move_scopes(visitor: EndUser, account: EndUser) -> None:
    scopes = list(Scope.objects.filter(user=visitor).select_related("case"))
    addresses = {
        scope: ScopeKey(user_id=account.external_id, case_id=scope.address.case_id, audience=scope.audience)
        for scope in scopes
    }
    targets = Owners.of(addresses.values()).scopes(addresses.values())
    for old, address in addresses.items():
        new = targets[address]
        # A source that once moved between the two users has a passage in each scope, and digests are unique.
        twin = Passage.objects.filter(scope=new, source=OuterRef("source"), digest=OuterRef("digest"))
        Passage.objects.filter(Exists(twin), scope=old).update(digest=Cast("id", TextField()))
        for model in IN_A_SCOPE:
            model.objects.filter(scope_id=old.id).update(scope_id=new.id)
        for derived in REBUILT:
            derived.objects.filter(scope_id__in=[old.id, new.id]).delete()
    Scope.objects.filter(user=visitor).delete()


def _move_sessions(visitor: EndUser, account: EndUser) -> None:
    """Hand the sessions over. Two with one id are one conversation, during which the visitor signed in."""
    namesakes = {each.external_id: each for each in _affected_sessions(visitor, account).filter(user=account)}
    for session in Session.objects.filter(user=visitor, external_id__in=namesakes):
        joined = namesakes[session.external_id]
        turns = list(Source.objects.filter(session__in=[session, joined]).order_by("created_at", "position"))
        for position, turn in enumerate(turns):
            turn.session, turn.position = joined, position
        Source.objects.bulk_update(turns, ["session", "position"], batch_size=1000)
        Session.objects.filter(id=joined.id).update(turn_count=len(turns))
        Receipt.objects.filter(session=session).update(session=joined)
        session.delete()
    Session.objects.filter(user=visitor).update(user=account)


def _move_external_ids(source_ids: Collection[UUID], account: EndUser) -> None:
    """Let a write under the account find each source by its external id.

    If the account uses that id already, both sources keep it, and such a write means the account's own.
    """
    moved = list(latest_versions().filter(source_id__in=source_ids).defer("text", "outline", "turn"))
    moved.sort(key=lambda version: version.source.is_namesake)
    addresses = [version.scope.address for version in moved]
    owners = Owners.of(addresses)
    others = Source.objects.exclude(id__in=source_ids).filter(
        home__in={owners.home(address) for address in addresses},
        collection__in={version.source.collection for version in moved},
        external_id__in={version.source.external_id for version in moved} - {None},
    )
    taken = set(others.values_list("collection", "external_id", "home", "namespace"))
    for version, address in zip(moved, addresses, strict=True):
        source, session = version.source, version.source.session
        source.home = owners.home(address)
        namespace = owners.namespace(
            address, kind=source.kind, session_id=session.external_id if session else None
        )
        name = (source.collection, source.external_id, source.home)
        # Older sources of any user or session have the empty namespace.
        clashes = source.external_id and not taken.isdisjoint({(*name, namespace), (*name, "")})
        source.namespace = source.id.hex if clashes else namespace
        taken.add((*name, source.namespace))
        if session and session.user_id == account.id:
            source.in_former_session = False
    changed = ["home", "namespace", "in_former_session"]
    Source.objects.bulk_update([version.source for version in moved], changed, batch_size=1000)
