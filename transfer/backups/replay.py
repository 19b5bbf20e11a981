"""Repeat, in a restored database, the removals that were made after its backup was taken."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib.sessions.models import Session as SignIn
from django.db.models import Max, QuerySet

from audit.erasure.erase import erase, finish_queued
from audit.erasure.footprint import Kind, Subject, footprint_of
from audit.erasure.holds import place_hold, release_hold
from audit.models import Erasure, ErasureKey
from integrations.models import Webhook
from integrations.webhooks.manage import change_webhook, delete_webhook
from recall.models import Case, EndUser, Hold, Source
from recalld_core.db.isolation import in_tenant
from recalld_core.ledger import Action
from recalld_core.models import LedgerEntry, LedgerHead
from tenants.keys import revoke_key
from tenants.members import add_member, remove_member
from tenants.models import DeletedTenant, Tenant
from tenants.roles import Actor
from tenants.system import revoke_system_key
from tenants.tenants import clear_tenant, delete_tenant
from transfer.backups.removals import SYSTEM_KEY_REVOKED, TENANT_DELETED, Removal

PLACED_AGAIN = "Placed again by a restore."
PERMANENT = (TENANT_DELETED, Action.KEY_REVOKED)
"""Nothing undoes these removals, so they are repeated whenever they were made."""


@dataclass(kw_only=True)
class Repeated:
    erasures: int = 0
    tenants_cleared: int = 0
    tenants_deleted: int = 0
    keys_revoked: int = 0
    members_changed: int = 0
    holds_placed: int = 0
    held: list[str] = field(default_factory=list)
    """A legal hold in the backup stopped these erasures."""
    overtaken: list[str] = field(default_factory=list)
    """An earlier restore undid these erasures.

    They are only reported, since their subjects may have written again.
    """


def repeat(removals: Iterable[Removal]) -> Repeated:
    """Repeat the removals that the database lacks. Lists may therefore overlap, and may be of any age."""
    by_tenant, repeated = defaultdict(list), Repeated()
    for removal in sorted(removals, key=lambda removal: removal.at):
        by_tenant[removal.tenant_id].append(removal)
        # The deletion is recorded even if this backup lacks the tenant, because another backup may have it.
        if removal.action == TENANT_DELETED:
            DeletedTenant.objects.get_or_create(id=removal.tenant_id, defaults={"deleted_at": removal.at})
        elif removal.action == SYSTEM_KEY_REVOKED:
            repeated.keys_revoked += revoke_system_key(removal.tenant_id)
    if by_tenant:
        # Everyone is signed out, because nothing records which sessions were ended after the backup.
        SignIn.objects.all().delete()
    for tenant in Tenant.objects.filter(id__in=by_tenant):
        with in_tenant(tenant.id):
            _Repetition(tenant, by_tenant[tenant.id], repeated).run()
    return repeated


class _Repetition:
    def __init__(self, tenant: Tenant, removals: list[Removal], repeated: Repeated) -> None:
        self.tenant, self.actor, self.repeated = tenant, Actor.system(tenant), repeated
        # A ledger's times never fall, so the time of its head tells exactly which removals the backup missed.
        last = LedgerHead.objects.get().at
        self.missed: dict[str, list[Removal]] = defaultdict(list)
        self.older_erasures: dict[UUID, datetime] = {}
        for removal in removals:
            if last is None or _first_made(removal) > last or removal.action in PERMANENT:
                self.missed[removal.action].append(removal)
            elif removal.action == Action.ERASURE_DONE:
                self.older_erasures[UUID(removal.details["erasure"])] = removal.at
        self.released = self._named(Action.HOLD_RELEASED, "hold")
        self.merged_into: dict[UUID, set[UUID]] = defaultdict(set)
        """The merges that the backup missed. They are not repeated, because removals hold no user's id."""
        for merge in self.missed[Action.USERS_MERGED]:
            visitor, account = UUID(merge.details["from"]), UUID(merge.details["into"])
            self.merged_into[account] |= {visitor, *self.merged_into[visitor]}
        self.merged_away = self._named(Action.USERS_MERGED, "from")

    def run(self) -> None:
        if self.missed[TENANT_DELETED]:
            # The tenant could not have been deleted under a hold, so its holds must have been released.
            Hold.objects.all().delete()
            delete_tenant(self.tenant)
            self.repeated.tenants_deleted += 1
            return
        if clearings := self.missed[Action.TENANT_CLEARED]:
            self._release(Hold.objects.all())
            clear_tenant(self.tenant, first_at=_first_made(clearings[-1]))
            self.repeated.tenants_cleared += 1
        self._erase_subjects()
        self._erase_sources()
        # Holds are placed after the erasures, because they did not stop those erasures at the time.
        self._place_holds()
        self._revoke_access()
        self._stop_webhooks()
        self._report_overtaken()

    def _erase_subjects(self) -> None:
        """Repeat the erasures.

        Each gets its receipt again under the same id, even if nothing is left to erase.
        """
        erasures = [removal.details for removal in self.missed[Action.ERASURE_DONE]]
        if not erasures:
            return
        subjects = self._subjects_by_hash({secret for details in erasures for secret in details["keys"]})
        for details in erasures:
            kept = {name: details[name] for name in ("subject", "subject_hash", "actor")}
            kept["requested_at"] = datetime.fromisoformat(details["requested_at"])
            erasure, _ = Erasure.objects.get_or_create(id=details["erasure"], defaults=kept)
            if erasure.status != Erasure.Status.QUEUED:
                continue
            subject_id, ours = subjects.get(erasure.subject_hash), details.get("of") and UUID(details["of"])
            # Erasing a visitor's id took nothing that a merge had already given to an account.
            if subject_id in self.merged_away and subject_id != ours:
                subject_id = None
            else:
                subjects.pop(erasure.subject_hash, None)
            self._release_blocking_holds(erasure.subject, subject_id)
            erasure = finish_queued(actor=self.actor, erasure_id=erasure.id, subject_id=subject_id)
            if erasure.status == Erasure.Status.DONE:
                self.repeated.erasures += 1
            else:
                self.repeated.held.append(f"erasure {erasure.id} of {self.tenant}")
            for name, user_id in _names(Kind.USER).filter(id__in=self.merged_into[ours] if ours else ()):
                self._erase(Subject(Kind.USER, name), user_id)

    def _subjects_by_hash(self, secrets: Collection[str]) -> dict[str, UUID]:
        """Map keyed hashes to the stored subjects, because an erasure names its subject only by a hash."""
        keys = [ErasureKey.objects.get_or_create(secret=secret)[0] for secret in secrets]
        known = {kind: _names(kind) for kind in Kind}
        known[Kind.SOURCE] = known[Kind.SOURCE].filter(id__in=self._erased_sources())
        return {
            key.hash(kind, name): ours for kind, rows in known.items() for name, ours in rows for key in keys
        }

    def _erase_sources(self) -> None:
        """Erase the sources that moved to an erased user or case only after the backup was taken."""
        for source_id in list(self._erased_sources().values_list("id", flat=True)):
            self._erase(Subject.of(source_id=source_id), source_id)

    def _erase(self, subject: Subject, subject_id: UUID) -> None:
        if self._release_blocking_holds(subject.kind, subject_id):
            erase(actor=self.actor, subject=subject)
        else:
            self.repeated.held.append(f"{subject.kind} {subject_id} of {self.tenant}")

    def _revoke_access(self) -> None:
        for key in self.tenant.keys.filter(id__in=self._named(Action.KEY_REVOKED, "key"), revoked_at=None):
            revoke_key(actor=self.actor, key=key)
            self.repeated.keys_revoked += 1
        changes = sorted(
            self.missed[Action.MEMBER_ADDED] + self.missed[Action.MEMBER_REMOVED], key=_first_made
        )
        roles = {UUID(change.details["member"]): change.details.get("role") for change in changes}
        for membership in self.tenant.memberships.filter(member__in=roles):
            role, username = roles[membership.member_id], membership.member.username
            if role is None:
                remove_member(actor=self.actor, username=username)
            elif role != membership.role:
                add_member(actor=self.actor, username=username, role=role)
            self.repeated.members_changed += role != membership.role

    def _stop_webhooks(self) -> None:
        """Delete the deleted webhooks, and pause the changed ones, whose new address or secret is lost."""
        for webhook in Webhook.objects.filter(id__in=self._named(Action.WEBHOOK_DELETED, "webhook")):
            delete_webhook(actor=self.actor, webhook_id=webhook.id)
        for webhook in Webhook.objects.filter(id__in=self._named(Action.WEBHOOK_CHANGED, "webhook")):
            change_webhook(actor=self.actor, webhook_id=webhook.id, paused=True)
            webhook.secrets.all().delete()

    def _place_holds(self) -> None:
        """Place the holds that are still in force again.

        Their reasons are lost, because removals hold no text.
        """
        for placed in (removal.details for removal in self.missed[Action.HOLD_PLACED]):
            kind, ours = Kind(placed["subject"]), UUID(placed["of"])
            if UUID(placed["hold"]) in self.released:
                continue
            for name, _ in _names(kind).filter(id__in={ours, *self.merged_into[ours]}, holds=None):
                place_hold(actor=self.actor, subject=Subject(kind, str(name)), reason=PLACED_AGAIN)
                self.repeated.holds_placed += 1

    def _report_overtaken(self) -> None:
        """Report the erasures that an earlier restore undid, unless the tenant has been cleared since."""
        cleared = LedgerEntry.objects.filter(action=Action.TENANT_CLEARED).aggregate(at=Max("at"))["at"]
        done = set(Erasure.objects.filter(status=Erasure.Status.DONE).values_list("id", flat=True))
        self.repeated.overtaken += [
            f"erasure {erasure_id} of {self.tenant}"
            for erasure_id, at in self.older_erasures.items()
            if erasure_id not in done and not (cleared and cleared > at)
        ]

    def _release_blocking_holds(self, kind: str, subject_id: UUID | None) -> bool:
        """Release again the holds that block this erasure, and return whether the erasure can now go ahead.

        Other released holds are left in place, because a later hold may have replaced them.
        """
        holds = footprint_of(kind, subject_id).holds()
        self._release(holds.filter(id__in=self.released))
        return not holds.exists()

    def _release(self, holds: QuerySet[Hold]) -> None:
        for hold in holds:
            release_hold(actor=self.actor, hold_id=hold.id)

    def _erased_sources(self) -> QuerySet[Source]:
        return Source.objects.filter(id__in=self._named(Action.SOURCE_ERASED, "source"))

    def _named(self, action: Action, detail: str) -> set[UUID]:
        return {UUID(removal.details[detail]) for removal in self.missed[action]}


def _names(kind: Kind) -> QuerySet[Any, tuple[Any, UUID]]:
    """Return the caller's id and the primary key of every subject of this kind."""
    if kind is Kind.SOURCE:
        return Source.objects.values_list("id", "id")
    return (EndUser if kind is Kind.USER else Case).objects.values_list("external_id", "id")


def _first_made(removal: Removal) -> datetime:
    """Return when a removal was first made, rather than when an earlier restore repeated it.

    Otherwise a repeated clearing would wipe a backup that was taken after the original clearing.
    """
    first = removal.details.get("first_at")
    return datetime.fromisoformat(first) if first else removal.at
