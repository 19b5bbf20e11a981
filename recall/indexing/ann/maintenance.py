"""The background loops in which a worker maintains large scopes, connected as the database's owner.

They are not jobs, because an index may take an hour to build and cannot be built in slices.
"""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from uuid import UUID

from django.db import DatabaseError, connection, connections, transaction

from recall.indexing.ann import filter_keys, indexes, stats
from recall.indexing.ann.owner import run
from recalld_core.db.roles import OWNER_ALIAS

SHORTEST_REST_SECONDS, LONGEST_REST_SECONDS = 5, 60
REST_FOR_WORK = 20
"""A loop rests this many times as long as it worked, within the bounds above."""
REST_AFTER_FAILURE_SECONDS = 120
# The numbers are arbitrary, but every worker must use the same ones.
STATS_LOCK, INDEX_LOCK = 0x7375_7276_6579, 0x696E_6465_7865

logger = logging.getLogger(__name__)


@dataclass
class Maintainer:
    seen: dict[UUID, int] = field(default_factory=dict)
    """The length of each tenant's ledger at the last round.

    If it is unchanged, so are the tenant's passages.
    """

    def make_round(self) -> None:
        analyze_what_has_doubled()
        heads = dict(run("SELECT tenant_id, sequence FROM tenants_ledgerhead"))
        changed = {tenant_id for tenant_id, length in heads.items() if self.seen.get(tenant_id) != length}
        failed = update_stats(changed) if changed else set()
        self.seen = {tenant_id: length for tenant_id, length in heads.items() if tenant_id not in failed}


def update_stats(tenant_ids: set[UUID]) -> set[UUID]:
    """Update the statistics and labels of these tenants' large scopes.

    Return the tenants that need a retry.
    """
    before = {scope for scope in stats.known_large_scopes() if scope.tenant_id in tenant_ids}
    sizes, failed = stats.large_sizes(tenant_ids, already=before), set()
    for scope in [*(before - set(sizes)), *sorted(sizes, key=sizes.__getitem__)]:
        try:
            if scope not in sizes:
                stats.forget(scope)
            # After a failure, the stored statistics may still be another embedder's.
            elif scope.tenant_id not in failed:
                stats.count_if_due(scope, vectors=sizes[scope])
                filter_keys.catch_up(scope)
        except DatabaseError as error:
            logger.warning("Counting scope %s is put off: %s", scope.scope_id, type(error.__cause__).__name__)
            failed.add(scope.tenant_id)
    return failed


def analyze_what_has_doubled() -> None:
    """Analyze tables that have grown fast.

    Until autovacuum comes, a newly filled table is planned as if empty.
    """
    for (table,) in run("""
        SELECT relid::regclass::text FROM pg_stat_user_tables
        WHERE schemaname = current_schema AND n_mod_since_analyze > 500 + n_live_tup / 2
    """):
        run(f"ANALYZE (SKIP_LOCKED) {table}")


def start() -> None:
    """Start the maintenance threads, after any fork.

    There are two, so labelling goes on during an index build.
    """
    if OWNER_ALIAS not in connections:
        logger.warning("Without RECALLD_OWNER_DATABASE_URL, this worker builds no index for a large scope.")
        return
    for make_round, lock in ((Maintainer().make_round, STATS_LOCK), (indexes.bring_in_line, INDEX_LOCK)):
        threading.Thread(target=_repeat, args=(make_round, lock), daemon=True).start()


def unless_another_is(make_round: Callable[[], None], *, lock: int) -> bool:
    """Run the round unless another process is running it, and return whether this process did.

    The lock belongs to a transaction on the service's connection, so that it also holds behind a pooler.
    """
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [lock])
        free: bool = cursor.fetchall() == [(True,)]
        if free:
            make_round()
    return free


def _repeat(make_round: Callable[[], None], lock: int) -> None:
    rest: float = SHORTEST_REST_SECONDS
    while True:
        time.sleep(rest)
        began = time.monotonic()
        try:
            unless_another_is(make_round, lock=lock)
        except Exception:
            logger.exception("The upkeep of large scopes failed, and will be tried again")
            connections.close_all()
            rest = REST_AFTER_FAILURE_SECONDS
        else:
            worked = time.monotonic() - began
            rest = min(max(REST_FOR_WORK * worked, SHORTEST_REST_SECONDS), LONGEST_REST_SECONDS)
