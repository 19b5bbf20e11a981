"""Compare the database with the record of acknowledged requests, after the service has finished its jobs.

Each check yields the faults that it finds. The checks read the tables directly as the database's owner, so
that one fault in the service cannot hide another.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import sql

from harness.faults.caller import Caller
from harness.faults.record import MARKER, Record

_VERSIONS = """
    SELECT version.text, version.source_id::text, version.number, whose.external_id
    FROM recall_version version
    JOIN recall_scope scope ON (scope.tenant_id, scope.id) = (version.tenant_id, version.scope_id)
    LEFT JOIN recall_enduser whose ON (whose.tenant_id, whose.id) = (scope.tenant_id, scope.user_id)
    WHERE version.tenant_id = %(tenant)s
"""
_SERVED = """
    SELECT 'version', text FROM recall_version
    WHERE tenant_id = %(tenant)s AND status = 'ready' AND valid_from IS NOT NULL AND valid_until IS NULL
    UNION ALL
    SELECT 'chunk', passage.text FROM recall_chunk chunk
    JOIN recall_passage passage ON (passage.tenant_id, passage.id) = (chunk.tenant_id, chunk.passage_id)
    WHERE chunk.tenant_id = %(tenant)s AND passage.live
    UNION ALL
    SELECT 'vector', passage.text FROM recall_vector vector
    JOIN recall_passage passage ON (passage.tenant_id, passage.id) = (vector.tenant_id, vector.passage_id)
    WHERE vector.tenant_id = %(tenant)s AND vector.live
    UNION ALL
    SELECT 'posting', passage.text FROM recall_posting posting
    JOIN recall_passage passage ON (passage.tenant_id, passage.id) = (posting.tenant_id, posting.passage_id)
    WHERE posting.tenant_id = %(tenant)s AND posting.live AND posting.term ~ %(marker)s
"""
_RECEIPTS = """
    SELECT id::text, array_to_string(ARRAY(
        SELECT chunk_id FROM recall_hit
        WHERE (tenant_id, receipt_id) = (receipt.tenant_id, receipt.id)
            AND parts->>'section' IS DISTINCT FROM 'profile'
        ORDER BY rank
    ), ' ')
    FROM recall_receipt receipt WHERE tenant_id = %(tenant)s
"""
_SIGNALS = """
    SELECT receipt_id::text, kind, comment FROM feedback_signal WHERE tenant_id = %(tenant)s AND NOT inferred
"""
_ERASURES = "SELECT id::text, status FROM audit_erasure WHERE tenant_id = %(tenant)s"
_RUNS = "SELECT id::text, stage FROM recall_run WHERE tenant_id = %(tenant)s"
_UNDONE_JOBS = "SELECT kind, status, error FROM tenants_job WHERE tenant_id = %(tenant)s AND status <> 'done'"
_UNREADY = "SELECT id::text, status FROM recall_version WHERE tenant_id = %(tenant)s AND status <> 'ready'"
_ENTRIES = "SELECT sequence, hash FROM tenants_ledgerentry WHERE tenant_id = %(tenant)s"
_COLUMNS_FOR_TEXT = """
    SELECT table_name, column_name, udt_name = 'bytea'
    FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
    WHERE table_schema = current_schema() AND table_type = 'BASE TABLE'
      AND udt_name !~ '^_?(uuid|int|float|bool|timestamp|halfvec)'
