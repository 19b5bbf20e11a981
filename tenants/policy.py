"""The numbers that an owner can change for their tenant. Only the changed ones are stored."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    chunk_tokens: int = 512
    chunk_overlap: int = 64
    language: str = "english"

    top_k: int = 5
    threshold: float | None = None
    floor: float | None = None
    """None leaves it to the embedder."""
    recency_days: int = 90
    recency_penalty: float = 0.15

    review_sample: int = 30
    receipt_retention_days: int | None = None
    """None keeps receipts for ever."""
