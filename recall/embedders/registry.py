"""Load embedders by their ids, and keep one instance of each in this process."""

import os
import threading
import time
from collections import defaultdict
from dataclasses import replace
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path

from recall.embedders.base import Embedder
from recall.embedders.errors import EmbedderError, EmbedderMisconfigured
from recall.embedders.names import EmbedderName

DEFAULT_EMBEDDER = "local/all-MiniLM-L6-v2"
_AUTO_FALLBACKS = {
    "OPENAI_API_KEY": "openai/text-embedding-3-small",
    "MISTRAL_API_KEY": "mistral/mistral-embed",
}
# A failure is remembered, so that every request does not retry a model that cannot be downloaded.
_RELOAD_SECONDS = 10

# The key includes the process, because a forked child must not use or close its parent's threads and sockets.
_Key = tuple[int, str]
_loaded: dict[_Key, Embedder] = {}
_failed: dict[_Key, tuple[float, EmbedderError]] = {}
_locks: defaultdict[_Key, threading.Lock] = defaultdict(threading.Lock)


def get_embedder(embedder_id: str) -> Embedder:
    key = (os.getpid(), embedder_id)
    with _locks[key]:
        if key not in _loaded:
            if key in _failed and time.monotonic() < _failed[key][0]:
                raise _failed[key][1].with_traceback(None)
            name = EmbedderName.parse(embedder_id)
            try:
                _loaded[key] = load_embedder(name)
            except EmbedderError as error:
                if name.provider == "local" and not name.is_folder:
                    _failed[key] = (time.monotonic() + _RELOAD_SECONDS, error)
                raise
        return _loaded[key]


def load_embedder(name: EmbedderName) -> Embedder:
    """Return a new embedder.

    A provider's libraries take a second to import, so they are imported on demand.
    """
    embedder: Embedder = import_module(f"recall.embedders.providers.{name.provider}").load(name)
    return embedder


def resolve_embedder_id(setting: str) -> str:
    """Return the full id to store for an administrator's setting. Nothing is sent to a provider."""
    if setting.strip() == "auto":
        return _first_that_works()
    name = EmbedderName.parse(setting)
    if name.is_folder:
        name = replace(name, model=str(Path(os.path.expanduser(name.model)).resolve()))  # noqa: PTH111
    return str(name)


def is_offered_to_tenants(embedder_id: str) -> bool:
    """Return whether a tenant's owner may choose this embedder.

    By default an owner cannot make the server open a folder, run an unknown model, or load a model once more
    for each change of option.
    """
    if choices := os.environ.get("RECALLD_EMBEDDER_CHOICES"):
        return any(fnmatchcase(embedder_id, pattern.strip()) for pattern in choices.split(","))
    name = EmbedderName.parse(embedder_id)
    if name.provider != "local" or not (name.is_folder or "/" in name.model or name.options):
        return True
    return embedder_id == resolve_embedder_id(os.environ.get("RECALLD_EMBEDDER") or DEFAULT_EMBEDDER)


def _first_that_works() -> str:
    try:
        return get_embedder(DEFAULT_EMBEDDER).id
    except EmbedderError as error:
        for key_setting, embedder_id in _AUTO_FALLBACKS.items():
            if os.environ.get(key_setting, "").strip():
                return embedder_id
        raise EmbedderMisconfigured(
            f"RECALLD_EMBEDDER is auto, but neither {' nor '.join(_AUTO_FALLBACKS)} is set, "
            f"and the local model did not load. {error}"
        ) from error
