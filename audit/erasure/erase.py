"""Erase a user, a case or a source. The deletions, the receipt and the ledger entries commit together."""

from collections.abc import Collection
from uuid import UUID

from django.utils import timezone

from audit.derivations import keep_derivations
from audit.erasure.footprint import Footprint, Subject, footprint_of
from audit.erasure.holds import refuse_if_held
from audit.erasure.private_answers import block_private_answers
from audit.erasure.redact import erase_from_moved_sources
from audit.forgetting.forget import consequences_of_erasing, withdraw
from audit.ledger import RECEIPTS_PER_ENTRY
from audit.models import Erasure, ErasureKey, Forgetting
from integrations.feeds.manage import forget_sources
from recall.models import Case, EndUser, Receipt, Scope, Session, Source
from recall.sources import derived
from recalld_core import jobs, ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.db.races import retry_if_overtaken
from recalld_core.erasure import erasure_parts, take_erasure_lock
from recalld_core.errors import Conflict, NotFound
from recalld_core.idempotency import Idempotency, once
from recalld_core.ledger import Action
from recalld_core.listing import Listing
from recalld_core.models import Job
from tenants.roles import Actor, Permission


def preview(*, actor: Actor, subject: Subject) -> Erasure:
    """Return the receipt that an erasure would give now, without storing or erasing anything."""
    actor.require(Permission.ERASE)
    with in_tenant(actor.tenant.id, snapshot=True):
        footprint = footprint_of(subject.kind, subject.find(actor=actor))
        refuse_if_held(footprint.holds(), actor=actor)
        return Erasure(
            subject=subject.kind.value,
            status=Erasure.Status.PREVIEW.value,
            actor=actor.label,
            requested_at=timezone.now(),
            counts=footprint.counts(),
            survives=footprint.survives(),
        )


def erase(
    *, actor: Actor, subject: Subject, wait: bool = True, idempotency: Idempotency | None = None
) -> Erasure:
    """Erase the subject now, or queue its erasure, and return the receipt.

    An unknown user or case gets a receipt too, which says that nothing was held.
    """
    actor.require(Permission.ERASE)

    def begin() -> str:
        if wait:
            # Locking before the look-up makes the second of two concurrent erasures find nothing.
            take_erasure_lock()
        subject_id = subject.find(actor=actor)
        key = ErasureKey.objects.first() or ErasureKey.objects.create()
        erasure = Erasure.objects.create(
            subject=subject.kind.value,
            subject_hash=key.hash(subject.kind, subject.id),
            actor=actor.label,
            requested_at=timezone.now(),
        )
        if wait:
            _carry_out(erasure, subject_id, actor=actor)
        else:
            refuse_if_held(footprint_of(subject.kind, subject_id).holds(), actor=actor)
            params = {"erasure": str(erasure.id), "subject": subject_id and str(subject_id)}
            jobs.enqueue(actor=actor, kind="erasure", params=params, priority=Job.Priority.BULK)
        return str(erasure.id)

    def attempt() -> Erasure:
        with in_tenant(actor.tenant.id):
            return Erasure.objects.get(id=once(actor, idempotency, begin))

    return retry_if_overtaken(attempt)


def finish_queued(*, actor: Actor, erasure_id: UUID, subject_id: UUID | None) -> Erasure:
    """Carry out a queued erasure, or mark it refused if a legal hold has been placed since."""
    with in_tenant(actor.tenant.id):
        take_erasure_lock()
        erasure = Erasure.objects.get(id=erasure_id)
        try:
            if erasure.status == Erasure.Status.QUEUED:
                _carry_out(erasure, subject_id, actor=actor)
        except Conflict:
            held = footprint_of(erasure.subject, subject_id).holds().values_list("id", flat=True)
            # The refusal's own message is not stored, because it quotes each hold's reason, which may name
            # the subject.
            erasure.status, erasure.error = Erasure.Status.REFUSED, f"Legal hold {', '.join(map(str, held))}."
            erasure.save()
        return erasure


def mark_failed(*, tenant_id: UUID, erasure_id: UUID) -> None:
    with in_tenant(tenant_id):
        Erasure.objects.filter(id=erasure_id, status=Erasure.Status.QUEUED).update(
            status=Erasure.Status.FAILED,
            error="Nothing was erased; the worker's log has the cause. Ask again.",
        )


