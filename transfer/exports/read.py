"""Import an export into a tenant in one transaction. Rows keep their ids, so the ledger still verifies."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from django.db import DEFAULT_DB_ALIAS, DataError, IntegrityError, ProgrammingError, connection, transaction
from django.db.models import Q

from audit.derivations import complete_relays
from audit.models import Erasure, Review
from integrations.feeds.manage import pause_imported_feeds
from integrations.webhooks.manage import pause_imported_webhooks
from recall import keywords
from recall.embedders import PassageText, resolve_embedder_id
from recall.indexing.parse import resume_pending
from recall.indexing.publish import add_postings
from recall.models import Case, EndUser, Passage, Receipt, Run, Source
from recall.profile.backfill import queue_noticing
from recall.sources.repair import queue_turn_repair
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.db.roles import OWNER_ALIAS, owner_connection
from recalld_core.errors import Conflict, Invalid
from recalld_core.exports import exported_tables
from recalld_core.ledger import Action
from recalld_core.models import LedgerEntry, LedgerHead
from tenants.models import Tenant
from tenants.policy import Policy
from tenants.roles import Actor
from tenants.tenants import check_name
from transfer.exports.file import DamagedExport, ExportFile, ExportManifest
from transfer.exports.parquet import read_table

PASSAGES_AT_ONCE = 1_000

SETTING_UP = (
    *(Action.TENANT_CREATED, Action.TENANT_EXPORTED, Action.SETTINGS_CHANGED, Action.EMBEDDER_CHANGED),
    *(Action.KEY_CREATED, Action.KEY_REVOKED, Action.MEMBER_ADDED, Action.MEMBER_REMOVED),
    *(Action.RUN_ACTIVATED, Action.RUN_ROLLED_BACK, Action.REVIEW_OPENED),
)
"""A ledger that has only these actions records no memory, so an import may replace it."""


@dataclass(frozen=True, kw_only=True)
class Imported:
    tenant: Tenant
    created: bool
    rows: dict[str, int]
    """This counts the imported rows by table. It is empty if the tenant already had this export."""


def import_export(*, path: Path, name: str | None = None) -> Imported:
    """Import a file into the named tenant, creating it if needed.

    The default name is the one in the export.
    """
    with ExportFile(path) as export:
        manifest = export.manifest
        _check_manifest(manifest)
        export.check_digests()
        name = manifest.tenant if name is None else name
        check_name(name)
        known = Tenant.objects.filter(name=name).first()
        if known and _has_already(known, manifest):
            return Imported(tenant=known, created=False, rows={})
        tenant = known or Tenant(name=name)
        with _ledger_emptied(known) if known else nullcontext(), in_tenant(tenant.id):
            if known:
                _take_over(known)
            tenant.embedder, tenant.next_embedder = resolve_embedder_id(manifest.embedder), ""
            tenant.policy_changes = manifest.policy
            tenant.save()
            rows = _load(export)
            # An export without this table followed a text through only one answer.
            if "derivations" not in rows:
                complete_relays()
            _rebuild_postings(language=tenant.policy.language)
            # Otherwise a copy of a tenant would send events to its product, and crawl its sites twice.
            pause_imported_webhooks()
            pause_imported_feeds()
            _resume_work(actor=Actor.system(tenant))
            ledger.record(Action.TENANT_IMPORTED, actor=Actor.system(tenant), export=manifest.id)
    return Imported(tenant=tenant, created=known is None, rows=rows)


def _check_manifest(manifest: ExportManifest) -> None:
    if manifest.covers != "tenant":
        raise Invalid(
            f"It holds one {manifest.covers}'s data, to be read. Only a whole tenant can be imported."
        )
    if unknown := manifest.tables.keys() - exported_tables().keys():
        raise DamagedExport(f"It has a table that this release does not know, {min(unknown)}.")
    try:
        Policy(**manifest.policy)
    except TypeError:
        raise DamagedExport("Its policy has a setting that this release does not know.") from None


def _has_already(tenant: Tenant, manifest: ExportManifest) -> bool:
    """Return whether the export came from this tenant or went into it, and has not been cleared since."""
    with in_tenant(tenant.id):
        entries = LedgerEntry.objects.filter(
            Q(action=Action.TENANT_CLEARED)
            | Q(action__in=(Action.TENANT_EXPORTED, Action.TENANT_IMPORTED), details__export=manifest.id)
        )
        last = entries.order_by("sequence").last()
    return last is not None and last.action != Action.TENANT_CLEARED


@contextmanager
def _ledger_emptied(tenant: Tenant) -> Iterator[None]:
    """Empty the tenant's ledger for the block, and put the entries back if the block fails.

    Only the database's owner can delete entries, so this cannot be part of the import's transaction. A crash
    leaves the ledger empty, which is valid too.
    """
    with in_tenant(tenant.id):
        _refuse_if_used(tenant)
        owner_connection()
        with transaction.atomic(using=OWNER_ALIAS):
            heads, stored = LedgerHead.objects.using(OWNER_ALIAS), LedgerEntry.objects.using(OWNER_ALIAS)
            head, entries = heads.select_for_update().get(), list(stored.all())
            _refuse_if_used(tenant)
            stored.delete()
            heads.update(sequence=0, at=None, hash=ledger.GENESIS)
    try:
        yield
    except BaseException:
        with in_tenant(tenant.id):
            if LedgerHead.objects.select_for_update().get().sequence == 0:
                LedgerEntry.objects.bulk_create(entries)
                head.save(using=DEFAULT_DB_ALIAS)
        raise


def _take_over(tenant: Tenant) -> None:
    """Lock an unused tenant and delete its leftover rows. Its writers then wait until the import ends."""
    if LedgerHead.objects.select_for_update().get().sequence:
        raise Conflict(f"The tenant {tenant.name} was changed while the import began. Try again.")
    _refuse_if_used(tenant)
    for model in (Run, Review, LedgerHead):  # The schedules create runs and reviews even for an empty tenant.
        model.objects.all().delete()
    tenant.jobs.all().delete()


def _refuse_if_used(tenant: Tenant) -> None:
    used = any(model.objects.exists() for model in (Source, Case, EndUser, Receipt))
    if used or LedgerEntry.objects.exclude(action__in=SETTING_UP).exists():
        raise Conflict(
            f"The tenant {tenant.name} has a memory and a ledger of its own, and two cannot be merged. "
            "Import under a new name, with --tenant.",
            code="tenant_in_use",
        )


def _load(export: ExportFile) -> dict[str, int]:
    with connection.cursor() as cursor:
        # The planner has no statistics for this tenant. With a custom plan, a foreign key's check could
        # choose any index that starts with the tenant, and scan all the tenant's rows each time.
        cursor.execute("SET LOCAL plan_cache_mode = force_generic_plan")
    rows = {}
    for name, table in exported_tables().items():
        if name in export.manifest.tables:
            with export.table(name) as file:
                try:
                    rows[name] = read_table(table, file)
                except (pa.ArrowException, DataError, IntegrityError, ProgrammingError) as error:
                    raise DamagedExport(f"{name}: {str(error).splitlines()[0]}") from None
    if rows.get("ledger_head") != 1:
        raise DamagedExport("It has no ledger.")
    return rows


def _rebuild_postings(*, language: str) -> None:
    passages = Passage.objects.order_by("id")
    some = list(passages[:PASSAGES_AT_ONCE])
    while some:
        spoken = {passage: PassageText(passage.text, passage.speaker).spoken for passage in some}
        add_postings({passage: keywords.terms(text, language=language) for passage, text in spoken.items()})
        some = list(passages.filter(id__gt=some[-1].id)[:PASSAGES_AT_ONCE])


def _resume_work(*, actor: Actor) -> None:
    """Queue the pending work again, since an export holds no jobs. A queued erasure is marked as failed."""
    resume_pending(actor=actor)
    queue_turn_repair(actor=actor)
    queue_noticing(actor=actor)
    Erasure.objects.filter(status=Erasure.Status.QUEUED).update(
        status=Erasure.Status.FAILED, error="The export was made before this was carried out. Ask again."
    )
