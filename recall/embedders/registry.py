"""From an embedder's id to the one instance of it in this process."""

import os
import threading

from recall.embedders.base import Embedder
from recall.embedders.errors import EmbedderMisconfigured

DEFAULT_EMBEDDER = "local/all-MiniLM-L6-v2"

_loaded: dict[str, Embedder] = {}
_loading = threading.Lock()
os.register_at_fork(after_in_child=_loaded.clear)


def resolve_embedder_id(setting: str) -> str:
    if setting.strip() not in ("auto", DEFAULT_EMBEDDER):
        raise EmbedderMisconfigured(f"RECALLD_EMBEDDER: {setting!r} is not a known embedder.")
    return DEFAULT_EMBEDDER


def get_embedder(embedder_id: str) -> Embedder:
    with _loading:
        if embedder_id not in _loaded:
            from recall.embedders.local import LocalEmbedder  # slow to import

            _loaded[embedder_id] = LocalEmbedder(resolve_embedder_id(embedder_id))
        return _loaded[embedder_id]
