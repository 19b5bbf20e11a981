"""What scoring costs as history grows, and what a run in force adds to a recall.

Making 100,000 recalls would take an hour, so 308 real ones are copied in SQL. The copies come in
sessions of two, half of them quick enough to be a rephrase, and every third recall has a thumb.
"""

import statistics
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.learning.served import run_scoring
from benchmarks.quality.asking import store
from benchmarks.quality.datasets import training_enquiries
from benchmarks.quality.suites import Document, Suite
from harness.service import Client, Service

_COPY = """
    CREATE TEMP TABLE original AS
        SELECT row_number() OVER (ORDER BY at) - 1 AS place, * FROM recall_receipt
        WHERE tenant_id = {tenant} AND NOT learn;
    CREATE TEMP TABLE sitting AS
        SELECT n, uuidv7() AS id, uuidv7() AS user_id,
            now() - interval '{days_ago} days' + n * interval '6 days' / ({count} / 2) AS at
        FROM generate_series(1, {count} / 2) n;
    CREATE TEMP TABLE copy AS
        SELECT uuidv7() AS id, 2 * n + turn AS n, sitting.id AS session_id, user_id,
            at + turn * (10 + n % 2 * 50) * interval '1 second' AS at,
            (n * 37 + turn) % (SELECT count(*) FROM original) AS place
        FROM sitting, generate_series(0, 1) turn ORDER BY sitting.n, turn;
    ANALYZE original, copy;
    INSERT INTO recall_enduser (tenant_id, id, external_id) SELECT {tenant}, user_id, user_id FROM sitting;
    INSERT INTO recall_session (tenant_id, id, external_id, user_id, turn_count)
        SELECT {tenant}, id, 's', user_id, 0 FROM sitting;
    ANALYZE recall_enduser, recall_session;
    INSERT INTO recall_receipt
        SELECT made.* FROM copy JOIN original USING (place), jsonb_populate_record(
            (SELECT r FROM recall_receipt r WHERE r.tenant_id = {tenant} AND r.id = original.id),
            to_jsonb(copy) || '{{"learn": true, "sealed_in": 0}}'
        ) made ORDER BY copy.n;
    ANALYZE recall_receipt;
    INSERT INTO recall_hit
        (tenant_id, id, receipt_id, rank, chunk_id, version_id, source_id, similarity, score, parts, basis)
        SELECT {tenant}, uuidv7(), copy.id, rank, chunk_id, version_id, source_id,
            similarity, score, parts, basis
        FROM copy JOIN original USING (place)
        JOIN recall_hit hit ON hit.tenant_id = {tenant} AND hit.receipt_id = original.id ORDER BY copy.n;
    ANALYZE recall_hit;
    INSERT INTO feedback_signal
        (tenant_id, id, receipt_id, kind, inferred, actor, slot, at, chunk_ids, named, strength, comment)
        SELECT {tenant}, uuidv7(), id, CASE WHEN n % 7 = 0 THEN 'unhelpful' ELSE 'helpful' END, false,
            'system', 'thumb', at, ARRAY(
                SELECT chunk_id FROM recall_hit
                WHERE tenant_id = {tenant} AND receipt_id = copy.id AND (n % 5 > 0 OR rank = 0)
            ), n % 5 = 0, 1, ''
        FROM copy WHERE n % 3 = 0;
    ANALYZE feedback_signal;
"""


@dataclass(frozen=True, kw_only=True)
class Cost:
    recalls: int
    seconds: float
    megabytes: float
    """The most that any worker process held, its embedding model included."""


def new_memory(service: Service, data: Path, *, stored: int = 26, asked: int = 4) -> Client:
    """For each of the 77 intents, so many passages, and so many real recalls to be copied."""
    client, enquiries = service.new_tenant(), training_enquiries(data, seed=0)
    documents = [
        Document(id=f"{intent}/{n}", text=text)
        for intent, texts in enquiries.items()
        for n, text in enumerate(texts[:stored])
    ]
    store(client, Suite(top_k=5, documents=documents, questions=[]))
    for texts in enquiries.values():
        for text in texts[-asked:]:
            client.post("/v1/recall", {"query": text, "learn": False})
    return client


def add_week(service: Service, client: Client, *, recalls: int, weeks_ago: int) -> None:
    """Runs so far are dated back to the day before it, as if they had been made then."""
    tenant = f"(SELECT id FROM tenants_tenant WHERE name = '{client.tenant}')"
    days = 7 * weeks_ago
    dating = (
        f"UPDATE recall_run SET cutoff = now() - interval '{days} days 1 hour' WHERE tenant_id = {tenant};"
    )
    service.command("dbshell", "-c", dating + _COPY.format(tenant=tenant, count=recalls, days_ago=days))


def workers_of(processes: Sequence[psutil.Process]) -> list[psutil.Process]:
    return [process for process in processes if "worker" in process.cmdline()]


def time_scoring(client: Client, processes: Sequence[psutil.Process]) -> Cost:
    workers = workers_of(processes)
    done, sizes = threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.05):
            sizes.extend(worker.memory_info().rss for worker in workers)

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    try:
        run = run_scoring(client)
    finally:
        done.set()
    return Cost(
        recalls=run["counts"]["recalls"], seconds=time.perf_counter() - began, megabytes=max(sizes) / 1e6
    )


def time_recalls(clients: Sequence[Client], queries: Sequence[str]) -> list[float]:
    """Each client's median in milliseconds. They take turns, and take turns to go first."""
    times: dict[Client, list[float]] = {client: [] for client in clients}
    for number, query in enumerate(queries):
        for client in reversed(clients) if number % 2 else clients:
            began = time.perf_counter()
            client.post("/v1/recall", {"query": query, "learn": False})
            times[client].append(1000 * (time.perf_counter() - began))
    return [statistics.median(each) for each in times.values()]
