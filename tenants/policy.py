"""The settings that an owner can change for their tenant. Only the changed values are stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Policy:
    chunk_tokens: int = 512
    chunk_overlap: int = 64
    language: str = "english"

    time_zone: str = "UTC"

    top_k: int = 5
    person_tokens: int = 1000
    threshold: float | None = None
    floor: float | None = None
    """The lowest similarity that a result may have. None uses the embedder's default."""
    recency_days: int = 90
    recency_penalty: float = 0.15
    ranking_steps_off: Sequence[str] = field(default_factory=list)
    often_recalled: int = 5

    rephrase_seconds: float = 30
    usage_gain: float = 1
    usage_loss: float = 0.5
    usage_half_life_days: int = 365
    usage_boost: float = 0.02
    usage_sink: float = 0.1
    expiry_enabled: bool = True
    expiry_days: int = 180
    expiry_score: float = 5

    chat_model: str | None = None
    """The language model that distils facts and summaries. With None, no text goes to such a model."""
    chat_monthly_tokens: int = 5_000_000
    chat_quiet_minutes: float = 10

    review_sample: int = 30
    receipt_retention_days: int | None = None
    """The days for which receipts are kept. None keeps them for ever."""

    allowed_origins: Sequence[str] = field(default_factory=list)
    """The origins whose pages may call the API with a user token."""