def delete_receipts(receipt_ids: Collection[UUID], *, keep_times: bool = False) -> None:
    """Delete receipts and all that was learned from them.

    The caller holds their locks and the erasure lock.
    """
    for part in erasure_parts():
        part.forget_recalls(receipt_ids, keep_times=keep_times)
    Receipt.objects.filter(id__in=receipt_ids).delete()


def list_erasures(*, actor: Actor, subject: Subject | None = None) -> Listing[Erasure]:
    """List the receipts of erasures, newest first."""
    actor.require(Permission.READ_ERASURES)
    erasures = Erasure.objects.all()
    if subject:
        # A tenant has only one key, unless its first two erasures ran at the same time.
        hashes = [key.hash(subject.kind, subject.id) for key in ErasureKey.objects.all()]
        erasures = erasures.filter(subject_hash__in=hashes)
    return Listing(tables=[erasures], key=("id",), descending=True)


def get_erasure(*, actor: Actor, erasure_id: UUID) -> Erasure:
    actor.require(Permission.READ_ERASURES)
    erasure = Erasure.objects.filter(id=erasure_id).first()
    if erasure is None:
        raise NotFound("There is no such erasure.")
    return erasure


def _carry_out(erasure: Erasure, subject_id: UUID | None, *, actor: Actor) -> None:
    footprint = _locked_footprint(erasure.subject, subject_id)
    refuse_if_held(footprint.holds(), actor=actor)
    erasure.counts, erasure.survives = footprint.counts(), footprint.survives()
    is_source = erasure.subject == Erasure.Subject.SOURCE
    if is_source and subject_id and (left := consequences_of_erasing(subject_id, actor=actor)):
        withdraw(*left, origin=Forgetting.Origin.ERASURE, actor=actor)

    version_ids = list(footprint.versions().values_list("id", flat=True))
    keep_derivations(receipt_ids=footprint.receipts, version_ids=version_ids)
    block_private_answers(footprint, actor=actor)

    made = Source.objects.filter(id__in=derived.derived_from(footprint.sources))
    derived.make_again(list(made.exclude(state__in=Source.OUT_OF_USE)), actor=actor)
    delete_receipts(footprint.receipts)
    of_moved_sources = erase_from_moved_sources(footprint, language=actor.tenant.policy.language)
    forget_sources(footprint.sources)
    Source.objects.filter(id__in=footprint.sources).delete()
    Session.objects.filter(id__in=footprint.sessions).delete()
    Scope.objects.filter(id__in=footprint.scopes).delete()
    Case.objects.filter(id__in=footprint.cases).delete()
    EndUser.objects.filter(id__in=footprint.users).delete()

    receipt_ids, by = sorted(footprint.receipts), erasure.actor
    with ledger.new_page() as page:
        for source_id in sorted(footprint.sources):
            page.append(Action.SOURCE_ERASED, actor=by, erasure=erasure.id, source=source_id)
        for action, details in of_moved_sources:
            page.append(action, actor=by, erasure=erasure.id, **details)
        for start in range(0, len(receipt_ids), RECEIPTS_PER_ENTRY):
            some = receipt_ids[start : start + RECEIPTS_PER_ENTRY]
            page.append(Action.RECEIPTS_ERASED, actor=by, erasure=erasure.id, receipts=some)
        erasure.status, erasure.erased_at = Erasure.Status.DONE, page.at
        done = page.append(
            Action.ERASURE_DONE, actor=by, erasure=erasure.id, digest=erasure.digest(), of=subject_id
        )
        erasure.entry = done.sequence
        erasure.save()


def _locked_footprint(kind: str, subject_id: UUID | None) -> Footprint:
    """Lock the subject's footprint and read it again, until a reading finds no new rows.

    The locks stop rows from being added under the footprint, so a concurrent writer is either seen here or
    fails on a foreign key. Otherwise a cascade could delete a row that no ledger entry names.
    """
    locked, found = None, footprint_of(kind, subject_id)
    while found != locked:
        for model, ids in (
            (Source, found.sources | found.moved_sources),
            (EndUser, found.users),
            (Session, found.sessions),
            (Case, found.cases | found.shared_cases),
            (Scope, found.scopes),
            (Receipt, found.receipts),
        ):
            list(model.objects.filter(id__in=ids).order_by("id").select_for_update().values_list("id"))
        locked, found = found, footprint_of(kind, subject_id)
    return found
