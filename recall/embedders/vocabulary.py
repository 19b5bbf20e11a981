"""Load OpenAI's tokenizer, if its vocabulary is available without a long wait."""

import logging
import os
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tiktoken

from recall.embedders.tokens import EstimatingTokenizer, PiecewiseTokenizer

logger = logging.getLogger(__name__)

_CACHED_AS = "9b5ad71b2ce5302211f9c61530b329a4922fc6a4"  # This is tiktoken's name for cl100k_base.


class TiktokenTokenizer(PiecewiseTokenizer):
    def __init__(self, encoding: tiktoken.Encoding) -> None:
        self._encoding = encoding

    def count(self, text: str) -> int:
        return len(self._encode(text)) if len(text) < 10_000 else super().count(text)

    def _offsets(self, piece: str) -> Sequence[tuple[int, int]]:
        """Return each token's offsets.

        If a character takes several tokens, each token spans the whole character.
        """
        data = self._encoding.decode_tokens_bytes(self._encode(piece))
        lengths = np.fromiter(map(len, data), dtype=np.int64, count=len(data))
        ends = lengths.cumsum()
        character_at = ((np.frombuffer(b"".join(data), dtype=np.uint8) & 0xC0) != 0x80).cumsum() - 1
        return list(
            zip(character_at[ends - lengths].tolist(), (character_at[ends - 1] + 1).tolist(), strict=True)
        )

    def _encode(self, text: str) -> list[int]:
        return self._encoding.encode(text, disallowed_special=())


def vocabulary_path() -> Path:
    named = os.environ.get("TIKTOKEN_CACHE_DIR") or os.environ.get("DATA_GYM_CACHE_DIR")
    return Path(named or Path(tempfile.gettempdir(), "data-gym-cache"), _CACHED_AS)


def openai_tokenizer(*, may_download: bool, seconds: float = 5) -> PiecewiseTokenizer:
    """Return OpenAI's tokenizer, or an estimating one if the vocabulary is not available in time.

    tiktoken downloads with no timeout, so it runs in a thread that can be abandoned.
    """
    loaded: list[tiktoken.Encoding] = []

    def load() -> None:
        try:
            loaded.append(tiktoken.get_encoding("cl100k_base"))
        except (OSError, ValueError) as error:
            logger.warning("tiktoken could not get its vocabulary: %s", type(error).__name__)

    if may_download or vocabulary_path().exists():
        loader = threading.Thread(target=load, name="tiktoken", daemon=True)
        loader.start()
        loader.join(seconds)
    if loaded:
        return TiktokenTokenizer(loaded[0])
    logger.warning("Token counts are estimates: tiktoken's vocabulary is not in TIKTOKEN_CACHE_DIR.")
    return EstimatingTokenizer()