"""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    record: Record
    database: psycopg.Connection[Any]
    tenant_id: str
    caller: Caller
    log: str

    def rows(self, query: str) -> list[Any]:
        return self.database.execute(query, {"tenant": self.tenant_id, "marker": MARKER.pattern}).fetchall()


def answers(evidence: Evidence) -> Iterator[str]:
    yield from evidence.record.wrong_answers


def writes(evidence: Evidence) -> Iterator[str]:
    """Check that each acknowledged version is stored once, and that an unanswered write is stored whole or
    not at all.
    """
    record, stored = evidence.record, evidence.rows(_VERSIONS)
    doubtful = set().union(*record.in_doubt)
    acknowledged = [
        (text, source.id, number, source.user)
        for source in record.sources
        for number, text in enumerate(source.texts, start=1)
    ]
    yield from _differences(acknowledged, [row for row in stored if row[0] not in doubtful])
    copies = Counter(text for text, *_ in stored)
    for texts in record.in_doubt:
        if {copies[text] for text in texts} not in ({0}, {1}):
            yield f"Stored in part, or twice: {sorted(texts)}"


def index(evidence: Evidence) -> Iterator[str]:
    """Check that the search index holds the latest text of each live source once, and nothing else."""
    record = evidence.record
    texts = [source.texts[-1] for source in record.sources if not source.withdrawn]
    texts += {text for text, *_ in evidence.rows(_VERSIONS)} & set().union(*record.in_doubt)
    parts = ("version", "chunk", "vector", "posting")
    yield from _differences([(part, text) for part in parts for text in texts], evidence.rows(_SERVED))


def receipts(evidence: Evidence) -> Iterator[str]:
    answered = [(recall.id, " ".join(recall.chunk_ids)) for recall in evidence.record.recalls]
    yield from _differences(answered, evidence.rows(_RECEIPTS))


def feedback(evidence: Evidence) -> Iterator[str]:
    given = [(recall.id, *signal) for recall in evidence.record.recalls for signal in recall.signals.items()]
    yield from _differences(given, evidence.rows(_SIGNALS))


def erasures(evidence: Evidence) -> Iterator[str]:
    """Check that each erasure ran once, and that none of its markers is left in any table or in the log."""
    record = evidence.record
    yield from _differences([(each, "done") for each in record.erasure_ids], evidence.rows(_ERASURES))
    for table, column, binary in evidence.database.execute(_COLUMNS_FOR_TEXT).fetchall():
        text = sql.SQL("encode({}, 'escape')" if binary else "{}::text").format(sql.Identifier(column))
        search = sql.SQL("SELECT DISTINCT (regexp_matches({}, %s, 'g'))[1] FROM {}")
        found = evidence.database.execute(search.format(text, sql.Identifier(table)), [MARKER.pattern])
        yield from (f"Erased, but in {table}.{column}: {each}" for (each,) in found if each in record.erased)
    yield from (
        f"Erased, but in the log: {each}" for each in record.erased & set(MARKER.findall(evidence.log))
    )


def jobs(evidence: Evidence) -> Iterator[str]:
    """Check that no job is stuck or failed, that no version is still pending, and that each scoring job made
    one run.
    """
    yield from (f"A job is not done: {job}" for job in evidence.rows(_UNDONE_JOBS))
    yield from (f"A version is not ready: {version}" for version in evidence.rows(_UNREADY))
    yield from _differences([(each, "done") for each in evidence.record.scoring_ids], evidence.rows(_RUNS))


def ledger(evidence: Evidence) -> Iterator[str]:
    """Check that the ledger verifies, and that it still contains every checkpoint that was handed out."""
    verdict = evidence.caller.post("/v1/ledger/verify")
    if not verdict["ok"]:
        yield f"Entry {verdict['first_bad_entry']} is bad. {verdict['reason']}"
    hashes = dict(evidence.rows(_ENTRIES))
    for kept in evidence.record.checkpoints:
        if hashes.get(kept["sequence"]) != kept["hash"]:
            yield f"Not in the chain: {kept}"


CHECKS: tuple[Callable[[Evidence], Iterator[str]], ...] = (
    *(answers, writes, index, receipts),
    *(feedback, erasures, jobs, ledger),
)


def _differences(acknowledged: Iterable[Hashable], stored: Iterable[Hashable]) -> Iterator[str]:
    expected, found = Counter(acknowledged), Counter(stored)
    yield from (f"Lost: {row}" for row in (expected - found).elements())
    yield from (f"Doubled, or never acknowledged: {row}" for row in (found - expected).elements())
