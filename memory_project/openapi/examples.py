"""Examples by `operationId`. Tests send each request, and hold each answer to its schema."""

from typing import Any

from recall.retrieval.context import PREFACE
from recalld_core.digests import sha256

SOURCE_ID = "019cb2a4-51f0-7c32-9d41-6f0e8a7b3c15"
CHUNK_ID = "019cb2a4-5203-7a80-b7c6-2d94e1f05a68"
RECALL_ID = "019cb2b9-0e47-7d15-8a23-c47b90d6e2f1"
POLICY = "Refunds are paid within 14 days of a return."
QUESTION = "When do I get my money back?"

REQUESTS: dict[str, dict[str, Any]] = {
    "add_source": {"external_id": "refunds.md", "collection": "help", "title": "Refunds", "text": POLICY},
    "add_sources": {
        "sources": [
            {"external_id": "delivery.md", "text": "Delivery takes three working days."},
            {"text": "Prefers to be reached by email.", "user_id": "u1", "metadata": {"from": "crm"}},
        ]
    },
    "change_source": {"title": "Refunds and returns", "pinned": True},
    "sync_sources": {"collection": "help", "manifest": {"refunds.md": sha256(POLICY)}, "prune": True},
    "add_turns": {
        "user_id": "u1",
        "session_id": "s3",
        "turns": [
            {"role": "user", "content": QUESTION},
            {"role": "assistant", "content": "Within 14 days.", "recall_ids": [RECALL_ID]},
        ],
    },
    "recall": {"query": QUESTION, "user_id": "u1", "session_id": "s3", "top_k": 5},
    "save_case": {"case_id": "c7", "title": "A damaged parcel"},
    "save_cases": {"cases": [{"case_id": "c7", "status": "closed"}, {"case_id": "c8"}]},
    "change_case": {"status": "closed"},
    "change_settings": {"top_k": 8},
    "give_feedback": {"recall_id": RECALL_ID, "signal": "helpful"},
    "start_job": {"kind": "scoring"},
    "verify_ledger": {},
    "erase": {"user_id": "u1", "dry_run": True},
    "place_hold": {"case_id": "c7", "reason": "A dispute with the carrier"},
    "open_review": {"size": 20},
    "give_verdict": {"verdict": "outdated", "note": "It is 30 days now."},
    "compare_with_original": {"source_id": SOURCE_ID, "text": "Refunds are paid within 30 days of a return."},
}

_WRITTEN = {
    "id": SOURCE_ID,
    "external_id": "refunds.md",
    "version": 1,
    "changed": True,
    "status": "ready",
    "error": None,
    "state": "active",
    "chunks": 1,
    "sha256": sha256(POLICY),
}
_RESULT = {
    "chunk_id": CHUNK_ID,
    "source_id": SOURCE_ID,
    "external_id": "refunds.md",
    "collection": "help",
    "kind": "document",
    "version": 1,
    "title": "Refunds",
    "origin": None,
    "text": POLICY,
    "start": 0,
    "end": len(POLICY),
    "page": None,
    "heading": None,
    "turn": None,
    "basis": None,
    "occurred_at": "2026-03-03T09:30:00Z",
    "user_id": None,
    "case_id": None,
    "metadata": {},
    "similarity": 0.58,
    "score": 0.58,
}
ANSWERS: dict[str, dict[str, Any]] = {
    "add_source": _WRITTEN,
    "sync_sources": {"missing": [], "changed": ["refunds.md"], "withdrawn": ["winter-sale.md"]},
    "recall": {
        "recall_id": RECALL_ID,
        "embedder": "local/all-MiniLM-L6-v2",
        "context": f'<recalled id="{RECALL_ID}">\n{PREFACE}\n'
        f'<memory source="refunds.md" title="Refunds" version="1" date="2026-03-03">\n{POLICY}\n</memory>\n'
        "</recalled>",
        "degraded": False,
        "empty_reason": None,
        "results": [_RESULT],
    },
}
