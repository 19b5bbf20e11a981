"""Build, replace and check the approximate vector indexes of large scopes.

An index holds sketches, which are vectors quantized to a few bits for each dimension. The Hamming distance
between sketches ranks nearly as the cosine does.
"""

import hashlib
import math
from dataclasses import dataclass
from uuid import UUID

from django.conf import settings
from django.db import DatabaseError, OperationalError, transaction
from psycopg import sql

from recall.indexing.ann.owner import IN_SCOPE, IndexedScope, run
from recalld_core.db.roles import OWNER_ALIAS

CUT = 0.8
"""This threshold is in standard deviations of a unit vector's components.

It was chosen with benchmarks/large.
"""
SIGNS_SUFFICE_FROM = 1024
"""From this many dimensions a sketch keeps only signs. Three bits each would also outgrow a B-tree entry."""

PREFIX = "nearest_"
SOUND_PGVECTOR = (0, 8, 4)
"""Before this version, a vacuum can damage an HNSW index. IVFFlat is not affected."""

SAMPLE = 200
MAX_MISSED = {"hnsw": 0.02, "ivfflat": 0}
"""A sound index may miss this share of the sample. HNSW can leave a few rows unreachable by chance."""


def sketch(vector: str, *, dimensions: int) -> str:
    """Return SQL for the sketch of a `halfvec`: whether each component is over -CUT, over 0 and over CUT.

    The thresholds do not depend on the data, so they hold nothing to erase and never go stale. An index
    serves only a query that has exactly the same expression.
    """
    bits = f"binary_quantize({vector})"
    if dimensions >= SIGNS_SUFFICE_FROM:
        return f"({bits}::bit({dimensions}))"
    cut = f"array_fill({CUT / math.sqrt(dimensions):.4f}::real, ARRAY[{dimensions}])::halfvec"
    below, above = (f"binary_quantize({vector} {sign} {cut})" for sign in "+-")
    return f"(({below} || {bits} || {above})::bit({3 * dimensions}))"


@dataclass(frozen=True, kw_only=True)
class Target:
    table: str
    column: str
    condition: str
    flag: str
    """This column of `LargeScopeStats` tells a recall that the index exists."""

    def rows(self, *, tenant_id: UUID, scope_id: UUID, embedder: str) -> str:
        """Return the partial index's predicate.

        It uses literals, because the planner cannot match parameters.
        """
        return (
            f"tenant_id = '{tenant_id}' AND scope_id = '{scope_id}' "
            f"AND embedder = {sql.quote(embedder)} AND {self.condition}"
        )


VECTORS = Target(table="recall_vector", column="embedding", condition="live", flag="vectors_indexed")
CENTROIDS = Target(
    table="recall_lesson",
    column="query_centroid",
    condition="query_centroid IS NOT NULL",
    flag="centroids_indexed",
)
CENTROID_COST = 4
"""A centroid counts as this many vectors. Its row is wide, so fewer of them justify an index."""


@dataclass(frozen=True, kw_only=True)
class Index:
    scope: IndexedScope
    target: Target
    dimensions: int
    size: int
    hnsw_is_sound: bool

    @property
    def method(self) -> str:
        if settings.VECTOR_INDEX != "auto":
            return settings.VECTOR_INDEX
        return "hnsw" if self.hnsw_is_sound else "ivfflat"

    @property
    def definition(self) -> str:
        scope, kind = self.scope, self.method
        rows = self.target.rows(tenant_id=scope.tenant_id, scope_id=scope.scope_id, embedder=scope.embedder)
        key = f"{sketch(self.target.column, dimensions=self.dimensions)} bit_hamming_ops"
        options = f"WITH (lists = {lists_for(self.size)})" if kind == "ivfflat" else ""
        return f"ON {self.target.table} USING {kind} ({key}) {options} WHERE {rows}"

    @property
    def family(self) -> str:
        """Return the prefix shared by the names of all indexes that can serve the same searches.

        Stored indexes are known by it, so it must never change. An upgrade would otherwise drop them all.
        """
        scope = self.scope
        ids = f"tenant_id={scope.tenant_id!r}, scope_id={scope.scope_id!r}, embedder={scope.embedder!r}"
        return f"{PREFIX}{_digest(f'ScopeKey({ids}) {self.target.table}')}_"

    @property
    def name(self) -> str:
        """Return the index's name.

        An HNSW index's name changes on a sound pgvector, so that it is rebuilt.
        """
        sound = self.method == "hnsw" and self.hnsw_is_sound
        return self.family + _digest(self.definition + ("sound" if sound else ""))


