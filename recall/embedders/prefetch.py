"""Download an embedder's files before they are needed."""

from pathlib import Path

from recall.embedders.errors import EmbedderUnavailable
from recall.embedders.model_files import find_model
from recall.embedders.names import EmbedderName
from recall.embedders.registry import get_embedder, resolve_embedder_id
from recall.embedders.vocabulary import TiktokenTokenizer, openai_tokenizer, vocabulary_path

DOWNLOAD_SECONDS = 60


def prefetch(setting: str) -> Path | None:
    """Download the embedder's files and return their location. No key is needed, and no text is sent."""
    name = EmbedderName.parse(resolve_embedder_id(setting))
    if name.provider == "local":
        get_embedder(str(name))  # This shows that the model runs.
        return find_model(name).folder
    if name.provider != "openai":
        return None
    if not isinstance(openai_tokenizer(may_download=True, seconds=DOWNLOAD_SECONDS), TiktokenTokenizer):
        raise EmbedderUnavailable("tiktoken's vocabulary could not be downloaded.")
    return vocabulary_path()
