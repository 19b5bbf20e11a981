"""Turning text into vectors, with a local model or a hosted one."""

from recall.embedders.base import Embedder, PassageText, Vectors
from recall.embedders.errors import EmbedderError, EmbedderMisconfigured, EmbedderUnavailable, TextRejected
from recall.embedders.registry import DEFAULT_EMBEDDER, get_embedder, resolve_embedder_id

__all__ = [
    "DEFAULT_EMBEDDER",
    "Embedder",
    "EmbedderError",
    "EmbedderMisconfigured",
    "EmbedderUnavailable",
    "PassageText",
    "TextRejected",
    "Vectors",
    "get_embedder",
    "resolve_embedder_id",
]