def lists_for(size: int) -> int:
    """Return IVFFlat's number of lists, which is a power of two near the square root of the size.

    The index is therefore rebuilt whenever its scope grows fourfold.
    """
    return 1 << round(math.log2(max(size, 1)) / 2)


def hnsw_is_sound() -> bool:
    [(version,)] = run("SELECT extversion FROM pg_extension WHERE extname = 'vector'")
    return tuple(map(int, version.split("."))) >= SOUND_PGVECTOR


def at_risk() -> set[str]:
    """Return the names of the indexes that a vacuum could damage."""
    hnsw = run(f"""SELECT relname FROM pg_class JOIN pg_am ON pg_am.oid = relam
                   WHERE amname = 'hnsw' AND starts_with(relname, '{PREFIX}')""")
    return {name for (name,) in hnsw} if hnsw and not hnsw_is_sound() else set()


def discard_those_at_risk() -> None:
    """Drop the indexes that a vacuum could damage.

    Autovacuum can start at any moment, so this cannot wait.
    """
    if settings.VECTOR_INDEX != "hnsw":
        discard(at_risk())


def discard(names: set[str]) -> None:
    """Drop these indexes. Their scopes are searched exactly until `bring_in_line` has built new ones."""
    if names:
        whole = {name for name, valid in _present().items() if valid} - names
        _announce([index for index in _wanted(whole) if any(name.startswith(index.family) for name in whole)])
        _drop(names)


def bring_in_line() -> None:
    """Build the missing indexes and drop the needless ones.

    An old index serves until its successor is built.
    """
    discard_those_at_risk()
    present = _present()
    whole = {name for name, valid in present.items() if valid}
    wanted = _wanted(whole)
    serving = {index: {name for name in whole if name.startswith(index.family)} for index in wanted}
    _announce([index for index in wanted if serving[index]])
    _drop(set(present).difference(*serving.values()))
    for index in sorted(wanted, key=lambda index: index.size):
        if index.name not in whole:
            _build(index)
            _set_flag(index.scope, index.target, True)
        _drop(serving[index] - {index.name})


def examine() -> dict[str, str | None]:
    """Map the name of each finished index to what is wrong with it, or to None if it is sound."""
    found: dict[str, str | None] = {}
    for name, table, method, key, rows in run(f"""
        SELECT relname, indrelid::regclass::text, amname,
            pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid)
        FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam
        WHERE starts_with(relname, '{PREFIX}') AND indisvalid AND amname IN ('hnsw', 'ivfflat')
        ORDER BY relname
    """):
        try:
            asked, missed = _try_a_sample(table=table, key=key, rows=rows)
        except OperationalError:  # A lost connection or a timeout says nothing about the index.
            raise
        except DatabaseError as error:
            found[name] = f"Postgres cannot read it ({type(error.__cause__).__name__})"
        else:
            sound = missed <= MAX_MISSED[method] * asked
            found[name] = None if sound else f"it misses {missed} of the {asked} rows that were tried"
    return found


def _present() -> dict[str, bool]:
    """Map the name of each index to whether its build has finished."""
    return dict(
        run(f"""SELECT indexrelid::regclass::text, indisvalid FROM pg_index
                WHERE indrelid IN ('{VECTORS.table}'::regclass, '{CENTROIDS.table}'::regclass)
                    AND starts_with(indexrelid::regclass::text, '{PREFIX}')""")
    )


