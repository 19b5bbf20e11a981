"""Putting chunks straight into the tables, as the owner: through the API a million would take hours.

Each chunk is a source of its own, which is the dearest case for a filter. Its metadata has a `team`, one of
a hundred, drawn at random. The rows are those that a write leaves, but for the ledger's entries.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from random import Random

import numpy as np
from django.utils import timezone
from numpy.typing import NDArray

from benchmarks.large.corpus import SearchBackend
from recall import keywords
from recall.indexing.publish import vector_literal
from recall.models import NOBODY, EmbedderUse, Scope
from recalld_core.db.isolation import in_tenant
from recalld_core.db.models import new_id
from recalld_core.db.roles import owner_connection
from recalld_core.digests import sha256
from recalld_core.models import LedgerHead
from tenants.models import Tenant

TEAMS = 100
BATCH = 2_000
COLUMNS = {
    "recall_source": (
        "id, kind, collection, home, latest, state, pinned, blocked_digests, created_at, namespace, "
        "in_former_session, category, suspended"
    ),
    "recall_version": (
        "id, source_id, scope_id, text, length, sha256, metadata, occurred_at, accepted_at, valid_from, "
        "number, collection, outline, title, origin, role, speaker, indexed, actor, salt, status, error, "
        "chunk_count"
    ),
    "recall_passage": "id, source_id, scope_id, digest, text, speaker, length, live",
    "recall_chunk": 'id, version_id, passage_id, start, "end", heading',
    "recall_vector": 'passage_id, embedder, "window", scope_id, live, embedding',
    "recall_posting": "scope_id, term, passage_id, count, length, live",
}
_VERSION_REST = "1\tdefault\t[]\t\t\t\t\tt\tsystem\t\tready\t\t1"
_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\r": "\\r"})


def load(tenant: Tenant, corpus: SearchBackend, pairs: NDArray[np.int64]) -> None:
    with in_tenant(tenant.id):
        scope = Scope.objects.create()
        EmbedderUse.objects.create(embedder=tenant.embedder, dimensions=corpus.vectors.shape[1], tokens=0)
    chance = Random(0)
    for start in range(0, len(pairs), BATCH):
        lines = _lines(tenant, scope, corpus, pairs[start : start + BATCH], chance)
        for table, columns in COLUMNS.items():
            _copy(f"{table} (tenant_id, {columns})", lines[table], first=f"{tenant.id}\t")
    with in_tenant(tenant.id):
        LedgerHead.objects.update(at=timezone.now())


@contextmanager
def without_indexes() -> Iterator[None]:
    """Sorting once is many times quicker than inserting. The rows are not checked against foreign keys."""
    with owner_connection().cursor() as cursor:
        cursor.execute(
            """SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
               WHERE indrelid = ANY(%s::regclass[])
                   AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid)""",
            [list(COLUMNS)],
        )
        indexes = dict(cursor.fetchall())
        cursor.execute(
            "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = 'recall_posting_pkey'"
        )
        [(postings_key,)] = cursor.fetchall()
        cursor.execute("SET session_replication_role = replica; SET synchronous_commit = off")
        cursor.execute(f"DROP INDEX {', '.join(indexes)}")
        cursor.execute("ALTER TABLE recall_posting DROP CONSTRAINT recall_posting_pkey")
        yield
        cursor.execute("SET maintenance_work_mem = '2GB'; SET max_parallel_maintenance_workers = 0")
        for definition in (*indexes.values(), f"ALTER TABLE recall_posting ADD {postings_key}"):
            cursor.execute(definition)
        cursor.execute("VACUUM (ANALYZE, FREEZE)")
        cursor.execute("RESET ALL")


def _lines(
    tenant: Tenant, scope: Scope, corpus: SearchBackend, pairs: NDArray[np.int64], chance: Random
) -> dict[str, list[str]]:
    lines: dict[str, list[str]] = {table: [] for table in COLUMNS}
    sources, versions, passages, chunks, vectors, postings = lines.values()
    now, within = timezone.now(), str(scope.id)
    for (first, second), text, vector in zip(pairs, corpus.texts(pairs), corpus.derived(pairs), strict=True):
        source, version, passage = (str(new_id()) for _ in range(3))
        terms = _terms(corpus.sentences[first]) + _terms(corpus.sentences[second])
        length, digest, escaped = terms.total(), sha256(text), text.translate(_ESCAPES)
        metadata = f'{{"team": {chance.randrange(TEAMS)}}}'
        occurred_at = now - timedelta(minutes=chance.randrange(10_000))
        sources.append(f"{source}\tdocument\tdefault\t{NOBODY}\t1\tactive\tf\t{{}}\t{now}\t\tf\t\tf")
        versions.append(
            f"{version}\t{source}\t{within}\t{escaped}\t{len(text)}\t{digest}\t{metadata}\t"
            f"{occurred_at}\t{now}\t{now}\t{_VERSION_REST}"
        )
        passages.append(f"{passage}\t{source}\t{within}\t{digest}\t{escaped}\t\t{length}\tt")
        chunks.append(f"{new_id()}\t{version}\t{passage}\t0\t{len(text)}\t")
        vectors.append(f"{passage}\t{tenant.embedder}\t0\t{within}\tt\t{vector_literal(vector)}")
        postings += [f"{within}\t{term}\t{passage}\t{count}\t{length}\tt" for term, count in terms.items()]
    return lines


@cache
def _terms(sentence: str) -> Counter[str]:
    return keywords.terms(sentence, language="english")


def _copy(target: str, lines: Iterable[str], *, first: str) -> None:
    with owner_connection().cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
        copy.write("".join(f"{first}{line}\n" for line in lines))
