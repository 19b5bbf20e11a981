"""Turn text into vectors, with a local or a hosted model."""

from recall.embedders.base import Embedded, Embedder, PassageText, Vectors
from recall.embedders.errors import EmbedderError, EmbedderMisconfigured, EmbedderUnavailable, TextRejected
from recall.embedders.registry import (
    DEFAULT_EMBEDDER,
    get_embedder,
    is_offered_to_tenants,
    resolve_embedder_id,
)

__all__ = [
    "DEFAULT_EMBEDDER",
    "Embedded",
    "Embedder",
    "EmbedderError",
    "EmbedderMisconfigured",
    "EmbedderUnavailable",
    "PassageText",
    "TextRejected",
    "Vectors",
    "get_embedder",
    "is_offered_to_tenants",
    "resolve_embedder_id",
]