def _wanted(whole: set[str]) -> list[Index]:
    """Return the indexes to keep. Only the largest are kept, since each index slows planning on its table."""

    def merit(index: Index) -> int:
        built = any(name.startswith(index.family) for name in whole)
        return index.size * (CENTROID_COST if index.target is CENTROIDS else 1) * (2 if built else 1)

    possible, sound = [], hnsw_is_sound()
    for tenant_id, scope_id, embedder, dimensions, vectors in run(
        "SELECT tenant_id, scope_id, embedder, dimensions, vectors FROM recall_largescopestats"
    ):
        scope = IndexedScope(tenant_id=tenant_id, scope_id=scope_id, embedder=embedder)
        [(centroids,)] = scope.run(
            f"SELECT count(*) FROM {CENTROIDS.table} WHERE {IN_SCOPE} AND {CENTROIDS.condition}"
        )
        possible.append(
            Index(scope=scope, target=VECTORS, dimensions=dimensions, size=vectors, hnsw_is_sound=sound)
        )
        of_centroids = Index(
            scope=scope, target=CENTROIDS, dimensions=dimensions, size=centroids, hnsw_is_sound=sound
        )
        if merit(of_centroids) >= settings.LARGE_SCOPE_VECTORS:
            possible.append(of_centroids)
    return sorted(possible, key=merit, reverse=True)[: settings.MOST_VECTOR_INDEXES]


def _announce(serving: list[Index]) -> None:
    """Set each scope's flags to match the indexes that serve it.

    A flag can be wrong either way. A restore, for example, brings back the flags without the indexes.
    """
    served = {(index.scope, index.target) for index in serving}
    for target in (VECTORS, CENTROIDS):
        for tenant_id, scope_id, embedder, flagged in run(
            f"SELECT tenant_id, scope_id, embedder, {target.flag} FROM recall_largescopestats"
        ):
            scope = IndexedScope(tenant_id=tenant_id, scope_id=scope_id, embedder=embedder)
            if flagged != ((scope, target) in served):
                _set_flag(scope, target, not flagged)


def _set_flag(scope: IndexedScope, target: Target, value: bool) -> None:
    scope.run(
        f"""UPDATE recall_largescopestats SET {target.flag} = %(value)s
            WHERE {IN_SCOPE} AND embedder = %(embedder)s""",
        value=value,
    )


def _build(index: Index) -> None:
    chosen = {
        "maintenance_work_mem": f"{settings.INDEX_BUILD_MEGABYTES}MB",
        # The other cores are left for recalls. Also, pgvector's parallel build could overflow before 0.8.2.
        "max_parallel_maintenance_workers": 0,
        # Without this a build would outlive its worker, and the next worker would drop it as a leftover.
        "client_connection_check_interval": "5s",
    }
    run("; ".join(f"SET {name} = '{value}'" for name, value in chosen.items()))
    try:
        run(f"CREATE INDEX CONCURRENTLY {index.name} {index.definition}")
    finally:
        run("; ".join(f"RESET {name}" for name in chosen))


def _drop(names: set[str]) -> None:
    for name in names:
        run(f"DROP INDEX CONCURRENTLY IF EXISTS {name}")


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


def _try_a_sample(*, table: str, key: str, rows: str) -> tuple[int, int]:
    """Return how many rows were sought by their own sketches, and how many of them were not found."""
    with transaction.atomic(using=OWNER_ALIAS):
        # A row that is deleted during the check must not count as a miss.
        run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        sample = run(f"""
            SELECT ({key})::text
            FROM (SELECT * FROM {table} WHERE {rows} ORDER BY random() LIMIT {SAMPLE}) drawn
        """)
        # With no sorting allowed, only the index can give the order.
        run("""SET LOCAL enable_sort = off; SET LOCAL jit = off;
               SET LOCAL hnsw.ef_search = 300; SET LOCAL hnsw.iterative_scan = relaxed_order;
               SET LOCAL ivfflat.probes = 16""")
        distances = (f"({key}) <~> B'{sketch}'" for (sketch,) in sample)
        nearest = [run(f"SELECT {each} FROM {table} WHERE {rows} ORDER BY 1 LIMIT 1") for each in distances]
    return len(sample), sum(answer != [(0,)] for answer in nearest)
