"""The simulation's memory as a tenant of the running service."""

import time
from typing import Any

from benchmarks.learning.simulation import Found
from benchmarks.quality.asking import store
from benchmarks.quality.suites import Suite
from harness.service import Client


class Served:
    def __init__(self, suite: Suite, client: Client) -> None:
        self.client = client
        store(client, suite)

    def recall(self, query: str, *, user: str | None) -> Found:
        who = {"user_id": user, "session_id": "s"} if user else {"learn": False}
        answer = self.client.post("/v1/recall", {"query": query, **who})
        return Found(answer["recall_id"], {hit["chunk_id"]: hit["external_id"] for hit in answer["results"]})

    def thank(self, recall_id: str, *, chunk_id: str | None) -> None:
        named = [chunk_id] if chunk_id else []
        self.client.post("/v1/feedback", {"recall_id": recall_id, "signal": "helpful", "chunk_ids": named})

    def score(self) -> str | None:
        return str(run_scoring(self.client)["refusal"] or "") or None


def run_scoring(client: Client) -> dict[str, Any]:
    """Gives the run."""
    job = client.post("/v1/jobs", {"kind": "scoring"})
    while job["status"] != "done":
        if job["status"] == "failed":
            raise RuntimeError(f"Scoring failed: {job['error']}")
        time.sleep(0.25)
        job = client.get(f"/v1/jobs/{job['id']}")
    return dict(client.get(f"/v1/runs/{job['id']}"))
