"""The real cluster fires both schedules and is killed in mid-run, while recalls go on."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from benchmarks.learning.cost import workers_of
from harness.service import Client, Service

PATIENCE_SECONDS = 600


def watch_a_scheduled_run(service: Service, client: Client, queries: Sequence[str]) -> dict[str, int]:
    """Counts the answers that were the old run's, the new one's, or neither, and the workers killed."""
    old = {query: _answer(client, query) for query in queries}
    earlier = {job["id"] for job in _jobs(client)}
    service.command(
        "dbshell", "-c", "UPDATE django_q_schedule SET next_run = now() WHERE func LIKE 'feedback.%'"
    )
    seen, killed, deadline = [], 0, time.monotonic() + PATIENCE_SECONDS
    while True:
        seen += [(query, _answer(client, query)) for query in queries]
        fired = {job["kind"]: job for job in _jobs(client) if job["id"] not in earlier}
        if all(fired.get(kind, {}).get("status") == "done" for kind in ("scoring", "expiry")):
            break
        if time.monotonic() > deadline:
            raise TimeoutError(f"The schedules' jobs stand at {fired}.")
        if not killed and "scoring" in fired and 0 < fired["scoring"]["progress"] < 1:
            for worker in workers_of(service.processes()):
                worker.kill()
                killed += 1
        time.sleep(0.5)
    new = {query: _answer(client, query) for query in queries}
    if any(new[query] == old[query] for query in queries):
        raise RuntimeError("The run left an answer as it was, so a mixture might not show.")
    kinds = ("old" if answer == old[q] else "new" if answer == new[q] else "neither" for q, answer in seen)
    return {"old": 0, "new": 0, "neither": 0, **Counter(kinds), "killed": killed}


def _answer(client: Client, query: str) -> list[tuple[str, float]]:
    results = client.post("/v1/recall", {"query": query, "learn": False, "top_k": 20})["results"]
    return [(result["chunk_id"], result["score"]) for result in results]


def _jobs(client: Client) -> list[dict[str, Any]]:
    return list(client.get("/v1/jobs")["results"])
